"""A text file's lines, and their cells. A line is split by itself, so one stray quote cannot swallow the rest."""

import csv
import gzip
import io
import re
import unicodedata
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

from coincide.adapters.recordings.stream import limit_unpacking
from coincide.config.text import HEAD_BYTES, encoding_of
from coincide.errors import UserError

MAX_LINE_CHARACTERS = 1 << 20
CHUNK_CHARACTERS = 1 << 21
SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""
COMMENT = r'^[ "]*(?:#|%|//)'
SEPARATORS = str.maketrans('\t\r\n"', "    ")

_SPREADSHEET_ERROR = re.compile(r"#(?=N/A|[A-Z/0]+[!?])")  # without its mark, it is not taken for a comment
_SPACED_CELL = r'"[^"]*"|[^ \t]+'


@dataclass(frozen=True)
class Text:
    name: str
    """For messages."""
    path: Path
    delimiter: str | None = None
    """Where it is known."""


def temporary_text(name: str) -> Text:
    """For a table in another format, to be written out with tabs between its cells."""
    with NamedTemporaryFile(delete=False) as file:
        text = Text(name, Path(file.name), "\t")
    weakref.finalize(text, text.path.unlink, missing_ok=True)
    return text


def chunks_of(text: Text) -> Iterator[pl.DataFrame]:
    """Each `line` number with its `text`, whatever the encoding and the line ends."""
    with text.path.open("rb") as raw, gzip.open(raw) if text.path.suffix == ".gz" else raw as binary:
        head = binary.read(HEAD_BYTES)
        encoding = encoding_of(head)
        if len(re.findall(r"[\x01-\x08\x0e-\x19]", head.decode(encoding, "replace"))) > len(head) // 100 + 1:
            raise UserError(f"{text.name} is not text. If coincide reads its format, give it the usual suffix.")
        binary.seek(0)
        reader, first = io.TextIOWrapper(binary, encoding, errors="replace"), 1
        while chunk := reader.read(CHUNK_CHARACTERS) + reader.readline(MAX_LINE_CHARACTERS):
            limit_unpacking(text.path, binary.tell() * text.path.stat().st_size // raw.tell())
            for invisible in filter(chunk.__contains__, "\0\x1a\u200b\ufeff"):
                chunk = chunk.replace(invisible, "")
            chunk = unicodedata.normalize("NFC", _SPREADSHEET_ERROR.sub("", chunk) if "#" in chunk else chunk)
            lines = pl.Series("text", [chunk.removesuffix("\n")]).str.split("\n")[0].alias("text")
            if len(long := (lines.str.len_bytes() >= MAX_LINE_CHARACTERS).arg_true()):
                raise UserError(f"{text.name}, line {first + long[0]}: over 1 MiB long. Put one sample on each line.")
            yield lines.to_frame().with_row_index("line", first)
            first += len(lines)


def cells_of(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        return [cell.strip('"') for cell in re.findall(_SPACED_CELL, line)]
    if '"' not in line or len(line) > csv.field_size_limit():
        return [cell.strip() for cell in line.split(delimiter)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def split(lines: pl.Series, delimiter: str, width: int, ends_in_text: bool) -> pl.DataFrame:
    """Columns named by their index, null where empty; and `slipped` where there is no telling which cell is whose."""
    if delimiter == SPACES:
        cells = lines.str.extract_all(_SPACED_CELL)
        columns = [cells.list.get(index, null_on_oob=True) for index in range(width - 1)]
        columns.append(cells.list.slice(width - 1).list.join(" "))
        frame = pl.DataFrame({str(index): column.str.strip_chars('"') for index, column in enumerate(columns)})
        return frame.with_columns(slipped=cells.list.len() < width if ends_in_text else cells.list.len() != width)
    if lines.str.contains('"', literal=True).any():
        mark = re.escape(delimiter)
        lines = lines.str.replace_all(f'(^|{mark}) +"', '$1"').str.replace_all(f'" +({mark}|$)', '"$1')
        cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        lines = lines.zip_with(lines.str.contains(f"^{cell}(?:{mark}{cell})*$"), lines.str.replace_all('"', ""))
    spare = [str(width), str(width + 1)]
    header = delimiter.join([*map(str, range(width)), *spare])
    content = f"{header}\n{lines.str.join(chr(10)).item()}\n".encode()
    frame = pl.read_csv(content, separator=delimiter, infer_schema=False, truncate_ragged_lines=True)
    if b" " in content or b'"' in content or (delimiter != "\t" and b"\t" in content):
        frame = frame.select(pl.all().str.strip_chars().replace("", None))
    return frame.with_columns(slipped=pl.any_horizontal(pl.col(spare).is_not_null())).drop(spare)
