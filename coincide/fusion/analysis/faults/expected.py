"""What each channel should read: the baseline's straight lines, corrected by the towers where that helps."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.faults.baseline import Fit
from coincide.fusion.analysis.faults.curvature import Correction, of_the_others
from coincide.fusion.rig.schema import Schema
from coincide.fusion.values import Array


class ExpectedValues(NamedTuple):
    """The Scorer's part. Tables of readings have the shape (points, channels)."""

    schema: Schema
    fit: Fit | None
    centre: Array
    """The channels' means, drawn towards those of the latest points."""
    left_out: Array
    """The channels that are at fault, and so tell nothing of the others."""
    unlearned: Array
    corrections: dict[str, Correction]
    sound: Array
    """The towers whose estimates may correct the straight lines."""

    def columns(self, readings: Array, estimates: Array) -> dict[str, Array]:
        expected = self.straight(readings)
        if self.corrections:
            others = dict(zip(self.schema.towers, of_the_others(estimates, self.sound), strict=True))
            for tower, correction in self.corrections.items():
                expected[:, self.schema.readings.places_of(self.schema.towers[tower])] += correction.of(others[tower])
        expected = self.schema.as_read(expected)
        columns = self.schema.readings.columns
        return {f"expected.{name}": expected[:, own] for name, own in columns.items() if name in self.schema.active}

    def straight(self, readings: Array) -> Array:
        """Each sensor's channels, from those of the other sensors."""
        layout = self.schema.readings
        expected = self.without(readings, self.left_out)
        for name, columns in layout.columns.items():
            if layout.widths[name] > 1:
                expected[:, columns] = self.without(readings, self.left_out | layout.mask([name]))[:, columns]
        return expected

    def without(self, readings: Array, left_out: Array) -> Array:
        """Plants foul and are washed, so the latest residuals are taken to go on, up to one spread."""
        if not self.fit:
            return np.full(readings.shape, np.nan)
        lasting = self.fit.regression.predict(readings, left_out | self.unlearned)
        lately = replace(self.fit.regression, mean=self.centre).predict(readings, left_out | self.unlearned)
        reach = lasting.spread * self.fit.vouches(lasting)
        expected = lasting.expected + np.clip(lately.expected - lasting.expected, -reach, reach)
        return np.where(self.unlearned, np.nan, expected)

    def completed(self, readings: Array) -> Array:
        """The readings, with expected values in place of those that are missing or at fault."""
        if not self.fit:
            return readings
        return np.where(self.unlearned, readings, self.fit.regression.completed(readings, self.left_out))
