"""A sensor that reports only on change. Its part in a tuple is its latest sample at or before the tuple's time."""

import numpy as np

from coincide.fusion.alignment.stream import SensorStream, each, spec_of
from coincide.fusion.values import Array, SensorBatch, Stamps


class HeldStream(SensorStream):
    hold = True
    _standing: tuple[Stamps, Array] | None = None  # the last sample that left the queue

    def cut(self, times_ns: Stamps, passed_ns: int | None) -> SensorBatch | None:
        """The values that stand at those times."""
        count = self.count_until(times_ns.item(-1))
        tuples = len(times_ns)
        if self.is_outdated:
            self.counts.unmatched += len(self._release(count)[0])
            self._standing = None
            return None
        if count:
            return self._change(times_ns, *self._release(count))
        if not self._standing:
            return None
        t_ns, sample = self._standing
        self.counts.tuples += tuples
        stamps_ns = (t_ns + self.offset_ns).repeat(tuples)
        return SensorBatch(spec_of(sample.shape[1:]), sample.repeat(tuples, 0), each(tuples), stamps_ns)

    def needed(self, t_ns: Stamps) -> range:
        """The value that stands is needed too."""
        waiting = super().needed(t_ns)
        return range(max(waiting.start - 1, 0), waiting.stop)

    def _change(self, times_ns: Stamps, t_ns: Stamps, samples: Array) -> SensorBatch:
        count = len(t_ns)
        old = bool(self._standing)
        if self._standing:
            t_ns = np.concatenate([self._standing[0], t_ns])
            samples = np.concatenate([self._standing[1], samples])
        self._standing = t_ns[-1:].copy(), samples[-1:].copy()
        latest = t_ns.searchsorted(times_ns - self.offset_ns, "right") - 1
        present = latest >= 0
        used = len(np.unique(latest[latest >= old]))
        self.counts.used += used
        self.counts.unmatched += count - used
        self.counts.tuples += int(present.sum())
        ends = np.where(present, present.cumsum() - 1, -1)
        return SensorBatch(spec_of(samples.shape[1:]), samples[latest[present]], ends, t_ns[latest] + self.offset_ns)

    def _forget_signal(self) -> None:
        self._standing = None
