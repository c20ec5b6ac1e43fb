"""Makes one tower's input of many tags."""

import numpy as np

from coincide.fusion.analysis.faults.expected import ExpectedValues
from coincide.fusion.rig.schema import Schema
from coincide.fusion.values import Array, SensorBatch, Tuples


def tower_inputs(tuples: Tuples, readings: Array | None, schema: Schema, expected: ExpectedValues) -> Tuples:
    """The tuples by tower. `readings` are those of all their rows, and are needed only if the rig has bundles.

    Each tag is one channel of its bundle, and its expected value stands in while it is missing or at fault.
    """
    batches = {name: batch for name, batch in tuples.sensors.items() if name in schema.towers}
    if readings is not None and schema.bundles:
        unseen = np.full((len(readings), 1), np.nan)  # This last column is the one at -1.
        completed = np.hstack([expected.completed(readings), unseen])
        readings = np.hstack([readings, unseen])
        rows = np.arange(len(readings))
        for name, columns in schema.bundle_columns.items():
            ends = np.where(np.isnan(readings[:, columns]).all(1), -1, rows)
            batches[name] = SensorBatch(schema.tower_specs[name], completed[:, columns], ends, tuples.t_ns)
    return Tuples(tuples.t_ns, tuples.segment, tuples.period_ns, batches)
