"""A table from a format that names and types its columns, so that no layout has to be worked out."""

from collections.abc import Callable, Iterator

import polars as pl

from coincide.adapters.recordings.tables.table import HEAD_ROWS, Column, Frames, Table, are_values
from coincide.errors import UserError

MAX_COLUMNS = 16_384
"""As in a spreadsheet."""

LINE = "\0line"
"""The column with each record's place in the file. No field has this name."""
IS_BROKEN = "\0broken"
"""The column, if there is one, that marks records which could not be read."""


def typed_table(name: str, records: Callable[[], Iterator[pl.DataFrame]], last_line: int | None = None) -> Table:
    """`records` gives runs of rows, with a `LINE` column. Without `last_line`, later runs may have other fields."""
    head = pl.DataFrame()
    names: dict[str, None] = {}
    length = 0
    for frame in map(_flat, records()):
        names |= dict.fromkeys(frame.drop(LINE, IS_BROKEN, strict=False).columns)
        if len(names) > MAX_COLUMNS:
            raise UserError(f"{name} has over {MAX_COLUMNS:,} fields. Save those that you need.")
        head = pl.concat([head, _spelled(frame.head(HEAD_ROWS - len(head)))], how="diagonal")
        length = frame[LINE][-1]
        if last_line and len(head) == HEAD_ROWS:
            break
    if not names:
        raise UserError(f"{name} has no rows with fields. A table has a row a sample.")

    def frames() -> Frames:
        for frame in map(_flat, records()):
            cells = {str(i): frame.get_column(each, default=pl.lit(None, pl.String)) for i, each in enumerate(names)}
            is_broken = frame.get_column(IS_BROKEN, default=pl.lit(0)) == 1
            yield frame.select(**cells, line=LINE, slipped=is_broken), 0

    columns = [_column(index, each, head[each]) for index, each in enumerate(names)]
    return Table(name, columns, head[LINE].to_list(), last_line or length, frames)


def _column(index: int, name: str, head: pl.Series) -> Column:
    cells = head.fill_null("").to_list()
    return Column(index, name or str(index + 1), cells, are_values(cells), mark=".")


def _spelled(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.exclude(LINE).cast(pl.String))


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([leaf for column in frame for leaf in _leaves(column)])


def _leaves(column: pl.Series) -> Iterator[pl.Series]:
    """Nested fields and lists of one length become columns, named like `acc.x` and `acc.0`."""
    match column.dtype:
        case pl.Struct():
            for field in column.struct.unnest():
                yield from _leaves(field.alias(f"{column.name}.{field.name}"))
        case pl.BaseExtension():
            yield from _leaves(column.ext.storage())
        case pl.Array():
            yield from _leaves(column.arr.to_list())
        case pl.List():
            lengths = column.list.len().drop_nulls().unique()
            for place in range(min(lengths[0], MAX_COLUMNS + 1) if len(lengths) == 1 else 0):
                yield from _leaves(column.list.get(place).alias(f"{column.name}.{place}"))
        case pl.Binary() | pl.Object():
            pass
        case pl.Duration():
            yield column.dt.total_nanoseconds().alias(f"{column.name} [ns]")
        case pl.Boolean():
            yield column.cast(pl.Int8)
        case dtype if dtype.is_float():
            yield column.fill_nan(None)
        case dtype if dtype.is_integer() or dtype.is_temporal():
            yield column
        case _:
            yield column.cast(pl.String).str.strip_chars().replace("", None)
