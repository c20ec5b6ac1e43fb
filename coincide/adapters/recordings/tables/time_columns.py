"""Proposes which columns of a table may tell the time, alone or together. `time_choice` checks the proposals.

A proposal begins with a date, a calendar, a time of day or a rising number. It then takes up the columns that go on
where it ends: a day is followed by a time of day or by hours, hours by minutes, and seconds by their fraction.
"""

import re
from collections.abc import Iterator
from datetime import date
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl

from coincide.adapters import moments
from coincide.adapters.moments import DAY_NS, HOUR_NS, MINUTE_NS
from coincide.adapters.recordings.tables.table import Column, Table
from coincide.adapters.recordings.time_words import (
    SCALES_NS,
    TIME_WORDS,
    is_time_name,
    is_unix_time,
    unit_named,
    words_of,
)
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT

Axis = dict[str, Column]
"""The columns that make up one stamp, coarsest first, by their part in it.

It begins with a `date`, a `clock` (a time of day), a `number`, or a `year` with a `month` and `day` or a `doy` (the day
of the year). A `clock`, `h`, `min`, `s`, `ms`, `us`, `ns` and a `zone` may follow.
"""

CALENDAR_NAMES = {
    "year": "y(ea)?r|yy(yy)?|jahr",
    "month": "mo(n|nth|nat)?|mm",
    "day": "da?y|dd|tag",
    "doy": "doy|j?y?day|jd|julian",
    "h": "h|hrs?|hours?|hh|stunde",
    "min": "mins?|minutes?|mm|mn",
    "s": "s|secs?|seconds?|ss|sekunde",
}
_FINER_PARTS = {DAY_NS: ("clock", "h", "min", "s"), HOUR_NS: ("min",), MINUTE_NS: ("s",), NS_PER_S: ("ms", "us", "ns")}
_UNNAMED_CALENDARS = (("year", "doy", "month", "day"), ("year", "month", "day"), ("year", "doy"))
_CLOCK_DIGITS = re.compile(r"(?:(?:(?:[01]?\d|2[0-4])?[0-5])?\d)?[0-5]?\d")
_CLOCK_NAME = re.compile(r"h+r?_?m+n?(ss)?|hour|time|utc|[a-z]{1,2}[sd]t", re.IGNORECASE)


def lead_of(axis: Axis) -> Column:
    return next(iter(axis.values()))


def is_dated(axis: Axis) -> bool:
    return "date" in axis or "year" in axis


def stamps_as_written(axis: Axis) -> list[tuple[str, ...]]:
    """Of the first rows."""
    return list(zip(*(column.cells for column in axis.values()), strict=True))


def has_time_word(column: Column) -> bool:
    return not TIME_WORDS.isdisjoint(words_of(column.name))


