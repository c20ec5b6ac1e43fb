"""Regularised multiset CCA (Kettenring's MAXVAR), with one side of each pair taken a point later.

Input: batches of one time scale's points. Output: the shared directions, and what they made of points not yet learned.

The lag puts the slowest of what is shared first, and so a hidden variable before its harmonics. Each batch is scored
before it is fitted to, so a stream holds its own test data out.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec import structs

from coincide.fusion.analysis.sharing.variables.rotation import by_group
from coincide.fusion.stats.blocks import block_of_each, block_starts
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stats.tracking import CLUSTER_WIDTH, track_directions
from coincide.fusion.stored.variables import ModelState
from coincide.fusion.values import Array

DIRECTIONS = 16
TESTED_POINTS = 512
EMBARGO_POINTS = 2
"""The newest points overlap the next batch in time, so they are learned from only after it has been tested."""

_WILD_RANGES = 10
"""A feature is clipped at so many times the range of its middle three quarters from its median."""
_MIN_RIDGE = 0.01
_RIDGE_PER_FEATURE = 2.0
_FOLDS = 4
_FITS_TO_CONVERGE = 3
_LAG_SHARE = 0.9
"""The weight of the covariance across one point. That at the same point has the rest."""
_ALIKE_WEIGHT = 16
"""Sets that are alike get a ridge as small as if they had so many times the points."""


class FeaturePoints(NamedTuple):
    """Consecutive samples of the features of several sets: of sensors, as a rule."""

    values: Array
    """(n, features)"""
    known: Array
    """(n, sets)"""


class CcaModel(ModelState, frozen=True):
    """It never changes: each way of fitting returns another."""

    @classmethod
    def empty(cls, sizes: list[int], are_alike: bool = False) -> Self:
        features = sum(sizes)
        count = min(DIRECTIONS, features - max(sizes, default=0))
        nothing = RunningCovariance(0.0, np.zeros(features), np.zeros((features, features), np.float32))
        unseen = np.zeros((0, 2, count))
        weights = np.zeros((features, count))
        shares = np.zeros((len(sizes), count))
        origin = np.full(features, np.nan)
        return cls(tuple(sizes), origin, nothing, nothing, weights, np.zeros(count), shares, unseen, unseen, are_alike)

    @property
    def centre(self) -> Array:
        return np.nan_to_num(self.origin) + self.levels.mean

    @property
    def order(self) -> Array:
        """The directions, from the most to the least fundamental."""
        return (-self.persistence).argsort(kind="stable")

    @property
    def loadings(self) -> Array:
        """(features, directions): the correlation of each feature with each variable."""
        covariance = self.levels.covariance
        return covariance @ self.weights / (np.sqrt(covariance.diagonal())[:, None] + 1e-18)

    @property
    def common_shares(self) -> Array:
        """(sets, directions): each set's part in what the sets have in common. What it adds alone does not count."""
        owner = block_of_each(self.sizes)
        between = self.levels.covariance * (owner[:, None] != owner)
        parts = np.add.reduceat(self.weights * (between @ self.weights), block_starts(self.sizes)).clip(0)
        return parts / (parts.sum(0) + 1e-12)

    def turn_since(self, earlier: "CcaModel", directions: Array) -> Array:
        """The matrix that takes those directions' values under the `earlier` weights as near as it can to its own."""
        old = earlier.weights[:, directions]
        products = old.T @ self.levels.covariance
        return np.linalg.lstsq(products @ old, products @ self.weights[:, directions], rcond=1e-4)[0]

    def likeness_to(self, earlier: "CcaModel") -> Array:
        """For each direction, the correlation of its variable with the one that the `earlier` weights give."""
        products = self.levels.covariance @ earlier.weights
        earlier_deviations = np.sqrt((earlier.weights * products).sum(0).clip(1e-12))
        return (self.weights * products).sum(0) / earlier_deviations

    def advanced(self, points: FeaturePoints, memory_points: float) -> Self:
        """`points` begin with the last `EMBARGO_POINTS` + 1 of the batch before."""
        known = self._known_values(points)
        first = points.values[known.argmax(0), np.arange(known.shape[1])]
        origin = np.where(np.isnan(self.origin) & known.any(0), first, self.origin)
        x = self._winsorised(np.where(known, points.values - origin, self.levels.mean))
        steps = np.diff(x, axis=0) * (known[1:] & known[:-1])
        model = self._tested(x[EMBARGO_POINTS + 1 :] - self.levels.mean, steps[EMBARGO_POINTS:])
        return structs.replace(
            model,
            origin=origin,
            points=self.points + len(x) - EMBARGO_POINTS - 1,
            levels=_updated(self.levels, x[1:-EMBARGO_POINTS], memory_points),
            steps=_updated(self.steps, steps[:-EMBARGO_POINTS], memory_points),
        )._fitted()

    def refitted(self, points: FeaturePoints) -> Self:
        """To these points alone. Directions that it had keep their places and signs, as far as they can."""
        origin, x, steps = self._centred(points)
        return structs.replace(self, origin=origin, points=len(x))._converged(x, steps)

    def cross_validated(self, points: FeaturePoints) -> Self:
        """With all its points as unseen ones: each quarter of them is scored by a fit to the other three."""
        _, x, steps = self._centred(points)
        places = np.arange(len(steps))
        unseen_levels = []
        unseen_steps = []
        for start, stop in pairwise(np.linspace(0, len(steps), _FOLDS + 1).astype(int)):
            is_seen = (places < start - EMBARGO_POINTS) | (places >= stop + EMBARGO_POINTS)
            fold = self._converged(x[1:][is_seen], steps[is_seen])
            weights = self._by_halves(fold.weights)
            unseen_levels.append((x[1:][start:stop] - self.levels.mean) @ weights)
            unseen_steps.append(steps[start:stop] @ weights)
        shape = len(steps), 2, len(self.persistence)
        return structs.replace(
            self,
            unseen_levels=np.concatenate(unseen_levels).reshape(shape),
            unseen_steps=np.concatenate(unseen_steps).reshape(shape),
        )

    def _centred(self, points: FeaturePoints) -> tuple[Array, Array, Array]:
        """Each feature's median, the points less that median, and their steps. What is not known is 0."""
        known = self._known_values(points)
        origin = np.ma.median(np.ma.masked_array(points.values, ~known), axis=0).filled(np.nan)
        x = self.empty(list(self.sizes))._winsorised(np.where(known, points.values - origin, 0))
        return origin, x, np.diff(x, axis=0) * (known[1:] & known[:-1])

    def _converged(self, x: Array, steps: Array) -> Self:
        nothing = self.empty(list(self.sizes)).levels
        model = structs.replace(self, levels=_updated(nothing, x, np.inf), steps=_updated(nothing, steps, np.inf))
        # Without earlier directions to stay near, weak ones would remain mixed as the random start had them.
        cluster_width = CLUSTER_WIDTH if self.weights.any() else 0.0
        for _ in range(_FITS_TO_CONVERGE):
            model = model._fitted(cluster_width)
        return model

    def rearranged(self, sizes: list[int], features: Array, sets: Array) -> tuple[Self, Array]:
        """For other sets, given the old places of the features and the sets. Also gives the directions' places."""
        count = len(self.empty(sizes).persistence)
        kept = np.sort(self.order[:count])
        directions = np.pad(kept, (0, count - len(kept)), constant_values=-1)
        model = structs.replace(
            self,
            sizes=tuple(sizes),
            origin=rearranged(self.origin, features, np.nan),
            levels=self.levels.rearranged(features),
            steps=self.steps.rearranged(features),
            weights=rearranged(rearranged(self.weights, features, axes=(0,)), directions),
            persistence=rearranged(self.persistence, directions),
            shares=rearranged(rearranged(self.shares, sets, axes=(0,)), directions),
            unseen_levels=rearranged(self.unseen_levels, directions),
            unseen_steps=rearranged(self.unseen_steps, directions),
        )
        return model, directions

    def _winsorised(self, x: Array) -> Array:
        """One wild reading would otherwise own its feature's variance for good."""
        ranked = np.sort(x, axis=0)
        low = ranked[len(x) // 8]
        middle = ranked[len(x) // 2]
        high = ranked[-1 - len(x) // 8]
        width = np.maximum(high - low, np.sqrt(self.levels.covariance.diagonal()))
        reach = np.where(width > 0, _WILD_RANGES * width, np.inf)
        return x.clip(middle - reach, middle + reach)

    def _by_halves(self, weights: Array) -> Array:
        """(features, 2 × directions): the weights of one half of the sets, and then those of the other half."""
        is_first = np.repeat(halves(self.shares), self.sizes, axis=0)
        return np.hstack([weights * is_first, weights * ~is_first])

    def _known_values(self, points: FeaturePoints) -> Array:
        return np.repeat(points.known, self.sizes, axis=1) & ~np.isnan(points.values)

    def _tested(self, levels: Array, steps: Array) -> Self:
        if not self.levels.weight:
            return self
        weights = self._by_halves(self.weights)

        def extended(unseen: Array, new: Array) -> Array:
            scored = (new @ weights).reshape(len(new), 2, -1)
            return np.concatenate([unseen, scored])[-TESTED_POINTS:]

        return structs.replace(
            self, unseen_levels=extended(self.unseen_levels, levels), unseen_steps=extended(self.unseen_steps, steps)
        )

    def _fitted(self, cluster_width: float = CLUSTER_WIDTH) -> Self:
        """Ridge CCA between each set now and the others a point later: of what is shared, the slowest comes first."""
        covariance = self.levels.covariance
        steps = self.steps.covariance
        weight = self.levels.weight
        if self.are_alike:
            covariance = self._symmetrised(covariance)
            steps = self._symmetrised(steps)
            weight *= _ALIKE_WEIGHT
        deviation = np.sqrt(covariance.diagonal())
        varies = deviation > 1e-12 * np.abs(self.centre) + 1e-18
        gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)

        # The standardised covariances are split into those within a set, and those between sets.
        owner = block_of_each(self.sizes)
        is_same_set = owner[:, None] == owner
        gains = np.outer(gain, gain)
        within = covariance * gains * is_same_set
        ridges = _MIN_RIDGE + _RIDGE_PER_FEATURE * np.array(self.sizes) / weight
        within[np.diag_indices_from(within)] += ridges[owner]
        gains[is_same_set] = 0
        at_once = covariance * gains
        # The covariance across one point is that at the same point, less half of that of the steps.
        between = at_once - _LAG_SHARE / 2 * steps * gains

        # A trace of noise starts the search, and lets it reach features that have only just begun to vary.
        noise = np.random.default_rng(0).normal(0, 1e-6, self.weights.shape)
        earlier = self.weights * deviation[:, None] + noise
        # What swings to its opposite within a point would pass for persistent, with the sets' signs opposed.
        directions, persistence = track_directions(between, within, earlier.astype(np.float32), at_once, cluster_width)
        directions, persistence = by_group(directions, persistence, within, at_once, self.sizes)

        weights = directions.astype(np.float32) * gain[:, None]
        parts = weights * (covariance @ weights)
        variance = np.maximum(parts.sum(0), 1e-12)
        shares = np.add.reduceat(parts, block_starts(self.sizes)) / variance
        return structs.replace(self, weights=weights / np.sqrt(variance), persistence=persistence, shares=shares)

    def _symmetrised(self, covariance: Array) -> Array:
        """The mean of the covariance, and of the same with the two sets exchanged."""
        return (covariance + np.roll(covariance, self.sizes, (0, 1))) / 2


def _updated(moments: RunningCovariance, rows: Array, memory_points: float) -> RunningCovariance:
    """In single precision, which halves the memory and the time of a fit. The ridge hides the difference."""
    moments = moments.updated(rows, memory_points)
    return structs.replace(moments, covariance=moments.covariance.astype(np.float32))


def halves(shares: Array) -> Array:
    """Deals the sets into two halves, the largest shares first. True for those in the half of the first set."""
    ranks = (-shares).argsort(0).argsort(0)
    is_odd = ranks % 2
    return is_odd == is_odd[0]
