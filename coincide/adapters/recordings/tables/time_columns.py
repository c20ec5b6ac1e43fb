"""Proposes which columns of a table may tell the time, alone or together. `time_choice` checks the proposals.

A proposal begins with a date, a calendar, a time of day or a rising number. It then takes up the columns that go on
where it ends: a day is followed by hours or a time of day, hours by minutes, and seconds by their fraction. Such a
column must fit in the field before it, count within that field, and have a fitting name or none.
"""

import re
from collections.abc import Iterator

import numpy as np

from coincide.adapters import moments
from coincide.adapters.moments import DAY_NS, HOUR_NS, MINUTE_NS, SCALES_NS
from coincide.adapters.recordings.names import unit_of
from coincide.adapters.recordings.tables.axis import Axis, carries_at_sixty, kind_of
from coincide.adapters.recordings.tables.table import Column, Table
from coincide.adapters.recordings.time_words import (
    TIME_WORDS,
    is_time_name,
    is_unix_time,
    unit_named,
    words_of,
)
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT, Array

CALENDAR_NAMES = {
    "year": "y(ea)?r|yy(yy)?|jahr",
    "month": "mo(n|nth|nat)?|mm",
    "day": "da?y|dd|tag",
    "doy": "doy|[jy]day|jd|julian",
    "h": "h|hrs?|hours?|hh|stunde",
    "min": "mins?|minutes?|mm|mn",
    "s": "s|secs?|seconds?|ss|sekunde",
}
"""Each fits the first word of a column's name."""

_TIME_OF_DAY = re.compile(r"h+r?m+n?(ss)?|hour|time|utc|[a-z]{1,2}[sd]t")
"""A word in the name of a column of hours or of times like 930. It may be the letters of a zone."""
_HHMM_OR_HHMMSS = re.compile(r"(?:(?:(?:[01]?\d|2[0-4])?[0-5])?\d)?[0-5]?\d")
_FINER_PARTS = {DAY_NS: ("h", "clock"), HOUR_NS: ("min",), MINUTE_NS: ("s",), NS_PER_S: ("ms", "us", "ns")}
_DATE_FIELDS = ("year", "month", "day", "doy")
_UNNAMED_CALENDARS = (("year", "spare", "month", "day"), ("year", "month", "day"), ("year", "doy"))
_RANGES = {"year": range(1950, 2101), "month": range(1, 13), "day": range(1, 32), "doy": range(1, 367)}
_RANGES["spare"] = _RANGES["doy"]
_MONTH_DAYS = 365.25 / 12


