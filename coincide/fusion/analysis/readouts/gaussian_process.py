"""Gaussian process regression on features and on time (Rasmussen and Williams 2006, chapters 2, 3.6 and 5.4).

In go points, their times and standardised targets. Out come a mean and a variance at any other point and time. It was
chosen because it works from a few dozen values, says how sure it is, and takes a new value exactly, in O(n²).

| Term | Kernel | Stands for |
|---|---|---|
| line | Linear in the features | The usual response, which extrapolates |
| bend | Matérn 3/2 in the features | Curvature and interactions |
| slow | Ornstein-Uhlenbeck in time | A bias that wanders, as with fouling |
| smooth | Matérn 3/2 in time | A trend that goes on for a few values |
| quick | Ornstein-Uhlenbeck in time | What fades before the next value |
| daily | Periodic, over 24 hours | Shifts, and the sun |
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import astuple, replace
from scipy.linalg import lapack
from scipy.special import log_ndtr

from coincide.fusion.stored.soft_sensors import Kernel, Observations
from coincide.fusion.values import NS_PER_S, Array, Stamps

DAY_S = 86_400
JITTER = 1e-5
"""The least noise, which keeps the covariance positive definite."""
CONSTANT = 1.0
"""The prior variance of the targets' mean."""
MAX_TRUSTED_SCORE = 1.5
"""A target further than so many standard deviations from what the others imply counts for less (Huber 1964)."""
MAX_TRUSTED_NEW_SCORE = 4.0
"""A new one is trusted further, since it may be the first sign of a change."""
_BOUND_SWEEPS = 4


class Lapses(NamedTuple):
    """The times between two sets of moments, each of shape (n, m)."""

    seconds: Array
    daily: Array
    """How alike the two times of day are, from 0 to 1."""

    @classmethod
    def between(cls, t_ns: Stamps, other_ns: Stamps) -> Self:
        seconds = np.abs(t_ns[:, None] - other_ns) / NS_PER_S
        return cls(seconds, np.exp(2 * (_day_phases(t_ns) @ _day_phases(other_ns).T - 1)))


class KernelTerms(NamedTuple):
    """The covariance between two sets of moments, term by term."""

    line: Array
    bend: Array
    slow: Array
    smooth: Array
    quick: Array
    daily: Array
    distance: Array
    """Between the points, as the bend measures it."""

    @classmethod
    def of(cls, kernel: Kernel, points: Array, others: Array, lapses: Lapses) -> Self:
        products = points @ others.T
        squares = np.square(points).sum(1)[:, None] + np.square(others).sum(1) - 2 * products
        distance = np.sqrt(3 * kernel.reach * np.maximum(squares, 0))
        return cls(
            line=kernel.line * products,
            bend=kernel.bend * _matern(distance),
            slow=kernel.slow * _decay(lapses.seconds / kernel.slow_s),
            smooth=kernel.smooth * _matern(lapses.seconds / kernel.smooth_s),
            quick=kernel.quick * _decay(lapses.seconds / kernel.quick_s),
            daily=kernel.daily * lapses.daily,
            distance=distance,
        )

    def total(self) -> Array:
        return CONSTANT + self.line + self.bend + self.slow + self.smooth + self.quick + self.daily


class Belief(NamedTuple):
    """Of targets as they would be measured, so the noise is included."""

    mean: Array
    """(n, outputs)."""
    variance: Array
    """(n,)."""


