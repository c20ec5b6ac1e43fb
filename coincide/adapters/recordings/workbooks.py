"""Excel workbooks, through openpyxl. No formula is run.

A sheet has titles, names and notes like any table of text, and its layout is found in the same way. But its numbers,
dates and times keep the types that the workbook gives them.
"""

import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from coincide.adapters.recordings import tables
from coincide.adapters.recordings.spool import Spool
from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.tables.lines import Text, cleaned
from coincide.adapters.recordings.tables.sections import tables_in
from coincide.adapters.recordings.tables.table import Column
from coincide.adapters.recordings.unpacking import limit_unzipping
from coincide.config import SensorConfig
from coincide.errors import import_extra

MAX_SHEET_ROWS = 1 << 20
MAX_DURATION_DAYS = 59
"""A time of day that passes midnight becomes a date early in 1900. From here on, Excel counts a day that never was."""
CHUNK_ROWS = 4096

_SEPARATORS = str.maketrans('\t\r\n"', "    ")
_TYPES: dict[str, tuple[type | tuple[type, ...], pl.DataType]] = {
    "numbers": ((int, float), pl.Float64()),
    "dates": (datetime, pl.Datetime()),
    "times": (timedelta, pl.Duration()),
}


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    openpyxl = import_extra("openpyxl", "xlsx", "Reading Excel workbooks")
    limit_unzipping(path)
    sheets = []
    with path.open("rb") as source, warnings.catch_warnings(action="ignore"):  # It warns of styles that it lacks.
        book = openpyxl.load_workbook(source, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Other writers than Excel state them wrongly.
            rows = ([_typed(cell, book.epoch, openpyxl) for cell in row] for row in sheet.values)
            sheets.append(Sheet(path, sheet.title, islice(rows, MAX_SHEET_ROWS)))
    sheets = [sheet for sheet in sheets if sheet.has_values]
    found = []
    for each in sheets:
        name = each.title if len(sheets) > 1 else path.stem
        found += tables.streams_in(tables_in(each, settings.decimal), path, name, settings)
    return found


class Sheet(Text):
    """Its rows wait in a temporary file, since reading the workbook again would be slow."""

    delimiter = "\t"

    def __init__(self, path: Path, title: str, rows: Iterator[Sequence[object]]) -> None:
        super().__init__(path)
        self.title = title
        self.name = f"{path}, sheet {title!r}"
        self.has_values = False
        self._spool = Spool()
        self._places: list[range] = []
        while some := list(islice(rows, CHUNK_ROWS)):
            chunk = _chunk_of(some).with_row_index("line", 1 + CHUNK_ROWS * len(self._places))
            self.has_values |= chunk["text"].str.contains(r"(^|\t)\d").any()
            self._places.append(self._spool.add(chunk.write_ipc(None).getvalue()))

    def chunks(self) -> Iterator[pl.DataFrame]:
        return (pl.read_ipc(self._spool.read(place.start, len(place))) for place in self._places)

    def split(self, chunk: pl.DataFrame, delimiter: str, columns: Sequence[Column]) -> pl.DataFrame:
        """A column keeps its type where all of its cells have it. A date among readings is a slip, and stays text."""
        frame = super().split(chunk, delimiter, columns)
        for column in columns:
            for kind in ("dates", "times") if column.holds_dates else ("numbers",):
                cells = chunk[kind].list.get(column.index, null_on_oob=True).alias(column.key)
                if 0 < cells.count() == frame[column.key].count():
                    frame = frame.with_columns(cells if column.holds_dates else _whole_if_possible(cells))
        return frame


def _whole_if_possible(numbers: pl.Series) -> pl.Series:
    """A workbook has only floats, but a date like 20310504 or a tag like 17 must not gain a fraction."""
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(numbers).all() else numbers


def _typed(cell: object, epoch: datetime, openpyxl: Any) -> object:
    if isinstance(cell, time | datetime):
        days = openpyxl.utils.datetime.to_excel(cell, epoch)
        if 0 <= days < MAX_DURATION_DAYS:
            return timedelta(milliseconds=round(days * 86_400_000))
    return cell


def _chunk_of(rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    """Each row as a line of `text`, and as a list for each type, with null for the cells of other types."""
    columns = [pl.Series("text", [cleaned("\t".join(map(_shown, row))) for row in rows], pl.String)]
    for name, (kind, dtype) in _TYPES.items():
        cells = [[cell if isinstance(cell, kind) else None for cell in row] for row in rows]
        columns.append(pl.Series(name, cells, pl.List(dtype), strict=False))
    return pl.DataFrame(columns)


def _shown(cell: object) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if isinstance(cell, float) and len(str(cell).partition(".")[2]) == 3:
        return f"{cell:.4f}"  # Among cells of text, its point could otherwise pass for a mark of thousands.
    return "" if cell is None else str(cell).translate(_SEPARATORS)
