"""The columns of the files that replay and align write."""

import numpy as np

from coincide.adapters.results import Columns
from coincide.config import RigConfig
from coincide.fusion.values import Tuples


def no_tuples(config: RigConfig) -> Columns:
    return {f"t_ns.{name}": np.empty(0, np.int64) for name in sorted(config.sensors)}


def of_tuples(tuples: Tuples, config: RigConfig) -> Columns:
    """The stamps of the tuples that hold every sensor."""
    if len(tuples.sensors) < len(config.sensors):
        return no_tuples(config)
    complete = np.logical_and.reduce([track.present for track in tuples.sensors.values()])
    return {f"t_ns.{name}": track.t_ns[complete] for name, track in tuples.sensors.items()}
