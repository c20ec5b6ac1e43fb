"""The rows and times of a file of marks, by the same rules as any table's."""

import re
from pathlib import Path
from typing import Any

from coincide.adapters import moments
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.axis import Axis
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.layout import Row, delimiter_of
from coincide.adapters.recordings.tables.lines import COMMENT, SPACES, Text, cells_of
from coincide.adapters.recordings.tables.sections import tables_in
from coincide.adapters.recordings.tables.table import HEAD_ROWS, Column, Table
from coincide.adapters.recordings.time_words import is_time_name, unit_named, words_of
from coincide.config import SensorConfig
from coincide.errors import UserError

MAX_MARKS = 10_000


def marks_in(path: Path, given: dict[str, Any]) -> tuple[str, list[tuple[Row, tuple[int, ...]]]]:
    """The heading of the times, and each row with its times. `given` are settings of a sensor."""
    text = Text(path)
    table = tables_in(text, given.get("decimal"))[0]
    if table.length > MAX_MARKS:
        raise UserError(f"{path} has over {MAX_MARKS:,} rows. Is it the file of marks?")
    lines = [line for chunk in text.chunks() for line in chunk.rows()]
    delimiter = delimiter_of(text, lines[:HEAD_ROWS], given.get("decimal"))
    rows = _rows(table, lines, delimiter)
    times = [Row(line, [cell]) for line, cells in rows for cell in cells[::2]]
    t_ns = iter(_times_ns(table, times, delimiter, given))
    return table.names[0], [(row, tuple(next(t_ns) for _ in row.cells[::2])) for row in rows]


def _rows(table: Table, lines: list[tuple[int, str]], delimiter: str) -> list[Row]:
    """Unlike a sample, a mark is somebody's work, so a spoiled one is refused and not skipped."""
    rows = []
    is_headed = False
    for number, line in lines:
        cells = [cell for cell in cells_of(line, delimiter) if cell]
        if not cells or re.match(COMMENT, line):
            continue
        # Above the first sound mark, a row is a spoiled one if it follows the heading or begins like a time.
        is_spoiled = is_headed or (len(cells) > 1 and re.match(r"\W*\w?\d", cells[0]))
        if number < table.lines[0] and (not is_spoiled or unit_named(cells[0].strip("[]()"))):
            is_headed = is_headed or (len(cells) > 1 and is_time_name(cells[0]))
            continue
        place = f"{table.name}, line {number}"
        if delimiter == SPACES and re.search(r"[,;]\D", line):
            raise UserError(f"{place}: {line[:80]!r} does not begin with a bare time. Leave out its unit.")
        if len(cells) != 2 + (len(cells) > 1 and cells[1].lower() in ("alike", "unlike")):
            raise UserError(f"{place}: {cells} is no mark. Write TIME,NAME or TIME,alike,TIME or TIME,unlike,TIME.")
        rows.append(Row(number, cells))
    return rows


def _times_ns(table: Table, times: list[Row], delimiter: str, given: dict[str, Any]) -> list[int]:
    cells = [row.cells[0] for row in times]
    heading = table.names[0]
    mark = given.get("decimal") or numbers.decimal_mark(cells)
    if not mark:
        doubtful = [row for row in times if re.match(numbers.COMMA_EITHER_WAY, row.cells[0].replace(".", ","))]
        is_one_style = delimiter == "," and 1 < len(doubtful) == len(times)  # All are to the millisecond.
        if doubtful and not is_one_style:
            raise numbers.doubt(f"{table.name}, line {doubtful[0].line}: {doubtful[0].cells[0]!r}")
    settings = SensorConfig(**given, time_unit=None if any(map(unit_named, words_of(heading))) else "s")
    t_ns: dict[str, int | None] = {}
    for kind in ("number", "date"):
        rows = [row for row in times if _kind_of(row.cells[0]) == kind]
        if rows:
            column = Column(0, heading, [row.cells[0] for row in rows], mark=mark)
            alone = table.of_column(column, [row.line for row in rows])
            stamps = TableClock(alone, Axis({kind: column}), settings).stamps(alone.head([column]))[0]
            t_ns |= zip(column.cells, stamps, strict=True)
    for line, (cell,) in times:
        if t_ns.get(cell) is None:
            place = f"{table.name}, line {line}"
            raise UserError(f"{place}: {cell!r} is no time. Write seconds, or a date like 2024-03-01 12:00:05.")
    return [t_ns[cell] or 0 for cell in cells]


def _kind_of(cell: str) -> str | None:
    if numbers.plain(cell):
        return "number"
    written = moments.read(cell)
    return "date" if written and written.days else None
