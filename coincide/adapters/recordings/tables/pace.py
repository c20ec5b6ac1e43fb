"""What the stamps say of a column whose values take turns: whether one source writes the rows, or several.

One source keeps one beat, whatever the column holds. Devices each keep their own, so a row's stamp is better foreseen
from the last row with its value than from the row before.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from coincide.adapters import moments
from coincide.adapters.moments import DAY_NS, HOUR_NS
from coincide.adapters.recordings.tables.interleaving import MIN_SCORE, previous_rows, sign_score
from coincide.adapters.recordings.tables.table import MIN_REGULAR_SHARE, Column
from coincide.fusion.values import Array

MAX_BEAT_ERROR = 0.25
"""Of the usual step. Rounded stamps and a busy computer leave most rows nearer to the beat than that."""
CALENDAR_COUNTS = (4, 5, 6, 7, 12, 24)
"""Seasons, working days, weekdays, months and hours."""
UNDATED_CALENDAR_COUNTS = (7, 12, 24)
"""Without dates to bear it out, a small count is more likely one of devices."""
MIN_DAY_SPAN_NS = 8 * HOUR_NS
"""The hours, shifts or parts of a day spread over it. Devices that report once a day mostly do so within minutes."""


class Pace:
    """Of a table's first rows. `time` are the columns of its time axis, which may be none."""

    def __init__(self, time: Sequence[Column], count: int) -> None:
        self._time = time
        self._count = count

    @property
    def has_one_beat(self) -> bool:
        """Rows without stamps are counted, so they have."""
        steps = np.diff(self._stamps)
        return bool(_median(_errors(steps)) <= MAX_BEAT_ERROR * abs(_median(steps)))

    def has_beats_of(self, key: Column) -> bool:
        """Whether the rows of each of its values keep a beat of their own, which the table as a whole does not."""
        own = previous_rows([key], self._count)
        own_steps = np.where(own >= 0, self._stamps - self._stamps[own], np.nan)
        own_errors = np.empty(self._count)
        cells = np.array(key.cells)
        for cell in set(key.cells):
            own_errors[cells == cell] = _errors(own_steps[cells == cell])
        steps = np.diff(self._stamps, prepend=np.nan)
        is_turn = own != np.arange(self._count) - 1
        gains = (_errors(steps) - own_errors)[is_turn]
        is_large = _median(gains) > MAX_BEAT_ERROR * abs(_median(steps))
        return bool(is_large and sign_score(np.nan_to_num(np.sign(gains))) > MIN_SCORE)

    def is_calendar(self, rota: Column) -> bool:
        """Whether its values go round as the hours of a day do, the days of a week, or the months of a year."""
        count = len(set(rota.cells))
        days = self._stamps // DAY_NS
        if not any(column.holds_dates and _is_dated(column) for column in self._time):
            return count in UNDATED_CALENDAR_COUNTS
        if np.mean(days[1:] != days[:-1]) >= MIN_REGULAR_SHARE:
            return count in CALENDAR_COUNTS
        takes_a_day = np.mean(days[count:] != days[:-count]) >= MIN_REGULAR_SHARE
        round_ns = count * abs(_median(np.diff(self._stamps)))
        return bool(takes_a_day and round_ns >= MIN_DAY_SPAN_NS)

    @cached_property
    def _stamps(self) -> Array:
        """Good enough to compare most steps, before the unit, the zone and the order of dates are settled."""
        written = [column for column in self._time if column.holds_dates]
        if written:
            return np.sum([list(map(_rough_ns, column.cells)) for column in written], axis=0)
        numbers = [column for column in self._time if column.holds_values]
        return numbers[-1].by_row if numbers else np.arange(self._count, dtype=float)


def _is_dated(column: Column) -> bool:
    written = moments.read(column.filled[0])
    return bool(written and written.is_dated)


def _rough_ns(cell: str) -> float:
    written = moments.read(cell)
    if not written:
        return np.nan
    return float(next(iter(written.days.values()), 0) * DAY_NS + written.clock_ns)


def _errors(steps: Array) -> Array:
    return np.abs(steps - _median(steps))


def _median(values: Array) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan
