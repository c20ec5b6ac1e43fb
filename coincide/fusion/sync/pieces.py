"""Cross-correlates two aligned signals piece by piece, and tests the sum of the pieces against random lags.

A single loud event can be made to match at some lag by chance. Pieces vouch for a lag independently of each other, so
the test asks that many of them agree.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.values import Array

MIN_PIECE = 16
QUIET_SHARE = 0.2
"""A piece with less than this share of the energy of the matching pieces is a rest between events."""
LOUD_RATIO = 4
"""A piece with this many times the mean energy is cut in two."""


def quiet_cuts(y: Array, most: int) -> Array:
    """The bounds of about equal pieces, with loud ones halved. Each is at a quiet row, so no event counts twice."""
    count = int(np.clip(len(y) // MIN_PIECE, 1, most))
    energy = np.convolve(np.einsum("ij,ij->i", y, y), np.ones(9), "same")
    sums = np.append(0, energy.cumsum())

    def quiet(row: int, reach: int) -> int:
        return row - reach + int(energy[row - reach : row + reach + 1].argmin())

    def halved(start: int, stop: int) -> list[int]:
        if stop - start < 2 * MIN_PIECE or sums[stop] - sums[start] <= LOUD_RATIO * sums[-1] / count:
            return [start]
        middle = quiet((start + stop) // 2, (stop - start) // 6)
        return halved(start, middle) + halved(middle, stop)

    even_cuts = [number * len(y) // count for number in range(1, count)]
    leeway = len(y) // count // 3
    cuts = [0, *(quiet(row, leeway) for row in even_cuts), len(y)]
    return np.array([*(cut for bounds in pairwise(cuts) for cut in halved(*bounds)), len(y)])


class Pieces(NamedTuple):
    """Row i of `y` lies beside row i + lag of `x`, where each piece has its own lag. `x` is taken as circular."""

    x: Array
    y: Array
    cuts: Array
    lags: Array

    def products(self, reach: int) -> Array:
        """The sum of products of all channels, as (piece, lag within reach, channel of x, channel of y)."""
        return np.stack([sliding_window_view(x, len(y), axis=0) @ y for x, y in self._pairs(reach)])

    def scores(self, reach: int) -> Array:
        """As (piece, lag within reach). Each piece's channels are weighed by how they relate in the other pieces."""
        own = self.products(0)[:, 0]
        rows = []
        for (x, y), weights in zip(self._pairs(reach), own.sum(axis=0) - own, strict=True):
            size = scipy.fft.next_fast_len(len(x), real=True)
            spectrum = (scipy.fft.rfft(x.T, size) * scipy.fft.rfft(weights @ y.T, size).conj()).sum(axis=0)
            rows.append(scipy.fft.irfft(spectrum, size)[: 2 * reach + 1])
        return np.array(rows, np.float64)

    def sigmas(self, scores: Array) -> Array:
        """Scores in units of their spread by chance, which is greater where a piece meets a loud part of `x`."""
        reach = scores.shape[1] // 2
        energy = np.einsum("ij,ij->i", self.x, self.x)
        sums = np.append(0, np.tile(energy, 3).cumsum(dtype=np.float64))
        earliest = (self.cuts[:-1] + self.lags - reach) % len(energy)
        starts = earliest[:, None] + np.arange(2 * reach + 1)
        loudness = sums[starts + np.diff(self.cuts)[:, None]] - sums[starts] + 1e-9
        spreads = np.sqrt(scores.var(axis=1, keepdims=True) * (loudness / loudness.mean(axis=1, keepdims=True)).clip(1))
        return scores / (spreads + 1e-30)

    def lively(self, scores: Array) -> Array:
        """Which pieces are not far quieter than those that make up the match at the middle lag."""
        energies = np.add.reduceat(np.einsum("ij,ij->i", self.y, self.y), self.cuts[:-1]) / np.diff(self.cuts)
        return energies >= QUIET_SHARE * np.average(energies, weights=scores[:, scores.shape[1] // 2].clip(1e-30))

    def _pairs(self, reach: int) -> list[tuple[Array, Array]]:
        return [
            (self.x.take(np.arange(start - reach, stop + reach) + lag, axis=0, mode="wrap"), self.y[start:stop])
            for (start, stop), lag in zip(pairwise(self.cuts), self.lags, strict=True)
        ]


def evidence(scores: Array, observed: Array) -> float:
    """Minus the log of the chance that the pieces' scores add up to those observed, if each took a lag at random.

    This is Chernoff's bound on the scores' own distributions. So it holds for three taps as for noise: a piece counts
    for no more than its rank among the lags, however loud it is.
    """
    spread = np.sqrt(scores.var(axis=1).sum())
    if not spread:
        return 0.0
    excess = ((scores - observed[:, None]) / spread).astype(np.float32)
    tops = excess.max(axis=1)
    excess -= tops[:, None]
    best = 0.0
    for tilt in np.geomspace(0.25, 16, 10).tolist():
        cumulants = tilt * tops + np.log(np.exp(tilt * excess).mean(axis=1))
        best = max(best, -float(cumulants.sum()))
    return best
