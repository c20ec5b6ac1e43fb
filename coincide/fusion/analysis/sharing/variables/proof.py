"""Which of a scale's directions have earned a name, and what can be said of the scale.

1. The rig is proven at a scale if the steps of one direction, or of a pool of weak ones, pass a strict test. It allows
   for every scale, direction and look. And at two looks running the true alignment must clearly beat all shifted ones,
   as a common cycle does only by luck. Unrelated sensors get no further than this.
2. Once the rig is proven, at any scale or by the monitor, directions are named in order until one fails a test of its
   own. As in Bartlett's test for the number of canonical correlations, the weaker ones after it can speak for it.
3. A name is never taken back. The scale's verdict is, if none of its variables holds on the latest points.
"""

from typing import Literal, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.analysis.sharing.variables.evidence import beats_its_shifts, strengths, threshold, weigh
from coincide.fusion.analysis.sharing.variables.model import DIRECTIONS, TESTED_POINTS, Model
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

ScaleVerdict = Literal["cannot-tell", "nothing-shared", "shared"]

RIG_RISK = 0.005
"""That unrelated sensors are ever proven at any scale."""
NAMING_RISK = 0.002
"""That one test ever names a direction which related sensors do not share."""

_LEAST_POINTS = 48
_LEAST_PROVING_POINTS = 128  # with fewer, the shifts seldom reach a cycle's next turn
_HOLDING_SCORE = 3.0
_OWN_SCORE = 0.3  # that a direction needs by itself, however well the weaker ones do
_JUDGING_SCORE = 12.0  # of a perfect match: with so many samples, a correlation of 0.4 would have been proven
_PROMISING_STRENGTH = 0.5


class Proof(Struct, frozen=True):
    numbers: Array
    """For each direction, the number in its name, or 0."""
    passed: Array
    """For each direction, whether it has ever passed its own test."""
    strengths: Array
    issued: int = 0
    """The last number given, which is never given again."""
    looks: int = 0
    proven: bool = False
    verdict: ScaleVerdict = "cannot-tell"
    beat_shifts: bool = False
    """At the latest look."""

    @classmethod
    def empty(cls, model: Model) -> Self:
        count = len(model.persistence)
        return cls(np.zeros(count, int), np.zeros(count, bool), np.zeros(count))

    def named(self, model: Model) -> Array:
        """The directions that are published, the most fundamental first."""
        return model.order[self.numbers[model.order] > 0]

    def rearranged(self, directions: Array) -> Self:
        numbers, passed, strengths = (
            rearranged(each, directions) for each in (self.numbers, self.passed, self.strengths)
        )
        return replace(self, numbers=numbers, passed=passed, strengths=strengths)

    def revised(self, model: Model, is_proven: bool) -> Self:
        """`is_proven` is what is known of the rig so far."""
        if len(model.unseen_steps) < _LEAST_POINTS:
            return self
        order, looks = model.order, self.looks + 1
        steps, levels = weigh(model.unseen_steps[..., order]), weigh(model.unseen_levels[..., order])
        own, pooled = np.maximum(steps.score, levels.score), np.maximum(steps.pooled, levels.pooled)
        strict = threshold(RIG_RISK / (1 + len(SPANS)) / (2 * DIRECTIONS), looks)
        enough = threshold(NAMING_RISK, 1 + model.points // TESTED_POINTS)

        proven, beat_shifts = self.proven or is_proven, False
        if not proven and len(model.unseen_steps) >= _LEAST_PROVING_POINTS:
            passing = np.concatenate([steps.score, steps.pooled]) >= strict
            beat_shifts = bool(passing.any() and beats_its_shifts(model.unseen_steps[..., order])[passing].any())
            proven = beat_shifts and self.beat_shifts
        passed, numbers, best = self.passed.copy(), self.numbers.copy(), np.maximum(own, pooled)
        in_turn = np.logical_and.accumulate((best >= enough) | passed[order])
        passed[order] |= (in_turn & (own >= _OWN_SCORE)) | (own >= strict)
        new = order[passed[order] & (numbers[order] == 0) & proven]
        numbers[new] = self.issued + 1 + np.arange(len(new))

        measured = strengths(model.unseen_levels, model.persistence.clip(0))
        verdict: ScaleVerdict = "cannot-tell"
        if (best[numbers[order] > 0] >= (_HOLDING_SCORE if self.verdict == "shared" else enough)).any():
            verdict = "shared"
        elif steps.most.max() >= _JUDGING_SCORE and own.max() < strict and measured.max() < _PROMISING_STRENGTH:
            verdict = "nothing-shared"
        return type(self)(numbers, passed, measured, self.issued + len(new), looks, proven, verdict, beat_shifts)
