"""Works out a table's layout from its first lines.

- The delimiter is the one that leaves the most text inside numbers and dates.
- A column holds values if most of its cells in the later lines do.
- The data begin at the first row with values in those columns that has no header just below it, and that does not
  tell about the others: their number, or their start and rate.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from coincide.adapters.recordings.tables import dates, header, numbers
from coincide.adapters.recordings.tables.lines import COMMENT, SPACES, Text, cells_of, chunks_of, split
from coincide.adapters.recordings.time_words import TIME_WORDS, is_time_name, is_unix_time, words_of
from coincide.errors import UserError
from coincide.fusion.values import Array

NO_TIME_COLUMN = "no time column"
"""Ends the statements of a table whose first rows give its start and rate."""

_DELIMITERS = (",", "\t", ";", "|", SPACES)
_CALENDAR = [("year", 1950, 2100), ("month", 1, 12), ("day", 1, 31), ("hour", 0, 24), ("minute", 0, 59), ("s", 0, 60)]


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass
class TableLayout:
    text: Text
    delimiter: str
    names: tuple[str, ...]
    """Of every column; its number if it has no name."""
    holds_values: tuple[bool, ...]
    """For every column: numbers or dates, not text. One that starts out empty may yet hold numbers."""
    head: list[Row]
    """The first rows of data, with a cell for every column."""
    above: list[str]
    statements: str
    """What the lines above say, for `header` to search."""
    last_line: int

    @property
    def place(self) -> str:
        return f"{self.text.name}, line {self.head[0].line}"

    @cached_property
    def columns(self) -> list[list[str]]:
        """Each column's numbers or dates in the first rows."""
        return [list(filter(is_value, cells)) for cells in zip(*(row.cells for row in self.head), strict=True)]

    @cached_property
    def marks(self) -> list[str | None]:
        """Each column's decimal mark, where it or the rest of the table shows one."""
        own = [numbers.decimal_mark(cells) for cells in self.columns]
        return [mark or next(filter(None, own), None) for mark in own]

    def values(self, index: int) -> Array:
        return _values(self.columns[index], self.marks[index])

    def frames(self) -> Iterator[tuple[pl.DataFrame, int]]:
        """The rows with their `line`, and how many lines were left out as empty, comments or the header again."""
        keys = [cell for line in self.above for cell in cells_of(line, self.delimiter)[:1] if not is_value(cell)]
        is_key = pl.col("0").is_in(keys if self.holds_values[0] else []).fill_null(False)
        for chunk in chunks_of(self.text):
            lines = chunk.filter(pl.col("line").is_between(self.head[0].line, self.last_line))
            is_blank = pl.col("text").str.contains(COMMENT + r'|^[\s,;|"]*$')
            kept = lines.filter(~is_blank, ~pl.col("text").is_in([x for x in self.above if re.search("[A-z]", x)]))
            if len(kept):
                frame = split(kept["text"], self.delimiter, len(self.names), not self.holds_values[-1])
                if len(frame := frame.with_columns(kept["line"]).filter(~is_key)):
                    yield frame, len(lines) - len(frame)


@lru_cache(1 << 14)
def is_value(cell: str) -> bool:
    return len(cell) < 100 and bool(numbers.plain(cell) or dates.parts_of(cell))


