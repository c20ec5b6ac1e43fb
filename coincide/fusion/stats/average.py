"""Exponential moving averages, and the mean of what is not missing."""

import numpy as np
from scipy.linalg.lapack import dtbtrs

from coincide.fusion.values import Array

YOUTH = 3
"""A young average remembers only its age divided by this, since the first models are the worst."""
MAX_RATIO = 16
"""A square is cut off at this many times the mean square, which is four standard deviations."""


class Average:
    """An array of means over about the last `memory_lags`, each of which moves only while it is given values."""

    def __init__(self, shape: tuple[int, ...], memory_lags: float, youth: float = YOUTH) -> None:
        self._youth = youth
        self._memory_lags = memory_lags
        self.mean = np.zeros(shape)
        self.age_lags = np.zeros(shape)

    @property
    def ceiling(self) -> Array:
        """For means of squares: where to cut a value off, so that a wild one does not outweigh all the others."""
        return np.where((self.age_lags > YOUTH) & (self.mean > 0), MAX_RATIO * self.mean, np.inf)

    def add(self, values: Array, lags: Array | float) -> None:
        """Takes in values that held for so many least lags. Where that is zero, a value is ignored and may be NaN."""
        self.age_lags += lags
        reach = np.maximum(np.minimum(self.age_lags / self._youth, self._memory_lags), lags)
        rate = lags / np.maximum(reach, 1e-12)
        self.mean += rate * np.where(rate > 0, values - self.mean, 0)

    def tables(self, name: str) -> dict[str, Array]:
        return {name: self.mean, f"{name}_age": self.age_lags}


def mean_and_count(values: Array, axis: int = -1) -> tuple[Array, Array]:
    """The mean of the values that are not NaN, zero if there are none, and their number."""
    known = ~np.isnan(values)
    count = known.sum(axis)
    return np.where(known, values, 0).sum(axis) / np.maximum(count, 1), count


def smoothed(values: Array, before: Array, points: float) -> Array:
    """The exponential moving average over about so many points, along the first axis, carried on from `before`.

    The recursion is solved as a banded system, since `scipy.signal` takes a second to import.
    """
    bands = np.tile([[1], [1 / points - 1]], len(values) + 1)
    averages: Array = dtbtrs(bands, np.concatenate([before[None], values / points]), uplo="L")[0]
    return averages[1:]
