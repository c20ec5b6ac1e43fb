"""Moments as the rows of a table: their features, and the towers' inputs, so that any later model can embed them.

Every table has the column `number`: which tuple since the first. It may have `features`, the channels' `level` and
`lags`, and for each tower `input.NAME` and `present.NAME`. Its owner may add more.
"""

import math
from collections.abc import Mapping

import numpy as np

from coincide.fusion.rig.change import RigChange
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array, InputSpec, SensorBatch, Tuples

Moments = dict[str, Array]
Specs = Mapping[str, InputSpec]

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_INPUT_KINDS = ("input", "present")


def count(moments: Moments) -> int:
    return len(next(iter(moments.values()), ()))


def take(moments: Moments, rows: slice | Array) -> Moments:
    return {name: column[rows] for name, column in moments.items()}


def row_bytes(moments: Moments) -> int:
    return sum(column.itemsize * math.prod(column.shape[1:]) for column in moments.values())


def in_float32(values: Array) -> Array:
    """What is too large for it is clipped, so that it stays finite."""
    return values.clip(-_MAX_FLOAT32, _MAX_FLOAT32).astype(np.float32)


def inputs_of(tuples: Tuples, rows: Array, specs: Specs) -> Moments:
    moments: Moments = {}
    for name, spec in specs.items():
        batch = tuples.sensors.get(name)
        if batch:
            present = batch.present[rows]
            inputs = np.zeros((len(rows), *spec.input_shape), batch.samples.dtype)
            inputs[present] = batch.inputs(batch.ends[rows][present])
            moments |= {f"input.{name}": inputs, f"present.{name}": present}
        else:
            moments |= without_inputs({name: spec}, len(rows))
    return moments


def as_tuples(moments: Moments, specs: Specs) -> Tuples:
    """Good only for embedding: they need not be consecutive."""
    t_ns = moments["t_ns"]
    batches = {}
    for name, spec in specs.items():
        last_points = max(spec.points, 1) * np.arange(1, len(t_ns) + 1) - 1
        ends = np.where(moments[f"present.{name}"], last_points, -1)
        batches[name] = SensorBatch(spec, moments[f"input.{name}"].reshape(-1, *spec.shape), ends, t_ns, -1)
    return Tuples(t_ns, 0, 0, batches)


def remapped(moments: Moments, change: RigChange, specs: Specs) -> Moments:
    """With the inputs of the towers in `specs`. Whatever is new to the rig counts as absent from these moments."""
    if not count(moments):
        return {}
    result = {}
    for name, column in moments.items():
        kind, _, tower = name.partition(".")
        if kind in ("features", "changes") and change.has_other_features:
            result[name] = rearranged(column, change.feature_places(), np.nan)
        elif kind in ("level", "lags") and change.has_other_features:
            result[name] = rearranged(column, change.channel_places, np.nan, axes=(1,))
        elif kind not in _INPUT_KINDS:
            result[name] = column
        elif change.tower_inputs.get(tower) in specs:
            result[f"{kind}.{change.tower_inputs[tower]}"] = column
    for name, spec in specs.items():
        if f"input.{name}" not in result:
            result |= without_inputs({name: spec}, count(moments))
    return result


def without_inputs(specs: Specs, rows: int) -> Moments:
    """The columns of towers whose sensors were absent."""
    moments: Moments = {}
    for name, spec in specs.items():
        moments[f"input.{name}"] = np.zeros((rows, *spec.input_shape), np.uint8)
        moments[f"present.{name}"] = np.zeros(rows, bool)
    return moments
