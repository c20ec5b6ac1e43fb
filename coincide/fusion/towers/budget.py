"""How much training a stretch of data earns. The learner is paced by the data, never the other way round."""

import math
from collections.abc import Collection
from typing import NamedTuple

from coincide.config.learning import LearningSettings
from coincide.fusion.alignment.images import is_image
from coincide.fusion.values import NS_PER_S, InputSpec

SLICE_STEPS = 25
"""The learner reads its messages between slices of this many steps."""
VALIDATION_ROWS = 256

FIRST_STEPS = 150
FINAL_PASSES = 64
MAX_FINAL_STEPS = 1000

_MAX_DRAWS = 32  # The most times that a tuple is drawn on average. It limits a slow rig, whose tuples are few.
_MAX_TAG_DRAWS = 4  # A tower that reads only tags has little to find, and finds it early.
_AGE_PER_ROUND_STEP = 25
_MIN_RETRAINING_STEPS = 200
_MAX_RETRAINING_STEPS = 1000


class Youth(NamedTuple):
    """A model's first steps."""

    eager_steps: int
    """Until then it gets twice the steps, to be of use early and settle soon."""
    maturing_steps: int
    """After that, the share of its budget that it is sure of fades with this time constant."""
    settling_steps: int
    """Until then the space is still taking shape, and each version is only rotated to face the one before."""


# Towers that read vectors are soon held back by a lack of data, and no longer by a lack of steps.
_BRIEF_YOUTH = Youth(600, 900, 1500)
LONG_YOUTH = Youth(2000, 600, 2500)


class TrainingBudget(NamedTuple):
    steps_per_s: float
    batch_size: int
    max_group_rows: int
    full_gain: float
    """The share of its pair error that a model must lose at each step to earn all of its steps."""
    youth: Youth


# False pairs are made within a group. A large one holds some that match in the strongest variable, and that only a
# weaker one tells apart. Vectors gain more from many small groups, each from another stretch of time.
_FOR_VECTORS = TrainingBudget(12, 128, 16, 3e-3, _BRIEF_YOUTH)
_FOR_WINDOWS = TrainingBudget(6, 128, 64, 3e-4, LONG_YOUTH)
_FOR_IMAGES = TrainingBudget(6, 64, 32, 3e-4, LONG_YOUTH)


def training_budget(settings: LearningSettings, specs: Collection[InputSpec]) -> TrainingBudget:
    """What suits sensors of these specs, unless the settings say otherwise."""
    usual = _usual_budget(specs)
    chosen = settings.model_dump(include=set(TrainingBudget._fields), exclude_none=True)
    return usual._replace(**chosen, youth=LONG_YOUTH if settings.steps_per_s else usual.youth)


def group_rows(specs: Collection[InputSpec], batch_size: int) -> int:
    """A batch has two groups or more."""
    return math.gcd(batch_size // 2, _usual_budget(specs).max_group_rows)


def _usual_budget(specs: Collection[InputSpec]) -> TrainingBudget:
    if any(is_image(spec.shape) for spec in specs):
        return _FOR_IMAGES
    return _FOR_WINDOWS if any(spec.points for spec in specs) else _FOR_VECTORS


def earned_steps(budget: TrainingBudget, tuples: int, span_ns: int, steps: int, *, are_tags: bool) -> float:
    """The most that these tuples earn a model that has taken so many steps."""
    most = tuples * (_MAX_TAG_DRAWS if are_tags else _MAX_DRAWS) / budget.batch_size
    earned = min(budget.steps_per_s * span_ns / NS_PER_S, most)
    return 2 * earned if steps < budget.youth.eager_steps and not are_tags else earned


def fixed_steps(budget: TrainingBudget, tuples: int, span_ns: int, steps: int) -> int:
    """The steps that these tuples earn at a rate that the user has set."""
    earned = min(budget.steps_per_s * span_ns / NS_PER_S, tuples)
    return math.ceil(2 * earned if steps < budget.youth.eager_steps else earned)


def round_steps(steps: int) -> int:
    """The fewest that are worth a round, since validating and loading a model cost as much as some 20 steps.

    A young model's rounds are shorter, or a single one could move `z` so far that it began a new space.
    """
    return min(max(steps // _AGE_PER_ROUND_STEP, SLICE_STEPS), 2 * SLICE_STEPS)


def youth_share(youth: Youth, steps: int) -> float:
    """The least share of its budget that a model gets, whatever it seems to gain.

    A weak variable is learned slowly, and the gain of one round is lost in the noise of a few hundred unseen tuples.
    """
    return math.exp(min(0, youth.eager_steps - steps) / youth.maturing_steps)


def final_steps(budget: TrainingBudget, tuples: int) -> int:
    """The steps that a finished recording should have had in all. A long one has earned that many on the way."""
    return min(FINAL_PASSES * tuples // budget.batch_size, MAX_FINAL_STEPS)


def retraining_steps(budget: TrainingBudget, tuples: int, span_ns: int) -> int:
    """The steps of each challenger. They are at most one for each tuple, however long a slow rig's tuples took."""
    steps = min(math.ceil(budget.steps_per_s * span_ns / NS_PER_S), tuples)
    return min(max(steps, _MIN_RETRAINING_STEPS), _MAX_RETRAINING_STEPS)