def layout_of(text: Text, lines: Sequence[tuple[int, str]], last_line: int, decimal: str | None) -> TableLayout | None:
    """`lines` are the first ones, with their numbers. None if they hold no numbers or dates."""
    data = [(number, line) for number, line in lines if line.strip() and not re.match(COMMENT, line)]
    delimiter = text.delimiter or _delimiter([line for _, line in data], decimal)
    rows = [Row(number, cells) for number, line in data if any(cells := cells_of(line, delimiter))]
    if not (valued := [row for row in rows if any(map(is_value, row.cells))]):
        return None
    later = valued[len(valued) // 3 :]
    width = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    widest = width if delimiter == SPACES else max(len(row.cells) for row in rows)
    kinds = [_holds_values(later, index) for index in range(widest)]
    first = _first_data_row(rows, kinds[:width])
    above = [line for number, line in lines if number < rows[first].line]
    # A delimiter at the end of each line makes a column with neither a name nor a value.
    while width > 1 and not any(any(row.cells[width - 1 :]) for row in later):
        width -= 1
    names = header.names_in(above, delimiter, width)
    while len(names) > width and not names[-1]:
        names.pop()
    head = [Row(line, (cells + [""] * len(names))[: len(names)]) for line, cells in rows[first:]]
    statements, calendar = header.statements_in(above, delimiter), list[str]()
    if not any(names) and _states_start_and_rate(head):
        statements, head = f"start\t{head[0].cells[0]}\nsample rate\t{head[1].cells[0]}\n{NO_TIME_COLUMN}", head[2:]
    elif not any(names):
        calendar = _calendar_names(head)
    elif _states_counts(head, last_line):
        head = head[1:]
    if names[:1] == ["Frame"] and (bare := re.search(r"(?m)^(\d+)\t*$", statements)):
        statements += f"\nframe rate\t{bare[1]}"
    names = _fitted_to_rows(names, head, dict(lines)[head[0].line], f"{text.name}, line {head[0].line}", delimiter)
    named = tuple(name or str(index + 1) for index, name in enumerate(calendar + names[len(calendar) :]))
    holds_values = tuple((kinds + [True] * len(names))[: len(names)])
    return TableLayout(text, delimiter, named, holds_values, head, above, statements, last_line)


def _values(cells: Sequence[str], mark: str | None = None) -> Array:
    values = np.array([numbers.plain(cell, mark) or "nan" for cell in cells], float)
    return np.where(np.abs(values) < 1e300, values, np.nan)


def _states_start_and_rate(head: Sequence[Row]) -> bool:
    if len(head) < 3 or any(len(set(row.cells)) > 1 for row in head[:2]):
        return False
    start, rate, sample = _values([row.cells[0] for row in head[:3]])
    return (is_unix_time(start) or "a" in dates.parts_of(head[0].cells[0])) and rate > 0 and max(rate, sample) < 1e6


def _calendar_names(head: Sequence[Row]) -> list[str]:
    """For leading columns that look like a year, a month and a day, and for as many more as tell the rows apart."""
    names: list[str] = []
    for index, (name, low, high) in enumerate(_CALENDAR[: len(head[0].cells)]):
        values = _values([row.cells[index] for row in head])
        is_needed = index < 3 or len({tuple(row.cells[:index]) for row in head}) < len(head)
        if (
            not is_needed
            or not ((values >= low) & (values <= high) & ((values.round() == values) | (index == 5))).all()
        ):
            break
        names.append(name)
    return names if len(names) > 2 else []


def _states_counts(head: Sequence[Row], last_line: int) -> bool:
    """Each number in the first row is the number of rows, or one of several that dwarf the readings below them."""
    counts = {index: cell for index, cell in enumerate(head[0].cells) if cell}
    if len(head) < 10 or not all(count.isdecimal() and int(count) > 8 for count in counts.values()):
        return False
    below = {index: np.nan_to_num(np.abs(_values([row.cells[index] for row in head[1:]]))) for index in counts}
    rows = last_line - head[0].line
    return all(int(n) == rows or (len(counts) > 1 and int(n) > 10 * below[i].max()) for i, n in counts.items())


def _fitted_to_rows(names: list[str], head: Sequence[Row], line: str, place: str, delimiter: str) -> list[str]:
    """With fewer names than cells, the names may not be those of the first columns."""
    named = max((index + 1 for index, name in enumerate(names) if name), default=0)
    if named in (0, len(names)) or any(map(is_value, names)):
        return names
    first, second = ([row.cells[index] for row in head] for index in (0, 1))
    if named == len(names) - 1 and len(set(first)) == len(first):
        # R and pandas label their rows, and may leave that column out of the header.
        rises = [not (np.diff(_values(cells)) < 0).any() for cells in (first, second)]
        is_time = TIME_WORDS & set(words_of(names[0])) and (dates.parts_of(first[0]) or not rises[1])
        if (rises[0] or line.startswith('"')) and not is_time:
            return ["", *names[:-1]]
    if delimiter == "," and all(re.fullmatch(r"-?\d*", cell) for row in head for cell in row.cells):
        raise UserError(
            f"{place} has {len(names)} cells under {named} names: commas seem to mark both decimals and columns. "
            "Save the table with semicolons between the columns, or name every column."
        )
    return names


def _delimiter(lines: Sequence[str], decimal: str | None) -> str:
    def merit(delimiter: str) -> tuple[int, ...]:
        rows = [cells_of(line, delimiter) for line in (*lines[:10], *lines[10:][:: len(lines) // 30 + 1])]
        covered = sum(len(cell.rstrip(",")) + 1 for cells in rows for cell in cells if is_value(cell))
        widths = [len(cells) for cells in rows] or [0]
        is_tabbed = delimiter == "\t" and len(set(widths[len(widths) // 2 :])) == 1 and widths[-1] > 1
        # A header of one name over "0,008" tells that the comma is no delimiter.
        width, count = Counter(widths).most_common(1)[0]
        return covered, delimiter != decimal, is_tabbed, count, width > 1

    return max(_DELIMITERS, key=merit)


def _holds_values(rows: Sequence[Row], index: int) -> bool:
    cells = [cell for row in rows for cell in row.cells[index : index + 1] if cell.lower() not in numbers.MISSING]
    return 2 * sum(map(is_value, cells)) >= len(cells)


def _first_data_row(rows: Sequence[Row], holds_values: Sequence[bool]) -> int:
    def filled(row: Row) -> list[bool]:
        cells = (cell for cell, holds in zip(row.cells, holds_values, strict=False) if holds)
        return [is_value(cell) for cell in cells if cell.lower() not in numbers.MISSING]

    def is_data(row: Row) -> bool:
        values = filled(row)
        fits = 2 * len(row.cells) > len(holds_values) and (len(holds_values) > 1 or not any(row.cells[1:]))
        is_dated = bool(dates.parts_of(row.cells[0]))  # then the rest may be status words
        return fits and bool(values) and values[0] and (2 * sum(values) > len(values) or is_dated)

    def is_header(row: Row) -> bool:
        return len(values := filled(row)) > max(1, sum(holds_values) // 2) and not any(values)

    def is_spoiled_data(index: int) -> bool:
        """Unlike a header that numbers its columns, it has a header above it, or fractions."""
        cells, values = rows[index].cells, filled(rows[index])
        headers = [is_header(row) for row in rows[:index] if not is_value(row.cells[0])]
        is_reading = any(headers) or any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells)
        has_enough = 2 * sum(values) > len(values) or (any(headers[-1:]) and any(values))
        return len(cells) == len(holds_values) and is_reading and has_enough

    def is_setting(index: int) -> bool:
        """A header follows it. Under a header of its own it is a sample, unless it holds words or names time."""
        above, below = (list(filter(is_header, near)) for near in (rows[:index][-1:], rows[index + 1 : index + 3]))
        is_new = any(row.cells not in [x.cells for x in above] and any(map(is_time_name, row.cells)) for row in below)
        return bool(below) and (not above or is_new or not all(filled(rows[index])))

    starts = [index for index, row in enumerate(rows) if is_data(row)]
    for index in starts:
        if not is_setting(index):
            while index and is_spoiled_data(index - 1):
                index -= 1
            return index
    return starts[0] if starts else next(index for index, row in enumerate(rows) if any(map(is_value, row.cells)))
