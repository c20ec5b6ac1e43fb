"""The rows and times of a file of marks, by the same rules as any table's."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from coincide.adapters.recordings.tables import dates, numbers
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.layout import Row, TableLayout
from coincide.adapters.recordings.tables.lines import COMMENT, SPACES, Text, cells_of, chunks_of
from coincide.adapters.recordings.tables.sections import layouts_of
from coincide.adapters.recordings.time_words import is_time_name, unit_named, words_of
from coincide.config import SensorConfig
from coincide.errors import UserError

MAX_MARKS = 10_000


def marks_in(path: Path, given: dict[str, Any]) -> tuple[str, list[tuple[Row, tuple[int, ...]]]]:
    """The heading of the times, and each row with its times. `given` are settings of a sensor."""
    layout = layouts_of(Text(str(path), path), given.get("decimal"))[0]
    rows = _rows(layout)
    t_ns = iter(_times_ns(layout, [Row(line, [cell]) for line, cells in rows for cell in cells[::2]], given))
    return layout.names[0], [(row, tuple(next(t_ns) for _ in row.cells[::2])) for row in rows]


def _rows(layout: TableLayout) -> list[Row]:
    """Unlike a sample, a mark is somebody's work, so a spoiled one is refused and not skipped."""
    if layout.last_line > MAX_MARKS + layout.head[0].line:
        raise UserError(f"{layout.text.name} has over {MAX_MARKS:,} rows. Is it the file of marks?")
    rows, is_headed = [], False
    for number, line in (row for chunk in chunks_of(layout.text) for row in chunk.rows()):
        cells = [cell for cell in cells_of(line, layout.delimiter) if cell]
        if not cells or re.match(COMMENT, line):
            continue
        # Above the first sound mark, a row is a spoiled one if it follows the heading or begins like a time.
        is_spoiled = is_headed or (len(cells) > 1 and re.match(r"\W*\w?\d", cells[0]))
        if number < layout.head[0].line and (not is_spoiled or unit_named(cells[0].strip("[]()"))):
            is_headed = is_headed or (len(cells) > 1 and is_time_name(cells[0]))
            continue
        place = f"{layout.text.name}, line {number}"
        if layout.delimiter == SPACES and re.search(r"[,;]\D", line):
            raise UserError(f"{place}: {line[:80]!r} does not begin with a bare time. Leave out its unit.")
        if len(cells) != 2 + (len(cells) > 1 and cells[1].lower() in ("alike", "unlike")):
            raise UserError(f"{place}: {cells} is no mark. Write TIME,NAME or TIME,alike,TIME or TIME,unlike,TIME.")
        rows.append(Row(number, cells))
    return rows


def _times_ns(layout: TableLayout, times: list[Row], given: dict[str, Any]) -> list[int]:
    cells, heading = [row.cells[0] for row in times], layout.names[0]
    if not given.get("decimal") and not numbers.decimal_mark(cells):
        doubtful = [row for row in times if re.match(numbers.COMMA_EITHER_WAY, row.cells[0].replace(".", ","))]
        is_one_style = layout.delimiter == "," and 1 < len(doubtful) == len(times)  # all to the millisecond
        if doubtful and not is_one_style:
            raise numbers.doubt(f"{layout.text.name}, line {doubtful[0].line}: {doubtful[0].cells[0]!r}")
    settings = SensorConfig(**given, time_unit=None if any(map(unit_named, words_of(heading))) else "s")
    t_ns: dict[str, int | None] = {}
    for kind, is_kind in (("number", numbers.plain), ("date", lambda cell: "a" in dates.parts_of(cell))):
        if rows := [row for row in times if is_kind(row.cells[0])]:
            column = replace(layout, names=(heading,), holds_values=(True,), head=rows, last_line=0)
            frame = pl.DataFrame([(row.cells[0], row.line) for row in rows], ["0", "line"], orient="row")
            t_ns |= zip(frame["0"], TableClock(column, {kind: 0}, settings).stamps(frame)[0], strict=True)
    for line, (cell,) in times:
        if t_ns.get(cell) is None:
            place = f"{layout.text.name}, line {line}"
            raise UserError(f"{place}: {cell!r} is no time. Write seconds, or a date like 2024-03-01 12:00:05.")
    return [t_ns[cell] or 0 for cell in cells]