class TimeColumns:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._filled = [column for column in table.columns if column.holds_values and column.filled]
        self.kind_of = cache(_kind_of)
        self.proposals = self._proposals() if table.may_hold_time else []
        """The likeliest first."""

    def axis_with(self, column: Column) -> Axis:
        """For a column that the user has named."""
        dated = (axis for axis in self.proposals if is_dated(axis) and column in axis.values())
        return next(dated, None) or self._refined({self.kind_of(column): column})

    def with_twins(self, axis: Axis) -> list[Axis]:
        """The axis, and those like it further right, if each has channels of its own after it."""
        lead = lead_of(axis)
        twins = [column for column in self._filled if column.index > lead.index and self._is_twin(lead, column)]
        widths = np.diff([lead.index, *(twin.index for twin in twins), len(self._table.columns)])
        if widths.min() <= len(axis):
            return [axis]
        return [axis, *(self._refined({self.kind_of(twin): twin}) for twin in twins)]

    def step_ns(self, axis: Axis) -> int:
        """The unit of the finest field that the axis has; 1 if nothing finer could follow."""
        part, column = [each for each in axis.items() if each[0] != "zone"][-1]
        if part == "number":
            is_seconds = unit_named("".join(words_of(column.name)[-1:])) == "s" or is_unix_time(column.values[0])
            return NS_PER_S if column.is_whole and (is_seconds or not column.is_named) else 1
        if part not in ("date", "clock"):
            return SCALES_NS.get(part, DAY_NS) if column.is_whole else 1
        cells = with_colons(pl.Series(column.filled), column) if part == "clock" else column.filled
        written = list(filter(None, map(moments.read, cells)))
        if part == "date" and not any(each.clock_ns for each in written):
            return DAY_NS  # A spreadsheet writes a day as its midnight.
        return min((each.step_ns for each in written), default=1)

    def _proposals(self) -> list[Axis]:
        numbers = [column for column in self._filled if self.kind_of(column) == "number" and _runs_one_way(column)]
        leads = [column for column in self._filled if self.kind_of(column) != "number"]
        leads += [each for each in numbers if is_time_name(each.name) or (has_time_word(each) and _rises(each))]
        axes = [self._refined({self.kind_of(lead): lead}) for lead in leads] + list(self._calendars())
        if (
            not axes
        ):  # Only where nothing is called time or written like it, a leading column that rises is taken for it.
            axes = [self._refined({"number": column}) for column in numbers if column.index < 2]
            return [axis for axis in axes if len(axis) > 1 or (lead_of(axis).index == 0 and _rises(lead_of(axis)))]
        wholes = [axis for axis in axes if not any(set(axis.values()) < set(other.values()) for other in axes)]
        return sorted(wholes, key=_rank)

    def _calendars(self) -> Iterator[Axis]:
        named: Axis = {}
        for part in ("year", "month", "day", "doy"):
            fitting = [each for each in self._filled if _is_named_for(each, part) and each not in named.values()]
            named |= {part: fitting[0]} if fitting else {}
        if "month" not in named and "day" in named:
            named.setdefault("doy", named.pop("day"))
        unnamed = [column for column in self._filled if not column.is_named]
        runs = (dict(zip(parts, unnamed[at:], strict=False)) for at in range(3) for parts in _UNNAMED_CALENDARS)
        calendar = named if "year" in named and len(named) > 1 else next(filter(_is_calendar, runs), None)
        if calendar:
            yield self._refined(calendar)

    def _refined(self, axis: Axis) -> Axis:
        while finer := next(self._finer(axis), None):
            axis = axis | finer
        zones = [column for column in self._table.columns if is_dated(axis) and _holds_zones(column)]
        return axis | {"zone": zones[0]} if zones else axis

    def _finer(self, axis: Axis) -> Iterator[Axis]:
        """The columns that could be the next part, the nearest first."""
        end = max(column.index for column in axis.values())
        free = [column for column in self._filled if column not in axis.values()]
        free.sort(key=lambda column: abs(column.index - end - 0.5))
        parts = _FINER_PARTS.get(self.step_ns(axis), ())
        if "clock" in parts:
            yield from ({"clock": column} for column in free if self.kind_of(column) == "clock")
        for column in free:
            if self.kind_of(column) == "number" and (column.is_named or column.index == end + 1):
                yield from ({part: column} for part in parts if self._is_part(column, part, axis))

    def _is_part(self, column: Column, part: str, axis: Axis) -> bool:
        """Whether its numbers fit that part, and its name or its course bear that out."""
        if part == "clock":
            return _is_bare_clock(column, axis)
        room = self.step_ns(axis) // SCALES_NS[part]
        if column.values.min() < 0 or column.values.max() > room:
            return False
        if part == "h" and column.words == ["time"]:
            return _are_hours(column, axis)
        if self.step_ns(axis) == DAY_NS and part != "h":  # Unless they begin again each day, they are elapsed.
            return _is_named_for(column, part) and _moves(axis) and _counts_within(axis, column)
        if column.is_named:  # Beside a date, `Hours` may be a reading. Among other fields of a calendar it is not.
            is_expected = column.is_whole and (len(axis) > 1 or SCALES_NS[part] < NS_PER_S)
            return _is_named_for(column, part, lead_of(axis)) and (is_expected or _counts_within(axis, column))
        fills_room = np.ptp(column.values) > room / 3
        if "number" not in axis:
            return (fills_room or not _moves(axis)) and _counts_within(axis, column)
        following = self._table.columns[column.index + 1 :][:1]
        if part == "ns" and np.median(column.values) > 1e7 and following and not following[0].holds_values:
            return True  # ROS writes a frame's name after the two halves of a stamp.
        return fills_room and (part == "ns" or is_unix_time(axis["number"].values[0])) and _counts_within(axis, column)

    def _is_twin(self, lead: Column, other: Column) -> bool:
        """Another channel's time, named alike: `Flow time` and `Level time`, but not `time` and `GPS time`."""
        kind = self.kind_of(other)
        if kind != self.kind_of(lead) or not _runs_one_way(other):
            return False
        mine, theirs = (TIME_WORDS.intersection(words_of(column.name)) for column in (lead, other))
        is_alike = mine == theirs and is_time_name(lead.name) == is_time_name(other.name)
        moves = bool(mine) and _rises(other) if kind == "number" else len(set(other.filled)) > 1
        return lead.name == other.name or (is_alike and moves)


