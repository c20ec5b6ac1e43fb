"""Follows a lag that is roughly known through a stretch of time, and fits offset, drift and steps to it.

This is time-delay estimation by cross-correlation, piece by piece, so that a drift or a step cannot smear the peak.

1. Both signals are resampled onto rows that the prior lines up, and cut into pieces.
2. Each piece is scored at every lag in reach, and the best path of whole rows through those scores is tested.
3. That path is refined to a fraction of a row, and turned from rows back into time.
"""

from typing import NamedTuple

import numpy as np
import scipy

from coincide.fusion.sync.clock_map import ClockMap, Step
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.lag_fit import NEAR, LagFit, best_shift, fit_lags
from coincide.fusion.sync.lag_path import LagPath, coarse_path
from coincide.fusion.sync.pieces import Pieces, evidence, quiet_cuts
from coincide.fusion.sync.search import MIN_STEPS
from coincide.fusion.values import Array

MAX_PIECES = 96
MIN_PIECES = 24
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


class _Grid(NamedTuple):
    """The rows onto which the other signal is resampled, by its own clock."""

    start_ns: int
    step_ns: int
    rows: int
    prior: ClockMap

    @property
    def row_ns(self) -> float:
        """The length of a row by the first signal's clock."""
        return self.step_ns * (1 + self.prior.slope)

    @property
    def breaks(self) -> list[int]:
        """The first row after each of the prior's steps."""
        rows = [-((self.start_ns - step.t_ns) // self.step_ns) for step in self.prior.steps]
        return [row for row in rows if 0 < row < self.rows]

    def t_ns(self, rows: Array) -> Array:
        return self.start_ns + rows * self.step_ns


def track(
    one: Signal, other: Signal, prior: ClockMap, span_ns: tuple[int, int], step_ns: int, reach: int, leeway: int = NEAR
) -> Track | None:
    """None if the signals share nothing within `leeway` rows of the prior. Steps of up to `reach` rows are found."""
    start_ns = max(span_ns[0], other.start_ns, prior.source_ns(one.start_ns))
    stop_ns = min(span_ns[1], other.stop_ns, prior.source_ns(one.stop_ns))
    grid = _Grid(start_ns, step_ns, (stop_ns - start_ns) // step_ns, prior)
    if grid.rows < MIN_STEPS:
        return None
    reach = min(reach, grid.rows // 2)
    pieces, first_row = _lined_up(one, other, grid, reach, leeway)

    scores = pieces.scores(reach)
    # A broad peak is for a coarser grid to place, so only the narrow ones are kept.
    scores -= scipy.ndimage.uniform_filter1d(scores, 2 * NEAR + 1)
    sigmas = pieces.sigmas(scores)
    # The noise of the rests between a few taps would otherwise decide the drift.
    is_telling = pieces.lively(scores) | (sigmas.max(axis=1) > PLAIN_SIGMAS)
    sigmas[~is_telling] = 0

    # A piece's place runs from -0.5 to 0.5 along the stretch, and the tilt is what the lag gains over all of it.
    cuts = pieces.cuts
    places = (cuts[:-1] + cuts[1:] - grid.rows) / (2 * grid.rows)
    max_tilt = int(min(MIN_TILT + 3 * prior.slope_error * grid.rows, MAX_TILT, reach))
    levels, tilt = coarse_path(sigmas, places, max_tilt, np.isin(cuts[:-1], grid.breaks))
    moves = np.rint(levels + places * tilt).astype(np.intp)
    on_path = np.arange(len(moves)), (moves + reach).clip(0, 2 * reach)
    found = evidence(scores, scores[on_path])
    if found < MIN_EVIDENCE:
        return None

    path = LagPath(pieces.lags + levels, tilt)
    pieces = pieces._replace(lags=pieces.lags + moves)
    fit = fit_lags(pieces.products(NEAR) * is_telling[:, None, None, None], pieces.lags, places, path)
    if not fit:
        return None
    fit = fit.shrunk(-prior.slope * grid.rows, LIKELY_DRIFT * grid.rows)
    steps = _steps_of(fit, pieces, sigmas[on_path], other, grid)
    return Track(_clock_of(fit, steps, grid, first_row), grid.t_ns(cuts), sigmas[on_path], found, step_ns)


def _lined_up(one: Signal, other: Signal, grid: _Grid, reach: int, leeway: int) -> tuple[Pieces, int]:
    """The pieces at their best common lag, and the row of the grid at which the features of `one` begin."""
    y = other.features(grid.start_ns, grid.step_ns, grid.rows)
    count = int(np.clip(grid.rows // PIECE_STEPS, MIN_PIECES, MAX_PIECES))
    cuts = np.union1d(quiet_cuts(y, count), grid.breaks).astype(np.intp)
    lags = np.rint(grid.prior.stepped_ns(grid.t_ns(cuts[:-1])) / grid.step_ns).astype(np.intp)

    first_row = int(lags.min()) - reach
    first_ns = grid.start_ns + grid.prior.line_ns(grid.start_ns) + round(first_row * grid.row_ns)
    x = one.features(first_ns, grid.row_ns, grid.rows + int(np.ptp(lags)) + 2 * reach)

    pieces = Pieces(x, y, cuts, lags - first_row)
    shift, in_quadrature = best_shift(pieces.products(leeway).sum(axis=0))
    pieces = Pieces(_hilbert(x) if in_quadrature else x, y, cuts, pieces.lags + shift)
    return pieces, first_row


def _steps_of(fit: LagFit, pieces: Pieces, sigmas: Array, other: Signal, grid: _Grid) -> tuple[Step, ...]:
    """The fit says only between which pieces each step lies, so its moment is searched for there."""
    steps = []
    for piece, size, error in fit.steps:
        bounds = pieces.cuts[_step_bounds(sigmas, piece)]
        row = _step_row(pieces, bounds, fit.design[piece] @ fit.solution, size)
        gap_ns = _gap_near(other, grid.t_ns(bounds), -size * grid.row_ns)
        t_ns = gap_ns or grid.start_ns + row * grid.step_ns
        steps.append(Step(t_ns, round(size * grid.row_ns), error * grid.step_ns))
    return tuple(sorted(steps, key=lambda step: step.t_ns))


def _clock_of(fit: LagFit, steps: tuple[Step, ...], grid: _Grid, first_row: int) -> ClockMap:
    """The fit is in rows and counts from the prior's line, whereas a clock is in time and stands alone."""
    prior = grid.prior
    centre, error = fit.centre()
    tilt, lag = fit.solution[:2].tolist()
    origin_ns = grid.start_ns + round((centre + 0.5) * grid.rows * grid.step_ns)
    return ClockMap(
        origin_ns=origin_ns,
        offset_ns=prior.line_ns(origin_ns) + round((lag + centre * tilt + first_row) * grid.row_ns),
        slope=prior.slope + tilt / grid.rows * (1 + prior.slope),
        steps=steps,
        error_ns=error * grid.step_ns,
        slope_error=fit.errors.item(0) / grid.rows,
    )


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

    earlier_lag_gain = matches(lag_after - size) - matches(lag_after)
    return int(rows[earlier_lag_gain.cumsum().argmax()]) + 1


def _gap_near(signal: Signal, bounds_ns: Array, size_ns: float) -> int | None:
    """A clock that leaps ahead leaves a gap of that size in its stamps, which marks the place exactly."""
    low, high = signal.t_ns.searchsorted(bounds_ns)
    t_ns = signal.t_ns[max(low - 2, 0) : high + 2]
    if size_ns < signal.period_ns or len(t_ns) < 3:
        return None
    spans_ns = t_ns[2:] - t_ns[:-2]  # a trace has a point in the middle of each gap
    widest = int(spans_ns.argmax())
    return t_ns.item(widest + 1) if spans_ns[widest] > 2 * signal.period_ns + size_ns / 2 else None
