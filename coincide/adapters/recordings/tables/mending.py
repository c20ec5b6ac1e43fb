"""What only the earlier rows can tell: that a clock has begun again, or that a number is a code for a gap."""

from datetime import UTC, datetime

import numpy as np

from coincide.adapters.recordings.stream import DAY_NS, MAX_STAMP_NS
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.dates import HOUR_NS
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array, Stamps

_NINES = [nines + tail for nines in (999, 9999, 99_999, 999_999) for tail in (0, 0.9, 0.99, 0.999)]
CODES = (*_NINES, *(-x for x in _NINES), -99, -99.9, -99.99, -999.25, -6999, -7999, -8888, -32767, -32768, 32767, 65535)
HUGE = 1e30


class Unwrapper:
    """Carries time on where a counter or a time of day wraps, and where a local hour comes twice."""

    def __init__(self, clock: TableClock, name: str, remarks: dict[str, str]) -> None:
        self._clock, self._name, self._remarks = clock, name, remarks
        self._recent: Stamps = np.empty(0, np.int64)
        self._added_ns = 0
        self._is_second_time = False

    def restore(self, t_ns: Stamps, late_ns: Stamps, lines: Array) -> Stamps:
        joined = np.concatenate([self._recent, t_ns])
        steps_ns = np.diff(joined, prepend=joined[:1])
        own_ns, self._recent = steps_ns[len(self._recent) :], joined[-16:]
        result_ns = t_ns + self._added_ns
        if (own_ns > 0).all() and (late_ns == t_ns).all():
            self._is_second_time = False
            return result_ns
        usual_ns = float(np.median(steps_ns[steps_ns > 0])) if (steps_ns > 0).any() else 0
        backs = (own_ns < 0) | ((own_ns == 0) & (usual_ns == HOUR_NS))
        backs[0] &= len(joined) > len(t_ns)
        for period_ns in (round(period) for period in self._clock.periods_ns if period < MAX_STAMP_NS // 2):
            # A counter that merely restarts does not come out at its usual step. A time of day may pause.
            slack_ns = period_ns / 4 if period_ns == self._clock.periods_ns[0] and period_ns % HOUR_NS == 0 else 0
            wraps = (own_ns >= -period_ns) & (own_ns <= min(max(slack_ns, 5 * usual_ns), period_ns / 4) - period_ns)
            if wraps.any():
                result_ns += np.cumsum(wraps) * period_ns
                self._added_ns += int(wraps.sum()) * period_ns
                self._remarks["wrapping"] = f"the clock begins again every {period_ns / NS_PER_S:g} s; time carries on"
        for row in np.flatnonzero(backs & (np.abs(own_ns + HOUR_NS - usual_ns) <= max(usual_ns / 2, 60 * NS_PER_S))):
            moment = datetime.fromtimestamp(t_ns[row] // NS_PER_S, UTC)
            is_night = t_ns[row] % DAY_NS < 4 * HOUR_NS and (own_ns[row] < 0 or moment.weekday() == 6)
            if self._clock.is_local and is_night and moment.month in (3, 4, 9, 10, 11):
                raise UserError(
                    f"{self._name}, line {lines[row]}: the hour from {moment:%Y-%m-%d %H:%M} comes twice, as when "
                    "daylight saving ends. Give the zone, as in --time-zone Europe/Berlin."
                )
        is_twice, rows = late_ns != t_ns, np.arange(len(t_ns))
        last_plain = np.maximum.accumulate(np.where(is_twice, -2 if self._is_second_time else -1, rows))
        is_late = is_twice & (np.maximum.accumulate(np.where(backs & is_twice, rows, -1)) > last_plain)
        self._is_second_time = bool(is_late[-1])
        return np.where(is_late, late_ns, result_ns)


class MissingCodes:
    """A usual code, such as -9999, stands for a gap unless some other reading of its column comes halfway to it."""

    def __init__(self, given: tuple[float, ...] | None, remarks: dict[str, str]) -> None:
        self._given, self._remarks = given, remarks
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
