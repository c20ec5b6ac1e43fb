"""The shared directions at one time scale: tested on each new batch of points first, and then fitted to it."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec import structs

from coincide.fusion.analysis.sharing.variables.rotation import by_group
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stats.tracking import CLUSTER_WIDTH, track_directions
from coincide.fusion.stored.variables import ModelState
from coincide.fusion.values import Array

DIRECTIONS = 16
TESTED_POINTS = 512
EMBARGO_POINTS = 2
"""The newest points overlap the next batch in time, so they are learned from only after it has been tested."""

_WILD_SPREADS = 10
_MIN_RIDGE = 0.01
_RIDGE_PER_FEATURE = 2.0
_FOLDS = 4
_FITS_TO_CONVERGE = 3
_LAG_SHARE = 0.9
_ALIKE_WEIGHT = 16


class FeaturePoints(NamedTuple):
    """Consecutive samples of the features of several sets: of sensors, as a rule."""

    values: Array
    """(n, features)"""
    known: Array
    """(n, sets)"""


class CcaModel(ModelState, frozen=True):
    """Regularised multiset CCA (Kettenring's MAXVAR), with one side of each pair taken a point later."""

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
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        between = self.levels.covariance * (owner[:, None] != owner)
        parts = np.add.reduceat(self.weights * (between @ self.weights), np.cumsum([0, *self.sizes[:-1]])).clip(0)
        return parts / (parts.sum(0) + 1e-12)

    def turn_since(self, earlier: "CcaModel", directions: Array) -> Array:
        """The matrix that takes those directions' values under the `earlier` weights as near as it can to its own."""
        old = earlier.weights[:, directions]
        products = old.T @ self.levels.covariance
        return np.linalg.lstsq(products @ old, products @ self.weights[:, directions], rcond=1e-4)[0]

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
        directions = np.pad(np.sort(self.order[:count]), (0, max(0, count - len(self.order))), constant_values=-1)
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
        spread = np.maximum(high - low, np.sqrt(self.levels.covariance.diagonal()))
        reach = np.where(spread > 0, _WILD_SPREADS * spread, np.inf)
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
        levels, steps = (
            np.concatenate([old, (new @ weights).reshape(len(new), 2, -1)])[-TESTED_POINTS:]
            for old, new in [(self.unseen_levels, levels), (self.unseen_steps, steps)]
        )
        return structs.replace(self, unseen_levels=levels, unseen_steps=steps)

    def _fitted(self, cluster_width: float = CLUSTER_WIDTH) -> Self:
        """Ridge CCA between each set now and the others a point later: of what is shared, the slowest comes first."""
        covariance = self.levels.covariance
        steps = self.steps.covariance
        weight = self.levels.weight
        if self.are_alike:
            covariance, steps = ((each + np.roll(each, self.sizes, (0, 1))) / 2 for each in (covariance, steps))
            weight *= _ALIKE_WEIGHT
        spread = np.sqrt(covariance.diagonal())
        gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12 * np.abs(self.centre) + 1e-18)
        owner = np.repeat(np.arange(len(self.sizes)), self.sizes)
        standard = np.outer(gain, gain)
        same = owner[:, None] == owner
        within = covariance * standard * same
        ridges = _MIN_RIDGE + _RIDGE_PER_FEATURE * np.array(self.sizes) / weight
        within.flat[:: len(within) + 1] += ridges[owner]
        standard[same] = 0
        at_once = covariance * standard
        between = at_once - _LAG_SHARE / 2 * steps * standard
        # A trace of noise starts the search, and lets it reach features that have only just begun to vary.
        earlier = self.weights * spread[:, None] + np.random.default_rng(0).normal(0, 1e-6, self.weights.shape)
        # What swings to its opposite within a point would pass for persistent, with the sets' signs opposed.
        directions, persistence = track_directions(between, within, earlier.astype(np.float32), at_once, cluster_width)
        directions, persistence = by_group(directions, persistence, within, at_once, self.sizes)
        weights = directions.astype(np.float32) * gain[:, None]
        parts = weights * (covariance @ weights)
        variance = np.maximum(parts.sum(0), 1e-12)
        shares = np.add.reduceat(parts, np.cumsum([0, *self.sizes[:-1]])) / variance
        return structs.replace(self, weights=weights / np.sqrt(variance), persistence=persistence, shares=shares)


def _updated(moments: RunningCovariance, rows: Array, memory_points: float) -> RunningCovariance:
    """In single precision, which halves the memory and the time of a fit. The ridge hides the difference."""
    moments = moments.updated(rows, memory_points)
    return structs.replace(moments, covariance=moments.covariance.astype(np.float32))


def halves(shares: Array) -> Array:
    """Deals the sets into two halves, the largest shares first. True for those in the half of the first set."""
    is_odd = (-shares).argsort(0).argsort(0) % 2
    return is_odd == is_odd[0]