class TimeColumns:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.kinds = {column: kind_of(column) for column in table.columns if column.holds_values and column.filled}
        """Of the columns that hold numbers or dates."""
        self._zone = next(filter(_holds_zones, table.columns), None)
        self.proposals = self._proposals() if table.may_hold_time else []
        """The likeliest first."""
        self.likeliest = [twin for axis in self.proposals[:1] for twin in self.with_twins(axis)]

    def axis_with(self, column: Column) -> Axis:
        """For a column that the user has named."""
        proposed = (axis for axis in self.proposals if column in axis.columns)
        return next(proposed, None) or self._from(column)

    def with_twins(self, axis: Axis) -> list[Axis]:
        """The axis, and those like it further right, if each has channels of its own after it."""
        twins = [column for column in self.kinds if column.index > axis.lead.index and self._is_twin(axis.lead, column)]
        widths = np.diff([axis.lead.index, *(twin.index for twin in twins), len(self._table.columns)])
        return [axis, *map(self._from, twins)] if widths.min() > len(axis.parts) else [axis]

    def _proposals(self) -> list[Axis]:
        """A column that merely rises is proposed only where nothing is called time or written like it.

        It must then come first, or state a unit of time, as a column of durations does.
        """
        orderly = [column for column in self.kinds if _is_one_way(column.steps)]
        leads = [column for column in orderly if self.kinds[column] != "number" or _is_called_time(column)]
        axes = [*map(self._from, leads), *self._calendars()]
        if not axes:
            axes = [self._from(column) for column in orderly if column.index < 2 or _is_duration(column)]
            return [axis for axis in axes if len(axis.parts) > 1 or _may_stand_alone(axis.lead)]
        followers = {column for axis in axes for column in axis.columns[1:]}
        axes = [axis for axis in axes if axis.lead not in followers]
        most_stamps = max((axis.stamp_count for axis in axes), default=0)
        return sorted(axes, key=lambda axis: (_is_outdone(axis, most_stamps), _rank(axis)))

    def _calendars(self) -> Iterator[Axis]:
        named = {part: column for column in reversed(self.kinds) for part in _DATE_FIELDS if _is_called(column, part)}
        if "month" in named:
            named.pop("doy", None)
        elif "day" in named:
            named.setdefault("doy", named.pop("day"))
        if "year" in named and len(named) > 1:
            yield self._refined({part: named[part] for part in _DATE_FIELDS if part in named})
        unnamed = [column for column in self.kinds if not column.is_named]
        runs = (dict(zip(parts, unnamed[at:], strict=False)) for at in range(3) for parts in _UNNAMED_CALENDARS)
        # A year and one more number could as well be a month as a day, unless a time of day follows.
        yield from [axis for axis in map(self._refined, filter(_is_calendar, runs)) if len(axis.parts) > 2][:1]

    def _from(self, lead: Column) -> Axis:
        return self._refined({self.kinds[lead]: lead})

    def _refined(self, parts: dict[str, Column]) -> Axis:
        axis = Axis(parts)
        while finer := next(self._finer(axis), None):
            axis = Axis(axis.parts | finer)
        return Axis(axis.parts, self._zone) if axis.is_dated else axis

    def _finer(self, axis: Axis) -> Iterator[dict[str, Column]]:
        """The columns that could be the next part: written times of day first, and then the nearest."""
        end = max(column.index for column in axis.columns)
        # Of two columns that are equally near, the one on the right comes first.
        free = sorted(self.kinds.keys() - axis.columns, key=lambda column: abs(column.index - end - 0.6))
        parts = _FINER_PARTS.get(axis.step_ns, ())
        yield from ({self.kinds[column]: column} for column in free if self.kinds[column] in parts)
        for column in free:
            if self.kinds[column] == "number" and (column.is_named or column.index == end + 1):
                yield from ({part: column} for part in parts if self._continues(axis, column, part))

    def _continues(self, axis: Axis, column: Column, part: str) -> bool:
        if part == "clock":
            is_hinted = not column.is_named or carries_at_sixty(column)
            is_likely = _is_time_of_day(column) or (is_hinted and axis.is_counted_within_by(column))
            return is_likely and all(map(_HHMM_OR_HHMMSS.fullmatch, column.filled))
        room = axis.step_ns // SCALES_NS[part]
        if not 0 <= column.values.min() <= column.values.max() <= room:
            return False
        if column.is_named:  # Beside a lone date, `Hours` may be a reading. Among a calendar's fields it is not.
            is_expected = column.is_whole and (len(axis.parts) > 1 or SCALES_NS[part] < NS_PER_S)
            return _is_named_for(column, part, axis.lead) and (is_expected or axis.is_counted_within_by(column))
        following = self._table.columns[column.index + 1 :][:1]
        if part == "ns" and np.median(column.values) > 1e7 and not all(each.holds_values for each in following):
            return True  # ROS writes a frame's name after the two halves of a stamp, which need not repeat.
        # A few small numbers that count within each stamp are more likely the ids of sensors.
        fills_room = np.ptp(column.values) > room / 3 or (axis.is_dated and axis.stamp_count == 1)
        is_stamp = "number" not in axis.parts or part == "ns" or is_unix_time(axis.lead.values[0])
        return fills_room and is_stamp and axis.is_counted_within_by(column)

    def _is_twin(self, lead: Column, other: Column) -> bool:
        """Another channel's time, named alike: `Flow time` and `Level time`, but not `time` and `GPS time`."""
        if self.kinds[other] != self.kinds[lead] or not _is_one_way(other.steps):
            return False
        mine, theirs = (TIME_WORDS.intersection(words_of(column.name)) for column in (lead, other))
        is_alike = mine == theirs and is_time_name(lead.name) == is_time_name(other.name)
        own_parts = [column for column in self._from(other).parts.values() if column.index >= other.index]
        changes = any(len(set(column.filled)) > 1 for column in own_parts)
        moves = bool(mine) and _rises(other) if self.kinds[other] == "number" else changes
        return lead.name == other.name or (is_alike and moves)


