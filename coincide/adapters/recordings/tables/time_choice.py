"""Checks a reading of time before it is trusted, and takes the first proposal that passes.

A time column must tell the rows apart, and agree with the rate that the header states and with the table's calendar.
A column that the user names is taken as it is.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coincide.adapters.recordings.names import channels_named, closest_matches
from coincide.adapters.recordings.tables import header
from coincide.adapters.recordings.tables.axis import Axis
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.table import Column, Table
from coincide.adapters.recordings.tables.time_columns import TimeColumns
from coincide.adapters.recordings.time_words import UnclearTime, is_time_name, is_unix_time
from coincide.config import SensorConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array

MAX_DRIFT_SHARE = 0.1
"""Of the time that passes. A wrong unit or a wrong column is off by far more, and a real clock by far less."""

_REMEDY = "Name the right column with --time-column NAME, give its --time-unit, or count the rows with --rate HZ."


@dataclass
class TimeChoice:
    axes: list[Axis]
    """One for all channels, or one before each group of them. Empty if no column looks like time."""
    doubt: str = ""
    """Why the likeliest column cannot be trusted."""
    is_refused: bool = False
    """No other column could be trusted either, so the table can be listed but not read."""

    @cached_property
    def columns(self) -> set[Column]:
        return {column for axis in self.axes for column in axis.columns}

    @cached_property
    def _starts(self) -> list[int]:
        return [min(column.index for column in axis.columns) for axis in self.axes]

    def axis_of(self, channel: Column) -> int:
        """The place in `axes` of the nearest to its left."""
        return max(bisect_left(self._starts, channel.index) - 1, 0)


def chosen_time(table: Table, columns: TimeColumns, settings: SensorConfig) -> TimeChoice:
    if settings.time_column is not None:
        return TimeChoice([_named_axis(table, columns, settings.time_column)])
    doubts = []
    for axis in columns.proposals:
        try:
            _check(table, axis, columns, settings)
        except UnclearTime as doubt:
            doubts.append(str(doubt))
            continue
        except UserError:
            pass  # Any other mistake is about the right column, and is told when the table is read.
        return TimeChoice(columns.with_twins(axis), doubts[0] if doubts else "")
    return TimeChoice(columns.likeliest, doubts[0] if doubts else "", is_refused=bool(doubts))


def _named_axis(table: Table, columns: TimeColumns, wanted: str) -> Axis:
    found = closest_matches(wanted, table.names)[1] or channels_named(wanted, table.names)
    fitting = columns.kinds.keys() & {table.columns[index] for index in found}
    if len(fitting) != 1:
        offer = suggestion(wanted, [column.name for column in columns.kinds])
        problem = f"fits {len(fitting)} columns of numbers or dates"
        raise UserError(f"{table.name}: the time column {wanted!r} {problem}. {offer}")
    return columns.axis_with(fitting.pop())


def _check(table: Table, axis: Axis, columns: TimeColumns, settings: SensorConfig) -> None:
    """Dates and Unix time mean only one thing. Any other column is a guess, which must agree with all else."""
    clock = TableClock(table, axis, settings)
    t_ns = clock.head_ns
    if clock.rate_hz or axis.is_dated or is_unix_time(np.fmax.reduce(t_ns), 1):
        return
    reading = f"{table.place}: the time in {clock.description}"
    rate_hz = header.rate_in(table.statements)
    if rate_hz and not header.fits_rate(t_ns, rate_hz):
        raise UnclearTime(f"{reading}, does not fit the header's rate of {rate_hz:g} Hz. {_REMEDY}")
    for calendar in columns.proposals:
        is_witness = "year" in calendar.parts or ("date" in calendar.parts and is_time_name(calendar.lead.name))
        if is_witness and calendar.stamp_count > 1:
            witness = TableClock(table, calendar, settings)
            allowed_ns = max(calendar.step_ns, NS_PER_S) + MAX_DRIFT_SHARE * _span(t_ns)
            if _span(witness.head_ns - t_ns) > allowed_ns:
                raise UnclearTime(f"{reading}, does not keep pace with {witness.label}. {_REMEDY}")


def _span(t_ns: Array) -> float:
    """NaN if there are no times."""
    return np.fmax.reduce(t_ns) - np.fmin.reduce(t_ns)
