"""JSON Lines, in which each line is an object. polars reads them, and their fields are the columns."""

from collections.abc import Iterator
from functools import partial

import msgspec
import polars as pl

from coincide.adapters.recordings.tables.lines import Text
from coincide.adapters.recordings.tables.table import Table
from coincide.adapters.recordings.tables.typed import IS_BROKEN, LINE, typed_table

_NOT_FINITE = r"([:,\[]\s*)(?:NaN|-?Infinity)\b"
"""Python writes these, though JSON has no such numbers."""
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])


def is_json(text: Text) -> bool:
    """Most of the first lines open an object. A table may have a single one above it, with its settings."""
    lines = next(text.lines(), pl.DataFrame({"text": [""]}))["text"].head(20).str.strip_chars()
    return 2 * lines.str.contains(r'^\{\s*"').sum() > (lines != "").sum()


def table_of(text: Text) -> Table:
    return typed_table(text.name, partial(_records, text))


def _records(text: Text) -> Iterator[pl.DataFrame]:
    """A line that is no whole object, as after a crash, is counted as an unreadable row."""
    for chunk in text.lines():
        lines = chunk.filter(pl.col("text").str.contains(r"\S"))
        lines = lines.with_columns(pl.col("text").str.replace_all(_NOT_FINITE, "${1}null"))
        if len(lines):
            is_broken = pl.Series(IS_BROKEN, [not _is_object(line) for line in lines["text"]])
            content = lines["text"].set(is_broken, "{}").str.join("\n").item()
            records = pl.read_ndjson(content.encode(), infer_schema_length=None)
            yield pl.DataFrame([*records, lines["line"].alias(LINE), is_broken])


def _is_object(line: str) -> bool:
    try:
        _OBJECT.decode(line)
    except msgspec.DecodeError:
        return False
    return True
