"""Serves the sensors of one table: which columns each gets by default, and then its samples."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from coincide.adapters.recordings import pictures
from coincide.adapters.recordings.spool import Shared
from coincide.adapters.recordings.stream import Request
from coincide.adapters.recordings.tables.axis import Axis
from coincide.adapters.recordings.tables.batches import RowBatch, batches_of
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.reading import Reading
from coincide.adapters.recordings.tables.survey import ColumnSurvey
from coincide.adapters.recordings.tables.table import Column, Table
from coincide.adapters.recordings.tables.tags import tags_in
from coincide.adapters.recordings.tables.time_choice import TimeChoice, chosen_time
from coincide.adapters.recordings.tables.time_columns import TimeColumns
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import Block

_TIME_SETTINGS = ("time_source", "time_unit", "rate_hz", "time_column", "time_zone", "date_order")


class TableReader:
    """Sensors that read time alike share one pass over the table."""

    def __init__(self, table: Table, path: Path, settings: SensorConfig) -> None:
        self._table = table
        self._path = path
        self._times = TimeColumns(table)
        self._survey = ColumnSurvey(table, self._times, settings.missing)
        self.tags = tags_in(table, self._survey, settings.tag_column)
        self.is_long = len(self.tags.found) > 1
        self._choices: dict[object, TimeChoice] = {}
        self._passes: dict[object, tuple[list[TableClock], Shared[RowBatch]]] = {}

    def signals(self, settings: SensorConfig) -> list[tuple[int, ...]]:
        """The pictures, or else the numbers, or else the text: those of each time axis."""
        survey = self._survey
        time = self._choice(settings)
        taken = {*time.columns, *survey.quality}
        numeric = [column for column in self.tags.values if column not in taken]
        readings = [column for column in numeric if column not in survey.echoes]
        groups: dict[int, list[int]] = {}
        for column in survey.pictures[:1] or readings or numeric or survey.text[:1]:
            groups.setdefault(time.axis_of(column), []).append(column.index)
        return list(map(tuple, groups.values())) or [()]

    def read(self, tag: str | None, request: Request) -> Iterator[Block]:
        name = self._table.name
        settings = request.settings
        columns = [self._table.columns[index] for index in request.channels or sum(self.signals(settings), ())]
        if not columns and not request.stamps_only:
            raise UserError(f"{name} holds only stamps, which can be aligned but not learned from.")
        axis, *others = set(map(self._choice(settings).axis_of, columns)) or {0}
        if others:
            raise UserError(f"{name}: {_listed(columns)} differ in time column. Make each its own sensor.")
        as_text, request.notes.has_limits = self._kind_of_samples(tag, columns, settings)
        doubt = max((column.doubt for column in columns), default="")
        if doubt and not as_text:
            raise UserError(doubt)
        # All columns of numbers are parsed together, whichever sensor asks first.
        parsed = columns if as_text else self._survey.numeric + self._survey.dead
        clocks, batches = self._pass(settings, parsed, as_text)
        self._describe(tag, columns, clocks[axis], request)
        ordered: Iterable[RowBatch] = list(batches)[::-1] if clocks[0].runs_backwards else batches
        reading = Reading(name, clocks[axis], request)
        for block in reading.blocks(ordered, tag, axis, list(map(parsed.index, columns))):
            request.notes.is_local = clocks[axis].is_local
            request.notes.utc_offsets_ns = clocks[axis].utc_offsets_ns
            yield from pictures.loaded(block, self._path, request) if pictures.are_named_in(block) else [block]

    def _kind_of_samples(self, tag: str | None, columns: list[Column], settings: SensorConfig) -> tuple[bool, bool]:
        """Whether they are the cells' own text, and else whether limits like <0.5 are kept.

        Among readings a word is a gap, but among labels it is a class. Only a reference can learn from a limit.
        """
        survey = self._survey
        if not {*survey.numeric, *survey.dead}.issuperset(columns) or (tag and not self.tags.found[tag].numbers):
            return True, False
        if settings.role == "label":
            return any(count["numbers"] < count["filled"] for count in survey.count(columns).values()), False
        return False, settings.role == "reference" and any(count["limits"] for count in survey.count(columns).values())

    def _describe(self, tag: str | None, columns: list[Column], clock: TableClock, request: Request) -> None:
        survey = self._survey
        choice = self._choice(request.settings)
        remarks = request.notes.remarks
        remarks["time"] = clock.remark()
        if choice.doubt:
            remarks["passed over"] = choice.doubt.removeprefix(f"{self._table.place}: ").partition(". ")[0]
        remarks["columns"] = _listed(columns) or "none"
        if self.is_long:
            remarks["tag"] = f"the rows whose {_listed(self.tags.columns)} is {tag!r}"
        if self._table.lines[0] > 2:
            remarks["header"] = f"the data are in lines {self._table.lines[0]} to {self._table.last_line}"
        if survey.dead:
            remarks["empty"] = f"no row has a value for {_listed(survey.dead)}"
        if not request.channels:
            is_one_tag = self.is_long and len(columns) == 1
            request.notes.channels = (str(tag),) if is_one_tag else tuple(column.name for column in columns)
            unused = {*survey.numeric, *survey.text} - {*columns, *choice.columns, *survey.quality, *self.tags.columns}
            if unused:
                remarks["ignored"] = _listed(sorted(unused, key=lambda column: column.index))

    def _choice(self, settings: SensorConfig) -> TimeChoice:
        key = _time_key(settings)
        if key not in self._choices:
            self._choices[key] = chosen_time(self._table, self._times, settings)
        return self._choices[key]

    def _pass(
        self, settings: SensorConfig, columns: list[Column], as_text: bool
    ) -> tuple[list[TableClock], Shared[RowBatch]]:
        choice = self._choice(settings)
        if choice.is_refused:
            raise UserError(choice.doubt)
        key = (*columns, as_text, *_time_key(settings))
        if key not in self._passes:
            clocks = [TableClock(self._table, axis, settings) for axis in choice.axes or [Axis({})]]
            batches = batches_of(self._table, self._survey, self.tags, clocks, columns, as_text)
            self._passes[key] = clocks, Shared(batches)
        return self._passes[key]


def _time_key(settings: SensorConfig) -> tuple[object, ...]:
    return tuple(getattr(settings, name) for name in _TIME_SETTINGS)


def _listed(columns: Iterable[Column]) -> str:
    return ", ".join(column.name for column in columns)
