"""Ridge regression of every channel on all the others, read from one precision matrix.

The inputs are a table of readings and a mask of those to ignore. The outputs are each channel's expected value and its
standard deviation. One matrix serves every pattern of absent channels, by a Schur complement, so nothing is refitted
when a channel goes silent or is accused.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.stats.covariance import precision_of
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

MAX_SCALED = 1e6
"""Readings are clipped to so many of their scale, so that squares stay finite whatever is read."""
MAX_WITNESSES = 12
"""Of the channels on which one `Relation` rests."""


class ExpectedReadings(NamedTuple):
    """Each array has the shape of the readings, and their units."""

    expected: Array
    deviation: Array
    """The standard deviation of a sound reading about its expected value, were the readings Gaussian."""
    scores: Array
    """Each residual in those deviations. 0 where there is no reading."""
    distances: Array
    """The squared Mahalanobis distance of the *other* channels, for each of them: about 1 in a familiar state."""


class Regression(NamedTuple):
    mean: Array
    scale: Array
    precision: Array
    """Of the scaled channels, with the ridge added to their variances."""

    @classmethod
    def fit(cls, table: Array, scale: Array, ridge: float) -> Self:
        """`table` has no gaps."""
        mean = table.mean(0)
        scaled = (table - mean) / scale
        covariance = scaled.T @ scaled / len(table) + ridge * np.eye(len(scale))
        return cls(mean, scale, precision_of(covariance))

    @property
    def deviation(self) -> Array:
        """Of each channel about its expected value, when all others are present."""
        return self.scale / np.sqrt(self.precision.diagonal())

    def predict(self, readings: Array, left_out: Array | bool = False) -> ExpectedReadings:
        """Each channel from all others but the absent ones and those `left_out`, of all points or of each."""
        scaled = np.clip((readings - self.mean) / self.scale, -MAX_SCALED, MAX_SCALED)
        unknown = np.isnan(scaled) | left_out
        known = np.where(unknown, 0, scaled)
        pulls = known @ self.precision
        variances = np.empty_like(known)
        for rows, gone in patterns(unknown):
            own = self.precision.diagonal()
            if len(gone):
                ties = self.precision[gone]
                covariance = np.linalg.inv(ties[:, gone])
                filled = -pulls[rows][:, gone] @ covariance
                pull = pulls[rows] + filled @ ties
                pull[:, gone] = -filled / covariance.diagonal()
                pulls[rows] = pull
                own = own - np.einsum("ij,ij->j", ties, covariance @ ties)
                own[gone] = 1 / covariance.diagonal()
            variances[rows] = 1 / np.maximum(own, MAX_SCALED**-2)
        expected = known - pulls * variances
        deviation = np.sqrt(variances)
        scores = np.where(np.isnan(scaled), 0, (scaled - expected) / deviation)
        others = np.maximum((~unknown).sum(1, keepdims=True) - ~unknown, 1)
        distances = (np.vecdot(pulls, known)[:, None] - np.where(unknown, 0, scores**2)) / others
        return ExpectedReadings(
            self.mean + self.scale * expected, self.scale * deviation, scores, np.maximum(distances, 0)
        )

    def remapped(self, places: Array) -> "Regression":
        """`places` has the old column of each new one, or -1 for a channel that is related to no other."""
        covariance = rearranged(np.linalg.inv(self.precision), places, axes=(0, 1)) + np.diag(places < 0)
        return Regression(rearranged(self.mean, places), rearranged(self.scale, places, 1), np.linalg.inv(covariance))

    def relation(self, channel: int, left_out: Array, siblings: Array | None = None) -> "Relation":
        """How one channel depends on the few that predict it best, by forward selection among those not left out.

        A few of its `siblings` are chosen besides, so that the relation holds with them and without them.
        """
        covariance = precision_of(self.precision)
        columns = [channel, *forward_selection(covariance, channel, ~left_out)]
        if siblings is not None:
            columns += forward_selection(covariance, channel, siblings)
        precision = np.linalg.inv(covariance[np.ix_(columns, columns)])
        return Relation(np.array(columns), Regression(self.mean[columns], self.scale[columns], precision))


class Relation(NamedTuple):
    """One channel and its witnesses. It is small enough to keep for as long as the channel cannot be learned."""

    columns: Array
    """The channel itself comes first."""
    regression: Regression

    def predict(self, readings: Array) -> ExpectedReadings:
        """Of the channel alone, so each array has the shape (points,)."""
        whole = self.regression.predict(readings[:, self.columns])
        return ExpectedReadings(*(each[:, 0] for each in whole))

    def remapped(self, new_places: Array) -> "Relation":
        """`new_places` has the new column of each old one, or -1. The channel itself must remain."""
        kept = np.flatnonzero(new_places[self.columns] >= 0)
        return Relation(new_places[self.columns[kept]], self.regression.remapped(kept))


def forward_selection(covariance: Array, channel: int, allowed: Array, count: int = MAX_WITNESSES) -> list[int]:
    """Up to `count` of the allowed channels, each the one that explains most of what the earlier ones leave."""
    allowed = allowed & (np.arange(len(allowed)) != channel)
    if allowed.sum() <= count:
        return np.flatnonzero(allowed).tolist()
    shared = covariance[channel].copy()
    variances = covariance.diagonal().copy()
    factors = np.zeros((count, len(allowed)))
    chosen = []
    for factor in factors:
        best = int(np.where(allowed, shared**2 / np.maximum(variances, 1e-12), -1).argmax())
        # This is one step of a pivoted Cholesky factorisation.
        unexplained = covariance[best] - factors[:, best] @ factors
        factor[:] = unexplained / np.sqrt(max(variances[best], 1e-12))
        shared -= factor[channel] * factor
        variances -= factor**2
        allowed[best] = False
        chosen.append(best)
    return chosen


def patterns(unknown: Array) -> Iterator[tuple[slice | Array, Array]]:
    """The points that lack the same channels, and those channels."""
    if not unknown.any():
        yield slice(None), np.empty(0, int)
        return
    differs = (unknown[1:] != unknown[:-1]).any(1)
    starts = (np.flatnonzero(differs) + 1).tolist()
    alike: dict[bytes, list[slice]] = {}
    for start, stop in pairwise([0, *starts, len(unknown)]):
        alike.setdefault(unknown[start].tobytes(), []).append(slice(start, stop))
    for runs in alike.values():
        yield runs[0] if len(runs) == 1 else np.r_[*runs], np.flatnonzero(unknown[runs[0].start])
