"""A time axis: the columns that together make up a row's stamp, and what each can be by the look of its cells."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from coincide.adapters import moments
from coincide.adapters.moments import DAY_NS
from coincide.adapters.recordings.tables.table import Column
from coincide.adapters.recordings.time_words import SCALES_NS, is_time_name, is_unix_time
from coincide.fusion.values import NS_PER_S, Array

_HHMMSS = re.compile(r"[012]?\d(\.?)[0-5]\d\1[0-5]\d(\.\d+)?")


@dataclass(eq=False)
class Axis:
    parts: dict[str, Column]
    """The columns by their part in the stamp, the coarsest first.

    An axis begins with a `date`, a `clock` (a time of day), a `number`, or a `year` with a `month` and `day` or a `doy`
    (the day of the year). A `clock`, `h`, `min`, `s`, `ms`, `us` or `ns` may follow. With no parts, rows are counted.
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
            if part == "date" and not any(each.clock_ns for each in written):
                return DAY_NS  # A spreadsheet writes a day as its midnight.
            return min((each.step_ns for each in written), default=1)
        if not column.is_whole:
            return 1
        if part == "number":
            return NS_PER_S if column.unit == "s" or not column.is_named or is_unix_time(column.values[0]) else 1
        return SCALES_NS.get(part, DAY_NS)

    def is_counted_within_by(self, column: Column) -> bool:
        """The stamp repeats, and for as long as it does, the column runs one way."""
        steps = np.diff(column.by_row)[self.repeats]
        return len(steps) > len(self.repeats) // 4 and not ((steps > 0).any() and (steps < 0).any())


def kind_of(column: Column) -> str:
    """`date`, `clock` or `number`. Digits alone, or with points between them, could be any of these."""
    if is_time_name(column.name) and "dat" not in column.name.lower() and all(map(_HHMMSS.fullmatch, column.filled)):
        return "clock" if not len(column.values) or carries_at_sixty(column) else "number"
    if len(column.values):
        may_be_date = column.index == 0 or not column.is_named or column.has_time_word or "yyyy" in column.loose_name
        is_date = may_be_date and not column.unit and all(map(_is_real_date, column.filled))
        return "date" if is_date else "number"
    is_clock = all(map(_HHMMSS.fullmatch, column.filled)) and not all(map(_is_real_date, column.filled))
    written = moments.read(column.filled[0])
    return "clock" if is_clock or (written and written.days is None) else "date"


def carries_at_sixty(column: Column) -> bool:
    """1259 is followed by 1300, which is a step of 40 more than the usual one."""
    steps = np.abs(column.steps[column.steps != 0])
    usual = np.quantile(steps, 0.25, method="lower") if len(steps) else np.nan
    return bool(np.isclose(steps, usual + 40, 0, 0.01).any())


def with_colons(cells: pl.Series, column: Column) -> pl.Series:
    """That column's times of day, where they are written like 930, 093000.5 or 9.30.00."""
    has_seconds = any(len(cell.partition(".")[0]) > 4 for cell in column.filled) or "ss" in column.name.lower()
    padded = cells.str.zfill(6 if has_seconds else 4).zip_with(cells.str.contains(r"^\d+$"), cells)
    spelled = padded.str.replace(r"^(\d\d)(\d\d)$", "$1:$2")
    return spelled.str.replace(r"^(\d\d?)\.?(\d\d)\.?(\d\d)(\.|$)", "$1:$2:$3$4")


def _is_real_date(cell: str) -> bool:
    written = moments.read(cell)
    return bool(written and written.days)
