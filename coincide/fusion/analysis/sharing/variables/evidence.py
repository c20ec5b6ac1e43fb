"""Whether two series, made by two disjoint sets of sensors on unseen data, really move together.

Slow signals correlate by chance, and so does whatever follows one clock. So the series are replaced by their ranks
and whitened in the spectrum (the phase transform of Knapp and Carter, 1976, with a floor). Each frequency then has one
vote, which for unrelated series is as likely against as for. Drift or a cycle, however strong, fills only a few
frequencies and gets only those few votes.

Series come in pairs, as arrays of the shape (points, 2, pairs).
"""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from coincide.fusion.values import Array

_FLOOR = 0.5
"""A share of the mean amplitude. Weaker frequencies may hold only what leaked from stronger ones."""
_MAX_SHIFT = 0.6
"""A share of the series' length."""
_RIVAL_MARGIN = 1.6
"""The true alignment must correlate so many times as well as any shifted one, which is its rival."""
_RIVAL_ERRORS = 1.0
"""So many standard errors are taken off each rival, or the luckiest of hundreds would hold back a weak relation."""
_POOLED = 8
_PRIOR_DEVIATION = 0.07
"""How far a true correlation is taken to lie from the expected one."""


class Evidence(NamedTuple):
    """One value for each pair, in standard deviations of what unrelated series give."""

    score: Array
    pooled: Array
    """The score of a pair together with the few that follow it."""
    most: Array
    """The score of a perfect match: about the root of the number of independent samples."""


def weigh(series: Array) -> Evidence:
    count, _, pairs = series.shape
    taper = np.sin(np.pi * (np.arange(count) + 0.5) / count) ** 0.5
    spectra = fft.rfft(centred_ranks(series) * taper[:, None, None], axis=0)
    spectra[0] = 0
    sizes = np.abs(spectra)
    spectra /= sizes + _FLOOR * sizes.mean(0) + 1e-9
    votes = spectra[:, 0] * spectra[:, 1].conj()
    # The taper makes neighbouring frequencies alike, which raises the variance of their sum.
    inflation = np.mean(taper**4) / np.mean(taper**2) ** 2

    def score_of(votes: Array) -> Array:
        standard_error = np.sqrt((np.abs(votes) ** 2).sum(0) / 2 * inflation) + 1e-9
        return votes.real.sum(0) / standard_error

    return Evidence(score=score_of(votes), pooled=score_of(votes @ _pools(pairs)), most=score_of(np.abs(votes)))


def beats_its_shifts(series: Array) -> Array:
    """Whether each pair, and then each pool, agrees clearly better as it is than shifted. A cycle does not."""
    count, _, pairs = series.shape
    members = np.hstack([np.eye(pairs), _pools(pairs)])
    spectra = fft.rfft(centred_ranks(series), 2 * count, axis=0)
    # The inverse transform has twice the length, which gives the sums of products at every half point of shift.
    sums = fft.irfft(spectra[:, 0] * spectra[:, 1].conj(), 4 * count, axis=0) @ members
    shifts = np.arange(int(2 * count * _MAX_SHIFT))
    overlaps = (count - shifts / 2)[:, None] * members.sum(0)
    rank_variance = count**2 / 12
    correlations = 2 * np.maximum(sums[shifts], sums[-shifts]) / overlaps / rank_variance
    bar = correlations[0] / _RIVAL_MARGIN
    beyond_the_peak = np.minimum.accumulate(correlations) < bar
    rivals = (correlations - _RIVAL_ERRORS / np.sqrt(overlaps)) * beyond_the_peak
    return beyond_the_peak[-1] & (rivals.max(0) < bar)


def _pools(pairs: int) -> Array:
    """A column for each pair, which marks it and the few that follow."""
    return np.tri(pairs) - np.tri(pairs, k=-_POOLED)


def threshold(risk: float, look: int) -> float:
    """The score that chance exceeds with that risk in all, if it is tried at look 1, 2, 3 and so on for ever."""
    return float(-ndtri(risk / (look * (look + 1))))


def correlations(series: Array) -> tuple[Array, Array]:
    """Each pair's rank correlation, and its variance if they were unrelated (Bartlett, 1935). Slow series have more."""
    ranks = centred_ranks(series)
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-9
    measured = (ranks[:, 0] * ranks[:, 1]).sum(0)
    powers = np.abs(fft.fft(ranks, axis=0)) ** 2
    return measured, (powers[:, 0] * powers[:, 1]).mean(0) / len(series)


def strengths(series: Array, expected: Array) -> Array:
    """Each pair's rank correlation, from 0 to 1.

    From few independent points it is mostly noise. So it is drawn towards a common multiple of what is `expected`, by
    as much as its variance calls for.
    """
    measured, variance_if_unrelated = correlations(series)
    variance = variance_if_unrelated * (1 - measured**2) ** 2
    prior = expected * (measured @ expected) / (expected @ expected + 1e-9)
    shrinkage = variance / (variance + _PRIOR_DEVIATION**2)
    return (measured + shrinkage * (prior - measured)).clip(0, 1)


def centred_ranks(series: Array) -> Array:
    """Along the first axis. Equal values get equal ranks."""
    count = len(series)
    columns = np.ascontiguousarray(series.reshape(len(series), -1).T)
    order = columns.argsort()
    ranks = np.empty(columns.shape)
    rises = np.diff(np.take_along_axis(columns, order, 1), prepend=-np.inf, append=np.inf) > 0
    # For each sorted value, these count the values that are strictly less, and strictly greater.
    below = np.maximum.accumulate(rises[:, :-1] * np.arange(count), 1)
    above = np.maximum.accumulate(rises[:, :0:-1] * np.arange(count), 1)[:, ::-1]
    np.put_along_axis(ranks, order, (below - above) / 2, 1)
    return ranks.T.reshape(series.shape)
