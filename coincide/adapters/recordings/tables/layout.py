"""Works out the layout of a table of text from its first lines.

- The delimiter is the one that leaves the most text inside numbers and dates.
- A column holds values if most of its cells in the later lines do.
- The data begin at the first row with values in those columns, unless another header soon follows, or the row tells
  about the others: their number, or their start and rate.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from coincide.adapters.recordings.tables import header, numbers
from coincide.adapters.recordings.tables.lines import COMMENT, SPACES, Text, cells_of
from coincide.adapters.recordings.tables.quantities import quantity_in
from coincide.adapters.recordings.tables.table import HEAD_ROWS, Column, Frames, Table, are_values, is_value, present
from coincide.adapters.recordings.time_words import TIME_WORDS, is_time_name, is_unix_time, words_of
from coincide.errors import UserError

MIN_ROWS = 5
"""Fewer rows above a header are settings, and not a table of their own."""

_DELIMITERS = (",", "\t", ";", "|", SPACES)
_BLANK = COMMENT + r'|^[\s,;|"]*$'

Lines = Sequence[tuple[int, str]]
"""Each with its number."""


class Row(NamedTuple):
    line: int
    cells: list[str]


def table_of(text: Text, lines: Lines, last_line: int, decimal: str | None) -> Table:
    """`lines` are the first ones."""
    delimiter = delimiter_of(text, lines, decimal)
    rows = rows_of(lines, delimiter)
    valued = [row for row in rows if any(map(is_value, row.cells))]
    if not valued:
        raise UserError(
            f"{text.name}: no numbers or dates in its first {HEAD_ROWS} lines. A table has a row a sample, and at "
            "least one column without words or units in its cells."
        )
    later = valued[len(valued) // 3 :]
    width = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    first = _Preamble(rows, [_holds_values(later, index) for index in range(width)]).end()
    above = [line for number, line in lines if number < rows[first].line]
    names = _names(above, later, delimiter, width)
    head = [Row(line, (cells + [""] * len(names))[: len(names)]) for line, cells in rows[first:]]

    statements = header.statements_in(above, delimiter)
    is_counted = not any(names) and _states_start_and_rate(head)
    if is_counted:
        statements = f"start\t{head[0].cells[0]}\nsample rate\t{head[1].cells[0]}"
        head = head[2:]
    elif any(names) and _states_counts(head, last_line):
        head = head[1:]
    if names[:1] == ["Frame"]:  # Motion capture puts its rate alone on a line.
        statements = re.sub(r"(?m)^(\d+)\t*$", r"frame rate\t\1", statements)

    place = f"{text.name}, line {head[0].line}"
    names = _fitted_to_rows(names, head, dict(lines)[head[0].line], place, delimiter)
    columns = _columns(names, head, later, decimal)
    frames = partial(_frames, text, delimiter, columns, above, (head[0].line, last_line))
    return Table(text.name, columns, [row.line for row in head], last_line, frames, statements, not is_counted)


def rows_of(lines: Lines, delimiter: str) -> list[Row]:
    return [Row(number, cells_of(line, delimiter)) for number, line in _filled(lines)]


def _filled(lines: Lines) -> Lines:
    return [(number, line) for number, line in lines if not re.match(_BLANK, line)]


def delimiter_of(text: Text, lines: Lines, decimal: str | None) -> str:
    data = [line for _, line in _filled(lines)]
    sample = [*data[:10], *data[10:][:: len(data) // 30 + 1]] or [""]

    def merit(delimiter: str) -> tuple[int, ...]:
        rows = [cells_of(line, delimiter) for line in sample]
        covered = sum(_coverage(cell, is_alone=len(cells) == 1) for cells in rows for cell in cells)
        widths = [len(cells) for cells in rows]
        is_tabbed = delimiter == "\t" and len(set(widths[len(widths) // 2 :])) == 1 and "\t" in sample[-1]
        # A header of one name over "0,008" tells that the comma is no delimiter.
        width, count = Counter(widths).most_common(1)[0]
        return covered, delimiter != decimal, is_tabbed, count, width > 1

    return text.delimiter or max(_DELIMITERS, key=merit)


def _coverage(cell: str, *, is_alone: bool) -> int:
    """The characters of its value, and one for its delimiter unless a label could still be split off."""
    if is_value(cell):
        return len(cell.rstrip(",")) + 1
    found = quantity_in(cell)
    return len(found["number"]) + (not found["label"]) if found and not is_alone else 0


def _frames(text: Text, delimiter: str, columns: list[Column], above: list[str], span: tuple[int, int]) -> Frames:
    """A logger that starts again may write its header again, with other settings under the same keys."""
    header_lines = [line for line in above if re.search(r"[^\W\d]", line)]
    keys = [cell for line in above for cell in cells_of(line, delimiter)[:1] if not is_value(cell)]
    for chunk in text.chunks():
        lines = chunk.filter(pl.col("line").is_between(*span))
        kept = lines.filter(~pl.col("text").str.contains(_BLANK), ~pl.col("text").is_in(header_lines))
        if kept.is_empty():
            continue
        frame = text.split(kept, delimiter, columns)
        if columns[0].holds_values and frame["0"].dtype == pl.String:
            frame = frame.filter(~pl.col("0").is_in(keys).fill_null(False))
        if len(frame):
            yield frame, len(lines) - len(frame)


def _names(above: Sequence[str], later: Sequence[Row], delimiter: str, width: int) -> list[str]:
    """A delimiter at the end of each line makes a column with neither a name nor a value, which is left out."""
    while not any(any(row.cells[width - 1 :]) for row in later):
        width -= 1
    names = header.names_in(above, delimiter, width)
    while len(names) > width and not names[-1]:
        names.pop()
    return names


def _columns(names: Sequence[str], head: Sequence[Row], later: Sequence[Row], decimal: str | None) -> list[Column]:
    """A column whose own numbers show no decimal mark has that of the others."""
    columns = [
        Column(index, name or str(index + 1), [row.cells[index] for row in head], _holds_values(later, index))
        for index, name in enumerate(names)
    ]
    own_marks = [numbers.decimal_mark(column.filled) for column in columns]
    for column, own_mark in zip(columns, own_marks, strict=True):
        column.mark = decimal or own_mark or next(filter(None, own_marks), None)
    return columns


def _holds_values(rows: Sequence[Row], index: int) -> bool:
    return are_values(cell for row in rows for cell in row.cells[index : index + 1])


def _is_date(cell: str) -> bool:
    return is_value(cell) and not numbers.plain(cell)


def _states_start_and_rate(head: Sequence[Row]) -> bool:
    if len(head) < 3 or any(len(set(row.cells)) > 1 for row in head[:2]):
        return False
    start, rate, sample = numbers.array_of([row.cells[0] for row in head[:3]])
    return (is_unix_time(start) or _is_date(head[0].cells[0])) and rate > 0 and max(rate, sample) < 1e6


def _states_counts(head: Sequence[Row], last_line: int) -> bool:
    """Each number in the first row is the number of rows, or one of several that dwarf the readings below them."""
    counts = {index: cell for index, cell in enumerate(head[0].cells) if cell}
    if len(head) < 10 or not all(count.isdecimal() and int(count) > 8 for count in counts.values()):
        return False
    below = {i: np.nan_to_num(np.abs(numbers.array_of([row.cells[i] for row in head[1:]]))) for i in counts}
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
        rises = [not (np.diff(numbers.array_of(cells)) < 0).any() for cells in (first, second)]
        is_time = TIME_WORDS & set(words_of(names[0])) and (_is_date(first[0]) or not rises[1])
        if (rises[0] or line.startswith('"')) and not is_time:
            return ["", *names[:-1]]
    if delimiter == "," and all(re.fullmatch(r"-?\d*", cell) for row in head for cell in row.cells):
        raise UserError(
            f"{place} has {len(names)} cells under {named} names: commas seem to mark both decimals and columns. "
            "Save the table with semicolons between the columns, or name every column."
        )
    return names


class _Preamble:
    """Tells the titles, settings and names at the top of a table from its data."""

    def __init__(self, rows: Sequence[Row], holds_values: Sequence[bool]) -> None:
        self._rows = rows
        self._holds_values = holds_values

    def end(self) -> int:
        """The index of the first row of data, even if that row is spoiled."""
        rows = self._rows
        data = [index for index, row in enumerate(rows) if self._is_data(row)]
        if not data:
            return next(index for index, row in enumerate(rows) if any(map(is_value, row.cells)))
        headers: list[list[str]] = []
        for index, row in enumerate(rows[: data[-1]]):
            rows_above = bisect(data, index)
            if rows_above <= MIN_ROWS and self._is_header(row) and _outranks(row.cells, headers):
                headers.append(row.cells)
                del data[:rows_above]  # They were settings.
        first = data[0]
        while first and self._is_spoiled_data(first - 1):
            first -= 1
        return first

    def _values(self, row: Row) -> list[bool]:
        """For each filled cell that should be a value, whether it is one."""
        return list(map(is_value, present(compress(row.cells, self._holds_values))))

    def _is_data(self, row: Row) -> bool:
        """After a date, the rest of a row may be status words."""
        values = self._values(row)
        width = len(self._holds_values)
        fits = 2 * len(row.cells) > width and (width > 1 or not any(row.cells[1:]))
        return fits and any(values[:1]) and (2 * sum(values) > len(values) or _is_date(row.cells[0]))

    def _is_header(self, row: Row) -> bool:
        values = self._values(row)
        return len(values) > max(1, sum(self._holds_values) // 2) and not any(values)

    def _is_spoiled_data(self, index: int) -> bool:
        """Unlike a header that numbers its columns, it has a header above it, or fractions."""
        row = self._rows[index]
        values = self._values(row)
        titles = [above for above in self._rows[:index] if not is_value(above.cells[0])]
        is_headed = any(map(self._is_header, titles[-1:]))
        has_fractions = any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in row.cells)
        is_reading = any(values) if is_headed else has_fractions and 2 * sum(values) > len(values)
        return is_reading and len(row.cells) == len(self._holds_values)


def _outranks(header: list[str], earlier: Sequence[list[str]]) -> bool:
    """A new header does, unless only an earlier one names the time. Then it is a note among the data."""
    is_new = header not in earlier and len(set(header)) > 1  # ERR in every cell is no header.
    return is_new and (_names_time(header) or not any(map(_names_time, earlier)))


def _names_time(header: list[str]) -> bool:
    return any(is_time_name(cell) or cell.lower() == "year" for cell in header)
