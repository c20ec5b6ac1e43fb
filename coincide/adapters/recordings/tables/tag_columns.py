"""Finds the columns of a long table that say which sensor a row is from.

A column is a tag if it is named like one, or if it tells apart the rows of each stamp. One that `interleaves` smooth
series, or whose values take turns, could as well be a setting or a reading. Then the name decides, or the user.
"""

import re
from itertools import pairwise

from coincide.adapters.recordings.names import closest_matches
from coincide.adapters.recordings.tables.alike_devices import CYCLE, SETTING, labels_alike_devices
from coincide.adapters.recordings.tables.interleaving import BRISK_SHARE, interleaves
from coincide.adapters.recordings.tables.pace import Pace
from coincide.adapters.recordings.tables.survey import ColumnSurvey
from coincide.adapters.recordings.tables.table import MIN_REGULAR_SHARE, MIN_TURNS, Column, Table
from coincide.config.text import suggestion
from coincide.errors import UserError

MAX_SUSPECTS = 16
"""So many columns are tested against the readings, which bounds the work for a wide table of whole numbers."""

_TAG = re.compile(
    r"(tag|entity|sensor|channel|variable|var|param|parameter|metric|signal|point|item|node|device|series|topic|key|"
    r"field|measurement|type|source)(name|id|path|key|index|type)?|name|id"
)
_DEVICE = re.compile(
    r"(.* )?id|(sensor|tag)(id| n[or]| number)|(node|device|channel|address|station|probe|logger)(id| n[or]| number)?"
)
"""Fits the words of a name that no reading has. A column of numbers called `sensor` or `signal` may well be one."""


def tag_columns(table: Table, survey: ColumnSurvey, wanted: str | None) -> list[Column]:
    """Empty for a wide table. `wanted` is the user's `tag_column`."""
    if wanted == "" or survey.has_several_clocks:
        return []
    tags = _given(table, survey, wanted) if wanted else _named_like_tags(survey)
    is_given = wanted and tags
    suspects = [column for column in (*survey.words, *survey.wholes) if column.recurs]
    keys = _keys_of_stamps(table, survey, tags, suspects)
    if tags or not set(keys).isdisjoint(survey.words):
        tags = [*tags, *keys]
    splitters = [column for column in suspects[:MAX_SUSPECTS] if _splits(column, tags, survey)]
    confirmed = [column for column in splitters if _is_called_source(column)]
    if is_given or confirmed:
        return [*tags, *confirmed]
    if splitters:
        raise _doubt(table, splitters[0], tags)
    if not tags:
        _refuse_unclear(table, survey, keys, suspects[:MAX_SUSPECTS])
    return tags


def _given(table: Table, survey: ColumnSurvey, wanted: str) -> list[Column]:
    """The setting holds for every file, so a wide table need not have that column."""
    found = closest_matches(wanted, table.names)[1]
    if not found and len(survey.readings) < 3 and survey.text:
        raise UserError(f"{table.name} has no tag column {wanted!r}. {suggestion(wanted, table.names)}")
    return [table.columns[index] for index in found[:1]]


def _named_like_tags(survey: ColumnSurvey) -> list[Column]:
    """A tag stands before the readings, or anywhere if one is called the value. Only then may any number be one."""
    readings = survey.readings
    last_reading = max((column.index for column in readings), default=0)
    leading = [column for column in survey.words if column.index < last_reading]
    eligible = [*survey.words, *survey.wholes] if survey.value else leading
    named = [column for column in eligible if _TAG.fullmatch(column.loose_name)]
    # A bare `id` from 0 may be the rolling counter of one sensor.
    devices = [column for column in survey.wholes if _is_device(column, survey) and not _is_bare_id_from_zero(column)]
    has_one_value = survey.value or len(readings) == 1
    if named and (has_one_value or _is_mixed(named[0], survey)):
        return [*named, *devices]
    is_plain = len(readings) == 1 and (readings == survey.value or not readings[0].is_named)
    return [column for column in leading if is_plain and _is_mixed(column, survey)][:1] + devices


