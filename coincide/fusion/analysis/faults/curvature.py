"""What straight lines miss of the expected values, taken from the estimates of the other sensors' towers."""

from copy import copy
from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.rig.schema import Schema
from coincide.fusion.stats.cca import whiten
from coincide.fusion.stats.columns import GrowingTable
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.stored.faults import CorrectionState, recast
from coincide.fusion.values import Array

RIDGE = 0.01
MAX_ERRORS = 6
"""A larger residual, in usual errors, is a fault and no curve."""
WORTHWHILE = 0.8
"""A channel is corrected only while that leaves at most this share of its squared error, on points not yet learned."""


class Correction(Struct):
    """For the channels that one tower reads: a regression of their residuals on the mean of the others' estimates."""

    moments: RunningCovariance
    errors: Array
    """Fading sums of the squared residuals, and of the corrected ones."""
    weights: Array

    @classmethod
    def empty(cls, dims: int, channels: int) -> Self:
        return cls(RunningCovariance.empty(dims + channels), np.zeros((2, channels)), np.zeros((dims, channels)))

    def of(self, estimates: Array) -> Array:
        plain, corrected = self.errors
        return np.nan_to_num(self._predicted(estimates)) * (corrected < WORTHWHILE * plain)

    def learn(self, estimates: Array, residuals: Array, memory_points: int) -> None:
        """Where a residual is unknown, the regression's own value stands in, and so teaches nothing."""
        known = ~np.isnan(estimates[:, 0])
        dims = estimates.shape[1]
        if not known.any():
            return
        estimates = estimates[known]
        residuals = residuals[known]
        predicted = self._predicted(estimates)
        squares = np.nansum(np.stack([residuals, residuals - predicted]) ** 2, axis=1)
        self.errors = self.errors * np.exp(-4 * len(residuals) / memory_points) + squares
        rows = np.hstack([estimates, np.where(np.isnan(residuals), predicted, residuals)])
        self.moments = self.moments.updated(rows, memory_points)
        root = whiten(self.moments.covariance[:dims, :dims], RIDGE).matrix
        self.weights = root @ root.T @ self.moments.covariance[:dims, dims:]

    def _predicted(self, estimates: Array) -> Array:
        mean = self.moments.mean
        dims = estimates.shape[1]
        return mean[dims:] + (estimates - mean[:dims]) @ self.weights


class Curvature:
    """The corrections of all towers, for the estimates in one space."""

    def __init__(self, space: str, saved: dict[str, CorrectionState]) -> None:
        self.space = space
        self.corrections = {tower: recast(each, Correction) for tower, each in saved.items()}
        self._waiting = GrowingTable()

    def add(self, residuals: Array, estimates: Array, sound: Array) -> None:
        """`estimates` has the shape (points, towers, dims), and `sound` marks the towers that may be used."""
        others = of_the_others(estimates.swapaxes(0, 1), sound)
        self._waiting.add({"others": others.swapaxes(0, 1), "residuals": residuals})

    def learn(self, schema: Schema, errors: Array, memory_points: int) -> None:
        """It makes new corrections, since the Scorer may be reading the old ones."""
        if not len(self._waiting):
            return
        waiting = self._waiting.rows
        self._waiting = GrowingTable()
        residuals = np.where(np.abs(waiting["residuals"]) > MAX_ERRORS * errors, np.nan, waiting["residuals"])
        corrections = {}
        for (tower, names), estimates in zip(schema.towers.items(), waiting["others"].swapaxes(0, 1), strict=True):
            places = schema.readings.places_of(names)
            if len(places):
                correction = copy(self.corrections.get(tower)) or Correction.empty(estimates.shape[1], len(places))
                correction.learn(estimates, residuals[:, places], memory_points)
                corrections[tower] = correction
        self.corrections = corrections

    def state(self) -> dict[str, CorrectionState]:
        return {tower: recast(each, CorrectionState) for tower, each in self.corrections.items()}


def of_the_others(estimates: Array, sound: Array) -> Array:
    """For each tower, the mean estimate of the other `sound` ones that are present. Both are (towers, n, dims)."""
    counted = ~np.isnan(estimates[..., :1]) & sound[:, None, None]
    values = np.where(counted, estimates, 0)
    counts = counted.sum(0) - counted
    return (values.sum(0) - values) / np.where(counts, counts, np.nan)
