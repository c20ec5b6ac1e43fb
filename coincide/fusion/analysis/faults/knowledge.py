"""What the engineer has said in the config, laid out by the columns of the readings."""

from typing import NamedTuple, Self

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.analysis.faults.readings.channels import Declared
from coincide.fusion.analysis.kinds import Kind
from coincide.fusion.rig.schema import Schema
from coincide.fusion.values import Array, to_ns


class Calendar(NamedTuple):
    """When the plant runs, and when it may be learned."""

    running_column: int | None
    running_above: float
    running_sign: float
    """Of the running tag's calibration."""
    unlearned_ns: Array
    """Of shape (spans, 2)."""

    @classmethod
    def of(cls, config: RigConfig, schema: Schema) -> Self:
        settings = config.alarm
        spans = [(to_ns(start_s), to_ns(end_s)) for start_s, end_s in settings.unlearned_spans_s]
        unlearned_ns = np.array(spans, np.int64).reshape(-1, 2)
        # A row whose window reaches back into a span belongs to it.
        unlearned_ns[:, 1] += to_ns(config.longest_window_s)
        columns = schema.readings.columns.get(settings.running or "")
        if not columns:
            return cls(None, 0.0, 1.0, unlearned_ns)
        gain, offset = (float(each[columns.start]) for each in schema.gains_and_offsets)
        return cls(columns.start, gain * settings.running_above + offset, float(np.sign(gain)), unlearned_ns)

    def is_stopped(self, readings: Array) -> Array:
        """For each point. While the running tag is silent, the plant is taken to run, so that the alarm stays on."""
        if self.running_column is None:
            return np.zeros(len(readings), bool)
        return self.running_sign * (readings[:, self.running_column] - self.running_above) <= 0

    def is_unlearned(self, t_ns: Array) -> Array:
        starts, ends = self.unlearned_ns.T
        return ((t_ns[:, None] >= starts) & (t_ns[:, None] <= ends)).any(1)


def declared_channels(config: RigConfig, schema: Schema, *, is_fast: bool) -> Declared:
    layout = schema.readings
    kinds: list[Kind | None] = [None] * layout.count
    ends = np.full((2, layout.count), np.nan)
    tolerance = np.full(layout.count, np.nan)
    accusable = np.zeros(layout.count, bool)
    needs_witness = np.full(layout.count, is_fast)
    for name, columns in layout.columns.items():
        sensor = config.sensors.get(name)
        if sensor:
            kinds[columns] = [Kind(sensor.kind) if sensor.kind else None] * layout.widths[name]
            ends[:, columns] = np.reshape(sensor.range or (np.nan, np.nan), (2, 1))
            tolerance[columns] = sensor.tolerance or np.nan
            accusable[columns] = not sensor.explains_only
            needs_witness[columns] |= bool(sensor.window_s)
    gains, offsets = schema.gains_and_offsets
    low, high = np.sort(gains * ends + offsets, axis=0)
    return Declared(layout.owners, tuple(kinds), low, high, np.abs(gains) * tolerance, accusable, needs_witness)
