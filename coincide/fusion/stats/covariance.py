"""The mean and covariance of a stream of vectors."""

from typing import Self

import numpy as np
from msgspec import Struct
from scipy.linalg.lapack import dpotri

from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array


class RunningCovariance(Struct, frozen=True):
    """Deviations are summed, not squares, so a small signal on a huge mean keeps its precision (Chan et al., 1983)."""

    weight: float
    """How many rows it stands for, after forgetting."""
    mean: Array
    covariance: Array

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(0.0, np.zeros(size), np.zeros((size, size)))

    @classmethod
    def of(cls, rows: Array) -> Self:
        mean = rows.mean(0, dtype=np.float64)
        deviations = rows - mean
        return cls(float(len(rows)), mean, deviations.T @ deviations / len(rows))

    def updated(self, rows: Array, memory_rows: float = np.inf) -> Self:
        """With those finite rows added. The past fades by a factor of e in `memory_rows`."""
        if not len(rows):
            return self
        new = self.of(rows)
        weight = self.weight * float(np.exp(-len(rows) / memory_rows)) + new.weight
        share = new.weight / weight
        shift = new.mean - self.mean
        covariance = (1 - share) * (self.covariance + share * np.outer(shift, shift)) + share * new.covariance
        return type(self)(weight, self.mean + share * shift, covariance)

    def rearranged(self, places: Array) -> Self:
        """For other channels, of which a new one has no mean and no variance yet."""
        return type(self)(self.weight, rearranged(self.mean, places), rearranged(self.covariance, places, axes=(0, 1)))


def precision_of(covariance: Array) -> Array:
    """The inverse of a positive definite matrix. By way of its Cholesky factor, that takes under half the work."""
    lower, _ = dpotri(np.linalg.cholesky(covariance), lower=True, overwrite_c=True)
    return np.ascontiguousarray(lower + np.tril(lower, -1).T)