def with_colons(cells: pl.Series, column: Column) -> pl.Series:
    """That column's times of day, where they are written like 930, 093000.5 or 9.30.00."""
    has_seconds = any(len(cell.partition(".")[0]) > 4 for cell in column.filled) or "ss" in column.name.lower()
    padded = cells.str.zfill(6 if has_seconds else 4).zip_with(cells.str.contains(r"^\d+$"), cells)
    spelled = padded.str.replace(r"^(\d\d)(\d\d)$", "$1:$2")
    return spelled.str.replace(r"^(\d\d?)\.?(\d\d)\.?(\d\d)(\.|$)", "$1:$2:$3$4")


def _kind_of(column: Column) -> str:
    """`date`, `clock` or `number`. Digits alone, or with points between them, could be any of these."""
    cells = column.filled
    if all(cell.isdigit() for cell in cells) and not any(map(unit_named, words_of(column.name))):
        may_be_date = column.index == 0 or not column.is_named or has_time_word(column) or "yyyy" in column.name.lower()
        if may_be_date and all((written := moments.read(cell)) and written.days for cell in cells):
            return "date"
    if all(re.fullmatch(r"[012]?\d[0-5]\d[0-5]\d(\.\d+)?", cell) for cell in cells) and is_time_name(column.name):
        return "clock" if _carries_at_sixty(column) else "number"
    if len(column.values):
        return "number"
    if all(re.fullmatch(r"[012]?\d\.[0-5]\d\.[0-5]\d", cell) for cell in cells) and "dat" not in column.name.lower():
        is_no_day = any(not 0 < int(cell[-5:-3]) < 13 for cell in cells)
        return "clock" if is_no_day or is_time_name(column.name) else "date"
    written = moments.read(cells[0])
    return "clock" if written and written.days is None else "date"


def _carries_at_sixty(column: Column) -> bool:
    """1259 is followed by 1300, which is a step of 40 more than the usual one."""
    steps = np.abs(column.steps[column.steps != 0])
    usual = np.quantile(steps, 0.25, method="lower") if len(steps) else np.nan
    return bool(np.isclose(steps, usual + 40, 0, 0.01).any())


def _rank(axis: Axis) -> tuple[bool, bool, bool, int]:
    """What is called time comes first, then dates, then other numbers. A lone `T` may be a temperature."""
    names = [column.name for part, column in axis.items() if part in ("date", "clock", "number")]
    is_called_time = any(map(is_time_name, names))
    lead = lead_of(axis)
    is_doubtful = lead.words == ["t"] or not is_time_name(lead.name)
    return not is_called_time, "number" in axis and not is_called_time, is_doubtful, lead.index


def _is_named_for(column: Column, part: str, lead: Column | None = None) -> bool:
    """A fraction of a second has just its unit for a name, or that after the same words as its seconds."""
    if part in CALENDAR_NAMES:
        return bool(re.fullmatch(CALENDAR_NAMES[part], "".join(column.words[:1])))
    stem = column.words[:-1]
    return unit_named("".join(column.words[-1:])) == part and (not stem or bool(lead and stem == lead.words[:-1]))


