"""Recognises a long table, in which each row is one reading of the tag that it names."""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from coincide.adapters.recordings import pictures
from coincide.adapters.recordings.names import HEADER_ROW_JOINER, closest_matches
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.survey import Survey
from coincide.adapters.recordings.tables.table import MIN_REGULAR_SHARE, MIN_TURNS, Column, Table
from coincide.config.text import suggestion
from coincide.errors import UserError

MAX_TAGS = 10_000
MIN_JUMP_RATIO = 3
"""From one source to another, a reading must jump this many times as far as it does within a source."""

_TAG = re.compile(
    r"(tag|entity|sensor|channel|variable|var|param|parameter|metric|signal|point|item|node|device|series|topic|key|"
    r"field|measurement|type|source)(name|id|path|key|index|type)?|name|id"
)
_DEVICE = re.compile(
    r"(.* )?id|(sensor|tag)(id| n[or]| number)|(node|device|channel|address|station|probe|logger)(id| n[or]| number)?"
)
"""Fits the words of a name that no reading has. A column of numbers called `sensor` or `signal` may well be one."""
_CYCLE = re.compile(
    r"sample|packet|frame|seq|count|cnt|index|idx|step|phase|state|trial|event|class|label|stim|"
    r"hour|day|dow|week|month|quarter|season|period|shift|slot"
)
"""These come round by themselves, in the rows of a single source."""
_VALUE = re.compile(r"(var|tag|raw|numeric|float)?(value|val|reading|state|wert|messwert|payload)")
_UNIT = re.compile(r"units?(ofmeasure\w*)?|uom")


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


def tags_in(table: Table, survey: Survey, wanted: str | None) -> Tags:
    """`wanted` is the user's `tag_column`."""
    none = Tags([], survey.numeric, {})
    if wanted == "" or survey.has_several_clocks:
        return none
    called_value = [column for column in (*survey.readings, *survey.text) if _VALUE.fullmatch(column.loose_name)]
    if wanted:
        columns = _named_columns(table, survey, wanted)
    else:
        devices = [
            column for column in survey.numeric if _is_device(column, survey) and not _is_rolling(column, survey)
        ]
        columns = list({*_guessed_columns(survey, called_value), *devices})
    keys = _further_keys(table, survey, columns, called_value)
    if not columns and set(keys) <= set(survey.numeric):
        _refuse_unclear_numbers(table, survey, keys)
        return none
    columns = sorted([*columns, *keys], key=lambda column: column.index)
    values = called_value[:1] or [column for column in survey.readings if column not in columns]
    units = [column for column in survey.text if _UNIT.fullmatch(column.loose_name)]
    tally = _tally(table, columns, values, units)
    if len(tally) > MAX_TAGS and (called_value or wanted):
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


def _named_columns(table: Table, survey: Survey, wanted: str) -> list[Column]:
    """The setting holds for every file, so a wide table need not have that column."""
    found = closest_matches(wanted, table.names)[1]
    if not found and len(survey.readings) < 3 and survey.text:
        raise UserError(f"{table.name} has no tag column {wanted!r}. {suggestion(wanted, table.names)}")
    return [table.columns[index] for index in found[:1]]


def _guessed_columns(survey: Survey, called_value: list[Column]) -> list[Column]:
    """A tag stands before the readings, or anywhere if one is called the value. Only then may it be a number."""
    readings = survey.readings
    words = [each for each in survey.text if each not in survey.quality and not pictures.is_picture(each.cells[0])]
    last_reading = max((column.index for column in readings), default=0)
    leading = [column for column in words if column.index < last_reading]
    eligible = [*words, *(column for column in survey.numeric if column.is_whole)] if called_value else leading
    named = [column for column in eligible if _TAG.fullmatch(column.loose_name)]
    if named:
        return named if called_value or len(readings) == 1 or _is_mixed(named[0], survey) else []
    is_plain = len(readings) == 1 and (readings == called_value or not readings[0].is_named)
    return [column for column in leading if is_plain and _is_mixed(column, survey)][:1]


