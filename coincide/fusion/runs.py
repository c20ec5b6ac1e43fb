"""Joining and cutting runs of tuples, so that overlapping windows keep sharing their samples."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from coincide.fusion.values import Array, InputSpec, SensorBatch, Tuples


def joinable(earlier: Tuples, later: Tuples) -> bool:
    """Whether both lie in one segment, and no sensor changed its spec between them."""
    return earlier.segment == later.segment and all(
        name not in earlier.sensors or earlier.sensors[name].spec == batch.spec for name, batch in later.sensors.items()
    )


def join(runs: Sequence[Tuples]) -> Tuples:
    """Consecutive runs of one segment as one. Where a sensor's spec changed, only its latest spec is present."""
    if len(runs) == 1:
        return runs[0]
    specs = {name: batch.spec for run in runs for name, batch in run.sensors.items()}
    batches = {name: _join_sensor(runs, name, spec) for name, spec in specs.items()}
    return runs[-1]._replace(t_ns=np.concatenate([run.t_ns for run in runs]), sensors=batches)


def _join_sensor(runs: Sequence[Tuples], name: str, spec: InputSpec) -> SensorBatch:
    samples: list[Array] = []
    ends, stamps = [], []
    stored = 0
    reach = 0  # the grid number after the last stored sample
    unbroken = 0  # how many of the last stored samples are consecutive on the grid
    for run in runs:
        batch = run.sensors.get(name)
        if batch is None or batch.spec != spec:
            ends.append(np.full(len(run.t_ns), -1))
            stamps.append(run.t_ns)
            continue
        stamps.append(batch.t_ns)
        shared = reach - batch.first if spec.points and batch.first >= 0 else -1
        if not 0 <= shared <= unbroken:
            shared = unbroken = 0
        fresh = batch.samples[shared:]
        ends.append(np.where(batch.ends >= 0, batch.ends + (stored - shared), -1))
        samples.append(fresh)
        stored += len(fresh)
        unbroken = unbroken + len(fresh) if batch.first >= 0 else 0
        reach = batch.first + shared + len(fresh)
    first = reach - stored if unbroken == stored else -1
    return SensorBatch(spec, np.concatenate(samples), np.concatenate(ends), np.concatenate(stamps), first)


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
    unbroken = batch.first >= 0 and len(kept) > 0 and kept[-1] - kept[0] + 1 == len(kept)
    first = batch.first + int(kept[0]) if unbroken else -1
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
    return np.array([tuples.sensors[name].present if name in tuples.sensors else absent for name in sensors])


def span_ns(tuples: Tuples) -> int:
    return int(tuples.t_ns[-1] - tuples.t_ns[0]) + tuples.period_ns


def size_bytes(tuples: Tuples) -> int:
    batches = tuples.sensors.values()
    return tuples.t_ns.nbytes + sum(batch.samples.nbytes + batch.ends.nbytes + batch.t_ns.nbytes for batch in batches)
