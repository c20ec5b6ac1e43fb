"""Iterated trimmed least squares, to find the faults that came before any could be named.

They would otherwise be learned as normal, and dull every later test of their channel. The input is the young history,
and the output a mask of its readings.
"""

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import RIDGE, Baseline
from coincide.fusion.analysis.faults.readings.columns import medians, robust_deviations, streaks
from coincide.fusion.analysis.faults.readings.gaps import filled
from coincide.fusion.analysis.faults.readings.regression import Regression
from coincide.fusion.values import Array

UNWATCHED_POINTS = 160
"""A channel's first readings are judged by a fit that is too young to be sure."""
MIN_POINTS_PER_CHANNEL = 8
ROUNDS = 3
TRIMMING_LIMIT = 3
FAULT_LIMIT = 12
"""Both are in robust standard deviations of the residuals."""
MIN_FAULT_POINTS = 3


def early_faults(levels: Array, baseline: Baseline) -> Array:
    """Where one channel alone lay far from a relation that the rest of the history keeps closely."""
    faults = np.zeros(levels.shape, bool)
    if len(levels) < max(UNWATCHED_POINTS, MIN_POINTS_PER_CHANNEL * levels.shape[1]):
        return faults
    table = filled(levels, {})
    scale = baseline.habits.scale_for(table)
    kept = np.ones(len(table), bool)
    is_early = np.cumsum(~np.isnan(levels), axis=0) <= UNWATCHED_POINTS
    for _ in range(ROUNDS):
        prediction = Regression.fit(table[kept], scale, RIDGE).predict(table)
        departures = np.abs(prediction.scores - medians(prediction.scores))
        departures /= np.maximum(robust_deviations(departures), 0.1)
        kept = ~(is_early & (departures > TRIMMING_LIMIT)).any(1)
        if 2 * kept.sum() < len(kept):
            return faults
    is_worst = np.abs(prediction.scores) == np.abs(prediction.scores).max(1, keepdims=True)
    faults = is_worst & is_early & (departures > FAULT_LIMIT) & baseline.accusable & baseline.lively
    faults &= np.abs(table - prediction.expected) > baseline.tolerance
    return faults & (streaks(faults) >= MIN_FAULT_POINTS).any(0)
