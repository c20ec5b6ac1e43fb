"""The columns of the file that align writes."""

import numpy as np

from coincide.adapters.results import Columns
from coincide.config import RigConfig
from coincide.fusion.values import Array, Tuples


def no_tuples(config: RigConfig, *, values: bool = False) -> Columns:
    columns: dict[str, Array] = {f"t_ns.{name}": np.empty(0, np.int64) for name in config.inputs}
    return columns | {f"data.{name}": np.empty(0, np.float32) for name in config.inputs if values}


def of_tuples(tuples: Tuples, config: RigConfig, *, values: bool = False) -> Columns:
    """The stamps of the tuples that hold every sensor, and their flattened samples. A window gives its last point."""
    if len(tuples.sensors) < len(config.inputs):
        return no_tuples(config, values=values)
    complete = np.logical_and.reduce([batch.present for batch in tuples.sensors.values()])
    columns: dict[str, Array] = {f"t_ns.{name}": batch.t_ns[complete] for name, batch in tuples.sensors.items()}
    if not values:
        return columns
    for name, batch in tuples.sensors.items():
        samples = batch.samples.reshape(len(batch.samples), -1) if batch.spec.shape else batch.samples
        columns[f"data.{name}"] = samples[batch.ends[complete]]
    return columns
