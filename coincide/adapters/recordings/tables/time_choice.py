"""Checks a reading of time before it is trusted, and takes the first proposal that passes.

A time column must tell the rows apart, and agree with the rate that the header states and with the table's calendar.
A column that the user names is taken as it is.
"""

from typing import NamedTuple

import numpy as np

from coincide.adapters.recordings.names import channels_named, closest_matches
from coincide.adapters.recordings.tables import header
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.table import Table
from coincide.adapters.recordings.tables.time_columns import Axis, TimeColumns, is_dated, lead_of, stamps_as_written
from coincide.adapters.recordings.time_words import UnclearTime, is_time_name, is_unix_time
from coincide.config import SensorConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S

MAX_DRIFT_SHARE = 0.1
"""Of the time that passes. A wrong unit or a wrong column is off by far more, and a real clock by far less."""

_REMEDY = "Name the right column with --time-column NAME, give its --time-unit, or count the rows with --rate HZ."


class TimeChoice(NamedTuple):
    axes: list[Axis]
    """One for all channels, or one before each group of them. Empty if no column looks like time."""
    doubt: str = ""
    """Why the likeliest column cannot be trusted."""
    is_refused: bool = False
    """No other column could be trusted either, so the table can be listed but not read."""


def chosen_time(table: Table, columns: TimeColumns, settings: SensorConfig) -> TimeChoice:
    if settings.time_column is not None:
        return TimeChoice([_named_axis(table, columns, settings.time_column)])
    proposals = sorted(columns.proposals, key=lambda axis: _is_outdone(axis, columns))
    doubts = []
    for axis in proposals:
        try:
            _check(table, axis, columns, settings)
        except UnclearTime as doubt:
            doubts.append(str(doubt))
            continue
        except UserError:
            pass  # Any other mistake is about the right column, and is told when the table is read.
        return TimeChoice(columns.with_twins(axis), "".join(doubts[:1]))
    return TimeChoice(columns.with_twins(proposals[0]), doubts[0], is_refused=True) if proposals else TimeChoice([])


def _named_axis(table: Table, columns: TimeColumns, wanted: str) -> Axis:
    filled = [column for column in table.columns if column.holds_values and column.filled]
    found = closest_matches(wanted, table.names)[1] or channels_named(wanted, table.names)
    if len(found) == 1 and table.columns[found[0]] in filled:
        return columns.axis_with(table.columns[found[0]])
    problem = "holds no numbers or dates" if len(found) == 1 else f"fits {len(found)} columns"
    offer = suggestion(wanted, [column.name for column in filled])
    raise UserError(f"{table.name}: the time column {wanted!r} {problem}. {offer}")


def _distinct_stamps(axis: Axis) -> int:
    return len(set(stamps_as_written(axis)))


def _is_outdone(axis: Axis, columns: TimeColumns) -> bool:
    """It stands still or has no seconds, and another tells many more rows apart."""
    is_coarse = _distinct_stamps(axis) == 1 or columns.step_ns(axis) > NS_PER_S
    return is_coarse and max(map(_distinct_stamps, columns.proposals)) >= 2 * _distinct_stamps(axis)


def _check(table: Table, axis: Axis, columns: TimeColumns, settings: SensorConfig) -> None:
    """Dates and Unix time mean only one thing. Any other column is a guess, which must agree with all else."""
    clock = TableClock(table, axis, settings)
    t_ns = clock.head_ns
    if clock.rate_hz or is_dated(axis) or np.isnan(t_ns).all() or is_unix_time(np.nanmedian(t_ns), 1):
        return
    reading = f"{table.place}: the time in {clock.description}"
    if (rate_hz := header.rate_in(table.statements)) and not header.fits_rate(t_ns, rate_hz):
        raise UnclearTime(f"{reading}, does not fit the header's rate of {rate_hz:g} Hz. {_REMEDY}")
    for calendar in columns.proposals:
        is_witness = "year" in calendar or ("date" in calendar and is_time_name(lead_of(calendar).name))
        if is_witness and _distinct_stamps(calendar) > 1:
            _check_against(TableClock(table, calendar, settings), columns.step_ns(calendar), t_ns, reading)


def _check_against(calendar: TableClock, step_ns: int, t_ns: np.ndarray, reading: str) -> None:
    apart_ns = calendar.head_ns - t_ns
    is_known = ~np.isnan(apart_ns)
    allowed_ns = max(step_ns, NS_PER_S) + MAX_DRIFT_SHARE * np.ptp(t_ns[is_known]) if is_known.any() else np.inf
    if is_known.any() and np.ptp(apart_ns[is_known]) > allowed_ns:
        raise UnclearTime(f"{reading}, does not keep pace with {calendar.label}. {_REMEDY}")
