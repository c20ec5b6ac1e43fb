"""Text tables as people save them. A table is one stream, or one for each tag, and its columns are the channels.

- A row is a sample of a sensor if it has a time, and a value in one of the sensor's columns. So sensors with
  different rates can share a table, and notes below it are left out. Any other empty cell is NaN.
- Every row that is left out is counted. If many are, the layout was misjudged, and reading stops with the line.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from coincide.adapters.recordings import pictures
from coincide.adapters.recordings.spool import Shared
from coincide.adapters.recordings.stream import Request, Stream
from coincide.adapters.recordings.tables.batches import Batch, batches_of
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.layout import TableLayout
from coincide.adapters.recordings.tables.lines import Text
from coincide.adapters.recordings.tables.reading import Reading
from coincide.adapters.recordings.tables.sections import MIN_ROWS, layouts_of
from coincide.adapters.recordings.tables.survey import Survey
from coincide.adapters.recordings.tables.time_columns import axes_of, repeats_time
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import Block

_TIME_SETTINGS = ("time_source", "time_unit", "rate_hz", "time_column", "time_zone", "date_order", "decimal")


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    return streams_in(Text(str(path), path), path, Path(path.name.removesuffix(".gz")).stem, settings)


def streams_in(text: Text, path: Path, name: str, settings: SensorConfig) -> list[Stream]:
    """Of the text that the file at `path` holds, or was turned into."""
    found = []
    for number, layout in enumerate(layouts_of(text, settings.decimal), start=1):
        table = _Table(layout, path, Survey(layout, settings.tag_column))
        rows, tags = layout.last_line - layout.head[0].line + 1, table.survey.tags
        # A table of a few rows below another, and a tag without numbers, are sensors only when asked for.
        if len(tags) < 2:
            read, length = partial(table.read, next(iter(tags), None)), rows if number == 1 or rows >= MIN_ROWS else 0
            own = f"{name}_{number}" if number > 1 else name
            found.append(Stream(path, own, layout.names, length, read, True, table.signals))
        channels = layout.names if len(table.survey.values) > 1 else ()
        for tag, (count, unit) in tags.items():
            read, units = partial(table.read, tag), () if channels or not unit else (unit,)
            found.append(Stream(path, tag, channels, count * (len(tags) > 1), read, True, table.signals, units))
    return found


class _Table:
    def __init__(self, layout: TableLayout, path: Path, survey: Survey) -> None:
        self._layout, self._path, self.survey = layout, path, survey
        self._axes = cache(partial(axes_of, layout))
        self._passes: dict[object, tuple[list[TableClock], Shared[Batch]]] = {}

    def signals(self, settings: SensorConfig, each: bool = False) -> list[tuple[int, ...]]:
        """The pictures, or else the numbers, or else the text: those of each time axis."""
        layout, survey, axes = self._layout, self.survey, self._axes(settings.time_column)
        time = {index for axis in axes for index in axis.values()}
        numeric = [i for i in (survey.values if survey.tags else survey.numeric) if i not in (*time, *survey.quality)]
        readings = [i for i in numeric if not repeats_time(layout, i) and (each or i not in survey.late)]
        named = [index for index in survey.text if pictures.is_picture(layout.head[0].cells[index])]
        columns = named[:1] or readings or numeric or survey.text[:1]
        groups = [tuple(i for i in columns if self._axis_of(i, settings) == axis) for axis in range(len(axes) or 1)]
        return [group for group in groups if group] or [()]

    def read(self, tag: str | None, request: Request) -> Iterator[Block]:
        name, settings = self._layout.text.name, request.settings
        columns = request.channels or sum(self.signals(settings), ())
        if not columns and not request.stamps_only:
            raise UserError(f"{name} holds only stamps, which can be aligned but not learned from.")
        axis, *others = {self._axis_of(index, settings) for index in columns} or {0}
        if others:
            raise UserError(f"{name}: {self._listed(columns)} differ in time column. Make each its own sensor.")
        # All columns of numbers are parsed together, whichever sensor asks first.
        as_text = self._is_text(tag, columns, settings)
        parsed = tuple(self.survey.numeric) if not as_text and set(columns) <= set(self.survey.numeric) else columns
        clocks, batches = self._pass(settings, parsed, as_text)
        request.notes.remarks["time"] = clocks[axis].description
        self._describe(tag, columns, request)
        ordered: Iterable[Batch] = list(batches)[::-1] if clocks[0].runs_backwards else batches
        for block in Reading(name, clocks[axis], request).blocks(ordered, tag, axis, list(map(parsed.index, columns))):
            request.notes.is_local = clocks[axis].is_local
            yield from pictures.loaded(block, self._path, request) if pictures.are_named_in(block) else [block]

    def _is_text(self, tag: str | None, columns: tuple[int, ...], settings: SensorConfig) -> bool:
        """Among readings a word is a gap, but among labels it is a class."""
        survey = self.survey
        numeric, filled = survey.count(list(columns) if settings.role == "label" else [])
        has_words = any(index not in survey.numeric and survey.filled.get(index, 1) for index in columns)
        return has_words or numeric != filled or (tag is not None and not survey.tags[tag].numbers)

    def _describe(self, tag: str | None, columns: tuple[int, ...], request: Request) -> None:
        layout, survey, notes = self._layout, self.survey, request.notes
        notes.remarks["columns"] = self._listed(columns) or "none"
        if is_long := len(survey.tags) > 1:
            notes.remarks["tag"] = f"the rows whose {self._listed(survey.tag_columns)} is {tag!r}"
        if layout.head[0].line > 2:
            notes.remarks["header"] = f"the data are in lines {layout.head[0].line} to {layout.last_line}"
        if not request.channels:
            notes.channels = (str(tag),) if is_long and len(columns) == 1 else tuple(layout.names[i] for i in columns)
            time = (index for axis in self._axes(request.settings.time_column) for index in axis.values())
            used = {*columns, *time, *survey.quality, *(survey.tag_columns if is_long else ())}
            if unused := sorted({*survey.numeric, *survey.text} - used):
                notes.remarks["ignored"] = self._listed(unused)

    def _listed(self, columns: Iterable[int]) -> str:
        return ", ".join(self._layout.names[index] for index in columns)

    def _axis_of(self, column: int, settings: SensorConfig) -> int:
        """The nearest to its left."""
        return max(sum(min(axis.values()) < column for axis in self._axes(settings.time_column)) - 1, 0)

    def _pass(
        self, settings: SensorConfig, columns: tuple[int, ...], as_text: bool
    ) -> tuple[list[TableClock], Shared[Batch]]:
        key = (columns, as_text, *(getattr(settings, name) for name in _TIME_SETTINGS))
        if key not in self._passes:
            clocks = [(x, TableClock(self._layout, x, settings)) for x in self._axes(settings.time_column) or [{}]]
            batches = batches_of(self._layout, self.survey, clocks, columns, settings.decimal, as_text)
            self._passes[key] = [clock for _, clock in clocks], Shared(batches)
        return self._passes[key]
