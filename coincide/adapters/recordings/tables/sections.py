"""Finds the tables in a file. A new one begins where rows of values give way to a header with other names."""

from contextlib import suppress
from typing import NamedTuple

import polars as pl

from coincide.adapters.recordings.tables.layout import MIN_ROWS, table_of
from coincide.adapters.recordings.tables.lines import COMMENT, Text
from coincide.adapters.recordings.tables.table import HEAD_ROWS, Table
from coincide.adapters.recordings.time_words import is_time_name
from coincide.errors import UserError

HEAD_BYTES = 1 << 18
MAX_SECTIONS = 64

_HAS_VALUE = r"""(?:^|[,;\t|])[ "']*[-+\u2212(\[]?\.?[0-9]"""
_LIKE_HEADER = r"(?i)^\W*(?:t|time\w*|date\w*)\b[^,;\t]{0,8}[,;\t]"


class _Section(NamedTuple):
    head: tuple[tuple[int, str], ...] = ()
    last_line: int = 0

    def joined(self, later: "_Section") -> "_Section":
        is_whole = not self.head or self.head[-1][0] == self.last_line
        head = (self.head + later.head)[:HEAD_ROWS] if is_whole else self.head
        return _Section(head, max(self.last_line, later.last_line))


def tables_in(text: Text, decimal: str | None = None) -> list[Table]:
    current, *others = _sections(text)
    tables: list[Table] = []
    for section in others:
        with suppress(UserError):  # What is wrong with a table is told once its extent is known.
            upper, lower = (table_of(text, *each, decimal) for each in (current, section))
            if _are_apart(upper, lower, section.head[0][0]):
                tables.append(upper)
                current = section
                continue
        current = current.joined(section)
    return [*tables, table_of(text, *current, decimal)]


def _sections(text: Text) -> list[_Section]:
    """Cut at each line of words that follows a run of values."""
    sections = [_Section()]
    last_words = 0
    last_title = ""
    for chunk in text.chunks():
        chunk = chunk.select("line", "text").filter(pl.col("text").str.contains(r"\S"))
        words = chunk.filter(~pl.col("text").str.contains(_HAS_VALUE)).filter(pl.col("text").str.contains(r"\w"))
        words = words.filter(~pl.col("text").str.contains(COMMENT) | pl.col("text").str.contains(_LIKE_HEADER))
        for line, title in words.filter(pl.col("line") - pl.col("line").shift(fill_value=last_words) > MIN_ROWS).rows():
            if title != last_title and len(sections) < MAX_SECTIONS:
                sections[-1] = sections[-1].joined(_section_of(chunk.filter(pl.col("line") < line)))
                sections.append(_Section())
                chunk = chunk.filter(pl.col("line") >= line)
                last_title = title
        sections[-1] = sections[-1].joined(_section_of(chunk))
        last_words = int(words["line"].to_numpy().max(initial=last_words))
    return sections


def _section_of(chunk: pl.DataFrame) -> _Section:
    count = int((chunk["text"].head(HEAD_ROWS).str.len_bytes().cum_sum() < HEAD_BYTES).sum())
    return _Section(tuple(chunk.head(max(count, 20)).rows()), int(chunk["line"].to_numpy().max(initial=0)))


def _are_apart(upper: Table, lower: Table, title_line: int) -> bool:
    """Neither a list of settings above a table, nor a note or the same header again within it."""
    upper_is_table = upper.length > 100 or (upper.columns[0].holds_values and upper.columns[-1].is_named)
    lower_is_named = 2 * sum(map(str.isdigit, lower.names)) < len(lower.names) and upper.names != lower.names
    is_like_header = any(is_time_name(name) or name in upper.names for name in lower.names)
    is_set_off = title_line > upper.last_line + 1 or len(upper.names) != len(lower.names)
    return upper_is_table and lower_is_named and (is_like_header or is_set_off)
