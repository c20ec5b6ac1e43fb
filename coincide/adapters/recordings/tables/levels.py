"""Whether a reading lies higher with some of a column's values than with others, by less than its noise.

The course that all rows have in common is taken out, and the ranks of what is left are compared by Kruskal and Wallis's
test. Any two related readings would pass it. But the level follows a reading's value smoothly, while devices lie in no
order. So a second test asks only how far each number's level is from that of the two numbers beside it.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from coincide.adapters.recordings.tables.table import Column
from coincide.fusion.values import Array

RISK = 1e-4
"""That the levels of any reading differ by chance, between the values of a column that has no bearing on them."""
COURSE_ROUNDS = 3
"""The common course is a moving mean over so many rounds of all the values."""
MIN_ROUGHNESS = 0.5
"""The variance of the levels about their neighbours, as a share of all. Levels that lie in no order give 1."""
BENDS_PER_DEGREE = 2
"""Neighbouring bends share two of their three levels, so they have about half as many degrees of freedom."""


class _Levels(NamedTuple):
    """For each of a column's values, in their order."""

    means: Array
    """Of the ranks, in standard deviations of the noise."""
    counts: Array

    @property
    def variance(self) -> float:
        """Between the levels, as a multiple of what noise alone would give."""
        return float(self.counts @ self.means**2) / (len(self.counts) - 1)


def levels_differ(key: Column, readings: Sequence[Column]) -> bool:
    return _any_passes(_difference_score, np.array(key.cells), readings)


def levels_are_in_no_order(number: Column, readings: Sequence[Column]) -> bool:
    """Whether they differ in a way that no smooth relation with the number explains."""
    return _any_passes(_roughness_score, number.by_row, readings)


def _any_passes(score_of: Callable[[_Levels], float], keys: Array, readings: Sequence[Column]) -> bool:
    groups = np.unique(keys, return_inverse=True)[1]
    found = filter(None, (_levels_of(reading.by_row, groups) for reading in readings))
    return any(score_of(levels) > -NormalDist().inv_cdf(RISK / len(readings)) for levels in found)


def _levels_of(values: Array, groups: Array) -> _Levels | None:
    is_known = np.isfinite(values)
    values = values[is_known]
    _, firsts, groups = np.unique(groups[is_known], return_index=True, return_inverse=True)
    width = min(COURSE_ROUNDS * len(firsts), len(values) // 2)
    # A reading that never moves within a device only spells the key in another way.
    if width <= len(firsts) or (values == values[firsts][groups]).all():
        return None
    course = np.convolve(values, np.ones(width) / width, "valid")
    middle = slice(width // 2, width // 2 + len(course))
    residuals = values[middle] - course
    ordered = np.sort(residuals)
    ranks = (ordered.searchsorted(residuals) + ordered.searchsorted(residuals, "right") - len(ordered)) / 2
    # The course takes a part of the noise with it, but nothing of what a rota's values differ by.
    noise = np.sqrt(ranks.var() / (1 - 1 / width) + 1e-12)
    _, groups, counts = np.unique(groups[middle], return_inverse=True, return_counts=True)
    return _Levels(np.bincount(groups, ranks / noise) / counts, counts) if len(counts) > 1 else None


def _difference_score(levels: _Levels) -> float:
    return _normal_score(levels.variance, len(levels.counts) - 1)


def _roughness_score(levels: _Levels) -> float:
    if len(levels.counts) < 3:
        return 0.0
    bends = np.diff(levels.means, n=2)
    by_noise = np.convolve(1 / levels.counts, [1, 4, 1], "valid")
    variance = float(np.mean(bends**2 / by_noise))
    if variance < MIN_ROUGHNESS * levels.variance:
        return 0.0
    return _normal_score(variance, max(len(bends) / BENDS_PER_DEGREE, 1))


def _normal_score(variance: float, degrees: float) -> float:
    """Of a chi-squared statistic for each degree of freedom, by Wilson and Hilferty's cube root."""
    spread = np.sqrt(2 / (9 * degrees))
    return float((np.cbrt(variance) - 1 + spread**2) / spread)
