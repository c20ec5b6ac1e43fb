"""The rows and times of a file of marks, by the same rules as any table's."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from coincide.adapters import moments
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.clock import read_alone
from coincide.adapters.recordings.tables.layout import Row, delimiter_of, rows_of
from coincide.adapters.recordings.tables.lines import Text
from coincide.adapters.recordings.tables.sections import tables_in
from coincide.adapters.recordings.tables.table import HEAD_ROWS, Column, Table
from coincide.adapters.recordings.time_words import is_time_name, unit_in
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
    rows = [Row(line, list(filter(None, cells))) for line, cells in rows_of(lines, delimiter)]
    above = [row for row in rows if row.line < table.lines[0]]
    # Above the first sound mark, a row is a spoiled one if it follows the heading or begins like a time.
    like_times = {line for line, cells in above if len(cells) > 1 and re.match(r"\W*\w?\d", cells[0])}
    headings = {line for line, cells in above if is_time_name(cells[0].strip("[]()"))} - like_times
    first_line = max(headings) + 1 if headings else min(like_times, default=table.lines[0])
    marks = [row for row in rows if row.line >= first_line]
    for line, cells in marks:
        place = f"{table.name}, line {line}"
        if len(cells) != (3 if "".join(cells[1:2]).lower() in ("alike", "unlike") else 2):
            raise UserError(f"{place}: {cells} is no mark. Write TIME,NAME or TIME,alike,TIME or TIME,unlike,TIME.")
    return marks


def _times_ns(table: Table, times: list[Row], delimiter: str, given: dict[str, Any]) -> list[int]:
    cells = [row.cells[0] for row in times]
    heading = table.names[0]
    mark = given.get("decimal") or numbers.decimal_mark(cells)
    doubtful = [row for row in times if re.match(numbers.COMMA_EITHER_WAY, row.cells[0].replace(".", ","))]
    is_one_style = delimiter == "," and 1 < len(doubtful) == len(times)  # All are to the millisecond.
    if doubtful and not mark and not is_one_style:
        raise numbers.doubt(f"{table.name}, line {doubtful[0].line}: {doubtful[0].cells[0]!r}")
    settings = SensorConfig(**given, time_unit=None if unit_in(heading) else "s")
    by_kind = defaultdict(list)
    for row in times:
        by_kind["date" if moments.days_of(row.cells[0]) and not numbers.plain(row.cells[0]) else "number"].append(row)
    t_ns: dict[str, Any] = {}
    for kind, rows in by_kind.items():
        column = Column(0, heading, [row.cells[0] for row in rows], mark=mark)
        _, stamps = read_alone(table, column, kind, [row.line for row in rows], settings)
        t_ns.update(zip(column.cells, stamps, strict=True))
    for line, (cell,) in times:
        if t_ns[cell] is None:
            place = f"{table.name}, line {line}"
            raise UserError(f"{place}: {cell!r} is no time. Write seconds, or a date like 2024-03-01 12:00:05.")
    return [t_ns[cell] for cell in cells]
