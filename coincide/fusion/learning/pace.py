"""How much training a stretch of data earns. The learner is paced by the data, never the other way round."""

import math
from collections.abc import Collection
from typing import NamedTuple

from coincide.config.learning import LearningSettings
from coincide.fusion.timing.images import is_image
from coincide.fusion.values import NS_PER_S, Form

SLICE_STEPS = 25
"""The learner looks at its mail between slices of this many steps."""

_FIRST_STEPS = 150
_EAGER_STEPS = 2000  # a young model gets twice the steps, to be of use early and settle soon
_LEAST_CHALLENGE_STEPS, _MOST_CHALLENGE_STEPS = 200, 1000


class Diet(NamedTuple):
    steps_per_s: float
    batch_size: int
    most_group_rows: int


# False pairs are made within a group. A large one holds some that match in the strongest variable, and that only a
# weaker one tells apart. Vectors gain more from many small groups, each from another stretch of time.
_FOR_VECTORS, _FOR_WINDOWS, _FOR_IMAGES = Diet(12, 128, 16), Diet(6, 128, 64), Diet(6, 64, 32)


def diet(settings: LearningSettings, forms: Collection[Form]) -> Diet:
    """What suits sensors of these forms, unless the settings say otherwise."""
    return _usual_diet(forms)._replace(**settings.model_dump(include=set(Diet._fields), exclude_none=True))


def group_rows(forms: Collection[Form], batch_size: int) -> int:
    """A batch has two groups or more."""
    return math.gcd(batch_size // 2, _usual_diet(forms).most_group_rows)


def _usual_diet(forms: Collection[Form]) -> Diet:
    if any(is_image(form.shape) for form in forms):
        return _FOR_IMAGES
    return _FOR_WINDOWS if any(form.points for form in forms) else _FOR_VECTORS


def lesson_steps(diet: Diet, tuples: int, span_ns: int, steps_so_far: int) -> int:
    steps = min(math.ceil(diet.steps_per_s * span_ns / NS_PER_S), tuples)
    if steps_so_far == 0:
        return max(steps, _FIRST_STEPS)
    return 2 * steps if steps_so_far < _EAGER_STEPS else steps


def challenge_steps(diet: Diet, span_ns: int) -> int:
    steps = math.ceil(diet.steps_per_s * span_ns / NS_PER_S)
    return min(max(steps, _LEAST_CHALLENGE_STEPS), _MOST_CHALLENGE_STEPS)
