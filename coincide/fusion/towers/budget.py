"""How much training a stretch of data earns. The learner is paced by the data, never the other way round."""

import math
from collections.abc import Collection
from typing import NamedTuple

from coincide.config.learning import LearningSettings
from coincide.fusion.alignment.images import is_image
from coincide.fusion.values import NS_PER_S, InputSpec

SLICE_STEPS = 25
"""The learner reads its messages between slices of this many steps."""
SETTLING_STEPS = 2500
"""Until then the space is still taking shape, and each version is only rotated to face the one before."""
VALIDATION_ROWS = 256

FIRST_STEPS = 150

_MOST_DRAWS = 32  # of each tuple, on average: slow data holds no more for having taken long
_EAGER_STEPS = 2000  # a young model gets twice the steps, to be of use early and settle soon
_LEAST_RETRAINING_STEPS, _MOST_RETRAINING_STEPS = 200, 1000


class TrainingBudget(NamedTuple):
    steps_per_s: float
    batch_size: int
    most_group_rows: int
    full_gain: float
    """The share of its pair error that a model must lose at each step to earn all of its steps."""


# False pairs are made within a group. A large one holds some that match in the strongest variable, and that only a
# weaker one tells apart. Vectors gain more from many small groups, each from another stretch of time.
_FOR_VECTORS, _FOR_WINDOWS, _FOR_IMAGES = (
    TrainingBudget(12, 128, 16, 1.5e-3),
    TrainingBudget(6, 128, 64, 3e-4),
    TrainingBudget(6, 64, 32, 3e-4),
)


def training_budget(settings: LearningSettings, specs: Collection[InputSpec]) -> TrainingBudget:
    """What suits sensors of these specs, unless the settings say otherwise."""
    return _usual_budget(specs)._replace(**settings.model_dump(include=set(TrainingBudget._fields), exclude_none=True))


def group_rows(specs: Collection[InputSpec], batch_size: int) -> int:
    """A batch has two groups or more."""
    return math.gcd(batch_size // 2, _usual_budget(specs).most_group_rows)


def _usual_budget(specs: Collection[InputSpec]) -> TrainingBudget:
    if any(is_image(spec.shape) for spec in specs):
        return _FOR_IMAGES
    return _FOR_WINDOWS if any(spec.points for spec in specs) else _FOR_VECTORS


def earned_steps(settings: LearningSettings, budget: TrainingBudget, tuples: int, span_ns: int, steps: int) -> float:
    """The most that these tuples earn a model that has taken so many steps."""
    most = tuples if settings.steps_per_s else tuples * _MOST_DRAWS / budget.batch_size
    earned = min(budget.steps_per_s * span_ns / NS_PER_S, most)
    return 2 * earned if steps < _EAGER_STEPS else earned


def retraining_steps(training_budget: TrainingBudget, span_ns: int) -> int:
    steps = math.ceil(training_budget.steps_per_s * span_ns / NS_PER_S)
    return min(max(steps, _LEAST_RETRAINING_STEPS), _MOST_RETRAINING_STEPS)
