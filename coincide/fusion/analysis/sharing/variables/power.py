"""The verdict of all scales together, and how much more data it would take to give one.

Absence of proof is a finding only where a test had the power. Each scale has a quarter of the points of the one
before, so the slowest can never be judged. They count against `nothing-shared` only if two sensors have something that
slow.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.sharing.variables.proof import MIN_JUDGED_POINTS, WITHDRAWING_P_VALUE, points_to_learn
from coincide.fusion.analysis.sharing.variables.scale import VariableScale
from coincide.fusion.stats.blocks import block_slices
from coincide.fusion.stored.variables import ScaleVerdict
from coincide.fusion.values import Array

MIN_POINTS = 32
MAX_AUTOCORRELATION = 0.65
"""From one point to the next. As their spans overlap, white noise has 0.3, and 0.5 in the slow scales."""
MAX_HELD_AUTOCORRELATION = 0.8
"""It takes more to withdraw a verdict than to withhold it, so that the verdict does not flap."""


class Sharing(NamedTuple):
    verdict: ScaleVerdict
    needed_rows: int = 0
    """The least that it would take to tell."""


def judge(scales: Sequence[VariableScale], earlier: ScaleVerdict, period_ns: int) -> Sharing:
    """`scales` begin with the towers', which speaks only for sharing: towers may fail to learn what is there."""
    if any(scale.proof.verdict == "shared" for scale in scales):
        return Sharing("shared")
    linear = scales[1:]
    undecided = next((scale for scale in linear if scale.proof.verdict == "cannot-tell"), None)
    if not undecided:
        return Sharing("nothing-shared")

    points = undecided.model.points
    enough = max(MIN_JUDGED_POINTS, round(points_to_learn(undecided.model)))
    is_nearly_proven = any(scale.state.interim.p_value < WITHDRAWING_P_VALUE for scale in linear)
    # The undecided scale may be passed over only if it has few points, and at most one sensor has anything so slow.
    if undecided is linear[0] or points >= 2 * enough or is_nearly_proven:
        is_settled = False
    elif points < MIN_POINTS:
        is_settled = earlier == "nothing-shared"
    else:
        limit = MAX_HELD_AUTOCORRELATION if earlier == "nothing-shared" else MAX_AUTOCORRELATION
        is_settled = sum(each > limit for each in _slowness(undecided)) < 2
    if is_settled:
        return Sharing("nothing-shared")
    # Where there are enough points and still no answer, twice as many give the next chance of one.
    return Sharing("cannot-tell", max(enough - points, points) * undecided.spacing_rows(period_ns))


def _slowness(scale: VariableScale) -> list[float]:
    """For each sensor, the autocorrelation of the first principal component of its levels, or of all its features."""
    levels = scale.model.levels.covariance
    steps = scale.model.steps.covariance
    terms = scale.layout.terms(scale.span).count
    slowness = []
    for features in block_slices(scale.model.sizes):
        parts = (slice(features.start, features.stop, terms), features)
        slowness.append(max(_autocorrelation(levels[part, part], steps[part, part]) for part in parts))
    return slowness


def _autocorrelation(levels: Array, steps: Array) -> float:
    deviations = np.sqrt(levels.diagonal())
    gains = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    if not gains.any():
        return 0.0
    variances, axes = np.linalg.eigh(levels * np.outer(gains, gains))
    weights = axes[:, -1] * gains
    return float(1 - weights @ steps @ weights / (2 * variances[-1]))
