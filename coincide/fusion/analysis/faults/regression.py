"""Every channel's ridge regression on all the others, from one precision matrix."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from coincide.fusion.stats.cca import whiten
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.values import Array

_FARTHEST = 1e6  # in units of scale: squares stay finite, whatever is read


class Prediction(NamedTuple):
    expected: Array
    spread: Array
    """How far a reading should lie from it, if the readings were Gaussian."""
    scores: Array
    """Each reading's residual, in spreads. 0 where there is no reading."""


class Regression(Struct, frozen=True):
    mean: Array
    scale: Array
    ridge: float
    precision: Array
    """Of the scaled channels, with the ridge added to their variances."""

    @classmethod
    def fit(cls, moments: RunningCovariance, scale: Array, ridge: float) -> Self:
        covariance = moments.covariance / np.outer(scale, scale)
        root = whiten(covariance + ridge * np.eye(len(scale)), 0)._replace(floor=1e-3 * ridge).matrix
        return cls(moments.mean, scale, ridge, root @ root.T)

    def predict(self, readings: Array, left_out: Array) -> Prediction:
        """Each channel from all others, less those that are missing from its row or `left_out` of all."""
        scaled = self._scaled(readings)
        unknown = np.isnan(scaled) | left_out
        known = np.where(unknown, 0, scaled)
        pulls, expected, variance = known @ self.precision, np.empty_like(known), np.empty_like(known)
        for rows, gone in _patterns(unknown):
            pull, own = pulls[rows], self.precision.diagonal()
            if len(gone):
                ties = self.precision[gone]
                doubt = np.linalg.inv(ties[:, gone])
                filled = -pull[:, gone] @ doubt
                pull, own = pull + filled @ ties, own - np.einsum("ij,ij->j", ties, doubt @ ties)
                own[gone], pull[:, gone] = 1 / doubt.diagonal(), -filled / doubt.diagonal()
            variance[rows] = 1 / np.maximum(own, _FARTHEST**-2)
            expected[rows] = known[rows] - pull * variance[rows]
        spread = np.sqrt(variance)
        scores = np.where(np.isnan(scaled), 0, (scaled - expected) / spread)
        return Prediction(self.mean + self.scale * expected, self.scale * spread, scores)

    def completed(self, readings: Array, left_out: Array) -> Array:
        """The readings, with their expected values in place of those that are missing or `left_out`."""
        unknown = np.isnan(readings) | left_out
        return np.where(unknown, self.predict(readings, left_out).expected, readings) if unknown.any() else readings

    def distances(self, readings: Array, left_out: Array) -> Array:
        """Each row's squared Mahalanobis distance, for each channel that counts: about 1 for a usual row."""
        scaled = self._scaled(self.completed(readings, left_out))
        counts = (~np.isnan(readings) & ~left_out).sum(1)
        return np.vecdot(scaled @ self.precision, scaled) / np.maximum(counts, 1)

    def imposed_on(self, moments: RunningCovariance, channels: Array) -> RunningCovariance:
        """`moments`, changed so that these channels depend on the others exactly as they do here."""
        units, floor = np.outer(self.scale, self.scale), self.ridge * np.eye(len(self.scale))
        doubt = np.linalg.inv(self.precision[np.ix_(channels, channels)])
        weights = -doubt @ self.precision[channels] * ~channels
        covariance, mean = moments.covariance / units + floor, moments.mean.copy()
        covariance[channels] = weights @ covariance
        covariance[:, channels] = covariance @ weights.T
        covariance[np.ix_(channels, channels)] += doubt
        mean[channels] = self.mean[channels] + self.scale[channels] * (weights @ self._scaled(moments.mean))
        return RunningCovariance(moments.weight, mean, (covariance - floor) * units)

    def _scaled(self, readings: Array) -> Array:
        return np.clip((readings - self.mean) / self.scale, -_FARTHEST, _FARTHEST)


def _patterns(unknown: Array) -> Iterator[tuple[slice | list[int], Array]]:
    """The rows that lack the same channels, and those channels."""
    if len(unknown) and (unknown == unknown[0]).all():
        yield slice(None), np.flatnonzero(unknown[0])
        return
    alike: dict[bytes, list[int]] = {}
    for row, pattern in enumerate(np.packbits(unknown, axis=1)):
        alike.setdefault(pattern.tobytes(), []).append(row)
    for rows in alike.values():
        yield rows, np.flatnonzero(unknown[rows[0]])
