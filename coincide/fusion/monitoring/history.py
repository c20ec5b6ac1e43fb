"""The recent estimates, thinned to a steady pace, and the true and lagged pairs that they make."""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Stamps

POINTS_PER_LAG = 32
MAX_POINTS = 1024
"""Of the past that is kept. If the greatest lag holds more, the past is thinned further."""


def point_spacing_ns(lags: TimeScale, period_ns: int) -> int:
    """A whole number of tuples. Judging costs the same however fast they come."""
    return max(1, period_ns) * max(1, round(lags.least_ns / POINTS_PER_LAG / max(1, period_ns)))


def first_in_slots(slots: Array, last_slot: int) -> Array:
    """The index of the first row in each slot after `last_slot`."""
    return np.flatnonzero(slots > np.maximum(np.concatenate(([last_slot], slots[:-1])), last_slot))


class PairDistances(NamedTuple):
    """Arrays of shape (sensors, sensors, n), NaN where there is no pair."""

    distances: Array
    """Squared."""
    sizes: Array
    """The sum of the two estimates' squared lengths."""

    @classmethod
    def of(cls, estimates: Array) -> Self:
        gaps, squares = estimates[:, None] - estimates, np.vecdot(estimates, estimates)
        distances = np.vecdot(gaps, gaps)
        distances[np.diag_indices(len(estimates))] = np.nan
        return cls(distances, squares[:, None] + squares)


class Points(NamedTuple):
    """The n latest points."""

    t_ns: Stamps
    lags_each: float
    """How long each point stands for."""
    estimates: Array
    true: PairDistances
    """The sensors at one moment."""
    lagged: PairDistances
    """The sensors at moments that lie a random lag apart."""


class EstimateHistory:
    """One segment's estimates, as far back as the greatest lag."""

    def __init__(self, sensors: int, dims: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._t_ns = np.empty(0, np.int64)
        self._estimates = np.empty((sensors, 0, dims), np.float32)

    def add(self, t_ns: Stamps, estimates: Array, lags: TimeScale, spacing_ns: int) -> Points:
        kept = self._t_ns >= t_ns[0] - lags.greatest_ns
        if len(kept) > MAX_POINTS:
            kept &= (self._t_ns > t_ns[0] - lags.least_ns) | (self._rng.random(len(kept)) < 0.9)
        self._t_ns = np.concatenate([self._t_ns[kept], t_ns])
        self._estimates = np.concatenate([self._estimates.compress(kept, axis=1), estimates], axis=1)
        lags_each = min(spacing_ns / lags.least_ns, 0.25)
        return Points(
            t_ns, lags_each, estimates, PairDistances.of(estimates), PairDistances.of(self._lagged(t_ns, lags))
        )

    def latest(self, count: int) -> Array:
        return self._estimates[:, -count:]

    def _lagged(self, t_ns: Stamps, lags: TimeScale) -> Array:
        """A lagged tuple for each time, NaN while the past is too short.

        The sensors are queued in a random order, each one random step further back. All fit within the greatest lag,
        even if with many sensors that brings neighbours in the queue nearer than the least.
        """
        sensors, span_ns = len(self._estimates), t_ns - self._t_ns[0]
        longest_ns = np.minimum(span_ns, lags.greatest_ns) / (sensors - 1)
        step_ns = self._rng.uniform(np.minimum(lags.least_ns, longest_ns / 2), longest_ns)
        places = self._rng.random((sensors, len(t_ns))).argsort(0)
        rows = np.searchsorted(self._t_ns, t_ns - (places * step_ns).astype(np.int64), side="right") - 1
        lagged = self._estimates[np.arange(sensors)[:, None], np.maximum(rows, 0)]
        return np.where(span_ns[:, None] >= min(2 * lags.least_ns, lags.greatest_ns // 2), lagged, np.nan)
