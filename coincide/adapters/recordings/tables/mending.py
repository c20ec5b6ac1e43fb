"""What only the earlier rows can tell: that a clock has begun again, or that a number is a code for a gap."""

from datetime import UTC, datetime

import numpy as np

from coincide.adapters.moments import DAY_NS, HOUR_NS, MAX_STAMP_NS
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.time_words import median_step
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array, Stamps

_NINES = [nines + tail for nines in (999, 9999, 99_999, 999_999) for tail in (0, 0.9, 0.99, 0.999)]
CODES = (*_NINES, *(-x for x in _NINES), -99, -99.9, -99.99, -999.25, -6999, -7999, -8888, -32767, -32768, 32767, 65535)
HUGE = 1e30


class Unwrapper:
    """Carries time on where a counter or a time of day wraps, and where a local hour comes twice."""

    def __init__(self, clock: TableClock, name: str, remarks: dict[str, str]) -> None:
        self._clock = clock
        self._name = name
        self._remarks = remarks
        self._recent: Stamps = np.empty(0, np.int64)
        self._added_ns = 0
        self._is_second_time = False

    def restore(self, t_ns: Stamps, late_ns: Stamps, lines: Array) -> Stamps:
        """`late_ns` is the later reading of each stamp, which differs from it only in an hour that comes twice."""
        has_past = bool(len(self._recent))
        joined = np.concatenate([self._recent, t_ns])
        all_steps_ns = np.diff(joined, prepend=joined[:1])
        steps_ns = all_steps_ns[len(self._recent) :]
        self._recent = joined[-16:]
        if (steps_ns > 0).all() and (late_ns == t_ns).all():
            self._is_second_time = False
            return t_ns + self._added_ns
        usual_ns = median_step(all_steps_ns)
        goes_back = (steps_ns < 0) | ((steps_ns == 0) & (usual_ns == HOUR_NS))
        goes_back[0] &= has_past
        is_hour_back = goes_back & (np.abs(steps_ns + HOUR_NS - usual_ns) <= max(usual_ns / 2, 60 * NS_PER_S))
        for row in np.flatnonzero(is_hour_back & self._clock.is_local):
            self._refuse_if_daylight_saving_ends(t_ns[row], steps_ns[row], lines[row])
        unwrapped_ns = self._unwrapped(t_ns, steps_ns, usual_ns)
        return np.where(self._in_second_hour(late_ns != t_ns, goes_back), late_ns, unwrapped_ns)

    def _unwrapped(self, t_ns: Stamps, steps_ns: Stamps, usual_ns: float) -> Stamps:
        unwrapped_ns = t_ns + self._added_ns
        for period_ns in (round(period) for period in self._clock.periods_ns if period < MAX_STAMP_NS // 2):
            # A counter that merely restarts does not come out at its usual step. A time of day may pause.
            slack_ns = period_ns / 4 if period_ns == self._clock.periods_ns[0] and period_ns % HOUR_NS == 0 else 0
            longest_ns = min(max(slack_ns, 5 * usual_ns), period_ns / 4)
            wraps = (steps_ns >= -period_ns) & (steps_ns <= longest_ns - period_ns)
            if wraps.any():
                unwrapped_ns += np.cumsum(wraps) * period_ns
                self._added_ns += int(wraps.sum()) * period_ns
                self._remarks["wrapping"] = f"the clock begins again every {period_ns / NS_PER_S:g} s; time carries on"
        return unwrapped_ns

    def _refuse_if_daylight_saving_ends(self, t_ns: int, step_ns: int, line: int) -> None:
        moment = datetime.fromtimestamp(t_ns // NS_PER_S, UTC)
        is_night = t_ns % DAY_NS < 4 * HOUR_NS and (step_ns < 0 or moment.weekday() == 6)
        if is_night and moment.month in (3, 4, 9, 10, 11):
            raise UserError(
                f"{self._name}, line {line}: the hour from {moment:%Y-%m-%d %H:%M} comes twice, as when "
                "daylight saving ends. Give the zone, as in --time-zone Europe/Berlin."
            )

    def _in_second_hour(self, comes_twice: Array, goes_back: Array) -> Array:
        """The rows from a step back within the repeated hour until that hour ends."""
        rows = np.arange(len(comes_twice))
        last_plain = np.maximum.accumulate(np.where(comes_twice, -2 if self._is_second_time else -1, rows))
        last_step_back = np.maximum.accumulate(np.where(goes_back & comes_twice, rows, -1))
        is_second = comes_twice & (last_step_back > last_plain)
        self._is_second_time = bool(is_second[-1])
        return is_second


class MissingCodes:
    """A usual code, such as -9999, stands for a gap unless some other reading of its column comes halfway to it."""

    def __init__(self, given: tuple[float, ...] | None, remarks: dict[str, str]) -> None:
        self._given = given
        self._remarks = remarks
        self._low: Array = np.array(np.inf)
        self._high: Array = np.array(-np.inf)
        self._count = 0

    def blank(self, data: Array) -> None:
        if self._given is None:
            is_code = (np.abs(data) >= 99) & np.isfinite(data)
            is_code[is_code] = np.isin(data[is_code], CODES) | (np.abs(data[is_code]) >= HUGE)
            readings = np.where(is_code, np.nan, data)
            self._low = np.fmin(self._low, np.fmin.reduce(readings, initial=np.inf))
            self._high = np.fmax(self._high, np.fmax.reduce(readings, initial=-np.inf))
            if not is_code.any():
                return
            is_code &= np.where(data < 0, self._low > data / 2, np.isfinite(self._high) & (self._high < data / 2))
        else:
            is_code = np.isin(data, self._given)
        if is_code.any():
            self._count += int(is_code.sum())
            self._remarks["missing"] = (
                f"{self._count:,} cells hold a code, such as {data[is_code][0]:g}; taken as empty"
            )
            data[is_code] = np.nan
