"""Text tables as people save them. A file is one stream, and its columns are the channels.

- A row is a sample of a sensor if it has a time, and a value in one of the sensor's columns. So sensors with
  different rates can share a table, and notes below it are left out. Any other empty cell is NaN.
- Every row that is left out is counted. If many are, the layout was misjudged, and reading stops with the line.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from coincide.adapters.recordings import pictures
from coincide.adapters.recordings.spool import Spool
from coincide.adapters.recordings.stream import MAX_STAMP_NS, Notes, Request, Stream, block_length, counted_stamps
from coincide.adapters.recordings.tables import dates, numbers
from coincide.adapters.recordings.tables.clock import TimeColumn, clock_of, time_columns
from coincide.adapters.recordings.tables.layout import Row, TableLayout, layout_of
from coincide.adapters.recordings.tables.lines import SPACES, cells_of, is_comment, lines_of
from coincide.adapters.recordings.tables.rounding import Unrounder
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import Array, Block

MAX_UNREADABLE_SHARE = 0.1
MAX_TEXT_CHARACTERS = 256

_FEW = 100


def streams(path: Path) -> list[Stream]:
    layout = layout_of(path)
    name = Path(path.name.removesuffix(".gz")).stem
    read = partial(_read_shared, layout, {})
    return [Stream(path, name, layout.names, layout.length, read, True, partial(_signals, layout))]


def _signals(layout: TableLayout, settings: SensorConfig) -> tuple[int, ...]:
    return _Reading(layout, Request(settings, Notes())).columns


def _read_shared(
    layout: TableLayout, passes: dict[object, tuple[tuple[int, ...], Notes, Spool]], request: Request
) -> Iterator[Block]:
    """Sensors of one column each are served from one pass over the file."""
    if len(request.channels) != 1 or request.settings.decimal == layout.delimiter:
        yield from _read(layout, request)
        return
    settings = request.settings
    key = (settings.time_source, settings.time_unit, settings.rate_hz, settings.time_column, settings.decimal)
    if (key := (*key, settings.date_order)) not in passes:
        notes = Notes()
        passes[key] = (
            _signals(layout, settings),
            notes,
            Spool([x.t_ns, *x.data.T] for x in _read(layout, Request(settings, notes))),
        )
    columns, notes, spool = passes[key]
    if request.channels[0] not in columns or not layout.holds_values[request.channels[0]]:
        yield from _read(layout, request)
        return
    for t_ns, values in spool.read([0, 1 + columns.index(request.channels[0])]):
        request.notes.remarks.update(notes.remarks, columns=layout.names[request.channels[0]])
        if absent := int(np.isnan(values).sum()):
            request.notes.skipped["without a value for this sensor"] += absent
        yield Block(t_ns[~np.isnan(values)], values[~np.isnan(values), None])
    request.notes.skipped.update(notes.skipped)


def names_pictures(path: Path) -> bool:
    return any(map(pictures.is_picture, layout_of(path).head[0].cells))


def _read(layout: TableLayout, request: Request) -> Iterator[Block]:
    if request.settings.decimal == layout.delimiter:
        if request.channels:
            raise UserError(f"{layout.path}: its columns were told apart by commas. Remove the setting `decimal`.")
        layout = layout_of(layout.path, request.settings.decimal)
    try:
        for block in _Reading(layout, request).blocks():
            yield from pictures.loaded(block, layout.path, request) if pictures.are_named_in(block) else [block]
    except numbers.AmbiguousNumberError as error:
        line = next(number for number, text in lines_of(layout.path) if str(error) in text)
        raise UserError(
            f"{layout.path}, line {line}: in {str(error)!r} the comma may mark decimals or thousands. "
            "Give the decimal mark, as in --set 'sensors.*.decimal=,'"
        ) from error


def _rows(layout: TableLayout, notes: Notes) -> Iterator[Row]:
    """The rows of data, each with a cell for every column."""
    width = len(layout.names)
    for number, line in lines_of(layout.path):
        if number < layout.head[0].line:
            continue
        cells = cells_of(line, layout.delimiter)
        if is_comment(line) or not any(cells):
            notes.skipped["empty or a comment"] += 1
        elif len(cells) == width:
            yield Row(number, cells)
        elif layout.delimiter == SPACES and len(cells) > width and not layout.holds_values[-1]:
            yield Row(number, [*cells[: width - 1], " ".join(cells[width - 1 :])])
        elif any(cells[width:]) or layout.delimiter == SPACES:
            yield Row(number, [""] * width)  # there is no telling which cell is whose
        else:
            yield Row(number, (cells + [""] * width)[:width])


class _Reading:
    """One pass over a table, for one sensor."""

    def __init__(self, layout: TableLayout, request: Request) -> None:
        settings, self._layout, self._notes = request.settings, layout, request.notes
        self._rate_hz = settings.rate_hz if settings.time_source == "counter" else None
        self._time = time_columns(layout, settings.time_column)
        self.columns = request.channels or self._default_columns()
        self._is_text = not all(map(self._is_numeric, self.columns))
        whole_table = numbers.decimal_mark(cell for row in layout.head for cell in row.cells)
        self._marks = {
            index: settings.decimal or numbers.decimal_mark(layout.column(index)) or whole_table
            for index in (*self._time, *self.columns)
        }
        self._clock: TimeColumn | None = None
        if not self._rate_hz:
            mark = self._marks[self._time[0]] if self._time else None
            self._clock = clock_of(layout, self._time, mark, settings, _rows(layout, Notes()))
        self._unrounder = Unrounder(self._notes.remarks)
        self._counted = self._unreadable = self._first_unreadable = self._text_cells = 0
        self._notes.remarks["time"] = self._clock.description if self._clock else f"the row, at {self._rate_hz:g} Hz"
        names = tuple(layout.names[index] for index in self.columns)
        self._notes.remarks["columns"] = ", ".join(names) or "none"
        if not request.channels:
            self._notes.channels = names
        if layout.head[0].line > 2:
            self._notes.remarks["header"] = f"the data begin at line {layout.head[0].line}"
        self._wants_data = not request.stamps_only

    def blocks(self) -> Iterator[Block]:
        if self._wants_data and not self.columns:
            raise UserError(f"{self._layout.path} holds only stamps, which can be aligned but not learned from.")
        length = block_length(64 * len(self._layout.names))
        rows: list[Row] = []
        stamps: list[int] = []
        for row in _rows(self._layout, self._notes):
            if (stamp := self._stamp(row)) is None:
                self._skip_unreadable(row)
                continue
            # Rows that share a stamp stay in one block, so that they can be spread out.
            if len(rows) >= length and (stamp != stamps[-1] or len(rows) >= 2 * length):
                yield self._block(rows, stamps)
                rows, stamps = [], []
            self._counted += 1
            rows.append(row)
            stamps.append(stamp)
        if rows:
            yield self._block(rows, stamps)

    def _is_numeric(self, index: int) -> bool:
        return self._layout.holds_values[index] and not any(map(dates.is_date, self._layout.column(index)[:1]))

    def _default_columns(self) -> tuple[int, ...]:
        """The pictures, or else the numbers, or else the text. Never time, nor a column that counts the rows."""
        layout = self._layout
        others = [index for index in range(len(layout.names)) if index not in self._time]
        named = [index for index in others if pictures.is_picture("".join(layout.head[0].cells[index : index + 1]))]
        numeric = [index for index in others if self._is_numeric(index) and not self._counts_rows(index)]
        filled = [index for index in numeric if layout.column(index)]
        return tuple(named[:1] or filled or numeric or others[:1])

    def _counts_rows(self, index: int) -> bool:
        cells = self._layout.column(index)
        return index == 0 and len(cells) > 2 and any(cells == list(map(str, range(k, len(cells) + k))) for k in (0, 1))

    def _stamp(self, row: Row) -> int | None:
        """The row's time, or its number when time is counted. None for a row that is not data."""
        if not self._clock:
            cells = [row.cells[index] for index in self._time or range(len(row.cells))]
            is_data = any(numbers.is_number(cell) or dates.is_date(cell) or cell.lower() == "nan" for cell in cells)
            return self._counted if is_data else None
        stamp = self._clock.stamp_ns(row.cells)
        if stamp is not None and abs(stamp) > MAX_STAMP_NS:
            place = f"{self._layout.path}, line {row.line}: {row.cells[self._time[0]]!r} in {self._clock.description}"
            raise UserError(f"{place}, is more than 292 years from 1970. Check the unit, and give --time-unit.")
        return stamp

    def _skip_unreadable(self, row: Row) -> None:
        self._first_unreadable = self._first_unreadable or row.line
        self._notes.skipped[f"unreadable, the first at line {self._first_unreadable}"] += 1
        self._unreadable += 1
        if self._unreadable > _FEW + MAX_UNREADABLE_SHARE * self._counted:
            raise UserError(
                f"{self._layout.path}, line {self._first_unreadable} and {self._unreadable - 1} later lines have "
                f"no readable time, or other than {len(self._layout.names)} cells. Keep one table in a file, or name "
                "another --time-column."
            )

    def _block(self, rows: Sequence[Row], stamps: Sequence[int]) -> Block:
        data, present = self._data(rows)
        if absent := int((~present).sum()):
            self._notes.skipped["without a value for this sensor"] += absent
        if self._rate_hz:
            return Block(counted_stamps(stamps[0], len(stamps), self._rate_hz)[present], data[present])
        t_ns = np.array(stamps, np.int64)[present]
        if (np.diff(t_ns) < 0).sum() > max(len(t_ns) // 2, 2):
            raise UserError(f"{self._layout.path}, line {rows[0].line} on: time runs backwards. Sort it oldest first.")
        return Block(self._unrounder.restore(t_ns), data[present])

    def _data(self, rows: Sequence[Row]) -> tuple[Array, Array]:
        """The sensor's values, and which rows have any."""
        columns = [[row.cells[index] for row in rows] for index in self.columns]
        if not columns:
            return np.empty((len(rows), 0)), np.ones(len(rows), bool)
        if self._is_text:
            text = np.array([[cell[:MAX_TEXT_CHARACTERS] for cell in cells] for cells in columns]).T
            return text, (text != "").any(axis=1)
        values = [numbers.floats(cells, self._marks[i]) for i, cells in zip(self.columns, columns, strict=True)]
        data = np.column_stack(values)
        for row, column in np.argwhere(np.isnan(data)):
            if not numbers.is_missing(cell := columns[column][row]):
                self._text_cells += 1
                example = f"such as {cell[:40]!r} at line {rows[row].line}"
                self._notes.remarks["text"] = f"{self._text_cells:,} cells hold no number, {example}; taken as empty"
                if self._text_cells > _FEW + MAX_UNREADABLE_SHARE * self._counted * len(columns):
                    raise UserError(f"{self._layout.path}: many cells hold no number, {example}. Mend or empty them.")
        return data, np.asarray(~np.isnan(data).all(axis=1))
