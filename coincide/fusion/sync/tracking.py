"""Follows a lag that is roughly known through a stretch of time, and fits offset, drift and steps to it."""

from typing import NamedTuple

import numpy as np
import scipy

from coincide.fusion.sync.clock_map import ClockMap, Step
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.lag_fit import NEAR, best_shift, fit_lags
from coincide.fusion.sync.lag_path import LagPath, coarse_path
from coincide.fusion.sync.pieces import Pieces, evidence, quiet_cuts
from coincide.fusion.sync.search import MIN_STEPS
from coincide.fusion.sync.work import Work
from coincide.fusion.values import Array

MAX_PIECES = 96
PIECE_STEPS = 64
MIN_EVIDENCE = 11.0
PLAIN_SIGMAS = 5.5
MIN_TILT = 12
MAX_TILT = 96
"""How many steps a drift may add to the lag over the stretch, beyond the drift that is known."""
LIKELY_DRIFT = 100e-6
MIN_MATCHING_SIGMAS = 1.65


class Track(NamedTuple):
    clock: ClockMap
    t_ns: Array
    """The bounds of the pieces."""
    sigmas: Array
    """How far each piece's match stands above its match at other lags."""
    evidence: float
    step_ns: int

    @property
    def matched_ns(self) -> int:
        """How long the pieces last that match. By chance, one in twenty would be counted."""
        return int(np.diff(self.t_ns)[self.sigmas > MIN_MATCHING_SIGMAS].sum())


def track(
    one: Signal, other: Signal, prior: ClockMap, span_ns: tuple[int, int], step_ns: int, reach: int, leeway: int = NEAR
) -> Work[Track | None]:
    """None if the signals share nothing within `leeway` rows of the prior. Steps of up to `reach` rows are found."""
    start_ns = max(span_ns[0], other.start_ns, prior.source_ns(one.start_ns))
    count = (min(span_ns[1], other.stop_ns, prior.source_ns(one.stop_ns)) - start_ns) // step_ns
    if count < MIN_STEPS:
        return None
    y = other.features(start_ns, step_ns, count)
    yield
    step_rows = [-((start_ns - step.t_ns) // step_ns) for step in prior.steps]
    breaks = [row for row in step_rows if 0 < row < count]
    cuts = np.union1d(quiet_cuts(y, int(np.clip(count // PIECE_STEPS, 24, MAX_PIECES))), breaks).astype(np.intp)
    lags = np.rint(prior.stepped_ns(start_ns + cuts[:-1] * step_ns) / step_ns).astype(np.intp)
    reach = min(reach, count // 2)
    row_ns = step_ns * (1 + prior.slope)
    first = int(lags.min()) - reach
    x_start_ns = start_ns + prior.line_ns(start_ns) + round(first * row_ns)
    x = one.features(x_start_ns, row_ns, count + int(np.ptp(lags)) + 2 * reach)
    yield

    pieces = Pieces(x, y, cuts, lags - first)
    shift, in_quadrature = best_shift(pieces.products(leeway).sum(axis=0))
    pieces = Pieces(_hilbert(x) if in_quadrature else x, y, cuts, pieces.lags + shift)
    yield
    scores = yield from pieces.scores(reach)
    scores -= scipy.ndimage.uniform_filter1d(scores, 2 * NEAR + 1)  # a broad peak is a coarser step's to place
    yield
    sigmas = pieces.sigmas(scores)
    # The noise of the rests between a few taps would otherwise decide the drift.
    telling = pieces.lively(scores) | (sigmas.max(axis=1) > PLAIN_SIGMAS)
    sigmas[~telling] = 0
    places = (cuts[:-1] + cuts[1:] - count) / (2 * count)
    most_tilt = int(min(MIN_TILT + 3 * prior.slope_error * count, MAX_TILT, reach))
    levels, tilt = coarse_path(sigmas, places, most_tilt, np.isin(cuts[:-1], breaks))
    moves = np.rint(levels + places * tilt).astype(np.intp)
    on_path = np.arange(len(moves)), (moves + reach).clip(0, 2 * reach)
    found = evidence(scores, scores[on_path])
    if found < MIN_EVIDENCE:
        return None
    yield

    path = LagPath(pieces.lags + levels, tilt)
    pieces = pieces._replace(lags=pieces.lags + moves)
    fit = fit_lags(pieces.products(NEAR) * telling[:, None, None, None], pieces.lags, places, path)
    if not fit:
        return None
    fit = fit.shrunk(-prior.slope * count, LIKELY_DRIFT * count)
    steps = []
    for piece, size, error in fit.steps:
        bounds = cuts[_step_bounds(sigmas[on_path], piece)]
        row = _step_row(pieces, bounds, fit.design[piece] @ fit.solution, size)
        t_ns = _gap_near(other, start_ns + bounds * step_ns, -size * row_ns) or start_ns + row * step_ns
        steps.append(Step(t_ns, round(size * row_ns), error * step_ns))
    centre, error = fit.centre()
    tilt, lag = fit.solution[:2].tolist()
    origin_ns = start_ns + round((centre + 0.5) * count * step_ns)
    offset_ns = prior.line_ns(origin_ns) + round((lag + centre * tilt + first) * row_ns)
    slope = prior.slope + tilt / count * (1 + prior.slope)
    steps.sort(key=lambda step: step.t_ns)
    clock = ClockMap(origin_ns, offset_ns, slope, tuple(steps), error * step_ns, fit.errors.item(0) / count)
    return Track(clock, start_ns + cuts * step_ns, sigmas[on_path], found, step_ns)


def _hilbert(x: Array) -> Array:
    size = scipy.fft.next_fast_len(len(x), real=True)
    return scipy.fft.irfft(scipy.fft.rfft(x, size, axis=0) * 1j, size, axis=0)[: len(x)]


def _step_bounds(sigmas: Array, piece: int) -> list[int]:
    """The cuts between which a step lies: a piece beyond the nearest that matches clearly, on either side."""
    clear = np.flatnonzero(sigmas >= min(3.0, np.median(sigmas[sigmas > 0])))
    low = max(clear[clear < piece], default=piece - 1)
    high = min(clear[clear >= piece], default=piece) + 1
    return [max(int(low) - 1, 0), min(int(high) + 1, len(sigmas))]


def _step_row(pieces: Pieces, bounds: Array, lag_after: float, size: float) -> int:
    """The row up to which the lag before a step fits best, and from which the lag after it does."""
    rows = np.arange(*bounds)
    weights = pieces.products(0).sum(axis=(0, 1))
    projected = pieces.y[rows] @ weights.T

    def matches(lag: float) -> Array:
        near = np.arange(-NEAR, NEAR + 1) + round(lag)
        whole = [np.einsum("ij,ij->i", pieces.x.take(rows + each, axis=0, mode="wrap"), projected) for each in near]
        return np.sinc(near - lag) @ whole

    return int(rows[(matches(lag_after - size) - matches(lag_after)).cumsum().argmax()]) + 1


def _gap_near(signal: Signal, bounds_ns: Array, size_ns: float) -> int | None:
    """A clock that leaps ahead leaves a gap of that size in its stamps, which marks the place exactly."""
    low, high = signal.t_ns.searchsorted(bounds_ns)
    t_ns = signal.t_ns[max(low - 2, 0) : high + 2]
    if size_ns < signal.period_ns or len(t_ns) < 3:
        return None
    spans_ns = t_ns[2:] - t_ns[:-2]  # a trace has a point in the middle of each gap
    widest = int(spans_ns.argmax())
    return t_ns.item(widest + 1) if spans_ns[widest] > 2 * signal.period_ns + size_ns / 2 else None
