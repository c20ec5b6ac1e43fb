"""Works out a table's layout from its first lines.

- The delimiter is the one that leaves the most text inside numbers and dates.
- A column holds values if most of its cells in the later lines do.
- The data begin at the first row with values in those columns that has no header just below it.
- The header is the rows of names right above that. Where there are two, a column answers to either.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from coincide.adapters.recordings.names import HEADER_ROW_JOINER
from coincide.adapters.recordings.stream import numbered
from coincide.adapters.recordings.tables import dates, numbers
from coincide.adapters.recordings.tables.lines import SPACES, cells_of, is_comment, lines_of
from coincide.errors import UserError

HEAD_LINES = 500
HEAD_CHARACTERS = 1 << 18
MAX_HEADER_ROWS = 3

_DELIMITERS = (",", "\t", ";", "|", SPACES)
_TIME_UNIT = re.compile(r"[nuµμm]?s(ec(ond)?s?)?|(nano|micro|milli)seconds?|min(utes?)?|h(ours?)?", re.I)


class Row(NamedTuple):
    line: int
    cells: list[str]


class TableLayout(NamedTuple):
    path: Path
    delimiter: str
    names: tuple[str, ...]
    """Of every column; its number if it has no name."""
    holds_values: tuple[bool, ...]
    """For every column: numbers or dates, not text. One that starts out empty may yet hold numbers."""
    head: list[Row]
    """The first rows of data."""
    length: int
    """An estimate of the number of rows."""

    def column(self, index: int) -> list[str]:
        """The column's values in the first rows."""
        return [row.cells[index] for row in self.head if index < len(row.cells) and _is_value(row.cells[index])]


