"""Fits a line with steps to the pieces' cross-correlations, to a fraction of a row.

This is generalised cross-correlation (Knapp and Carter, 1976), maximised by Newton's method over the lag, the drift and
the steps together. The errors are the jackknife's over the pieces, so they assume no model of the noise.
"""

from typing import NamedTuple

import numpy as np
import scipy

from coincide.fusion.sync.lag_path import MAX_GAIN, LagPath, best_path
from coincide.fusion.sync.search import STEP_RATIO
from coincide.fusion.values import Array

NEAR = 8
"""The rows on either side of a piece's lag at which its products are taken."""
_FREQUENCIES = 2 * np.pi * np.fft.rfftfreq(2 * NEAR + 1)
QUADRATURE_MARGIN = 1.05
"""A match in quadrature is preferred only if it is this many times as high as the one in phase."""
STAYING_SHARE = 0.6
"""A peak far from the known lag counts for only this share of its height."""
PARTS = 8
FINE_REACH = 64
"""Small steps are sought in so many `PARTS` of a row, either way."""
MIN_FINE_PIECES = 12
_MEDIAN_OF_SQUARES = 0.455  # of a standard normal variable
MIN_STEP = 0.4
STEP_SIGMAS = 4.0
"""A step is kept only if it exceeds both `MIN_STEP` rows and so many standard errors."""
PIECE_ERROR = 0.1
"""In rows. Aliases put a piece this far off, even where few pieces happen to agree better."""
CONVERGED = 0.002
"""In rows. Newton's method ends once no piece's lag changes by more."""


class LagFit(NamedTuple):
    """The lags of the pieces are `design @ solution`."""

    design: Array
    weights: Array
    """How much each piece says about the lag."""
    solution: Array
    """The tilt, the lag at place 0 before any step, and the size of each step."""
    covariance: Array

    @property
    def errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal().clip(0))

    @property
    def steps(self) -> list[tuple[int, float, float]]:
        """The piece that follows each, its size and its error."""
        pieces = self.design[:, 2:].argmax(axis=0)
        return list(zip(pieces.tolist(), self.solution[2:].tolist(), self.errors[2:].tolist(), strict=True))

    def centre(self) -> tuple[float, float]:
        """The place where the lag is known best, and its error there."""
        row = np.average(self.design, axis=0, weights=self.weights)
        return float(row[0]), float(np.sqrt(row @ self.covariance @ row))

    def shrunk(self, tilt: float, likely: float) -> "LagFit":
        """With a tilt that the pieces leave in doubt drawn towards `tilt`, from which it is likely to lie so far."""
        variance = self.covariance[0, 0]
        excess = self.solution[0] - tilt
        # An unlikely tilt must be proven, the more so the fewer pieces count, as their scatter is then ill known.
        effective_pieces = self.weights.sum() ** 2 / np.square(self.weights).sum()
        sigmas = STEP_SIGMAS * (1 + 8 / effective_pieces)
        prior_variance = max(likely**2, excess**2 - sigmas**2 * variance)
        gains = self.covariance[0] / (variance + prior_variance)
        covariance = self.covariance - np.outer(gains, self.covariance[0])
        return self._replace(solution=self.solution - gains * excess, covariance=covariance)


def best_shift(products: Array) -> tuple[int, bool]:
    """The best lag in reach, and whether one signal is the other's rate of change, a quarter turn out of phase."""
    reach = len(products) // 2 - 1
    shifts = np.arange(-4 * reach, 4 * reach + 1) / 4
    frequencies = scipy.fft.rfftfreq(len(products))
    phases = np.exp(2j * np.pi * np.outer(shifts, frequencies[1:])).astype(np.complex64)
    analytic = phases @ _spectra(products[None])[0, 1:]
    in_phase, in_quadrature = (np.square(part).sum(axis=1) for part in (analytic.real, analytic.imag))
    heights = np.maximum(in_phase, in_quadrature / QUADRATURE_MARGIN)
    near = np.abs(shifts) <= STEP_RATIO
    # The peak that is already known is left only for one that is far higher.
    best = int((heights * np.where(near, 1, STAYING_SHARE)).argmax())
    return round(shifts[best]), bool(heights[best] > in_phase[best])


