"""The Scorer's part of one reference: its estimate, its interval, and the chance that it is beyond a limit."""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.readouts import calibration
from coincide.fusion.analysis.readouts.examples import Inputs
from coincide.fusion.analysis.readouts.soft_sensor import SoftSensor, TrackRecord
from coincide.fusion.values import Array

SUSPECT_HALF_WIDTH = 1.0
"""What is added to the interval, in standard deviations of all values, while no sensor can be trusted."""


class QuantityColumns(NamedTuple):
    name: str
    sensor: SoftSensor | None
    record: TrackRecord
    lower_limit: float | None
    upper_limit: float | None
    possible: tuple[float, float]
    """The lowest and the highest value that the quantity can have."""

    @property
    def channels(self) -> Array | None:
        return self.sensor.state.scaling.signals.channels if self.sensor else None

    def columns(self, inputs: Inputs | None, count: int, suspicion: float) -> dict[str, Array]:
        guess = low = high = np.full((count, len(self.record.factor)), np.nan)
        floor = np.array(-np.inf)
        if self.sensor and inputs:
            prediction = self.sensor.predict(inputs, self.record)
            guess, below, above = prediction.estimate
            extra = np.sqrt(suspicion) * SUSPECT_HALF_WIDTH * self.sensor.state.deviation
            low = guess - np.hypot(prediction.factor * below, extra)
            high = guess + np.hypot(prediction.factor * above, extra)
            floor = self.sensor.state.floor
        columns = {"readout": guess, "low": np.maximum(low, floor), "high": high}
        columns = {kind: column.clip(*self.possible) for kind, column in columns.items()}
        if self.lower_limit is not None or self.upper_limit is not None:
            columns["beyond"] = self._beyond(guess, low, high).astype(np.float32)
        return {f"{kind}.{self.name}": x[:, 0] if x.shape[1] == 1 else x for kind, x in columns.items()}

    def _beyond(self, guess: Array, low: Array, high: Array) -> Array:
        beyond = np.zeros(guess.shape)
        if self.lower_limit is not None:
            beyond += calibration.probability_below(self.lower_limit, guess, low, high)
        if self.upper_limit is not None:
            beyond += 1 - calibration.probability_below(self.upper_limit, guess, low, high)
        return beyond
