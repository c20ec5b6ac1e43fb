"""Lists the tags of a long table, in which each row is one reading of the tag that it names."""

from typing import NamedTuple

import polars as pl

from coincide.adapters.recordings.names import HEADER_ROW_JOINER
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.survey import ColumnSurvey
from coincide.adapters.recordings.tables.table import Column, Table
from coincide.adapters.recordings.tables.tag_columns import tag_columns
from coincide.errors import UserError

MAX_TAGS = 10_000


class Tag(NamedTuple):
    numbers: int
    """How many of its rows hold one."""
    unit: str


class Tags(NamedTuple):
    """A wide table has none, and any of its numbers may be a value."""

    columns: list[Column]
    """Those that together name a row's tag."""
    values: list[Column]
    found: dict[str, Tag]

    def of_each_row(self) -> pl.Expr:
        return pl.concat_str([column.key for column in self.columns], separator=HEADER_ROW_JOINER).alias("tag")


def tags_in(table: Table, survey: ColumnSurvey, wanted: str | None) -> Tags:
    """`wanted` is the user's `tag_column`."""
    none = Tags([], survey.numeric, {})
    columns = sorted(set(tag_columns(table, survey, wanted)), key=lambda column: column.index)
    if not columns:
        return none
    values = survey.value or [column for column in survey.readings if column not in columns]
    tally = _tally(table, columns, values, survey.units)
    if len(tally) > MAX_TAGS and (survey.value or wanted):
        raise UserError(f"{table.place} on: over {MAX_TAGS:,} tags. Export fewer, or set tag_column.")
    # What is new in most rows is an id or a remark, and no tag.
    most_tags = MAX_TAGS if wanted else max(int(tally["rows"].sum()) // 2, 1)
    if not 0 < len(tally) <= min(most_tags, MAX_TAGS):
        return none
    # Columns that are the same throughout, or that say the same as another, add nothing to a tag's name.
    enough = [column for column in columns if tally[column.key].is_unique().all()]
    tags = Tags(enough[:1] or [column for column in columns if tally[column.key].n_unique() > 1], values, {})
    for name, count, unit in tally.select(tags.of_each_row(), "numbers", "unit").rows():
        tags.found[name] = Tag(count, unit)
    return tags


def _tally(table: Table, columns: list[Column], values: list[Column], units: list[Column]) -> pl.DataFrame:
    """A row for each tag, with its `rows`, its `numbers` and its `unit`. It stops once there are too many."""
    keys = [column.key for column in columns]
    cells = pl.col(column.key for column in values).cast(pl.String)
    has_number = pl.any_horizontal(cells.str.contains(f"{numbers.NUMERIC}|{numbers.LIMIT}") if values else True)
    unit = pl.coalesce(*(column.key for column in units), pl.lit(""))
    tally = pl.DataFrame()
    for frame, _ in table.frames():
        rows = frame.filter(~pl.col("slipped")).drop_nulls(keys)
        rows = rows.select(pl.col(keys).cast(pl.String), rows=1, numbers=has_number.cast(pl.Int64), unit=unit)
        tally = pl.concat([tally, rows], how="diagonal")
        tally = tally.group_by(keys, maintain_order=True).agg(pl.sum("rows", "numbers"), pl.first("unit"))
        if len(tally) > MAX_TAGS:
            break
    return tally
