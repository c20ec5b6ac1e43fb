"""Joining and cutting runs of tuples, so that overlapping windows keep sharing their samples."""

from collections.abc import Collection, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from coincide.fusion.stats.columns import ColumnBuffer
from coincide.fusion.values import Array, SensorBatch, Stamps, Tuples


def joinable(earlier: Tuples, later: Tuples) -> bool:
    """Whether both lie in one segment, and no sensor changed its spec between them."""
    return earlier.segment == later.segment and all(
        name not in earlier.sensors or earlier.sensors[name].spec == batch.spec for name, batch in later.sensors.items()
    )


def join(runs: Sequence[Tuples]) -> Tuples:
    """Consecutive runs of one segment as one. Where a sensor's spec changed, only its latest spec is present."""
    if len(runs) == 1:
        return runs[0]
    buffer = TupleBuffer(runs[0])
    for run in islice(runs, 1, None):
        buffer.append(run)
    return buffer.tuples()


class TupleBuffer:
    """Joins runs as they come, in columns."""

    def __init__(self, first: Tuples) -> None:
        self._t_ns = ColumnBuffer(first.t_ns)
        self._sensors = {name: _SensorBuffer(batch) for name, batch in first.sensors.items()}
        self._latest = first

    def __len__(self) -> int:
        return len(self._t_ns)

    def append(self, run: Tuples) -> None:
        for name, batch in run.sensors.items():
            if name not in self._sensors or self._sensors[name].spec != batch.spec:
                self._sensors[name] = _SensorBuffer(_absent(batch, self._t_ns.rows))
            self._sensors[name].append(batch)
        if len(run.sensors) < len(self._sensors):
            for name in self._sensors.keys() - run.sensors.keys():
                self._sensors[name].skip(run.t_ns)
        self._t_ns.append(run.t_ns)
        self._latest = run

    def tuples(self) -> Tuples:
        batches = {name: sensor.batch() for name, sensor in self._sensors.items()}
        return Tuples(self._t_ns.rows, self._latest.segment, self._latest.period_ns, batches)


class _SensorBuffer:
    def __init__(self, first: SensorBatch) -> None:
        self.spec = first.spec
        self._samples = ColumnBuffer(first.samples)
        self._ends = ColumnBuffer(first.ends)
        self._t_ns = ColumnBuffer(first.t_ns)
        self._reach = first.first + len(first.samples)
        """The number on the grid that follows the last stored sample."""
        self._unbroken = len(first.samples) if first.first >= 0 else 0
        """How many of the last stored samples are consecutive on the grid."""

    def append(self, batch: SensorBatch) -> None:
        shared = self._reach - batch.first if self.spec.points and batch.first >= 0 else -1
        if not 0 <= shared <= self._unbroken:
            shared = self._unbroken = 0
        fresh = batch.samples[shared:]
        self._ends.append(np.where(batch.ends >= 0, batch.ends + (len(self._samples) - shared), -1))
        self._t_ns.append(batch.t_ns)
        self._samples.append(fresh)
        self._unbroken = self._unbroken + len(fresh) if batch.first >= 0 else 0
        self._reach = batch.first + shared + len(fresh)

    def skip(self, t_ns: Stamps) -> None:
        self._ends.append(np.full(len(t_ns), -1))
        self._t_ns.append(t_ns)

    def batch(self) -> SensorBatch:
        stored = len(self._samples)
        first = self._reach - stored if self._unbroken == stored else -1
        return SensorBatch(self.spec, self._samples.rows, self._ends.rows, self._t_ns.rows, first)


def _absent(like: SensorBatch, t_ns: Stamps) -> SensorBatch:
    return SensorBatch(like.spec, like.samples[:0], np.full(len(t_ns), -1), t_ns, like.first)


def part(tuples: Tuples, start: int, stop: int) -> Tuples:
    """Those consecutive rows, as views. A sensor that is absent from all of them is left out."""
    if stop - start == len(tuples.t_ns):
        return tuples
    batches = {}
    for name, batch in tuples.sensors.items():
        ends = batch.ends[start:stop]
        present = ends[ends >= 0]
        if len(present):
            low = present.item(0) + 1 - max(batch.spec.points, 1)
            samples = batch.samples[low : present.item(-1) + 1]
            first = batch.first + low if batch.first >= 0 else -1
            batches[name] = SensorBatch(batch.spec, samples, np.maximum(ends - low, -1), batch.t_ns[start:stop], first)
    return Tuples(tuples.t_ns[start:stop], tuples.segment, tuples.period_ns, batches)


def select(tuples: Tuples, rows: slice | Array) -> Tuples:
    """Those rows, with a copy of just the samples that they need."""
    batches = {name: _select_sensor(batch, rows) for name, batch in tuples.sensors.items()}
    return tuples._replace(t_ns=tuples.t_ns[rows].copy(), sensors=batches)


def _select_sensor(batch: SensorBatch, rows: slice | Array) -> SensorBatch:
    ends = batch.ends[rows]
    present = ends >= 0
    opened = np.zeros(len(batch.samples) + 1, np.intp)
    np.add.at(opened, ends[present] + 1 - max(batch.spec.points, 1), 1)
    np.add.at(opened, ends[present] + 1, -1)
    kept = np.flatnonzero(np.cumsum(opened[:-1]))
    is_unbroken = len(kept) > 0 and kept[-1] - kept[0] + 1 == len(kept)
    first = batch.first + int(kept[0]) if is_unbroken and batch.first >= 0 else -1
    new_ends = np.where(present, np.searchsorted(kept, ends), -1)
    return SensorBatch(batch.spec, batch.samples[kept], new_ends, batch.t_ns[rows].copy(), first)


def thin(tuples: Tuples, most: int) -> Tuples:
    """At most that many rows, evenly spread."""
    stride = -(-len(tuples.t_ns) // most)
    return tuples if stride <= 1 else select(tuples, slice(None, None, stride))


def without(tuples: Tuples, sensors: Collection[str]) -> Tuples:
    return tuples._replace(sensors={name: batch for name, batch in tuples.sensors.items() if name not in sensors})


def presence(tuples: Tuples, sensors: Sequence[str]) -> NDArray[np.bool_]:
    """Who took part in each tuple, of shape (sensors, n)."""
    absent = np.zeros(len(tuples.t_ns), bool)
    present = [tuples.sensors[name].present if name in tuples.sensors else absent for name in sensors]
    return np.array(present, bool).reshape(len(sensors), len(absent))


def tag_table(tags: Collection[SensorBatch]) -> Array:
    """Sensors of one channel side by side, of shape (tuples, sensors), with NaN where one is absent.

    A plant has hundreds of them, so no NumPy call is made for each.
    """
    ends = np.array([tag.ends for tag in tags]).T
    starts = np.cumsum([1, *(len(tag.samples) for tag in tags)])[:-1]
    samples = np.concatenate([[np.nan], *(tag.samples for tag in tags)], axis=None)
    return samples[np.where(ends >= 0, starts + ends, 0)]


def span_ns(tuples: Tuples) -> int:
    return int(tuples.t_ns[-1] - tuples.t_ns[0]) + tuples.period_ns


def size_bytes(tuples: Tuples) -> int:
    batches = tuples.sensors.values()
    return tuples.t_ns.nbytes + sum(batch.samples.nbytes + batch.ends.nbytes + batch.t_ns.nbytes for batch in batches)
