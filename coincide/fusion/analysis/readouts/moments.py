"""Moments as the rows of a table: their features, and the towers' inputs, so that any later model can embed them.

Every table has the columns `t_ns`, `segment`, `number` (which tuple since the first), `features` and, for each
of the schema's `input_specs`, `input.NAME` and `present.NAME`. Its owner may add more.
"""

import math

import numpy as np

from coincide.fusion.analysis.readouts.schema import Schema
from coincide.fusion.values import Array, InputSpec, SensorBatch, Tuples

Moments = dict[str, Array]


def count(moments: Moments) -> int:
    return len(next(iter(moments.values()), ()))


def take(moments: Moments, rows: slice | Array) -> Moments:
    return {name: column[rows] for name, column in moments.items()}


def row_bytes(moments: Moments) -> int:
    return sum(column.itemsize * math.prod(column.shape[1:]) for column in moments.values())


def inputs_of(tuples: Tuples, rows: Array, schema: Schema) -> Moments:
    moments: Moments = {}
    for name, spec in schema.input_specs.items():
        if batch := tuples.sensors.get(name):
            present = batch.present[rows]
            inputs = np.zeros((len(rows), *spec.input_shape), batch.samples.dtype)
            inputs[present] = batch.inputs(batch.ends[rows][present])
            moments |= {f"input.{name}": inputs, f"present.{name}": present}
        else:
            moments |= _absent(name, spec, len(rows))
    return moments


def as_tuples(moments: Moments, schema: Schema) -> Tuples:
    """Good only for embedding: they need not be consecutive."""
    t_ns, batches = moments["t_ns"], {}
    for name, spec in schema.input_specs.items():
        ends = np.where(moments[f"present.{name}"], max(spec.points, 1) * np.arange(1, len(t_ns) + 1) - 1, -1)
        batches[name] = SensorBatch(spec, moments[f"input.{name}"].reshape(-1, *spec.shape), ends, t_ns, -1)
    return Tuples(t_ns, 0, 0, batches)


def converted(moments: Moments, old: Schema, new: Schema) -> Moments:
    """A sensor that is new, or has changed, counts as absent from these moments."""
    if not count(moments):
        return {}
    kept = new.kept(old) if old.has_inputs and new.has_inputs else set()
    result = {"features": new.converted(moments["features"], old)}
    for name in new.input_specs.keys() - kept:
        result |= _absent(name, new.specs[name], count(moments))
    gone = {f"{part}.{name}" for name in old.specs.keys() - kept for part in ("input", "present")}
    return {name: column for name, column in moments.items() if name not in gone} | result


def _absent(name: str, spec: InputSpec, rows: int) -> Moments:
    return {f"input.{name}": np.zeros((rows, *spec.input_shape), np.uint8), f"present.{name}": np.zeros(rows, bool)}


class Table:
    """Grows in constant time a row. No row is written twice, so a thread may go on reading `rows`."""

    def __init__(self, rows: Moments | None = None) -> None:
        self.rows = self._room = rows or {}

    def __len__(self) -> int:
        return count(self.rows)

    def add(self, new: Moments) -> None:
        start, end = len(self), len(self) + count(new)
        old = self.rows if start else take(new, slice(0))
        types = {name: np.result_type(old[name], column) for name, column in new.items()}
        if not start or end > count(self._room) or any(types[name] != old[name].dtype for name in new):
            self._room = {name: np.empty((end + end // 2, *new[name].shape[1:]), types[name]) for name in new}
            for name, column in self._room.items():
                column[:start] = old[name]
        for name, column in self._room.items():
            column[start:end] = new[name]
        self.rows = take(self._room, slice(end))

    def keep(self, rows: Array) -> None:
        self.rows = self._room = take(self.rows, rows)