def layout_of(path: Path, decimal: str | None = None) -> TableLayout:
    lines, whole = _head(path)
    data = [(number, line) for number, line in lines if not is_comment(line)]
    delimiter = _delimiter([line for _, line in data], decimal)
    rows = [Row(number, cells) for number, line in data if any(cells := cells_of(line, delimiter))]
    valued = [row for row in rows if any(map(_is_value, row.cells))]
    if not valued:
        raise UserError(f"{path}: no numbers or dates in its first {HEAD_LINES} lines. A table has a row a sample.")
    later = valued[len(valued) // 3 :]
    width = Counter(len(row.cells) for row in later).most_common(1)[0][0]
    widest = width if delimiter == SPACES else max(len(row.cells) for row in rows)
    kinds = [_holds_values(later, index) for index in range(widest)]
    first = _first_data_row(rows, kinds[:width])
    above = [line for number, line in lines if number < rows[first].line]
    names = _names(above, delimiter, width)
    # A delimiter at the end of each line makes a column with neither a name nor a value.
    while names and not names[-1] and not any(any(row.cells[len(names) - 1 :]) for row in later):
        names.pop()
    names = _fitted_to_rows(names, rows[first:], f"{path}, line {rows[first].line}", delimiter)
    names = [name or number for name, number in zip(names, numbered(len(names)), strict=True)]
    length = len(rows) - first if whole else path.stat().st_size * len(lines) // sum(len(x) + 1 for _, x in lines)
    return TableLayout(
        path, delimiter, tuple(names), tuple((kinds + [True] * len(names))[: len(names)]), rows[first:], length
    )


def _fitted_to_rows(names: list[str], rows: Sequence[Row], place: str, delimiter: str) -> list[str]:
    """With fewer names than cells, the names may not be those of the first columns."""
    named = max((index + 1 for index, name in enumerate(names) if name), default=0)
    if named in (0, len(names)) or any(map(_is_value, names)):
        return names
    if named == len(names) - 1 and [row.cells[0] for row in rows] == list(numbered(len(rows))):
        return ["", *names[:-1]]  # R numbers its rows, and leaves that column out of the header
    if delimiter == "," and all(re.fullmatch(r"-?\d*", cell) for row in rows for cell in row.cells):
        raise UserError(
            f"{place} has {len(names)} cells under {named} names: commas seem to mark both decimals and columns. "
            "Save the table with semicolons between the columns, or name every column."
        )
    return names


def _head(path: Path) -> tuple[list[tuple[int, str]], bool]:
    """The first lines that are not blank, and whether they are all."""
    lines, size = [], 0
    for number, line in lines_of(path):
        if line.strip():
            lines.append((number, line))
            size += len(line)
        if len(lines) >= HEAD_LINES or (size > HEAD_CHARACTERS and len(lines) > 20):
            return lines, False
    return lines, True


@lru_cache(4096)
def _is_value(cell: str) -> bool:
    return len(cell) < 100 and (numbers.is_number(cell) or dates.is_date(cell))


def _delimiter(lines: Sequence[str], decimal: str | None) -> str:
    def merit(delimiter: str) -> tuple[int, int, bool]:
        rows = [cells_of(line, delimiter) for line in (*lines[:10], *lines[10:][:: len(lines) // 30 + 1])]
        covered = sum(len(cell) + 1 for cells in rows for cell in cells if _is_value(cell))
        # A header of one name over "0,008" tells that the comma is no delimiter.
        widths = Counter(map(len, rows)).most_common(1)
        return covered, *((widths[0][1], widths[0][0] > 1) if widths else (0, False))

    quoted = any('"' in line for line in lines)
    return max((each for each in _DELIMITERS if each != decimal or quoted), key=merit)


def _holds_values(rows: Sequence[Row], index: int) -> bool:
    cells = [row.cells[index] for row in rows if index < len(row.cells) and not numbers.is_missing(row.cells[index])]
    return 2 * sum(map(_is_value, cells)) >= len(cells)


def _first_data_row(rows: Sequence[Row], holds_values: Sequence[bool]) -> int:
    def filled(row: Row) -> list[bool]:
        cells = (cell for cell, holds in zip(row.cells, holds_values, strict=False) if holds)
        return [_is_value(cell) for cell in cells if not numbers.is_missing(cell)]

    def is_data(row: Row) -> bool:
        values = filled(row)
        wide_enough = 2 * len(row.cells) > len(holds_values)
        return wide_enough and bool(values) and values[0] and 2 * sum(values) > len(values)

    def is_header(row: Row) -> bool:
        return len(values := filled(row)) > max(1, sum(holds_values) // 2) and not any(values)

    def is_spoiled_data(row: Row) -> bool:
        """Unlike a header that numbers its columns, it has a header above it, or fractions."""
        values, above = filled(row), (other for other in rows if other.line < row.line)
        is_reading = any(map(is_header, above)) or any(re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in row.cells)
        return len(row.cells) == len(holds_values) and 2 * sum(values) > len(values) and is_reading

    starts = [index for index, row in enumerate(rows) if is_data(row)]
    for index in starts:
        if not any(map(is_header, rows[index + 1 : index + 3])) or any(map(is_header, rows[:index][-1:])):
            while index and is_spoiled_data(rows[index - 1]):
                index -= 1
            return index
    return starts[0] if starts else next(index for index, row in enumerate(rows) if any(map(_is_value, row.cells)))


def _names(above: Sequence[str], delimiter: str, width: int) -> list[str]:
    """Empty for a column without a name."""
    header: list[list[str]] = []
    for line in reversed(above):
        cells = _header_cells(re.sub(r"^\s*(#+|%+|//)\s*", "", line), delimiter, width)
        if not any(char.isalnum() for cell in cells for char in cell):
            continue  # a rule, or an empty row
        named = sum(map(bool, cells))
        if len(cells) < width and not header and not is_comment(line) and delimiter != SPACES and named > 1:
            cells += [""] * (width - len(cells))
        fits = len(cells) == width or (len(cells) > width and delimiter != SPACES)
        units = any(map(_is_unit, cells))
        if fits and (named >= min(2, width) or units) and not (header and is_comment(line) and _has_names(header)):
            header.insert(0, cells)
        elif header:
            break
        if len(header) == MAX_HEADER_ROWS:
            break
    return [_joined(header, index) for index in range(max([width, *map(len, header)]))]


def _header_cells(line: str, delimiter: str, width: int) -> list[str]:
    if delimiter != SPACES:
        return cells_of(line, delimiter)
    # Names with spaces: set apart by wider gaps, or followed by a unit in brackets.
    readings = cells_of(line, SPACES), re.split(r"\s{2,}|\t", line.strip()), re.split(r"\s+(?![\[(\s])", line.strip())
    return next((cells for cells in readings if len(cells) == width), [])


def _is_unit(cell: str) -> bool:
    return bool(_TIME_UNIT.fullmatch(cell) or re.fullmatch(r"\[.*\]|\(.*\)", cell))


def _has_names(header: Sequence[list[str]]) -> bool:
    return any(not any(map(_is_unit, cells)) for cells in header)


def _joined(header: Sequence[list[str]], index: int) -> str:
    name = ""
    for cells in header:
        cell = cells[index].strip("'") if index < len(cells) else ""
        if name and cell and any(map(_is_unit, cells)):
            name += f" [{cell.strip('[]()')}]"
        elif cell:
            name += HEADER_ROW_JOINER + cell if name else cell
    return name
