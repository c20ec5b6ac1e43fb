"""Distributed lags: each channel's means over windows of its past, which widen with their age.

Thirteen numbers then stand for 512 rows, finely enough where a dead time is short. Banks of filters smooth them,
since a plant's response seldom jumps from one lag to the next.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.readouts.examples import patterns
from coincide.fusion.scoring.features import MAX_STRETCH
from coincide.fusion.stored.soft_sensors import Bank, LagScaling, Signals
from coincide.fusion.values import Array, Stamps

EDGES = np.array([0, 1, 2, 4, 7, 11, 16, 23, 32, 48, 72, 128, 256, 512])
"""Window k holds the rows that are from EDGES[k] up to, but not including, EDGES[k + 1] rows old."""
WIDTHS = np.diff(EDGES)
MIDDLES = (EDGES[:-1] + EDGES[1:] - 1) / 2
WINDOWS = len(WIDTHS)
DEPTH = int(EDGES[-1])

_PRIOR_RELEVANCES = (1.0 + EDGES[:-1]) ** -0.35
LOG_PRIOR_OF_LAGS = np.log(_PRIOR_RELEVANCES / _PRIOR_RELEVANCES.sum())
"""Before any value is seen, a window's relevance falls with a power of its age."""

_BRIDGED_WINDOWS = 2
"""A reading or two that went missing are bridged by the ones before them."""
_SOFT_LIMIT = 6.0
"""Beyond so many standard deviations a reading is compressed, so that a tag's spike does not carry over."""
_MAX_SCORE = 1e3
_RIDGE = 0.02


class Windows(NamedTuple):
    """What the lag experts read of n moments."""

    scores: Array
    """(n, signals, windows): the means, as standard scores."""
    guessed: Array
    """(n, signals): the share of each signal's variance that was not read, and had to be guessed."""


def _bank(weights: Array) -> Array:
    """(windows, filters). The first filter passes the present reading as it is."""
    weights[:, 0] = np.eye(WINDOWS)[0]
    return weights / weights.sum(0)


def _bumps(width: float) -> Array:
    log_ages = np.log(MIDDLES + 1.5)
    distances = (log_ages[:, None] - log_ages) / width
    bumps = np.exp(-0.5 * np.square(distances))
    return _bank(bumps * np.sqrt(WIDTHS)[:, None])


BANKS: dict[Bank, Array] = {
    # A bump round each lag, as from transport through a pipe or over a belt.
    "delays": _bumps(0.6),
    # A narrow one, for transport with little mixing.
    "dead times": _bumps(0.25),
    # A first-order lag with each time constant, as from a stirred tank.
    "decays": _bank(-np.diff(np.exp(-EDGES[:, None] / (EDGES[1:] / 2)), axis=0)),
}


def filtered(windows: Array, bank: Bank) -> Array:
    """From (n, signals, windows) to (n, signals × filters)."""
    return (windows.reshape(-1, WINDOWS) @ BANKS[bank]).reshape(len(windows), -1)


def window_means(levels: Array, t_ns: Stamps, rows: Array, period_ns: int) -> Array:
    """The means that end at those rows, of shape (rows, channels, windows).

    `levels` is of shape (n, channels), with NaN where a channel was not read. A window without a reading takes the
    mean of the next younger one, and stays NaN if no younger one has any.
    """
    is_read = ~np.isnan(levels)
    # Sums are taken about a reading, so that a small signal on a huge mean keeps its precision.
    origin = np.nan_to_num(np.take_along_axis(levels, is_read.argmax(0)[None], 0))
    # The readings and their count are stacked, so that one running sum gives both.
    both = np.zeros((2, len(levels) + 1, levels.shape[1]))
    np.subtract(levels, origin, out=both[0, 1:], where=is_read)
    both[1, 1:] = is_read
    edges = np.maximum(rows[:, None] + 1 - EDGES, 0)
    sums, counts = -np.diff(both.cumsum(1)[:, edges], axis=2)

    # A window that lies beyond an outage tells nothing of now.
    ages_ns = t_ns[rows, None] - t_ns[np.maximum(edges[:, :-1] - 1, 0)]
    is_known = (counts > 0) & (ages_ns <= MAX_STRETCH * period_ns * EDGES[1:])[..., None]
    means = origin + sums / np.where(is_known, counts, np.nan)
    if not is_known.all():
        for window in reversed(range(_BRIDGED_WINDOWS)):
            np.copyto(means[:, window], means[:, window + 1], where=np.isnan(means[:, window]))
        for window in range(1, WINDOWS):
            np.copyto(means[:, window], means[:, window - 1], where=np.isnan(means[:, window]))
    return means.swapaxes(1, 2)