def _is_calendar(axis: Axis) -> bool:
    """Whether unnamed columns make real days that run one way, and agree with each other."""
    if len(axis) < 2 or not all(column.is_whole for column in axis.values()):
        return False
    days = []
    for row in np.column_stack([column.by_row for column in axis.values()]):
        if not np.isnan(row).any():
            days.append(_ordinal(dict(zip(axis, map(int, row), strict=True))))
    # Twelve days of a year alone would more likely be its months.
    may_be_months = "day" not in axis and lead_of(axis).steps.any() and list(axis.values())[1].values.max() <= 12
    return bool(days) and all(days) and _is_one_way(np.diff(days)) and not may_be_months


def _ordinal(fields: dict[str, int]) -> int:
    """The number of the day, or 0 if there is no such day."""
    try:
        day = date(fields["year"], fields.get("month", 1), fields.get("day", 1))
    except (ValueError, OverflowError):
        return 0
    if "month" in fields:
        is_real = fields.get("doy") in (None, day.timetuple().tm_yday)
        return day.toordinal() if is_real and 1950 <= day.year <= 2100 else 0
    return day.toordinal() + fields["doy"] - 1 if 1 <= fields["doy"] <= 366 and 1950 <= day.year <= 2100 else 0


def _is_bare_clock(column: Column, axis: Axis) -> bool:
    """A time of day such as 930 or 093000."""
    if not all(_CLOCK_DIGITS.fullmatch(cell) for cell in column.filled):
        return False
    if _are_hours(column, axis):
        return False
    if not column.is_named or _carries_at_sixty(column):
        return _counts_within(axis, column)
    has_unit = any(map(unit_named, words_of(column.name)[1:]))
    return any(map(_CLOCK_NAME.fullmatch, column.words)) and not has_unit


def _are_hours(column: Column, axis: Axis) -> bool:
    """Whole numbers up to 24. Under a name like `Time`, they must begin again with each day to be no seconds."""
    if column.values.max() > 24 or not column.is_whole or len(column.filled[0]) > 2:
        return False
    is_daily = _moves(axis) and _counts_within(axis, column)
    return not column.is_named or _is_named_for(column, "h") or (column.words == ["time"] and is_daily)


def _moves(axis: Axis) -> bool:
    return len(set(stamps_as_written(axis))) > 1


def _counts_within(axis: Axis, column: Column) -> bool:
    """The axis repeats, and while it does the column runs one way."""
    is_repeat = np.array([upper == lower for upper, lower in pairwise(stamps_as_written(axis))], bool)
    steps = np.diff(column.by_row)[is_repeat]
    return len(steps) > len(is_repeat) // 4 and not ((steps > 0).any() and (steps < 0).any())


def _holds_zones(column: Column) -> bool:
    cells = set(column.cells) - {""}
    if re.search(r"\btz\b|time ?zone|utc offset", " ".join(column.words)):
        return bool(cells)
    return bool(cells) and not column.holds_values and all(map(moments.zone_named, cells))


def _runs_one_way(column: Column) -> bool:
    return _is_one_way(column.steps)


def _is_one_way(steps: np.ndarray) -> bool:
    """Up or down, but for a few steps where a clock begins again."""
    counts = int((steps > 0).sum()), int((steps < 0).sum())
    return 4 * min(counts) <= max(counts)


def _rises(column: Column) -> bool:
    """Steadily enough to be taken for time without being called so. Unix time may also come newest first."""
    ups = int((column.steps > 0).sum())
    downs = int((column.steps < 0).sum())
    is_unix = any(is_unix_time(column.values[0], scale_ns) for scale_ns in NS_PER_UNIT.values())
    if is_unix and downs > ups:
        ups, downs = downs, ups
    may_repeat = is_unix or not column.is_named
    return downs <= ups // 20 and ups >= (min(1, len(column.steps)) if may_repeat else 0.9 * len(column.steps))
