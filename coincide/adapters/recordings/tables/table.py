"""A table, whatever format it came from: its named columns, its first rows, and a way to go through all of them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from coincide.adapters import moments
from coincide.adapters.recordings.names import HEADER_ROW_JOINER, loose, without_unit
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.time_words import TIME_WORDS, unit_in, words_of
from coincide.fusion.values import Array

HEAD_ROWS = 500
"""So many rows decide the layout, and which columns tell the time."""
MIN_TURNS = 3
MIN_REGULAR_SHARE = 0.9
"""A pattern must hold for this share of the first rows, since a log may miss a reading or have one twice."""

Frames = Iterator[tuple[pl.DataFrame, int]]
"""Runs of rows, each with the number of lines that were left out of it as empty, as comments or as the header again.

A frame has each column under its `key`, with null for an empty cell. A column is text, unless the file's format gave
it a type. `line` is the row's place in the file, and `slipped` is true where nobody can tell which cell is whose.
"""


@lru_cache(1 << 14)
def is_value(cell: str) -> bool:
    """Whether it is a number, a date or a time of day."""
    return len(cell) < moments.MAX_CHARACTERS and bool(numbers.plain(cell) or moments.read(cell))


def present(cells: Iterable[str]) -> list[str]:
    """Those that are neither empty nor a word for a gap."""
    return [cell for cell in cells if cell.lower() not in numbers.MISSING]


def are_values(cells: Iterable[str]) -> bool:
    """Whether at least half of those that are present are."""
    found = list(map(is_value, present(cells)))
    return 2 * sum(found) >= len(found)


@dataclass(eq=False)
class Column:
    index: int
    name: str
    """Its number from 1, if the file gives it no name."""
    cells: Sequence[str]
    """As text, one for each of the table's first rows."""
    holds_values: bool = True
    """Numbers or dates, not words. A column that starts out empty may yet hold numbers."""
    mark: str | None = None
    """The decimal mark, if it is known."""
    doubt: str = ""
    """Why its numbers cannot be read, if they cannot."""

    @property
    def key(self) -> str:
        return str(self.index)

    @property
    def is_named(self) -> bool:
        return not self.name.isdigit()

    @cached_property
    def words(self) -> list[str]:
        """Of its name, in lower case and without its unit."""
        return words_of(without_unit(self.name))

    @cached_property
    def loose_name(self) -> str:
        """Without the names of the groups above it."""
        return loose(without_unit(self.name).rpartition(HEADER_ROW_JOINER)[2])

    @cached_property
    def has_time_word(self) -> bool:
        return not TIME_WORDS.isdisjoint(words_of(self.name))

    @cached_property
    def unit(self) -> str | None:
        """The last unit of time that its name holds."""
        return unit_in(self.name)

    @cached_property
    def filled(self) -> list[str]:
        """The cells that hold a number or a date."""
        return list(filter(is_value, self.cells))

    @cached_property
    def holds_dates(self) -> bool:
        """Or times of day, written so that they are no numbers."""
        return self.holds_values and bool(self.filled) and not len(self.values)

    @cached_property
    def by_row(self) -> Array:
        """The number in each cell, or NaN."""
        return numbers.array_of(self.cells, self.mark)

    @cached_property
    def values(self) -> Array:
        return self.by_row[~np.isnan(self.by_row)]

    @cached_property
    def steps(self) -> Array:
        """From each number to the next. Nanoseconds since 1970 have more digits than a float can tell apart."""
        if all(re.fullmatch(r"[0-9]{16,19}", cell) for cell in self.filled):
            return np.diff(np.array(list(map(int, self.filled)), object)).astype(float)
        return np.diff(self.values)

    @cached_property
    def usual_step(self) -> float:
        """The size of the steps that are not 0, leaving aside gaps and wraps. NaN if the number never changes."""
        sizes = np.abs(self.steps[self.steps != 0])
        return float(np.quantile(sizes, 0.25, method="lower")) if len(sizes) else np.nan

    @cached_property
    def is_whole(self) -> bool:
        return bool((self.values == self.values.round()).all())

    @cached_property
    def recurs(self) -> bool:
        """It has several values, and on average each comes a few times."""
        return 1 < len(set(self.cells)) <= len(self.cells) / MIN_TURNS

    @cached_property
    def is_rota(self) -> bool:
        """Its values come round in a fixed order, one a row."""
        cells = np.array(self.cells)
        count = len(set(self.cells))
        is_regular = (cells[count:] == cells[:-count]) & (cells[count:] != cells[count - 1 : -1])
        return self.recurs and bool(is_regular.mean() >= MIN_REGULAR_SHARE)


@dataclass
class Table:
    name: str
    """For messages."""
    columns: list[Column]
    lines: Sequence[int]
    """The place in the file of each of the first rows."""
    last_line: int
    frames: Callable[[], Frames]
    statements: str = ""
    """What the lines above the data say, for `header` to search."""
    may_hold_time: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def place(self) -> str:
        return f"{self.name}, line {self.lines[0]}"

    @property
    def length(self) -> int:
        return self.last_line - self.lines[0] + 1

    def head(self, columns: Sequence[Column]) -> pl.DataFrame:
        """The first rows of those columns, as a frame."""
        cells = {column.key: pl.Series(column.cells, dtype=pl.String).replace("", None) for column in columns}
        return pl.DataFrame(cells | {"line": self.lines})
