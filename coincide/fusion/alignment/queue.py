"""Samples that wait, in order of time."""

import numpy as np

from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.values import Array, Stamps

LONG_AGO_NS = -(1 << 63)


class GrowableArray:
    """An array that grows at its end and is cut from its start. Rows are written once, so views of them stay valid."""

    __slots__ = ("_spare", "rows")

    def __init__(self) -> None:
        self.rows: Array = np.empty(0, np.int64)
        self._spare: Array | None = None  # begins with `rows`, and has room after them

    def extend(self, rows: Array) -> None:
        old = len(self.rows)
        size = old + len(rows)
        if not old:
            self.rows, self._spare = rows, None
            return
        if self._spare is None or len(self._spare) < size:
            self._spare = np.empty((size + size // 2 + 2, *rows.shape[1:]), rows.dtype)
            self._spare[:old] = self.rows
        self._spare[old:size] = rows
        self.rows = self._spare[:size]

    def cut(self, count: int) -> Array:
        """Removes that many rows from the start, and returns them."""
        rows = self.rows
        if count == len(rows):
            self.rows, self._spare = _NOTHING, None
            return rows
        self.rows = rows[count:]
        if self._spare is not None:
            self._spare = self._spare[count:]
        return rows[:count]

    def replace(self, start: int, rows: Array) -> None:
        self.rows, self._spare = np.concatenate([self.rows[:start], rows]) if start else rows, None


_NOTHING = np.empty(0, np.int64)


class SampleQueue:
    """One sensor's samples with strictly rising stamps.

    One that comes out of order is put in its place, unless a later one has left: then it is late. Of samples with equal
    stamps the first to arrive is kept.
    """

    def __init__(self, counts: SampleCounts) -> None:
        self.stamps, self.samples = GrowableArray(), GrowableArray()
        self.gone_ns = (LONG_AGO_NS, LONG_AGO_NS)
        """The last two stamps that left."""
        self._counts = counts

    def __len__(self) -> int:
        return len(self.stamps.rows)

    @property
    def nbytes(self) -> int:
        return self.stamps.rows.nbytes + self.samples.rows.nbytes

    def append(self, t_ns: Stamps, data: Array) -> None:
        """For stamps that are known to rise, from beyond all earlier ones."""
        self.stamps.extend(t_ns)
        self.samples.extend(data)

    def merge(self, t_ns: Stamps, data: Array) -> None:
        """For stamps in any order."""
        last_gone_ns = self.gone_ns[1]
        self._counts.dropped[DropReason.LATE] += int((t_ns < last_gone_ns).sum())
        fresh = t_ns >= last_gone_ns
        t_ns, data = t_ns[fresh], data[fresh]
        if not len(t_ns):
            return
        start = int(self.stamps.rows.searchsorted(t_ns.min()))
        overlaps = start < len(self)
        if overlaps:
            t_ns = np.concatenate([self.stamps.rows[start:], t_ns])
            data = np.concatenate([self.samples.rows[start:], data])
        unique_ns, firsts = np.unique(t_ns, return_index=True)
        firsts = firsts[unique_ns > last_gone_ns]
        self._counts.dropped[DropReason.REPEATED] += len(t_ns) - len(firsts)
        if overlaps:
            self.stamps.replace(start, t_ns[firsts])
            self.samples.replace(start, data[firsts])
        else:
            self.append(t_ns[firsts], data[firsts])

    def pop(self, count: int) -> tuple[Stamps, Array]:
        t_ns = self.stamps.cut(count)
        if count:
            self.gone_ns = (t_ns.item(-2) if count > 1 else self.gone_ns[1], t_ns.item(-1))
        return t_ns, self.samples.cut(count)

    def forget(self) -> int:
        """Empties the queue for a new time, and says how many samples were in it."""
        count = len(self)
        self.pop(count)
        self.gone_ns = (LONG_AGO_NS, LONG_AGO_NS)
        return count
