"""One embedding from many estimates."""

import math

import numpy as np

from coincide.fusion.values import Array

MIN_ERROR = 0.25
"""Of the mean squared distance to a sensor's closest partner. It keeps any one sensor from taking all the weight."""
LEFT_OUT = 1e-12
"""The weight of a culprit, which counts only in rows where no other sensor is present."""


class Fuser:
    """Weighs each sensor by the inverse of its own error.

    If errors are independent, a pair's mean squared distance is the sum of its two sensors' errors. With three sensors
    or more these sums give the errors away (the "three-cornered hat"). Two sensors weigh the same.
    """

    def __init__(self, distances: Array, culprits: Array) -> None:
        """`distances` are each pair's usual squared distance, NaN for a pair that has not been compared."""
        sensors = len(culprits)
        weights = np.where(culprits, LEFT_OUT, _precisions(distances))
        self._mixers = np.array([weights / weights.sum(), np.ones(sensors) / max(1, sensors)], np.float32)
        """The weights, above those of the plain mean: one product gives both."""
        self._per_pair = np.full(sensors, 2 / (sensors - 1) if sensors > 1 else np.nan)

    @property
    def weights(self) -> Array:
        return self._mixers[0]

    def fuse(self, estimates: Array) -> tuple[Array, Array]:
        """`z`, and each row's mean squared distance between sensors: NaN for fewer than two."""
        sensors, rows, dims = estimates.shape
        z, centre = self._mixers.dot(estimates.reshape(sensors, -1)).reshape(2, rows, dims)
        offsets = estimates - centre
        spreads = self._per_pair.dot(np.vecdot(offsets, offsets))
        if not math.isnan(spreads.dot(spreads)):
            return z, spreads
        present = ~np.isnan(estimates[:, :, :1])
        count = present.sum(0)
        filled = np.where(present, estimates, 0)
        weights = self.weights[:, None, None] * present
        z = (filled * weights).sum(0) / np.where(count > 0, weights.sum(0), np.nan)
        offsets = (filled - filled.sum(0) / np.maximum(count, 1)) * present
        degrees_of_freedom = np.where(count > 1, count - 1, np.nan)[:, 0]
        return z, 2 * np.vecdot(offsets, offsets).sum(0) / degrees_of_freedom


def _precisions(distances: Array) -> Array:
    """Relative to the best sensor's. One that has not been compared yet counts as the worst."""
    compared = ~np.isnan(distances).all(1)
    precisions = np.ones(len(distances))
    count = compared.sum()
    if count >= 3:
        distances = np.nan_to_num(distances[compared][:, compared], nan=np.nanmax(distances))
        sums = distances.sum(1) - distances.diagonal()
        errors = (sums - sums.sum() / (2 * count - 2)) / (count - 2)
        errors = np.maximum(errors, MIN_ERROR * distances.min(1))
        precisions[:] = errors.min() / errors.max()
        precisions[compared] = errors.min() / errors
    return precisions
