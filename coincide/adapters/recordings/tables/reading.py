"""One sensor's samples, out of the batches that it shares with the table's other sensors."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from coincide.adapters.recordings.stream import Request, block_length, counted_stamps
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.batches import BAD_TIME, NO_TIME, Batch, Fault
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.mending import MissingCodes, Unwrapper
from coincide.adapters.recordings.tables.rounding import Unrounder
from coincide.errors import UserError
from coincide.fusion.values import Array, Block, Stamps

MAX_UNREADABLE_SHARE = 0.1

_FEW = 100
_REMARKS = {
    Fault.WORD: ("text", "hold no number"),
    Fault.GARBLED: ("garbled", "hold no clear number"),
    Fault.BAD_QUALITY: ("quality", "are marked as bad"),
}


class Reading:
    def __init__(self, name: str, clock: TableClock, request: Request) -> None:
        self._name, self._clock, self._notes = name, clock, request.notes
        self._unwrapper = Unwrapper(clock, name, self._notes.remarks)
        missing = request.settings.missing or () if request.settings.role == "label" else request.settings.missing
        self._codes = MissingCodes(missing, self._notes.remarks)
        self._faults: Counter[Fault] = Counter()
        self._counted = self._unreadable = self._first_unreadable = 0

    def blocks(self, batches: Iterable[Batch], tag: str | None, axis: int, columns: Sequence[int]) -> Iterator[Block]:
        """`axis` and `columns` are positions in a batch."""
        unrounder, rest = Unrounder(self._notes.remarks), None
        for batch in batches:
            self._skip("empty or a comment", batch.left_out)
            if tag not in batch.rows:
                continue
            t_ns, data = self._samples(batch, batch.rows[tag], axis, columns)
            if rest:
                t_ns, data = np.concatenate([rest.t_ns, t_ns]), np.concatenate([rest.data, data])
            length = block_length(data[:1].nbytes)
            while len(t_ns) > 2 * length:
                # Rows that share a stamp stay in one block, so that they can be spread out.
                end = length + int(np.argmax(t_ns[length : 2 * length] != t_ns[length - 1]))
                yield Block(unrounder.restore(t_ns[:end]), data[:end])
                t_ns, data = t_ns[end:], data[end:]
            rest = Block(t_ns, data)
        if rest and len(rest.t_ns):
            yield Block(unrounder.restore(rest.t_ns), rest.data)

    def _samples(self, batch: Batch, rows: slice, axis: int, columns: Sequence[int]) -> tuple[Stamps, Array]:
        lines, t_ns, late_ns = (batch.times.row(index, rows) for index in (0, 1 + 2 * axis, 2 + 2 * axis))
        data = np.array([batch.values.row(index, rows) for index in columns]).reshape(len(columns), len(lines)).T
        is_timed = t_ns > BAD_TIME
        if data.dtype.kind == "f":
            self._codes.blank(data)
        is_filled = np.asarray((data != "" if data.dtype.kind == "U" else ~np.isnan(data)).any(axis=1) | (not columns))
        is_unreadable = (t_ns == BAD_TIME) | ((t_ns == NO_TIME) & is_filled)
        self._skip_unreadable(lines[is_unreadable], int(is_timed.sum()))
        self._skip("without a value for this sensor", int((~is_filled & ~is_unreadable).sum()))
        if batch.faults:
            for index in columns:
                self._note_faults(batch, index, batch.faults.row(index, rows)[is_timed], len(columns))
        lines, t_ns, late_ns = lines[is_timed], t_ns[is_timed], late_ns[is_timed]
        if self._clock.rate_hz:
            t_ns = self._clock.start_ns + counted_stamps(self._counted - len(t_ns), len(t_ns), self._clock.rate_hz)
        elif len(t_ns):
            t_ns = self._unwrapper.restore(t_ns, late_ns, lines)
        if len(backs := lines[1:][np.diff(t_ns) < 0]) > max(len(t_ns) // 2, 2):
            raise UserError(f"{self._name}, line {backs[0]} on: time turns round. Sort the rows by time.")
        return t_ns[is_filled[is_timed]], data.compress(is_timed & is_filled, axis=0)

    def _skip(self, reason: str, count: int) -> None:
        if count:
            self._notes.skipped[reason] += count

    def _skip_unreadable(self, lines: Array, readable: int) -> None:
        self._counted += readable
        self._unreadable += len(lines)
        self._first_unreadable = self._first_unreadable or int(lines[:1].sum())
        self._skip(f"unreadable, the first at line {self._first_unreadable}", len(lines))
        if self._unreadable > _FEW + MAX_UNREADABLE_SHARE * self._counted:
            raise UserError(
                f"{self._name}, line {self._first_unreadable} and {self._unreadable - 1} later lines have no readable "
                "time, or too many or too few cells. Mend them, or name another --time-column."
            )

    def _note_faults(self, batch: Batch, index: int, faults: Array, width: int) -> None:
        for fault in map(Fault, np.unique(faults[faults > 0])):
            self._faults[fault] += int((faults == fault).sum())
            example = batch.examples[index, fault]
            if fault == Fault.AMBIGUOUS:
                raise numbers.doubt(f"{self._name}, {example}")
            if fault == Fault.GARBLED and self._faults[fault] > _FEW + MAX_UNREADABLE_SHARE * self._counted * width:
                raise UserError(
                    f"{self._name}, {example} and many more cells are no clear numbers. Mend or empty them."
                )
            topic, what = _REMARKS[fault]
            self._notes.remarks[topic] = f"{self._faults[fault]:,} cells {what} ({example}); taken as empty"