def _keys_of_stamps(table: Table, survey: ColumnSurvey, tags: list[Column], suspects: list[Column]) -> list[Column]:
    """The columns that tell apart the rows of one stamp and tag, with the same few values at every stamp.

    Such rows come from different sources. They would otherwise pass for one sensor's samples with rounded stamps.
    """
    stamps = table.head(survey.time).drop("line").to_struct().rle_id().to_list() if survey.time else []
    stamp_count = len(set(stamps))
    if stamp_count < MIN_TURNS:
        return []

    def distinct_rows(columns: list[Column]) -> int:
        return len(set(zip(stamps, *(column.cells for column in columns), strict=True)))

    def is_complete(column: Column) -> bool:
        return distinct_rows([column]) >= MIN_REGULAR_SHARE * len(set(column.cells)) * stamp_count

    complete = [column for column in suspects if is_complete(column) and column not in survey.units]
    words = [column for column in complete if column in survey.words]
    fewest_first = [[], words, *([*words, column] for column in complete)]
    return next((keys for keys in fewest_first if distinct_rows(tags + keys) >= MIN_REGULAR_SHARE * len(stamps)), [])


def _splits(column: Column, tags: list[Column], survey: ColumnSurvey) -> bool:
    """Whether it splits the rows of each tag into series that are far smoother than their mixture."""
    others = [reading for reading in survey.readings if reading is not column]
    return not SETTING.fullmatch(" ".join(column.words)) and interleaves(column, tags, others)


def _refuse_unclear(table: Table, survey: ColumnSurvey, keys: list[Column], suspects: list[Column]) -> None:
    """Devices whose readings are alike show mainly by their turns. `keys` tell apart the rows of a stamp."""
    pace = Pace(survey.time, len(table.lines))
    unclear = [
        *(column for column in survey.wholes if _is_device(column, survey)),
        *(column for column in keys if not _counts_samples(column)),
        *(column for column in survey.wholes if column is not survey.numeric[-1] and _is_rota_of_sources(column)),
        *(column for column in suspects if labels_alike_devices(column, survey, pace)),
    ]
    if unclear:
        raise _doubt(table, unclear[0], [])


def _doubt(table: Table, column: Column, tags: list[Column]) -> UserError:
    known = tags[0].name if tags else ""
    return UserError(
        f"{table.place} on: the values in {column.name!r} take turns. If they say which sensor a row is from, give "
        f"--set 'sensors.*.tag_column={column.name}'. If they do not, give --set 'sensors.*.tag_column={known}'."
    )


def _is_called_source(column: Column) -> bool:
    if column.holds_values:
        return bool(_DEVICE.fullmatch(" ".join(column.words))) and not CYCLE.search(column.loose_name)
    return bool(_TAG.fullmatch(column.loose_name))


def _is_device(number: Column, survey: ColumnSurvey) -> bool:
    return _is_called_source(number) and number.recurs and _is_mixed(number, survey)


def _is_bare_id_from_zero(number: Column) -> bool:
    return number.words == ["id"] and 0 in number.values


def _counts_samples(number: Column) -> bool:
    """A laboratory numbers its specimens under such names too, but from 1."""
    return bool(CYCLE.search(number.loose_name)) and 0 in number.values


def _is_rota_of_sources(number: Column) -> bool:
    """A test signal may go round as regularly, so the name or a numbering from 1 must hint at it too."""
    is_from_one = number.values.min(initial=2) == 1 and not CYCLE.search(number.loose_name)
    return (is_from_one or number.words == ["index"] or bool(_TAG.fullmatch(number.loose_name))) and number.is_rota


def _is_mixed(column: Column, survey: ColumnSurvey) -> bool:
    """Tags take turns or cover the same time, unlike a label, which holds for a while."""
    turns = sum(upper != lower for upper, lower in pairwise(column.cells))
    stamps = survey.time[0].cells if survey.time else ()
    at_start = {tag for tag, stamp in zip(column.cells, stamps, strict=False) if stamp == stamps[0] and len(stamp) > 9}
    return turns > BRISK_SHARE * len(column.cells) or len(at_start) > 1
