"""Finds where a table's clock has begun again, which only the earlier rows can tell, and carries its time on."""

from datetime import UTC, datetime

import numpy as np

from coincide.adapters.moments import DAY_NS, HOUR_NS, MAX_STAMP_NS
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.time_words import median_step
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array, Stamps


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