def _further_keys(table: Table, survey: Survey, tags: list[Column], values: list[Column]) -> list[Column]:
    """The columns that tell apart the rows of one stamp and tag, with the same few values at every stamp.

    Such rows come from different sources. They would otherwise pass for one sensor's samples with rounded stamps.
    """
    if not survey.time:
        return []
    stamps = table.head(survey.time).drop("line").to_struct().rle_id().to_list()
    stamp_count = len(set(stamps))

    def distinct_rows(columns: list[Column]) -> int:
        return len(set(zip(stamps, *(column.cells for column in columns), strict=True)))

    def is_key(columns: list[Column]) -> bool:
        return distinct_rows([*tags, *columns]) >= MIN_REGULAR_SHARE * len(stamps)

    def recurs(column: Column) -> bool:
        return column.recurs and distinct_rows([column]) >= MIN_REGULAR_SHARE * len(set(column.cells)) * stamp_count

    if stamp_count < MIN_TURNS or is_key([]):
        return []
    taken = {*survey.time, *survey.quality, *tags, *values}
    words = [column for column in survey.text if column not in taken and not _UNIT.fullmatch(column.loose_name)]
    words = list(filter(recurs, words))
    if is_key(words):
        return words
    wholes = (column for column in survey.numeric if column not in taken and column.is_whole)
    number = next((column for column in wholes if recurs(column) and is_key([*words, column])), None)
    return [*words, number] if number else []


def _is_device(column: Column, survey: Survey) -> bool:
    """Whether it is named like the number of a device, and takes turns. Their readings may well be alike."""
    is_called_so = _DEVICE.fullmatch(" ".join(column.words)) and not _CYCLE.search(column.loose_name)
    return bool(is_called_so) and column.is_whole and column.recurs and _is_mixed(column, survey)


def _is_rolling(column: Column, survey: Survey) -> bool:
    """Whether it may be one sensor's counter. A laboratory numbers its specimens under such names too, but from 1."""
    is_called_so = column.words == ["id"] or _CYCLE.search(column.loose_name)
    return bool(is_called_so) and column.values.min() == 0 and not _sets_apart(column, survey)


def _refuse_unclear_numbers(table: Table, survey: Survey, keys: list[Column]) -> None:
    """Numbers that take turns may stand for sources. `keys` are those that tell apart the rows of a stamp."""
    rotas = [column for column in survey.numeric[:-1] if column.is_rota and column not in survey.time]
    unclear = [
        *(column for column in survey.numeric if _is_device(column, survey)),
        *(column for column in keys if not _is_rolling(column, survey)),
        *filter(_may_number_sources, rotas),
    ]
    if unclear:
        name = unclear[0].name
        raise UserError(
            f"{table.place} on: the numbers in {name!r} take turns. If they say which sensor a row is from, give "
            f"--set 'sensors.*.tag_column={name}'. If all rows are of one sensor, give --set 'sensors.*.tag_column='."
        )


def _may_number_sources(rota: Column) -> bool:
    """A test signal may go round as regularly, so the name or a numbering from 1 must hint at it too."""
    is_from_one = rota.values.min(initial=2) == 1 and not _CYCLE.search(rota.loose_name)
    return is_from_one or rota.words == ["index"] or bool(_TAG.fullmatch(rota.loose_name))


def _sets_apart(key: Column, survey: Survey) -> bool:
    """Whether some reading runs far more smoothly among the rows that share the key than from one row to the next."""
    order = np.argsort(key.by_row, kind="stable")
    is_same = np.diff(key.by_row[order]) == 0
    for column in set(survey.readings) - {key}:
        across = np.abs(column.steps)
        within = np.abs(np.diff(column.by_row[order]))[is_same]
        within = within[~np.isnan(within)]
        if 2 * len(within) > len(across) and across.mean() > MIN_JUMP_RATIO * within.mean():
            return True
    return False


def _is_mixed(column: Column, survey: Survey) -> bool:
    """Tags take turns or cover the same time, unlike a label, which holds for a while."""
    turns = sum(upper != lower for upper, lower in pairwise(column.cells))
    stamps = survey.time[0].cells if survey.time else ()
    at_start = {tag for tag, stamp in zip(column.cells, stamps, strict=False) if stamp == stamps[0] and len(stamp) > 9}
    return 4 * turns > len(column.cells) or len(at_start) > 1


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
