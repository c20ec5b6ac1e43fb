"""A text file's rows, and their cells. A row is split by itself, so one stray quote cannot swallow the rest."""

import csv
import gzip
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from coincide.adapters.recordings.tables.table import Column
from coincide.adapters.recordings.unpacking import limit_unpacking
from coincide.config.text import HEAD_BYTES, encoding_of
from coincide.errors import UserError

MAX_LINE_CHARACTERS = 1 << 20
MAX_ROW_LINES = 64
"""Of a row whose quoted cells hold line breaks."""
CHUNK_CHARACTERS = 1 << 21
SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""
COMMENT = r'^[ "]*(?:#|%|//)'

_SPREADSHEET_ERROR = re.compile(r"#(?=N/A|[A-Z/0]+[!?])")  # Without its mark, it is not taken for a comment.
_TERMINALS_STAMP = r"^\[?(\d[\d T./-]*:[\d:.]+)(?:\] ?| -> )"
"""A serial terminal puts its own stamp before each line, as in `12:00:00.000 -> `. That is a cell by itself."""
_SPACED_CELL = r'"[^"]*"|[^ \t]+'


class Text:
    """A file of text, perhaps gzipped."""

    delimiter: str | None = None
    """Where it is known."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)

    def chunks(self) -> Iterator[pl.DataFrame]:
        """Each row's `line` number and `text`. A row with a line break in a quoted cell is joined into one line."""
        held = pl.DataFrame(schema={"line": pl.UInt32, "text": pl.String})
        for lines in self.lines():
            rows, held = _joined(pl.concat([held, lines]), is_last=False)
            yield rows
        yield _joined(held, is_last=True)[0]

    def lines(self) -> Iterator[pl.DataFrame]:
        """Each `line` number with its `text`, whatever the encoding and the line ends."""
        with self.path.open("rb") as raw, gzip.open(raw) if self.path.suffix == ".gz" else raw as binary:
            head = binary.read(HEAD_BYTES)
            encoding = encoding_of(head)
            if len(re.findall(r"[\x01-\x08\x0e-\x19]", head.decode(encoding, "replace"))) > len(head) // 100 + 1:
                raise UserError(f"{self.name} is not text. If coincide reads its format, give it the usual suffix.")
            binary.seek(0)
            reader = io.TextIOWrapper(binary, encoding, errors="replace")
            first = 1
            while chunk := reader.read(CHUNK_CHARACTERS) + reader.readline(MAX_LINE_CHARACTERS):
                limit_unpacking(self.path, binary.tell() * self.path.stat().st_size // raw.tell())
                lines = pl.Series([cleaned(chunk).removesuffix("\n")]).str.split("\n")[0].alias("text")
                too_long = (lines.str.len_bytes() >= MAX_LINE_CHARACTERS).arg_true()
                if len(too_long):
                    place = f"{self.name}, line {first + too_long[0]}"
                    raise UserError(f"{place}: over 1 MiB long. Put one sample on each line.")
                yield lines.to_frame().with_row_index("line", first)
                first += len(lines)

    def split(self, chunk: pl.DataFrame, delimiter: str, columns: Sequence[Column]) -> pl.DataFrame:
        """Makes a table's frame of a chunk."""
        return _split(chunk["text"], delimiter, len(columns), not columns[-1].holds_values).with_columns(chunk["line"])


def cleaned(text: str) -> str:
    for invisible in "\0\x1a\u200b\ufeff":
        text = text.replace(invisible, "")
    return unicodedata.normalize("NFC", _SPREADSHEET_ERROR.sub("", text))


def _joined(lines: pl.DataFrame, *, is_last: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The whole rows, and the lines at the end that have to wait for the next chunk."""
    quoted = lines["text"].str.contains('"', literal=True).arg_true()
    starts = quoted.filter(lines["text"].gather(quoted).str.count_matches('"', literal=True) % 2 == 1)
    if starts.is_empty():
        return lines, lines.clear()
    texts: list[str | None] = lines["text"].to_list()
    end = len(texts)
    for start in starts:
        if texts[start] is None:
            continue
        following = lines["text"].slice(start, MAX_ROW_LINES).to_list()
        if len(following) < MAX_ROW_LINES and not is_last:
            end = start
            break
        count = _lines_of_row(following)
        texts[start : start + count] = [" ".join(following[:count]), *[None] * (count - 1)]
    return lines.with_columns(text=pl.Series(texts, dtype=pl.String)).head(end).drop_nulls(), lines.slice(end)


def _lines_of_row(lines: list[str]) -> int:
    """How many of them the first row takes. A quote that is never closed as CSV demands is a stray one."""
    counts = [1]
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            next(reader)
            counts.append(reader.line_num)
    return max(counts)


def cells_of(line: str, delimiter: str) -> list[str]:
    line = re.sub(_TERMINALS_STAMP, rf"\1{delimiter}", line)
    if delimiter == SPACES:
        return [cell.strip('"') for cell in re.findall(_SPACED_CELL, line)]
    if '"' not in line or len(line) > csv.field_size_limit():
        return [cell.strip() for cell in line.split(delimiter)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _split(lines: pl.Series, delimiter: str, width: int, ends_in_text: bool) -> pl.DataFrame:
    """Columns named by their index, null where empty; and `slipped` where there is no telling which cell is whose."""
    if lines.str.contains(r"\]|>").any():  # Looking first is many times as quick.
        lines = lines.str.replace(_TERMINALS_STAMP, f"${{1}}{delimiter}")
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
    if any(padding in content for padding in ' "\t'.replace(delimiter, "").encode()):
        frame = frame.select(pl.all().str.strip_chars().replace("", None))
    return frame.with_columns(slipped=pl.any_horizontal(pl.col(spare).is_not_null())).drop(spare)