def fit_lags(products: Array, lags: Array, places: Array, path: LagPath) -> LagFit | None:
    """Refines a path. The products were taken around `lags`, which are its nearest whole rows."""
    spectra = _spectra(products)
    # Each frequency counts by how much of it is shared.
    shared = np.linalg.norm(spectra.sum(axis=0), axis=1)
    spectra *= (shared / shared.max())[:, None]
    path = _finer_path(spectra, lags, places, path)
    firsts = np.flatnonzero(np.diff(path.levels, prepend=np.inf))
    while True:
        design = np.column_stack([places, np.arange(len(lags))[:, None] >= firsts])
        fit = _maximise(spectra, lags, design, np.linalg.lstsq(design, path.levels + places * path.tilt)[0])
        if fit is None or len(firsts) == 1:
            break
        sizes = np.abs(fit.solution[2:]) / np.maximum(MIN_STEP, STEP_SIGMAS * fit.errors[2:])
        if sizes.min() >= 1:
            break
        firsts = np.delete(firsts, sizes.argmin() + 1)
    return fit


def _spectra(products: Array) -> Array:
    return scipy.fft.rfft(scipy.fft.ifftshift(products.reshape(*products.shape[:2], -1), axes=1), axis=1)


def _finer_path(spectra: Array, lags: Array, places: Array, path: LagPath) -> LagPath:
    """Looks again in parts of a row, for steps that are too small to leave the peak, such as one dropped frame."""
    shifts = np.arange(-FINE_REACH, FINE_REACH + 1) / PARTS
    whole = spectra.sum(axis=(0, 1)).real
    phases = np.exp(1j * np.outer(path.levels + places * path.tilt - lags, _FREQUENCIES))
    matches = ((spectra @ whole * phases) @ np.exp(1j * np.outer(_FREQUENCIES, shifts))).real
    heights = matches.max(axis=1).clip(0)
    peaks = shifts[matches.argmax(axis=1)]
    # How far a match falls by chance is judged from how far the peaks of neighbouring pieces lie apart.
    scatter = np.square(np.diff(peaks[heights > 0])) + 1 / PARTS**2
    variances = 1 / heights[heights > 0]
    if len(scatter) < MIN_FINE_PIECES:
        return path
    noise = np.median(scatter / (variances[1:] + variances[:-1])) / _MEDIAN_OF_SQUARES
    losses = np.square(shifts - peaks[:, None]) * (heights / noise / 2)[:, None]
    finer = best_path((MAX_GAIN / 2 - losses).clip(0), places, 2 * FINE_REACH, np.diff(path.levels, prepend=0) != 0)
    return LagPath(path.levels + finer.levels / PARTS, path.tilt + finer.tilt / PARTS)


def _maximise(spectra: Array, lags: Array, design: Array, start: Array) -> LagFit | None:
    """Newton's method on the squared sum of the pieces' products. The covariance is the jackknife's, over pieces."""
    solution = start
    orders = (1j * _FREQUENCIES) ** np.arange(3)[:, None]
    for _ in range(8):
        phases = np.exp(1j * np.outer(design @ solution - lags, _FREQUENCIES))
        values, slopes, curves = ((phases[:, None] * orders).astype(np.complex64) @ spectra).real.swapaxes(0, 1)
        total = values.sum(axis=0, dtype=np.float64)
        gradients = slopes @ total
        sharpness = (-curves @ total).clip(0)
        turning = design.T @ slopes
        # The second term is the part of a shift that other weights of the channels would make up for.
        curvature = (design.T * sharpness) @ design - turning @ turning.T
        curvature += 1e-6 * sharpness.sum() * np.eye(len(start))
        if np.linalg.eigvalsh(curvature)[0] <= 0:
            return None
        inverse = np.linalg.inv(curvature)
        change = inverse @ design.T @ gradients
        largest = np.abs(design @ change).max()
        solution = solution + change / max(1, 2 * largest)
        if largest < CONVERGED:
            break
    leverages = (sharpness * np.einsum("ij,jk,ik->i", design, inverse, design)).clip(0, 0.9)
    influences = (design * np.hypot(gradients / (1 - leverages), PIECE_ERROR * sharpness)[:, None]) @ inverse
    return LagFit(design, sharpness, solution, influences.T @ influences + 1e-12 * np.eye(len(start)))