def _is_outdone(axis: Axis, most_stamps: int) -> bool:
    """Another axis tells twice as many rows apart, while this one stands still or has no seconds."""
    return most_stamps >= 2 * axis.stamp_count and (axis.stamp_count == 1 or axis.step_ns > NS_PER_S)


def _rank(axis: Axis) -> tuple[bool, bool, bool, int]:
    """What is named like time comes first, then dates, then other numbers. A lone `T` may be a temperature."""
    is_named = any(is_time_name(axis.parts[part].name) for part in axis.parts.keys() & {"date", "clock", "number"})
    is_doubtful = axis.lead.words == ["t"] or not is_time_name(axis.lead.name)
    return not is_named, "number" in axis.parts and not is_named, is_doubtful, axis.lead.index


def _is_called_time(column: Column) -> bool:
    """With other words in its name, as in `reaction time`, it must also rise steadily."""
    return is_time_name(column.name) or (column.has_time_word and _rises(column))


def _is_duration(column: Column) -> bool:
    return bool(unit_named(unit_of(column.name)))


def _may_stand_alone(column: Column) -> bool:
    return (column.index == 0 or _is_duration(column)) and _rises(column)


def _is_time_of_day(column: Column) -> bool:
    """By its name. Fractions, or a unit as in `Time [s]`, make it the time since the start."""
    is_called_so = any(map(_TIME_OF_DAY.fullmatch, column.words))
    return is_called_so and column.unit in (None, "h") and column.is_whole


def _is_called(column: Column, field: str) -> bool:
    return bool(re.fullmatch(CALENDAR_NAMES[field], "".join(column.words[:1])))


def _is_named_for(column: Column, part: str, lead: Column) -> bool:
    """A fraction of a second has just its unit for a name, or that after the same words as its seconds."""
    if part in CALENDAR_NAMES:
        return _is_called(column, part) or (part == "h" and _is_time_of_day(column))
    return column.unit == part and words_of(column.name)[:-1] in ([], [part], lead.words[:-1])


def _is_calendar(parts: dict[str, Column]) -> bool:
    """Whether unnamed columns are in the ranges of those fields, agree with each other, and run one way."""
    fits = (np.isin(column.values, _RANGES[part]).sum() == len(column.filled) for part, column in parts.items())
    if len(parts) < 2 or not all(fits):
        return False
    fields = {part: column.by_row for part, column in parts.items()}
    by_month = (fields.get("month", 1) - 1) * _MONTH_DAYS + fields.get("day", fields.get("doy", 1))
    disagrees = np.abs(fields.get("spare", by_month) - by_month) > 3
    return not disagrees.any() and _is_one_way(np.diff(366 * fields["year"] + by_month))


def _holds_zones(column: Column) -> bool:
    cells = set(column.cells) - {""}
    is_called_so = re.search(r"\btz\b|time ?zone|utc offset", " ".join(column.words))
    return bool(cells) and bool(is_called_so or (not column.holds_values and all(map(moments.zone_named, cells))))


def _is_one_way(steps: Array) -> bool:
    """Up or down, but for a few steps where a clock begins again."""
    counts = int((steps > 0).sum()), int((steps < 0).sum())
    return 4 * min(counts) <= max(counts)


def _rises(column: Column) -> bool:
    """Steadily enough to be taken for time without being called so. Unix time may also come newest first."""
    is_unix = any(is_unix_time(column.values[0], scale_ns) for scale_ns in NS_PER_UNIT.values())
    counts = [int((column.steps < 0).sum()), int((column.steps > 0).sum())]
    downs, ups = sorted(counts) if is_unix else counts
    may_repeat = is_unix or not column.is_named
    return downs <= ups // 20 and ups >= (min(1, len(column.steps)) if may_repeat else 0.9 * len(column.steps))
