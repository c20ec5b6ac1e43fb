"""How widely the estimates range, and in how many directions the `trusted` sensors follow each other."""

import numpy as np

from coincide.fusion.analysis.sharing.history import EstimatePoints
from coincide.fusion.stats.average import Average, mean_and_count
from coincide.fusion.stats.cca import whiten
from coincide.fusion.values import Array

MEMORY_LAGS = 150
MIN_CORRELATION = 0.5
NEGLIGIBLE = 0.01
"""Of the mean variance. A direction with much less carries nothing, however well it correlates."""


class Moments:
    def __init__(self, sensors: int, dims: int) -> None:
        self._centre = Average((sensors, dims), MEMORY_LAGS)
        self.variance = Average((sensors,), MEMORY_LAGS)
        """Of each sensor's estimate, summed over its dimensions."""
        self._covariances = Average((2, dims, dims), MEMORY_LAGS)
        """Of a sensor with itself, and with another."""

    def add(self, points: EstimatePoints, trusted: Array) -> None:
        offsets = points.estimates - self._centre.mean[:, None]
        squares = np.vecdot(offsets, offsets) + 1e-30
        offsets *= np.sqrt(np.minimum(self.variance.ceiling[:, None] / squares, 1))[..., None]
        shift, count = mean_and_count(offsets, axis=1)
        self.variance.add(mean_and_count(np.vecdot(offsets, offsets))[0], points.lags_each * count[:, 0])
        self._centre.add(self._centre.mean + shift, points.lags_each * count)

        present = ~np.isnan(offsets[trusted, :, 0])
        counts = present.sum(0)
        pairs = (counts * (counts - 1)).sum()
        if pairs:
            offsets = np.where(present[..., None], offsets[trusted], 0)
            each = offsets.reshape(-1, offsets.shape[-1])
            total = offsets.sum(0)
            own = each.T @ each
            covariances = np.stack([own / counts.sum(), (total.T @ total - own) / pairs])
            self._covariances.add(covariances, points.lags_each * len(points.t_ns))

    def tower_tables(self) -> dict[str, Array]:
        return self._centre.tables("centre") | self.variance.tables("variance")

    def rig_tables(self) -> dict[str, Array]:
        return self._covariances.tables("covariances")

    def shared_dims(self) -> int:
        """The number of uncorrelated directions in which trusted sensors correlate well."""
        own, mutual = self._covariances.mean
        whitening = whiten(own, NEGLIGIBLE).matrix
        return int((np.linalg.eigvalsh(whitening.T @ mutual @ whitening) >= MIN_CORRELATION).sum())
