"""Hotelling's T² of the readings and of their moving averages, and how large it usually gets."""

from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.stats.covariance import RunningCovariance, precision_of
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

AVERAGE_POINTS = 8
SMOOTHING_POINTS = 8
RIDGE = 1e-4
RIDGE_PER_CHANNEL = 0.002
WANDERING = (0.3, 0.15)
"""A channel begins to wander, and fully does, when only these shares of its variance are not in its moving average."""
WANDER_VARIANCES = 100
"""Such a channel has no usual level, so its level may vary by this much more. Its changes count as before."""
MAX_NOVELTY = 1000
"""A channel that has always been constant is infinitely far from itself when it first moves."""
MIN_SCORES = 64
POOL = 4096
TAIL = 2.4
"""A normal distribution's 99.9th percentile lies this many times as far from its median as its 90th."""
PRIOR_MARGIN = 0.9
PRIOR_SCORES = 500
MIN_MARGIN = 0.3
"""Of the threshold's log over the median's. Successive scores are alike, so a few hundred say little about the tail."""


class Distance(Struct):
    moments: RunningCovariance
    pool: Array
    """The logs of recent scores of sound points, each from before the point was learned."""
    precision: Array | None = None
    log_threshold: float | None = None

    @classmethod
    def empty(cls, channels: int) -> Self:
        return cls(RunningCovariance.empty(2 * channels), np.empty(0))

    def log_distances(self, features: Array) -> Array:
        assert self.precision is not None
        offsets = features - self.moments.mean
        distances = np.vecdot(offsets @ self.precision, offsets) / offsets.shape[1]
        return np.log(np.maximum(distances, 0) + 0.3)

    def relative(self, log_scores: Array) -> Array:
        threshold = np.nan if self.log_threshold is None else self.log_threshold
        return np.minimum(np.exp(log_scores - threshold), MAX_NOVELTY)

    def contributions(self, features: Array) -> Array:
        """How far one point's distance would fall, were each channel free to take any value."""
        assert self.precision is not None
        pulls = (self.precision @ (features - self.moments.mean)).reshape(2, -1).T
        return np.vecdot(pulls, np.vecdot(np.linalg.pinv(_channel_blocks(self.precision)), pulls[:, None]))

    def learn(self, features: Array, least_spread: Array, memory_points: int) -> None:
        self.moments = self.moments.updated(features, memory_points)
        blocks = _channel_blocks(self.moments.covariance)
        variances = np.maximum(blocks[:, 0, 0], least_spread**2)
        quick = 1 - (2 * blocks[:, 0, 1] - blocks[:, 1, 1]) / variances
        wander = WANDER_VARIANCES * np.interp(quick, WANDERING[::-1], (1, 0))
        units = np.tile(np.sqrt(variances), 2)
        ridge = RIDGE + RIDGE_PER_CHANNEL * len(units) / max(self.moments.weight, 1)
        covariance = self.moments.covariance / np.outer(units, units) + np.tile(np.diag(wander), (2, 2))
        self.precision = precision_of(covariance + ridge * np.eye(len(units))) / np.outer(units, units)

    def calibrate(self, log_scores: Array) -> None:
        """A young pool is judged by its later half, since the first fits are the worst."""
        self.pool = np.concatenate([self.pool, log_scores[~np.isnan(log_scores)]])[-2 * POOL :]
        recent = self.pool[len(self.pool) // 2 :]
        if len(recent) >= MIN_SCORES:
            median, high, highest = np.quantile(recent, [0.5, 0.9, 0.995])
            margin = max(TAIL * (high - median), highest - median)
            trust = len(recent) / (len(recent) + PRIOR_SCORES)
            self.log_threshold = float(median + max(trust * margin + (1 - trust) * PRIOR_MARGIN, MIN_MARGIN))

    def rearrange(self, places: Array) -> None:
        both = np.concatenate([places, np.where(places < 0, -1, places + len(self.moments.mean) // 2)])
        self.moments = self.moments.rearranged(both)
        if self.precision is not None:
            self.precision = rearranged(self.precision, both, axes=(0, 1))


def _channel_blocks(matrix: Array) -> Array:
    """Each channel's reading and average among themselves: (channels, 2, 2)."""
    blocks: Array = np.einsum("icjc->cij", matrix.reshape(2, len(matrix) // 2, 2, -1))
    return blocks
