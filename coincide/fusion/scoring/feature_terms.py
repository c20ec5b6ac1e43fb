"""The features of one channel over one span of rows: its level, its trends, and its strength in each band.

The level and the trends are the coefficients of orthogonal polynomials. The bands are sums of a tapered periodogram.
"""

from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
from msgspec import Struct
from scipy import fft

from coincide.fusion.values import Array

MAX_FEATURES = 400
"""At one scale. A rig with more channels than this has their levels only."""
_MAX_BANDS = 64
_MAX_TRENDS = 2
_MIN_SPECTRAL_SPAN = 16


class Terms(Struct, frozen=True):
    """A channel's features are its polynomial terms (the level first), followed by its bands."""

    polynomials: Array
    """(span, terms), with the oldest row first."""
    taper: Array
    band_starts: Array
    """The first bin of each band. Bin k holds k cycles in a span."""

    @classmethod
    @cache
    def of(cls, span: int, channels: int) -> Self:
        """Fewer terms for each of more channels."""
        spare = max(0, MAX_FEATURES // channels - 1)
        trends = min(_MAX_TRENDS, span // 4, spare // 8)
        bands = min(_MAX_BANDS, span // 4, spare - trends) if span >= _MIN_SPECTRAL_SPAN else 0
        place = (np.arange(span) + 0.5) / span
        weights = place / place.sum()  # recent rows count for more, which shortens the delay
        roots = np.sqrt(weights)[:, None]
        powers = np.vander(place, 1 + trends, increasing=True)
        orthogonal, triangle = np.linalg.qr(powers * roots)
        polynomials = orthogonal * np.sign(triangle.diagonal()) * roots
        # Bands widen with frequency, from single bins.
        number = np.arange(bands)
        starts = 1 + number + (span // 2 - bands) * (number / max(bands, 1)) ** 3
        taper = np.sin(np.pi * place**1.5)
        return cls(polynomials.astype(np.float32), taper.astype(np.float32), starts.astype(np.intp))

    @property
    def count(self) -> int:
        return self.polynomials.shape[1] + len(self.band_starts)

    @property
    def keys(self) -> list[tuple[int, int]]:
        """What identifies each term: 0 and the order of a polynomial, or the bins at which a band begins and ends."""
        span, polynomials = self.polynomials.shape
        return [*((0, order) for order in range(polynomials)), *pairwise([*self.band_starts.tolist(), span // 2 + 1])]

    @property
    def kinds(self) -> list[str]:
        return ["level"] + ["trend"] * (self.polynomials.shape[1] - 1) + ["band"] * len(self.band_starts)

    @property
    def bands(self) -> Array:
        """(count, 2): each term's least and greatest frequency, in cycles a row."""
        span, trends = self.polynomials.shape
        edges = np.append(self.band_starts - 0.5, span / 2)
        return np.vstack([np.tile([0, 0.5], (trends, 1)), np.column_stack([edges[:-1], edges[1:]])]) / span

    def describe(self, windows: Array) -> Array:
        """From (n, span, channels) to (n, channels × count)."""
        latest = windows[:, -1, :, None]
        # Centred first, so that a small signal on a huge mean keeps its precision.
        windows = (windows - windows[:, -1:]).astype(np.float32).swapaxes(1, 2)
        if np.isnan(windows[..., 0]).any():
            windows = _from_first_reading(windows)
        terms = windows @ self.polynomials
        if len(self.band_starts):
            windows -= terms[..., :1]
            windows *= self.taper / len(self.taper)
            spectrum = fft.rfft(windows)
            power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, self.band_starts, axis=-1)
            # The eighth root compresses nearly as a logarithm does, but stays finite in silence without a floor.
            terms = np.concatenate([terms, np.sqrt(np.sqrt(np.sqrt(power)))], axis=-1)
        terms = terms.astype(np.float64)
        terms[..., :1] += latest
        return terms.reshape(len(terms), -1)


def _from_first_reading(windows: Array) -> Array:
    """A channel is taken to have stood at its first reading until then, and not to have stepped up from nothing."""
    unread = np.isnan(windows)
    first = np.take_along_axis(windows, unread.argmin(-1, keepdims=True), -1)
    return np.where(unread, first, windows)
