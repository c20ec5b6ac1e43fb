"""Which channels move together, in a way that drifting signals do not by chance.

Levels of unrelated slow signals correlate, but their ups and downs do not. So the signs of Haar wavelet details are
correlated, at several scales: between every two channels, and between each channel and its expected value.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

SCALES = 5
"""Details span 2, 8, 32, 128 and 512 points."""
MEMORY_DETAILS = 1024
MIN_CORRELATION = 0.2
RISK = 1e-3
"""That one look finds any link among independent channels, by Hoeffding's inequality."""


class Links(Struct):
    signs: list[RunningCovariance]
    echoes: list[Array]
    """Fading sums of each channel's sign times its expected value's, and of the squares of those products."""
    waiting: list[Array]
    """Readings and expected values, (n, 2, channels), averaged for each scale, that do not yet make a detail."""

    @classmethod
    def empty(cls, channels: int) -> Self:
        parts = RunningCovariance.empty(channels), np.zeros((2, channels)), np.empty((0, 2, channels))
        return cls([parts[0]] * SCALES, [parts[1]] * SCALES, [parts[2]] * SCALES)

    def add(self, readings: Array, expected: Array) -> None:
        means = np.stack([readings, expected], axis=1)
        for scale in range(SCALES):
            means = np.concatenate([self.waiting[scale], means])
            whole, self.waiting[scale] = np.split(means, [len(means) // 4 * 4])
            if not len(whole):
                break
            own, others = np.nan_to_num(np.sign(whole[1::2] - whole[::2])).swapaxes(0, 1)
            self.signs[scale] = self.signs[scale].updated(own, MEMORY_DETAILS)
            fading = np.exp(-len(own) / MEMORY_DETAILS)
            self.echoes[scale] = fading * self.echoes[scale] + [(own * others).sum(0), np.abs(own * others).sum(0)]
            fours = whole.reshape(-1, 4, *whole.shape[1:])
            known = (~np.isnan(fours)).sum(1)
            means = np.nansum(fours, axis=1) / np.where(known, known, np.nan)

    def linked(self, precision: Array) -> Array:
        """Of shape (channels, channels). One that follows only its expected value is linked to its best predictor."""
        count = len(self.signs[0].mean)
        least_evidence = 2 * np.log(SCALES * max(count, 1) ** 2 / RISK)
        linked, followed = np.zeros((count, count), bool), np.zeros(count, bool)
        for signs, (agreeing, chances) in zip(self.signs, self.echoes, strict=True):
            spreads = np.sqrt(signs.covariance.diagonal())
            # A channel that seldom moves has had only so many chances to move with another.
            active = np.outer(spreads, spreads) + 1e-12
            squared = (signs.covariance / active) ** 2
            linked |= (squared >= MIN_CORRELATION**2) & (squared * active * signs.weight >= least_evidence)
            followed |= agreeing > np.maximum(MIN_CORRELATION * chances, np.sqrt(least_evidence * chances))
        others = ~np.eye(count, dtype=bool)
        linked &= others
        ties = others * followed * np.abs(precision) / np.sqrt(precision.diagonal())
        alone = followed & ~linked.any(1) & ties.any(1)
        best = ties[alone].argmax(1)
        linked[alone, best] = linked[best, alone] = True
        return linked

    def rearrange(self, places: Array) -> None:
        self.signs = [signs.rearranged(places) for signs in self.signs]
        self.echoes = [rearranged(sums, places) for sums in self.echoes]
        self.waiting = [rearranged(means, places, np.nan) for means in self.waiting]
