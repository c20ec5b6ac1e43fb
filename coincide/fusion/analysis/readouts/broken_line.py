"""Weighs whether rounded values lie on a line with one corner, by log-likelihood ratios against real measurements.

Times run from 0 to 1. Values are (points, channels), in steps of their rounding, so each is within half a step of the
truth. The broken line must beat both ways in which a measured series can look straight for a while:

1. It is smooth, and bends by less than its rounding. A quartic then fits at least as well. It has one parameter
   more than the broken line, which makes up for the runs having been chosen as straight.
2. It is rough, and was straight by chance. Then its rows take less to describe one by one than the corner does
   (Rissanen's minimum description length).

Both ratios grow with every row, so a corner of a few steps can be told from a curve.
"""

import math
from typing import NamedTuple

import numpy as np

from coincide.fusion.values import Array

ROUNDING_VARIANCE = 1 / 12
MAX_MISS_STEPS = 1.5
"""Two runs that a broken line misses by more do not meet. A result that is filled forward jumps so."""


class CornerFit(NamedTuple):
    evidence: float
    """In nats, for the broken line."""
    slopes: Array
    """Before and after its corner, as (2, channels)."""


def is_straight(times: Array, values: Array) -> bool:
    """Whether they are the rounded values of any line. Each two of them bound its slope from both sides."""
    steps = np.diff(values, axis=0)
    # A rounded line never turns back, whereas a noisy reading flickers between two levels.
    if ((steps.max(0) > 0.5) & (steps.min(0) < -0.5)).any():
        return False
    first, second = np.nonzero(times[:, None] < times)
    rises = values[second] - values[first]
    durations = (times[second] - times[first])[:, None]
    least_slope = ((rises - 1) / durations).max(0)
    greatest_slope = ((rises + 1) / durations).min(0)
    return bool((least_slope <= greatest_slope).all())


def best_corner(times: Array, values: Array, split: int) -> int:
    """The place before `split` at which a broken line fits best, by least squares."""
    return 1 + int(_gains(times, values, times[1:split]).argmax())


def weigh(times: Array, values: Array, rows: Array, split: int) -> CornerFit:
    """The values before the place `split` are one straight run, and the rest another. `rows` number them."""
    candidates = np.append(times[1:-1], _crossing(times, values, split))
    corner = candidates[_gains(times, values, candidates).argmax()]
    basis = np.column_stack([np.ones(len(times)), np.minimum(times - corner, 0), np.maximum(times - corner, 0)])
    coefficients = np.linalg.lstsq(basis, values)[0]
    misses = values - basis @ coefficients
    slopes = coefficients[1:]
    if np.abs(misses).max() > MAX_MISS_STEPS:
        return CornerFit(-math.inf, slopes)

    smooth_misses = _residuals(np.vander(times, 5), values)
    against_smooth = (np.square(smooth_misses).sum() - np.square(misses).sum()) / (2 * ROUNDING_VARIANCE)
    against_rough = _cost_of_rows(values, rows) - _cost_of_corner(slopes, rows)
    return CornerFit(float(min(against_smooth, against_rough)), slopes)


def _residuals(basis: Array, values: Array) -> Array:
    return values - basis @ np.linalg.lstsq(basis, values)[0]


def _gains(times: Array, values: Array, corners: Array) -> Array:
    """How much a corner at each of those times lessens the squared error of one straight line."""
    hinges = _residuals(np.vander(times, 2), np.maximum(times[:, None] - corners, 0))
    return np.square(hinges.T @ values).sum(1) / np.square(hinges).sum(0).clip(1e-300)


def _crossing(times: Array, values: Array, split: int) -> float:
    """Where the lines of both runs come closest, between the two. An analysis need not fall on a row."""
    basis = np.vander(times, 2)
    first = np.linalg.lstsq(basis[:split], values[:split])[0]
    second = np.linalg.lstsq(basis[split:], values[split:])[0]
    turn, offset = second - first
    closest = -(turn @ offset) / max(turn @ turn, 1e-300)
    return float(np.clip(closest, times[split - 1], times[split]))


def _cost_of_rows(values: Array, rows: Array) -> float:
    """In nats, for one of the two runs: each row is told by its step, or by the change of its step if that is less."""
    count = rows[-1] - rows[0]
    steps = np.diff(values, axis=0) / np.diff(rows)[:, None]
    mean_step = np.abs(np.diff(values, axis=0)).sum(0) / count
    mean_change = np.abs(np.diff(steps, axis=0)).sum(0) / (count - 1)
    return float((count + 1) / 2 * _entropy(np.minimum(mean_step, mean_change)).sum())


def _cost_of_corner(slopes: Array, rows: Array) -> float:
    """In nats: after how many rows it comes, and how far the next one lies from the old line."""
    run_rows = (rows[-1] - rows[0]) / 2
    turn = np.abs(slopes[1] - slopes[0])
    return float(math.log(run_rows) + _entropy(turn / 2).sum())


def _entropy(mean_size: Array) -> Array:
    """Of whole numbers of that mean size, under the distribution that has the most: the two-sided geometric."""
    mean_size = mean_size.clip(1e-12)
    return np.arcsinh(mean_size) + mean_size * np.arcsinh(1 / mean_size)
