"""Excel workbooks, through openpyxl. Each sheet is written out as text, and read as a table. No formula is run."""

import warnings
import zipfile
from datetime import timedelta
from itertools import islice
from pathlib import Path

from coincide.adapters.recordings import tables
from coincide.adapters.recordings.stream import Stream, limit_unpacking
from coincide.adapters.recordings.tables.lines import SEPARATORS, temporary_text
from coincide.config import SensorConfig
from coincide.errors import import_extra

MAX_SHEET_ROWS = 1 << 20


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    openpyxl = import_extra("openpyxl", "xlsx", "Reading Excel workbooks")
    with zipfile.ZipFile(path) as archive:
        limit_unpacking(path, sum(member.file_size for member in archive.infolist()))
    texts = {}
    with path.open("rb") as source, warnings.catch_warnings(action="ignore"):  # about styles that it does not know
        for sheet in openpyxl.load_workbook(source, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # other writers than Excel state them wrongly
            text, has_values = temporary_text(f"{path}, sheet {sheet.title!r}"), False
            with text.path.open("wb") as file:
                for row in islice(sheet.values, MAX_SHEET_ROWS):
                    line = "\t".join(map(_spelled, row))
                    has_values = has_values or any(cell[:1].isdigit() for cell in line.split("\t"))
                    file.write(f"{line}\n".encode())
            if has_values:
                texts[sheet.title] = text
    names = {title: title if len(texts) > 1 else path.stem for title in texts}
    return [stream for title, text in texts.items() for stream in tables.streams_in(text, path, names[title], settings)]


def _spelled(cell: object) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return "" if cell is None else str(cell).translate(SEPARATORS)
