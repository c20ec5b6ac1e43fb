"""One sensor's samples, out of the batches that it shares with the table's other sensors.

Every row that is left out is counted. If many are, or would be for their stamps, the table was misjudged, and reading
stops with the cause.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from coincide.adapters.moments import MINUTE_NS
from coincide.adapters.recordings.stream import NO_VALUE, Request, block_length, counted_stamps
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.batches import BAD_TIME, NO_TIME, CellFault, RowBatch
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.missing_codes import MissingCodes
from coincide.adapters.recordings.tables.rounding import Unrounder
from coincide.adapters.recordings.tables.unwrapping import Unwrapper
from coincide.errors import UserError
from coincide.fusion.values import Array, Block, Stamps

MAX_FAULTY_ROWS = 100
MAX_FAULTY_SHARE = 0.1
"""Reading stops once the faulty rows pass the sum of these two, or are most of a table."""
MIN_MAJORITY = 5
"""Fewer faulty rows are never called most, because a short table may have as many lines of notes."""
MAX_ROUNDING_NS = MINUTE_NS
"""Spreadsheets round stamps to the minute. Rows that share an hour or a day have their time in some other column."""

_REMARKS = {
    CellFault.WORD: ("text", "hold no number"),
    CellFault.GARBLED: ("garbled", "hold no clear number"),
    CellFault.BAD_QUALITY: ("quality", "are marked as bad"),
    CellFault.BELOW_LIMIT: ("below", "hold only an upper limit"),
    CellFault.ABOVE_LIMIT: ("above", "hold only a lower limit"),
}
_SIDES = {CellFault.BELOW_LIMIT: "<", CellFault.ABOVE_LIMIT: ">"}


class Reading:
    """If the notes say `has_limits`, samples are text such as `0.8` and `<0.5`. Otherwise a limit is an empty cell."""

    def __init__(self, name: str, clock: TableClock, request: Request) -> None:
        settings = request.settings
        remarks = request.notes.remarks
        self._name = name
        self._clock = clock
        self._notes = request.notes
        self._keeps_limits = request.notes.has_limits
        self._is_input = settings.role == "input"
        self._unwrapper = Unwrapper(clock, name, remarks)
        is_trusted = settings.time_column or not self._is_input
        self._unrounder = Unrounder(remarks, math.inf if is_trusted else MAX_ROUNDING_NS)
        codes = settings.missing
        if codes is None and settings.role == "label":
            codes = ()  # A class may well be numbered 999.
        self._codes = MissingCodes(codes, remarks)
        self._faults: Counter[CellFault] = Counter()
        self._timed_rows = 0
        self._samples_given = 0
        self._unreadable = 0
        self._first_unreadable = 0

    def blocks(
        self, batches: Iterable[RowBatch], tag: str | None, axis: int, columns: Sequence[int]
    ) -> Iterator[Block]:
        """`axis` and `columns` are positions in a batch."""
        rest = None
        for batch in batches:
            self._skip("empty or a comment", batch.left_out)
            if tag not in batch.rows:
                continue
            t_ns, data = self._samples(batch, batch.rows[tag], axis, columns)
            if rest:
                t_ns = np.concatenate([rest.t_ns, t_ns])
                data = np.concatenate([rest.data, data])
            length = block_length(data[:1].nbytes)
            while len(t_ns) > 2 * length:
                # Rows that share a stamp stay in one block, so that they can be spread out.
                end = length + int(np.argmax(t_ns[length : 2 * length] != t_ns[length - 1]))
                yield self._block(t_ns[:end], data[:end])
                t_ns = t_ns[end:]
                data = data[end:]
            rest = Block(t_ns, data)
        if self._unreadable > max(self._timed_rows, MIN_MAJORITY):
            raise self._unreadable_error()
        if rest and len(rest.t_ns):
            yield self._block(rest.t_ns, rest.data)

    def _block(self, t_ns: Stamps, data: Array) -> Block:
        block = Block(self._unrounder.restore(t_ns), data)
        self._samples_given += len(t_ns)
        repeats = self._unrounder.repeats
        if self._is_input and repeats > max(self._samples_given // 2, MIN_MAJORITY):
            raise UserError(
                f"{self._name}: the time in {self._clock.label} does not tell the rows apart, so {repeats:,} of the "
                f"first {self._samples_given:,} would be dropped. Name another --time-column, or give --rate HZ. "
                "If the rows are of several sensors, set tag_column."
            )
        return block

    def _samples(self, batch: RowBatch, rows: slice, axis: int, columns: Sequence[int]) -> tuple[Stamps, Array]:
        lines, t_ns, late_ns = (batch.times.row(index, rows) for index in (0, 1 + 2 * axis, 2 + 2 * axis))
        is_timed = t_ns > BAD_TIME
        self._timed_rows += int(is_timed.sum())
        data, is_filled = self._values(batch, rows, columns, is_timed)
        is_unreadable = (t_ns == BAD_TIME) | ((t_ns == NO_TIME) & is_filled)
        self._skip_unreadable(lines[is_unreadable])
        self._skip(NO_VALUE, int((~is_filled & ~is_unreadable).sum()))
        t_ns = self._stamps(t_ns[is_timed], late_ns[is_timed], lines[is_timed])
        return t_ns[is_filled[is_timed]], data.compress(is_timed & is_filled, axis=0)

    def _values(self, batch: RowBatch, rows: slice, columns: Sequence[int], is_timed: Array) -> tuple[Array, Array]:
        """The data as (rows, columns), and which rows have any."""
        shape = len(columns), len(is_timed)
        data = np.array([batch.values.row(index, rows) for index in columns]).reshape(shape).T
        if not columns:
            return data, np.ones(len(data), bool)
        if data.dtype.kind == "U":
            return data, (data != "").any(axis=1)
        self._codes.blank(data)
        faults = np.zeros(data.shape, np.uint8)
        if batch.faults:
            for position, index in enumerate(columns):
                faults[:, position] = batch.faults.row(index, rows)
                self._note_faults(batch, index, faults[is_timed, position], len(columns))
        if self._keeps_limits:
            sides = np.select([faults == fault for fault in _SIDES], list(_SIDES.values()), "")
            return np.char.add(sides, data.astype(str)), ~np.isnan(data).all(axis=1)
        data[faults > 0] = np.nan
        return data, ~np.isnan(data).all(axis=1)

    def _stamps(self, t_ns: Stamps, late_ns: Stamps, lines: Array) -> Stamps:
        if self._clock.rate_hz:
            return self._clock.start_ns + counted_stamps(self._timed_rows - len(t_ns), len(t_ns), self._clock.rate_hz)
        if not len(t_ns):
            return t_ns
        t_ns = self._unwrapper.restore(t_ns, late_ns, lines)
        # Neighbours that have merely changed places are less than an average step out of order.
        backs = lines[1:][np.diff(t_ns.astype(float)) < -np.ptp(t_ns.astype(float)) / len(t_ns)]
        if len(backs) > max(len(t_ns) // 4, 2):
            raise UserError(f"{self._name}, line {backs[0]} on: time turns round. Sort the rows by time.")
        return t_ns

    def _skip(self, reason: str, count: int) -> None:
        self._notes.skipped += Counter({reason: count})  # Adding counters leaves out a count of 0.

    def _skip_unreadable(self, lines: Array) -> None:
        self._unreadable += len(lines)
        if len(lines) and not self._first_unreadable:
            self._first_unreadable = int(lines[0])
        self._skip(f"unreadable, the first at line {self._first_unreadable}", len(lines))
        if self._unreadable > MAX_FAULTY_ROWS + MAX_FAULTY_SHARE * self._timed_rows:
            raise self._unreadable_error()

    def _unreadable_error(self) -> UserError:
        return UserError(
            f"{self._name}, line {self._first_unreadable} and {self._unreadable - 1} later lines have no readable "
            "time, or too many or too few cells. Mend them, or name another --time-column."
        )

    def _note_faults(self, batch: RowBatch, index: int, faults: Array, width: int) -> None:
        for fault in map(CellFault, np.unique(faults[faults > 0])):
            self._faults[fault] += int((faults == fault).sum())
            example = batch.examples[index, fault]
            is_common = self._faults[fault] > MAX_FAULTY_ROWS + MAX_FAULTY_SHARE * self._timed_rows * width
            if fault == CellFault.AMBIGUOUS:
                raise numbers.doubt(f"{self._name}, {example}")
            if fault == CellFault.GARBLED and is_common:
                raise UserError(
                    f"{self._name}, {example} and many more cells are no clear numbers. Mend or empty them. "
                    "If a cell holds several fields, put one delimiter between all of them."
                )
            topic, what = _REMARKS[fault]
            fate = "passed on as text" if self._keeps_limits and fault in _SIDES else "taken as empty"
            self._notes.remarks[topic] = f"{self._faults[fault]:,} cells {what} ({example}); {fate}"