class GaussianProcess:
    """It never changes: `added` and `tempered` return another."""

    def __init__(self, kernel: Kernel, observations: Observations, whitener: Array | None = None) -> None:
        self.kernel = kernel
        self.observations = observations
        self._whitener = whitener_of(self._covariance()) if whitener is None else whitener
        self._white_targets = self._whitener @ observations.targets

    def __len__(self) -> int:
        return len(self.observations.t_ns)

    def predict(self, t_ns: Stamps, points: Array, hidden: int = 0) -> Belief:
        """As if the last `hidden` observations had not come yet."""
        known = len(self) - hidden
        white = self._whiten(t_ns, points)[:known]
        variance = self._prior_variance(points) - np.square(white).sum(0)
        return Belief(white.T @ self._white_targets[:known], np.maximum(variance, JITTER))

    def added(self, t_ns: Stamps, point: Array, target: Array, side: int, max_size: int) -> "GaussianProcess":
        """With one more observation, which is a bound unless `side` is 0. It costs one row of the Cholesky factor."""
        if len(self) >= max_size:
            kept = recent_and_spread(len(self), max_size * 3 // 4)
            thinned = observations_at(self.observations, kept)
            return GaussianProcess(self.kernel, thinned).added(t_ns, point, target, side, max_size)

        white = self._whiten(t_ns, point)[:, 0]
        variance = np.maximum(self._prior_variance(point) - white @ white, JITTER)
        belief = Belief(white[None] @ self._white_targets, variance)
        if side:
            target, extra_noise = _pseudo_observations(belief, target, np.array([side]))
        else:
            extra_noise = _huber_noise(belief, target, MAX_TRUSTED_NEW_SCORE)

        size = len(self)
        whitener = np.zeros((size + 1, size + 1))
        whitener[:size, :size] = self._whitener
        whitener[size] = np.append(-white @ self._whitener, 1) / np.sqrt(variance + extra_noise)
        columns = zip(astuple(self.observations), (t_ns, point, target, extra_noise), strict=True)
        return GaussianProcess(self.kernel, Observations(*map(np.concatenate, columns)), whitener)

    def with_bounds(self, bounds: Array, sides: Array) -> "GaussianProcess":
        """The observations whose side is -1 lie below their bound, and those with 1 above (expectation propagation)."""
        process = self
        is_bound = sides != 0
        for _ in range(_BOUND_SWEEPS if is_bound.any() else 0):
            old = process.observations
            targets, extra_noise = _pseudo_observations(process._left_out(), bounds, sides)
            targets = np.where(is_bound[:, None], targets, old.targets)
            extra_noise = np.where(is_bound, extra_noise, old.extra_noise)
            process = GaussianProcess(self.kernel, replace(old, targets=targets, extra_noise=extra_noise))
        return process

    def tempered(self) -> "GaussianProcess":
        """With less trust in the targets that the others contradict."""
        old = self.observations
        huber_noise = _huber_noise(self._left_out(), old.targets, MAX_TRUSTED_SCORE)
        return GaussianProcess(self.kernel, replace(old, extra_noise=np.maximum(old.extra_noise, huber_noise)))

    def held_out(self, folds: Array) -> Belief:
        """The belief about each observation, given only those of the other folds."""
        mean = self.observations.targets.copy()
        variance = -self.observations.extra_noise
        for fold in np.unique(folds):
            held = np.flatnonzero(folds == fold)
            part = self._whitener[:, held]
            covariance = np.linalg.inv(part.T @ part)
            mean[held] -= covariance @ self._weights[held]
            variance[held] += covariance.diagonal()
        return Belief(mean, np.maximum(variance, JITTER))

    def slopes(self) -> Array:
        """The gradient of the first output's mean at each observed point, of shape (n, features)."""
        kernel = self.kernel
        seen = self.observations
        weights = self._weights[:, 0]
        distance = self._terms_with(seen.t_ns, seen.points).distance
        pulls = 3 * kernel.reach * kernel.bend * np.exp(-distance) * weights
        of_line = kernel.line * weights @ seen.points
        return of_line + pulls @ seen.points - pulls.sum(1)[:, None] * seen.points

    @cached_property
    def _weights(self) -> Array:
        return self._whitener.T @ self._white_targets

    def _left_out(self) -> Belief:
        precision = np.square(self._whitener).sum(0)
        mean = self.observations.targets - self._weights / precision[:, None]
        return Belief(mean, np.maximum(1 / precision - self.observations.extra_noise, JITTER))

    def _covariance(self) -> Array:
        seen = self.observations
        terms = self._terms_with(seen.t_ns, seen.points)
        return terms.total() + np.diag(self.kernel.noise + JITTER + seen.extra_noise)

    def _whiten(self, t_ns: Stamps, points: Array) -> Array:
        return self._whitener @ self._terms_with(t_ns, points).total()

    def _terms_with(self, t_ns: Stamps, points: Array) -> KernelTerms:
        """Between the observations and those moments."""
        seen = self.observations
        return KernelTerms.of(self.kernel, seen.points, points, Lapses.between(seen.t_ns, t_ns))

    def _prior_variance(self, points: Array) -> Array:
        kernel = self.kernel
        stationary = CONSTANT + kernel.bend + kernel.slow + kernel.smooth + kernel.quick + kernel.daily
        return stationary + kernel.noise + JITTER + kernel.line * np.square(points).sum(1)


def whitener_of(covariance: Array) -> Array:
    """The inverse of the lower Cholesky factor."""
    return lapack.dtrtri(np.linalg.cholesky(covariance), lower=1)[0]


def observations_at(observations: Observations, places: Array) -> Observations:
    return Observations(*(column[places] for column in astuple(observations)))


def recent_and_spread(count: int, most: int) -> Array:
    """At most so many indices. Half are the latest, which tell of the drift, and half are spread over the rest."""
    if count <= most:
        return np.arange(count)
    first_recent = count - most // 2
    spread = np.linspace(0, first_recent - 1, most - most // 2).astype(int)
    return np.concatenate([spread, np.arange(first_recent, count)])


def _huber_noise(belief: Belief, targets: Array, max_score: float) -> Array:
    """The extra noise under which each target lies no more than `max_score` standard deviations from its belief."""
    squares = np.square(targets - belief.mean).max(1)
    return np.maximum(squares / max_score**2 - belief.variance, 0)


def _pseudo_observations(belief: Belief, bounds: Array, sides: Array) -> tuple[Array, Array]:
    """The targets and extra noises that move a belief just as cutting it off at its bound would."""
    deviation = np.sqrt(belief.variance)
    inside = (sides * (belief.mean - bounds)[:, 0] / deviation).clip(-20, 5)
    # This is the inverse Mills ratio of the normal distribution, which gives a truncated one's mean and variance.
    hazard = np.exp(-(inside**2) / 2 - log_ndtr(inside)) / np.sqrt(2 * np.pi)
    explained = hazard * (hazard + inside)
    targets = belief.mean + (sides * deviation * hazard / explained)[:, None]
    return targets, belief.variance * (1 / explained - 1)


def _day_phases(t_ns: Stamps) -> Array:
    angles = t_ns % (DAY_S * NS_PER_S) * (2 * np.pi / (DAY_S * NS_PER_S))
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _decay(lapse: Array) -> Array:
    # Numbers that are nearly zero would underflow in later products, which is many times slower.
    return np.exp(-np.minimum(lapse, 40))


def _matern(distance: Array) -> Array:
    distance = np.minimum(distance, 40)
    return (1 + distance) * np.exp(-distance)
