"""Finds wild values: by fences round the others, like Tukey's but far wider, and by their held-out errors.

A slip of the hand must be told from a true peak, so a wild value is far off on every scale, the logarithmic one too.
"""

import numpy as np

from coincide.fusion.analysis.readouts import warps
from coincide.fusion.analysis.readouts.examples import Examples
from coincide.fusion.values import Array

MIN_WILD_DEVIATIONS = 2
"""A value that misses by less than so many standard deviations of all values is never wild."""
MIN_DISTINCT_VALUES = 5
"""Fewer say too little of what is usual."""
_FENCE_RANGES = 3
_FEW_VALUES = 12
_DOMINANT_RATIO = 6


def can_judge(values: Array) -> bool:
    return len(np.unique(values[:, 0])) >= MIN_DISTINCT_VALUES


def beyond_fence(examples: Examples) -> Array:
    """Marks the values that lie several times the range of the rest outside it. No model is needed for that."""
    values = examples.values
    if not can_judge(values) or warps.possible_circle(values):
        return np.zeros(len(values), bool)
    is_positive = (values >= 0).all(0)
    compressed = warps.to_targets(warps.fit_warp("compressed", values), values)
    is_beyond = _is_beyond(values) & (~is_positive | _is_beyond(compressed))
    return np.any(is_beyond, axis=1)


def dominating(misses: Array) -> Array:
    """Marks the held-out misses that each make a quarter of all the squared error, and stand far above the rest."""
    is_large = misses > max(MIN_WILD_DEVIATIONS, _DOMINANT_RATIO * float(np.quantile(misses, 0.8)))
    squares = np.square(misses)
    return is_large & (squares > squares.sum() / 4) & (len(misses) > _FEW_VALUES)


def _is_beyond(values: Array) -> Array:
    ends = 1 + len(values) // 50
    low, high = np.sort(values, axis=0)[[ends, -1 - ends]]
    # The range of a few values says little of the next, so their fence stands further out.
    ranges = _FENCE_RANGES * (1 + (_FEW_VALUES / len(values)) ** 2)
    reach = np.where(high > low, ranges * (high - low), np.inf)
    return (values < low - reach) | (values > high + reach)