def scaling_of(levels: Array, signals: Signals) -> LagScaling:
    """From a sample of rows, of shape (n, signals), in which each signal has been read and has varied."""
    mean = np.nanmean(levels, 0)
    gain = 1 / np.nanstd(levels, 0)
    scores = (levels - mean) * gain
    correlation = _correlation(scores)
    return LagScaling(signals, mean + _unseen_means(scores, correlation) / gain, gain, correlation)


def _unseen_means(scores: Array, correlation: Array) -> Array:
    """What each signal's mean lacks for the rows in which it was absent, going by the others (Anderson 1957)."""
    precision = np.linalg.inv(correlation + _RIDGE * np.eye(len(correlation)))
    expected = -np.nan_to_num(scores) @ precision / precision.diagonal()
    is_absent = np.isnan(scores)
    return (expected * is_absent).sum(0) / (~is_absent).sum(0)


def _correlation(scores: Array) -> Array:
    """Each pair's is from the rows that have both, so that a long absence does not make a signal seem unrelated."""
    is_read = ~np.isnan(scores)
    scores = np.nan_to_num(scores)
    squares = np.square(scores).T @ is_read
    pairwise = scores.T @ scores / np.sqrt(squares * squares.T + 1e-300)
    # Pairs from different rows may contradict each other, which shows as negative eigenvalues.
    variances, axes = np.linalg.eigh(pairwise)
    covariance = (axes * np.maximum(variances, 0)) @ axes.T
    sizes = np.sqrt(covariance.diagonal())
    return covariance / np.outer(sizes, sizes)


def standardised(means: Array, scaling: LagScaling) -> Windows:
    """A signal that is unknown gets its conditional mean, given the others' means over the same window."""
    scores = ((means - scaling.mean[:, None]) * scaling.gain[:, None]).clip(-_MAX_SCORE, _MAX_SCORE)
    scores = _SOFT_LIMIT * np.arcsinh(scores / _SOFT_LIMIT)
    is_unknown = np.isnan(scores)
    guessed = np.zeros(scores.shape[:2])
    for absent, rows in patterns(is_unknown[..., 0]):
        among_known = scaling.correlation[np.ix_(~absent, ~absent)] + _RIDGE * np.eye((~absent).sum())
        across = scaling.correlation[np.ix_(~absent, absent)]
        weights = np.linalg.solve(among_known, across)
        block = np.ix_(rows, absent)
        scores[block] = np.where(is_unknown[block], weights.T @ scores[np.ix_(rows, ~absent)], scores[block])
        guessed[block] = 1 - (weights * across).sum(0)
    return Windows(scores, guessed)


def main_lobe(response: Array) -> tuple[float, int]:
    """The mean age in rows, and the sign, of the main lobe of a response that has a weight for each window."""
    density = response / np.sqrt(WIDTHS)
    peak = int(np.abs(density).argmax())
    is_weak = density * density[peak] < density[peak] ** 2 / 4
    lobes = is_weak.cumsum()
    lobe = ~is_weak & (lobes == lobes[peak])
    age_rows = float(np.average(MIDDLES[lobe], weights=np.abs(density[lobe]) + 1e-300))
    sign = 1 if density[peak] > 0 else -1
    return age_rows, sign
