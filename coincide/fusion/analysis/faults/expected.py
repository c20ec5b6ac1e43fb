"""The columns `expected.NAME` and `disagrees.NAME`: a robust regression, corrected by the towers where that helps."""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.curvature import Correction, of_the_others
from coincide.fusion.analysis.faults.readings.expectation import Expectation
from coincide.fusion.rig.schema import Schema
from coincide.fusion.values import Array

SOUND = 0
NAMED = 1
CHANGED = 2
"""The values of `disagrees.NAME`."""


class ExpectedValues(NamedTuple):
    """The Scorer's part. Tables of readings have the shape (points, channels)."""

    schema: Schema
    expectation: Expectation | None
    corrections: dict[str, Correction]
    sound: Array
    """The towers whose estimates may correct the straight lines."""
    named: frozenset[str] = frozenset()
    """The sensors that the alarm names."""
    changed: frozenset[str] = frozenset()
    """Those that have not been seen to come back, though the alarm may be over."""

    def columns(self, readings: Array, estimates: Array) -> dict[str, Array]:
        expected = self.straight(readings)
        if self.expectation and self.corrections:
            expected = self.expectation.corrected(expected, self._curves(estimates, expected.shape))
        expected = self.schema.as_read(expected)
        own_columns = {name: own for name, own in self.schema.readings.columns.items() if name in self.schema.active}
        columns = {f"expected.{name}": expected[:, own] for name, own in own_columns.items()}
        flags = [np.full(len(readings), flag, np.uint8) for flag in (SOUND, NAMED, CHANGED)]
        states = dict.fromkeys(self.changed, CHANGED) | dict.fromkeys(self.named, NAMED)
        return columns | {f"disagrees.{name}": flags[states.get(name, SOUND)] for name in self.schema.active}

    def straight(self, readings: Array) -> Array:
        """Each sensor's channels, from those of the other sensors."""
        if not self.expectation:
            return np.full(readings.shape, np.nan)
        layout = self.schema.readings
        expected = self.expectation.expected(readings)
        for name, columns in layout.columns.items():
            if layout.widths[name] > 1:
                expected[:, columns] = self.expectation.expected(readings, layout.mask([name]))[:, columns]
        return expected

    def completed(self, readings: Array) -> Array:
        """The readings, with expected values in place of those that are missing or at fault."""
        return self.expectation.completed(readings) if self.expectation else readings

    def _curves(self, estimates: Array, shape: tuple[int, ...]) -> Array:
        """What the other towers add to the straight lines."""
        curves = np.zeros(shape)
        others = dict(zip(self.schema.towers, of_the_others(estimates, self.sound), strict=True))
        for tower, correction in self.corrections.items():
            curves[:, self.schema.readings.places_of(self.schema.towers[tower])] = correction.of(others[tower])
        return curves
