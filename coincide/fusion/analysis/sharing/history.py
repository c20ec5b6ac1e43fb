"""The recent estimates, thinned to a steady pace, and the true and lagged pairs that they make."""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.buffer.negatives import lagged_rows
from coincide.fusion.values import Array, Stamps

MAX_POINTS = 1024
"""Of the past that is kept. If the greatest lag holds more, the past is thinned further."""


class PairDistances(NamedTuple):
    """Arrays of shape (sensors, sensors, n), NaN where there is no pair."""

    distances: Array
    """Squared."""
    sizes: Array
    """The sum of the two estimates' squared lengths."""

    @classmethod
    def of(cls, estimates: Array) -> Self:
        gaps = estimates[:, None] - estimates
        squares = np.vecdot(estimates, estimates)
        distances = np.vecdot(gaps, gaps)
        distances[np.diag_indices(len(estimates))] = np.nan
        return cls(distances, squares[:, None] + squares)


class EstimatePoints(NamedTuple):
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

    def add(self, t_ns: Stamps, estimates: Array, time_scale: TimeScale, spacing_ns: int) -> EstimatePoints:
        kept = self._t_ns >= t_ns[0] - time_scale.greatest_ns
        if len(kept) > MAX_POINTS:
            kept &= (self._t_ns > t_ns[0] - time_scale.least_ns) | (self._rng.random(len(kept)) < 0.9)
        self._t_ns = np.concatenate([self._t_ns[kept], t_ns])
        self._estimates = np.concatenate([self._estimates.compress(kept, axis=1), estimates], axis=1)
        lags_each = min(spacing_ns / time_scale.least_ns, 0.25)
        return EstimatePoints(
            t_ns, lags_each, estimates, PairDistances.of(estimates), PairDistances.of(self._lagged(t_ns, time_scale))
        )

    def latest(self, count: int) -> Array:
        return self._estimates[:, -count:]

    def _lagged(self, t_ns: Stamps, time_scale: TimeScale) -> Array:
        """A lagged tuple for each time, NaN while the past is too short."""
        rows = lagged_rows(self._t_ns, t_ns, len(self._estimates), time_scale, self._rng)
        return np.where(rows[..., None] >= 0, self._estimates[np.arange(len(rows))[:, None], rows], np.nan)
