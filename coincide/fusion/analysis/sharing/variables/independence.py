"""One test of whether any two sensors of a whole recording are related: Haugh's (1976), for many channels.

Input: evenly spaced points of each sensor's features at one time scale, with their times. Output: a p-value.

1. Each sensor is reduced to its principal components, and each of those to its innovations: what its own past does not
   predict. Slow signals then count for as many independent samples as they really have. The times at which it
   changes by the clock are left out, as are the steps across gaps and the components that show uneven timing.
2. The innovations are replaced by their ranks, so that no few events decide.
3. The statistic is the sum of the squared correlations between two sensors' components. It is computed at every shift
   in time, and the shifted ones show what chance gives. Chance is never taken to give less than in theory, nor
   less than the scatter between stretches of the recording: uneven timing adds to that, at the true alignment alone.
4. A common cycle agrees as well a period apart, so the true alignment must also be far better than any shift.
5. That would deny two leads on one steady heart. So the test can be run on what is left without each sensor's cycles.
6. One signal may follow another, as a pulse follows its heartbeat. So the statistic can be summed over nearby shifts.

It was chosen because it fits nothing to both sensors, and so needs no data to be held out. Each pair is tested by
itself, so a further sensor costs only its share of the risk.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import fft, ndimage, special

from coincide.fusion.analysis.sharing.variables.timetable import is_scheduled
from coincide.fusion.analysis.sharing.variables.timing import is_after_gap, shows_timing
from coincide.fusion.stats.blocks import block_slices, block_starts
from coincide.fusion.stats.innovations import MAX_ORDER, innovations
from coincide.fusion.values import Array, Stamps

MIN_POINTS = 32
MAX_POINTS = 4096
COMPONENT_COUNTS = (2, 6, 16, 32)
"""A weak relation shows best among few components, and one that is hidden behind private signals among many."""
MIN_POINTS_PER_COMPONENT = 6
MAX_SHIFTED_PAIRS = 4
"""Only the pairs that correlate most are shifted. The risk is still shared among all."""
MAX_SPAN_WITHOUT_CYCLES = 4
MAX_CYCLE_LAGS = 8
CYCLE_ERRORS = 3.0
"""A series repeats at a lag if its autocorrelation there is so many standard errors from zero."""
MIN_EXCESS_WITHOUT_CYCLES = 0.2
"""A sum of squared correlations. What is left of a common cycle gives less."""
NEAR_POINTS = 2
"""Neighbouring points overlap in time, so a shift this small still belongs to the true alignment."""
MIN_POINTS_WITH_DELAY = 512
MAX_DELAY_POINTS = 8
NEAR_SHARE_WITH_DELAY = 1 / 32
"""Of the recording. A rhythm that wanders still agrees a few beats apart, but unlike a steady cycle no further."""
STRETCHES = 4
MAX_SHIFT = 0.75
"""As a share of the recording."""
MIN_MARGIN = 2.5
"""The true alignment must exceed chance by so many times as much as the best shift does."""
RIVAL_RISK = 0.05
"""That chance alone makes any shift a rival."""

Variant = Literal["plain", "without cycles", "with delay"]


class Series(NamedTuple):
    """The points of one scale."""

    t_ns: Stamps
    values: Array
    """(points, features)"""
    known: Array
    """(points, sensors)"""
    sizes: Sequence[int]
    """How many features each sensor has."""

    def every(self, stride: int) -> Self:
        return self._replace(t_ns=self.t_ns[::stride], values=self.values[::stride], known=self.known[::stride])


def p_values_of_levels(levels: Series, span: int) -> list[float]:
    """One for each variant that suits a scale of `span` rows. None allows for the others."""
    p_values = [p_value(levels)]
    if span <= MAX_SPAN_WITHOUT_CYCLES:
        p_values.append(p_value(levels, "without cycles"))
    else:  # Every other point: their spans do not overlap, and they are a step towards the next scale.
        p_values.append(p_value(levels.every(2)))
    if len(levels.t_ns) >= MIN_POINTS_WITH_DELAY:
        p_values.append(p_value(levels, "with delay"))
    return p_values


def p_value(series: Series, variant: Variant = "plain") -> float:
    """The chance that unrelated sensors would agree as well, with all pairs and counts of components allowed for."""
    t_ns, values, known, sizes = series.every(max(1, math.ceil(len(series.t_ns) / MAX_POINTS)))
    rng = np.random.default_rng(0)
    sensors = [
        _ranked_innovations(t_ns, values[:, features], is_known, rng, variant)
        for features, is_known in zip(block_slices(sizes), known.T, strict=True)
    ]
    sensors = [each for each in sensors if each.shape[1]]
    pairs = math.comb(len(sensors), 2)
    tested = [_pair_p_value(sensors[first], sensors[second], variant) for first, second in _closest_pairs(sensors)]
    return min([1.0, *(pairs * each for each in tested)])


def _ranked_innovations(t_ns: Stamps, x: Array, known: Array, rng: np.random.Generator, variant: Variant) -> Array:
    """As (points, components): uncorrelated, of unit variance, the strongest first, and 0 where unknown."""
    count = int(known.sum())
    t_ns = t_ns[known]
    x = x[known].astype(np.float64)
    x = x[:, np.isfinite(x).all(axis=0)]
    if count < MIN_POINTS or not np.ptp(x, axis=0).any():
        return np.zeros((len(known), 0))
    components = _principal_components(x, min(COMPONENT_COUNTS[-1], count // MIN_POINTS_PER_COMPONENT))
    steps = np.diff(components, axis=0, prepend=components[:1])
    is_kept = ~(is_scheduled(steps, t_ns) | is_after_gap(t_ns))
    steps = steps[is_kept][1:]
    intervals_ns = np.diff(t_ns, prepend=0)[is_kept][1:]
    is_usable = steps.any(axis=0) & ~shows_timing(steps, intervals_ns)
    steps = steps[:, is_usable][:, : len(steps) // MIN_POINTS_PER_COMPONENT]
    if len(steps) < MIN_POINTS - 1 or not steps.size:
        return np.zeros((len(known), 0))

    joined = np.pad(steps, ((1, 0), (0, 0))).cumsum(axis=0)
    errors = innovations(joined - joined.mean(axis=0))
    if variant == "without cycles":
        errors = np.column_stack([_without_cycles(series) for series in errors.T])
    # Ties are broken at random, since one step in a flat line would otherwise be all of its variance.
    errors += rng.normal(0, 1e-3, errors.shape) * errors.std(axis=0)
    ranks = errors.argsort(axis=0).argsort(axis=0) - (len(errors) - 1) / 2
    white = np.zeros((len(known), ranks.shape[1]))
    places = np.flatnonzero(known)[is_kept][-len(ranks) :]
    orthonormal, _ = np.linalg.qr(ranks)
    white[places] = orthonormal * np.sqrt(len(ranks))
    return white


def _principal_components(x: Array, most: int) -> Array:
    x = x[:, np.ptp(x, axis=0) > 0]
    low, middle, high = np.quantile(x, [0.01, 0.5, 0.99], axis=0)
    # One wild reading would otherwise own its feature's variance.
    reach = np.where(high > low, high - low, np.inf)
    x = (x - middle).clip(-reach, reach)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    variances, axes = np.linalg.eigh(x.T @ x)
    kept = np.flatnonzero(variances > 1e-8 * variances[-1])[::-1][:most]
    return x @ axes[:, kept]


def _without_cycles(series: Array) -> Array:
    """Less what the series itself predicts from further away, at the lags at which it plainly repeats."""
    count = len(series)
    powers = np.square(np.abs(fft.rfft(series, 2 * count)))
    correlations = fft.irfft(powers)[: int(MAX_SHIFT * count)] / (series @ series + 1e-30)
    correlations[: NEAR_POINTS + 1] = 0
    lags = np.argsort(-np.abs(correlations))[: min(MAX_CYCLE_LAGS, count // 16)]
    lags = lags[np.abs(correlations[lags]) > CYCLE_ERRORS / np.sqrt(count)]
    if not len(lags):
        return series
    padded = np.pad(series, count)
    others = padded[np.arange(count, 2 * count)[:, None] + np.concatenate([lags, -lags])]
    return series - others @ np.linalg.lstsq(others, series)[0]


def _closest_pairs(sensors: list[Array]) -> list[tuple[int, int]]:
    """By the chi-squared statistic of each pair as it is aligned, in standard deviations."""
    if len(sensors) < 2:
        return []
    firsts, seconds = np.triu_indices(len(sensors), 1)
    scores = np.full(len(firsts), -np.inf)
    for count in COMPONENT_COUNTS:
        leading = [each[:, :count] for each in sensors]
        widths = [each.shape[1] for each in leading]
        starts = block_starts(widths)
        joined = np.hstack(leading).astype(np.float32)
        squares = np.square(joined.T @ joined) / len(joined)
        by_sensor = np.add.reduceat(squares, starts, axis=0)
        statistics = np.add.reduceat(by_sensor, starts, axis=1)[firsts, seconds]
        degrees = np.outer(widths, widths)[firsts, seconds]
        scores = np.maximum(scores, (statistics - degrees) / np.sqrt(2 * degrees))
    closest = np.argsort(-scores)[:MAX_SHIFTED_PAIRS]
    return list(zip(firsts[closest].tolist(), seconds[closest].tolist(), strict=True))


def _pair_p_value(x: Array, y: Array, variant: Variant) -> float:
    """A count of components at which a shift rivals the true alignment proves nothing."""
    least_excess = MIN_EXCESS_WITHOUT_CYCLES if variant == "without cycles" else 0.0
    summed_shifts = 2 * MAX_DELAY_POINTS + 1 if variant == "with delay" else 1
    near_points = max(summed_shifts, NEAR_SHARE_WITH_DELAY * len(x)) if variant == "with delay" else NEAR_POINTS
    reach = int(MAX_SHIFT * len(x))
    shifts = np.arange(-reach, reach + 1)

    overlaps = _shifted_products(x[:, :1] != 0, y[:, :1] != 0, shifts)[0, 0].round()
    is_far = (np.abs(shifts) > near_points) & (overlaps >= overlaps[reach] / 4)
    if overlaps[reach] < MIN_POINTS - MAX_ORDER or not is_far.any():
        return 1.0
    squares = np.square(_shifted_products(x, y, shifts))
    scatter = _scatter(x, y) / overlaps[reach]

    # Rhythms agree by chance more than theory allows, and a short overlap would magnify that into a rival.
    counts = overlaps[reach] if variant == "with delay" else overlaps.clip(1)

    p_values = []
    shapes = {(min(count, x.shape[1]), min(count, y.shape[1])) for count in COMPONENT_COUNTS}
    for rows, columns in sorted(shapes):
        statistics = squares[:rows, :columns].sum(axis=(0, 1)) / overlaps.clip(1)
        statistics = summed_shifts * ndimage.uniform_filter1d(statistics, summed_shifts)
        degrees = rows * columns * summed_shifts

        # By chance the statistic is taken to be gamma-distributed, with the moments that the far shifts show.
        mean = max(statistics[is_far].mean(), degrees)
        variance = max(statistics[is_far].var(), 2 * mean**2 / degrees)
        inflation = max(1.0, summed_shifts * scatter[:rows, :columns].sum() / mean)
        chance = special.gammaincc(mean**2 / variance, statistics[reach] / inflation * mean / variance)

        # For each point that overlaps, the excess over chance is a sum of squared correlations.
        usual = min(np.median(statistics[is_far]), mean)
        excess = (statistics - usual) / counts
        by_chance = 2 * special.gammainccinv(degrees / 2, RIVAL_RISK / is_far.sum())
        rivals = excess[is_far & (statistics > by_chance)]
        stands_out = excess[reach] >= max(least_excess, MIN_MARGIN * rivals.max(initial=0))
        p_values.append(float(chance) if stands_out else 1.0)
    return min(p_values) * len(p_values)


def _shifted_products(x: Array, y: Array, shifts: Array) -> Array:
    """The sums of products, as (components of x, components of y, shifts)."""
    size = fft.next_fast_len(len(x) + int(shifts.max()), real=True)
    x_spectra = fft.rfft(x.T.astype(np.float32), size)
    y_spectra = fft.rfft(y.T.astype(np.float32), size)
    return fft.irfft(x_spectra[:, None] * y_spectra.conj(), size)[..., shifts]


def _scatter(x: Array, y: Array) -> Array:
    """The variance of each sum of products, from how much it differs between stretches of the recording."""
    stretches = zip(np.array_split(x, STRETCHES), np.array_split(y, STRETCHES), strict=True)
    return STRETCHES * np.var([one.T @ other for one, other in stretches], axis=0, ddof=1)
