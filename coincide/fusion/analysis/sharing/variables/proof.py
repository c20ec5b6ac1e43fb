"""Sequential significance tests with alpha spending: which of a scale's directions get a name, and its verdict.

Input: what the directions made of points that they were not fitted to. Each test of those is a *look*.

1. The rig is proven at a scale if the steps of one direction, or of a pool of weak ones, pass a strict test. It allows
   for every scale, direction and look. And at two looks running the true alignment must clearly beat all shifted ones,
   as a common cycle does only by luck. Unrelated sensors get no further than this.
2. Once the rig is proven, at any scale or by the monitor, directions are named in order until one fails a test of its
   own. As in Bartlett's test for the number of canonical correlations, the weaker ones after it can speak for it.
3. A name is never taken back. The scale's verdict is, if none of its variables holds on the latest points.
"""

import math
from typing import Self

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.sharing.risks import SCALES_RISK
from coincide.fusion.analysis.sharing.variables.evidence import beats_its_shifts, strengths, threshold, weigh
from coincide.fusion.analysis.sharing.variables.model import DIRECTIONS, TESTED_POINTS, CcaModel
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stored.variables import ProofState, ScaleVerdict
from coincide.fusion.values import Array

NAMING_RISK = 0.002
"""That one test ever names a direction which related sensors do not share."""

SLOW_SPANS = (4096, 16_384, 65_536, 262_144)
"""In rows, beyond the features' own. At 256 Hz they reach from 16 s to 17 min."""
SCALE_COUNT = 1 + len(SPANS) + len(SLOW_SPANS)
MIN_JUDGED_POINTS = 200
"""With so many independent points a perfect match scores `_JUDGING_SCORE`."""
WITHDRAWING_P_VALUE = 0.001
"""A test of all points that comes this near to proof takes `nothing-shared` back."""

_MIN_POINTS = 48
_MIN_PROVING_POINTS = 128
"""With fewer, the shifts seldom reach a cycle's next turn."""
_HOLDING_SCORE = 2.0
"""A scale stays `shared` while one of its variables scores this."""
_OWN_SCORE = 0.3
"""A direction needs this by itself, however well the weaker ones do."""
_JUDGING_SCORE = 12.0
"""If a perfect match would score this, a correlation of 0.4 would have been proven."""
_LEADING = 2
_PROMISING_SCORE = 3.0
"""While one of the `_LEADING` directions scores this, the verdict does not become `nothing-shared`."""
_PROMISING_STRENGTH = 0.5
"""A direction that is so strong takes that verdict back."""
_POINTS_PER_FEATURE = 3.0
"""Between p and q features, CCA finds a correlation r only with more than sqrt(pq) / r² points. This is for 0.6."""
_HINTING_P_VALUE = 0.05


class Proof(ProofState, frozen=True):
    @classmethod
    def empty(cls, model: CcaModel) -> Self:
        count = len(model.persistence)
        return cls(np.zeros(count, int), np.zeros(count, bool), np.zeros(count), np.zeros(count))

    def named(self, model: CcaModel) -> Array:
        """The directions that are published, the most fundamental first."""
        return model.order[self.numbers[model.order] > 0]

    def rearranged(self, directions: Array) -> Self:
        arrays = ("numbers", "passed", "strengths", "scores")
        return replace(self, **{name: rearranged(getattr(self, name), directions) for name in arrays})

    def with_first_named(self, model: CcaModel) -> Self:
        """For a scale that another test has proven, though no single direction passes its own."""
        first = np.arange(len(self.numbers)) == model.order[0]
        numbers = np.where(first & (self.numbers == 0), self.issued + 1, self.numbers)
        return replace(self, numbers=numbers, passed=self.passed | first, issued=self.issued + 1, verdict="shared")

    def revised(self, model: CcaModel, is_proven: bool, p_value: float = 1.0, *, may_prove: bool = True) -> Self:
        """`is_proven` is what is known of the rig so far, and `p_value` is that of the test of all points at once."""
        if len(model.unseen_steps) < _MIN_POINTS or not len(self.numbers):
            return replace(self, proven=self.proven or is_proven)
        order = model.order
        looks = self.looks + 1
        steps = weigh(model.unseen_steps[..., order])
        levels = weigh(model.unseen_levels[..., order])
        own = np.maximum(steps.score, levels.score)
        best = np.maximum(own, np.maximum(steps.pooled, levels.pooled))
        proving_score = threshold(SCALES_RISK / SCALE_COUNT / (2 * DIRECTIONS), looks)
        naming_score = threshold(NAMING_RISK, 1 + model.points // TESTED_POINTS)

        # A proof must beat its shifted copies in two interim analyses running.
        proven = self.proven or is_proven
        beat_shifts = False
        if may_prove and not proven and len(model.unseen_steps) >= _MIN_PROVING_POINTS:
            passing = np.concatenate([steps.score, steps.pooled]) >= proving_score
            beat_shifts = bool(passing.any() and beats_its_shifts(model.unseen_steps[..., order])[passing].any())
            proven = beat_shifts and self.beat_shifts

        # Directions are tested in order, so a lower bar will do for one whose stronger neighbours have all passed.
        passed = self.passed.copy()
        in_turn = np.logical_and.accumulate((best >= naming_score) | passed[order])
        passed[order] |= (in_turn & (own >= _OWN_SCORE)) | (own >= proving_score)
        numbers = self.numbers.copy()
        new = order[passed[order] & (numbers[order] == 0) & proven]
        numbers[new] = self.issued + 1 + np.arange(len(new))

        # It takes more to withdraw a verdict than to withhold it, so that the verdict does not flap.
        measured = strengths(model.unseen_levels, model.persistence.clip(0))
        sharing_score = _HOLDING_SCORE if self.verdict == "shared" else naming_score
        is_shared = (best[numbers[order] > 0] >= sharing_score).any()
        has_power = model.points >= points_to_learn(model) and steps.most.max() >= _JUDGING_SCORE
        has_weak_evidence = own[:_LEADING].max() >= _PROMISING_SCORE or p_value < _HINTING_P_VALUE
        has_strong_evidence = (
            own.max() >= proving_score or measured.max() >= _PROMISING_STRENGTH or p_value < WITHDRAWING_P_VALUE
        )
        verdict: ScaleVerdict = "cannot-tell"
        if is_shared:
            verdict = "shared"
        elif not has_strong_evidence and ((has_power and not has_weak_evidence) or self.verdict == "nothing-shared"):
            verdict = "nothing-shared"

        scores = own[order.argsort()]
        issued = self.issued + len(new)
        return type(self)(numbers, passed, measured, scores, issued, looks, proven, verdict, beat_shifts)


def points_to_learn(model: CcaModel) -> float:
    """How many it takes to find a direction among the features of the two widest sets."""
    return _POINTS_PER_FEATURE * math.sqrt(math.prod(sorted(model.sizes)[-2:]))
