"""A time axis: the columns that together make up a row's stamp, and what each can be by the look of its cells."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from coincide.adapters import moments
from coincide.adapters.moments import DAY_NS, SCALES_NS
from coincide.adapters.recordings.tables.table import Column
from coincide.adapters.recordings.time_words import is_time_name
from coincide.fusion.values import Array

_HHMMSS = re.compile(r"[012]?\d(\.?)[0-5]\d\1[0-5]\d(\.\d+)?")


@dataclass(eq=False)
class Axis:
    parts: dict[str, Column]
    """The columns by their part in the stamp, the coarsest first.

    An axis begins with a `date`, a `clock` (a time of day), a `number`, or a `year` with a `month` and `day` or a `doy`
    (the day of the year), which is `spare` beside a month.
    A `clock`, `h`, `min`, `s`, `ms`, `us` or `ns` may follow. With no parts, rows are counted.
    """
    zone: Column | None = None
    """The column that gives each row's zone."""

    @property
    def lead(self) -> Column:
        return next(iter(self.parts.values()))

    @property
    def columns(self) -> list[Column]:
        return [*self.parts.values(), *filter(None, [self.zone])]

    @property
    def is_dated(self) -> bool:
        return not self.parts.keys().isdisjoint(("date", "year"))

    @cached_property
    def repeats(self) -> Array:
        """For each of the first rows but one, whether the next has the same stamp."""
        cells = np.array([column.cells for column in self.parts.values()])
        return (cells[:, 1:] == cells[:, :-1]).all(axis=0)

    @property
    def stamp_count(self) -> int:
        """How many of the first rows it tells apart."""
        return 1 + int((~self.repeats).sum())

    @cached_property
    def step_ns(self) -> int:
        """The unit of its finest field, or 1 if nothing finer can follow."""
        part, column = list(self.parts.items())[-1]
        if part in ("date", "clock"):
            cells = with_colons(pl.Series(column.filled), column) if part == "clock" else column.filled
            written = list(filter(None, map(moments.read, cells)))
            if all(each.is_dated and not each.clock_ns for each in written):
                return DAY_NS  # A spreadsheet writes a day as its midnight.
            return min(each.step_ns for each in written)
        unit = (column.unit or "s") if part == "number" else part
        return SCALES_NS.get(unit, DAY_NS) if column.is_whole else 1

    def is_counted_within_by(self, column: Column) -> bool:
        """The stamp repeats, and for as long as it does, the column runs one way."""
        steps = np.diff(column.by_row)[self.repeats]
        return len(steps) > len(self.repeats) // 4 and not ((steps > 0).any() and (steps < 0).any())


def kind_of(column: Column) -> str:
    """`date`, `clock` or `number`. Digits alone, or with points between them, could be any of these."""
    fits_date = all(map(moments.days_of, column.filled))
    fits_clock = all(map(_HHMMSS.fullmatch, column.filled))
    is_called_clock = is_time_name(column.name) and "dat" not in column.name.lower()
    if column.holds_dates:
        written = moments.read(column.filled[0])
        is_clock = (fits_clock and (is_called_clock or not fits_date)) or (written and not written.is_dated)
        return "clock" if is_clock else "date"
    if fits_clock and is_called_clock:
        return "clock" if carries_at_sixty(column) else "number"
    may_be_date = column.index == 0 or not column.is_named or column.has_time_word or "yyyy" in column.loose_name
    return "date" if fits_date and may_be_date and not column.unit else "number"


def carries_at_sixty(column: Column) -> bool:
    """1259 is followed by 1300, which is a step of 40 more than the usual one."""
    return bool(np.isclose(np.abs(column.steps), column.usual_step + 40, 0, 0.01).any())


def with_colons(cells: pl.Series, column: Column) -> pl.Series:
    """That column's times of day, where they are written like 930, 093000.5 or 9.30.00."""
    has_seconds = any(len(cell.partition(".")[0]) > 4 for cell in column.filled) or "ss" in column.name.lower()
    padded = cells.str.zfill(6 if has_seconds else 4).zip_with(cells.str.contains(r"^\d+$"), cells)
    spelled = padded.str.replace(r"^(\d\d)(\d\d)$", "$1:$2")
    return spelled.str.replace(r"^(\d\d?)\.?(\d\d)\.?(\d\d)(\.|$)", "$1:$2:$3$4")
