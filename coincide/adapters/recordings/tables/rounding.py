"""Restores the stamps of evenly taken samples that share them, through rounding or because they arrived in bunches.

1. If many stamps of a block repeat, and each lies within one step or bunch of a regular grid, they are put on the
   grid. It runs on from block to block while it fits.
2. If no grid fits, but the pace is even or two in five repeat, rows that share a stamp are spread over their step.
3. Otherwise stamps stay as they are, and the repeats are counted. So a row that was logged twice moves nothing.
"""

from typing import NamedTuple

import numpy as np

from coincide.adapters.recordings.time_words import median_step
from coincide.fusion.values import NS_PER_S, Stamps

_MIN_REPEATS = 4
_SPREAD_FROM_SHARE = 0.4
_PACE_ROWS = 32
_LONG_BUNCH_QUANTILE = 0.95
"""A longer step than this is taken for a gap, which no grid may smooth over."""


class _Grid(NamedTuple):
    first_ns: int
    period_ns: float

    def stamps(self, count: int) -> Stamps:
        return self.first_ns + np.rint(np.arange(count) * self.period_ns).astype(np.int64)

    def after(self, count: int) -> "_Grid":
        return _Grid(self.first_ns + round(count * self.period_ns), self.period_ns)


class Unrounder:
    """Tells what it has done in `remarks`. Stamps that are more than `max_step_ns` apart are left as they are."""

    def __init__(self, remarks: dict[str, str], max_step_ns: float) -> None:
        self._remarks = remarks
        self._max_step_ns = max_step_ns
        self._grid: _Grid | None = None
        self._rounding_ns = 0
        self._leeway_ns = 0
        self._spread = 0
        self.repeats = 0
        """How many stamps still repeat."""

    def restore(self, t_ns: Stamps) -> Stamps:
        count = len(t_ns)
        steps_ns = np.diff(t_ns)
        repeats = int((steps_ns == 0).sum())
        grid = self._grid
        self._grid = None
        if (steps_ns < 0).any() or int(t_ns[-1]) - int(t_ns[0]) > 2**53:
            return self._leave(t_ns, repeats)
        step_ns = int(median_step(steps_ns))
        is_rounded = repeats >= max(_MIN_REPEATS, count // 200) and 0 < step_ns <= self._max_step_ns
        if is_rounded:
            self._rounding_ns = step_ns
            self._leeway_ns = max(step_ns, int(np.quantile(steps_ns[steps_ns > 0], _LONG_BUNCH_QUANTILE)))
        if grid and np.abs(t_ns - grid.stamps(count)).max() < self._leeway_ns:
            return self._put_on(grid, count)
        fitted = _fitted(t_ns, self._leeway_ns, grid.first_ns if grid else int(t_ns[0])) if is_rounded else None
        if fitted:
            return self._put_on(fitted, count)
        if self._rounding_ns and (repeats >= _SPREAD_FROM_SHARE * count or (is_rounded and _is_even(t_ns, step_ns))):
            return self._spread_out(t_ns, repeats)
        if step_ns > 1 and np.ptp(steps_ns) <= 1:  # It is exact so far, but digits may be lost later.
            self._grid = _Grid(int(t_ns[0]), float(t_ns[-1] - t_ns[0]) / (count - 1)).after(count)
        return self._leave(t_ns, repeats)

    def _put_on(self, grid: _Grid, count: int) -> Stamps:
        self._remarks["rounding"] = f"stamps repeat, and were restored at {NS_PER_S / grid.period_ns:.7g} Hz"
        self._grid = grid.after(count)
        return grid.stamps(count)

    def _spread_out(self, t_ns: Stamps, repeats: int) -> Stamps:
        self._spread += repeats
        step = f"{self._rounding_ns / NS_PER_S:g} s"
        self._remarks["spreading"] = f"{self._spread:,} repeated stamps were spread over steps of {step}"
        values_ns, firsts, run, lengths = np.unique(t_ns, return_index=True, return_inverse=True, return_counts=True)
        room_ns = np.minimum(np.append(np.diff(values_ns), self._rounding_ns), self._rounding_ns)
        return t_ns + (np.arange(len(t_ns)) - firsts[run]) * (room_ns // lengths)[run]

    def _leave(self, t_ns: Stamps, repeats: int) -> Stamps:
        self.repeats += repeats
        if self.repeats:
            self._remarks["repeats"] = f"{self.repeats:,} stamps repeat; if the rate is steady, give --rate HZ"
        return t_ns


def _is_even(t_ns: Stamps, step_ns: int) -> bool:
    """Any few dozen rows take the same time, give or take a bunch. Random events would vary by several steps."""
    spans_ns = t_ns[_PACE_ROWS:] - t_ns[:-_PACE_ROWS]
    return bool(len(spans_ns)) and bool(np.ptp(np.quantile(spans_ns, [0.25, 0.75])) <= 2 * step_ns)


def _fitted(t_ns: Stamps, leeway_ns: int, near_ns: int) -> _Grid | None:
    """The grid with the roundest rate or period that explains the stamps, beginning as near `near_ns` as can be."""
    rows = np.arange(len(t_ns))
    elapsed_ns = (t_ns - t_ns[0]).astype(float)
    slope_ns = float(np.polyfit(rows, elapsed_ns, 1)[0])
    for digits in range(1, 9):
        for period_ns in (NS_PER_S / float(f"{NS_PER_S / slope_ns:.{digits}g}"), float(f"{slope_ns:.{digits}g}")):
            errors_ns = elapsed_ns - rows * period_ns
            if np.ptp(errors_ns) <= leeway_ns:
                phase_ns = min(max(near_ns - int(t_ns[0]), errors_ns.max() - leeway_ns), errors_ns.min() + leeway_ns)
                return _Grid(int(t_ns[0]) + round(phase_ns), period_ns)
    return None
