"""Samples that wait, in order of time."""

import numpy as np

from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.values import Array, Stamps

LONG_AGO_NS = -(1 << 63)

_MIN_ROOM_BYTES = 2048
_NOTHING = np.empty(0, np.int64)


class SampleQueue:
    """One sensor's samples with strictly rising stamps.

    One that comes out of order is put in its place, unless a later one has left: then it is late. Of samples with equal
    stamps the first to arrive is kept.
    """

    def __init__(self, counts: SampleCounts) -> None:
        self.t_ns: Stamps = _NOTHING
        self.samples: Array = _NOTHING
        self.gone_ns = (LONG_AGO_NS, LONG_AGO_NS)
        """The last two stamps that left."""
        self._counts = counts
        # While `_stop` is not 0, the queue is a view of these arrays, and ends there. Rows are written once.
        self._stamp_store = self.t_ns
        self._sample_store = self.samples
        self._stop = 0

    def __len__(self) -> int:
        return len(self.t_ns)

    @property
    def nbytes(self) -> int:
        return self.t_ns.nbytes + self.samples.nbytes

    def append(self, t_ns: Stamps, data: Array) -> None:
        """For stamps that are known to rise, from beyond all earlier ones."""
        old = len(self.t_ns)
        if not old:
            self.t_ns = t_ns
            self.samples = data
            self._stop = 0
            return
        if not 0 < self._stop <= len(self._stamp_store) - len(t_ns) or data.dtype != self.samples.dtype:
            self._move(old + len(t_ns), data)
        start = self._stop
        stop = self._stop + len(t_ns)
        self._stamp_store[start:stop] = t_ns
        self._sample_store[start:stop] = data
        self._stop = stop
        self.t_ns = self._stamp_store[start - old : stop]
        self.samples = self._sample_store[start - old : stop]

    def merge(self, t_ns: Stamps, data: Array, if_passed: DropReason) -> None:
        """For stamps in any order. Those from before the last that left are dropped for that reason."""
        last_gone_ns = self.gone_ns[1]
        last_ns = self.t_ns.item(-1) if len(self) else last_gone_ns
        if t_ns.item(0) > last_ns and (len(t_ns) == 1 or (t_ns[1:] > t_ns[:-1]).all()):
            self.append(t_ns, data)
            return
        fresh = t_ns >= last_gone_ns
        self._counts.dropped[if_passed] += len(t_ns) - int(fresh.sum())
        t_ns = t_ns[fresh]
        data = data[fresh]
        if not len(t_ns):
            return
        start = int(self.t_ns.searchsorted(t_ns.min()))
        if start < len(self):
            t_ns = np.concatenate([self.t_ns[start:], t_ns])
            data = np.concatenate([self.samples[start:], data])
            self.t_ns = self.t_ns[:start]
            self.samples = self.samples[:start]
            self._stop = 0
        unique_ns, firsts = np.unique(t_ns, return_index=True)
        firsts = firsts[unique_ns > last_gone_ns]
        self._counts.dropped[DropReason.REPEATED] += len(t_ns) - len(firsts)
        self.append(t_ns[firsts], data[firsts])

    def pop(self, count: int) -> tuple[Stamps, Array]:
        t_ns = self.t_ns
        samples = self.samples
        if count == len(t_ns):
            self.t_ns = self.samples = self._stamp_store = self._sample_store = _NOTHING
        else:
            self.samples = samples[count:]
            self.t_ns = t_ns[count:]
            samples = samples[:count]
            t_ns = t_ns[:count]
        if count:
            self.gone_ns = (t_ns.item(-2) if count > 1 else self.gone_ns[1], t_ns.item(-1))
        return t_ns, samples

    def forget(self) -> int:
        """Empties the queue for a new time, and says how many samples were in it."""
        count = len(self)
        self.pop(count)
        self.gone_ns = (LONG_AGO_NS, LONG_AGO_NS)
        return count

    def _move(self, size: int, coming: Array) -> None:
        """Copies the queue to new stores, with room for that many samples and more."""
        # The bytes of the coming samples include their stamps.
        least_room = _MIN_ROOM_BYTES * len(coming) // (coming.nbytes + 8 * len(coming) + 1)
        size += size // 2 + 2 + least_room
        self._stamp_store = np.empty(size, np.int64)
        self._sample_store = np.empty((size, *coming.shape[1:]), np.promote_types(coming.dtype, self.samples.dtype))
        self._stop = len(self.t_ns)
        self._stamp_store[: self._stop] = self.t_ns
        self._sample_store[: self._stop] = self.samples
