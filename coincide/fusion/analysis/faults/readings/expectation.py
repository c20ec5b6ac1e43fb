"""What each channel should read, by a regression that leaves out whatever is far from its own expected value.

The input is any rows of readings. A fault is named only at its third point, but it is left out from its first, so it
never spoils the expected values of its neighbours.
"""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.analysis.faults.readings.channels import Coding
from coincide.fusion.analysis.faults.readings.regression import Regression
from coincide.fusion.analysis.faults.readings.watch import Watch
from coincide.fusion.analysis.kinds import Kind
from coincide.fusion.values import Array

OUTLYING_ERRORS = 4.5
"""A reading so many usual errors from its expected value is no witness in its row."""
MAX_OUTLIERS = 3
"""In one row. With more, the plant has changed, and every reading counts."""
MAX_WITNESS_SCALES = 30
"""A channel that has hardly moved so far has weights that are only noise. It is no witness when it goes this far."""
MAX_EXTRAPOLATED_RANGES = 2
"""An expected value lies no further outside its channel's range, unless the channel's own sound reading does."""


class Expectation(NamedTuple):
    """It never changes. Tables have the shape (rows, channels), and the rows need not be consecutive."""

    regression: Regression
    coding: Coding
    limits: Array
    """The score beyond which each channel is an outlier."""
    accused: Array
    unknown: Array
    """The channels that have no expected value: those not yet learned, and totals, which one row does not determine."""
    low: Array
    high: Array
    """The bounds of the expected values."""

    @classmethod
    def of(cls, watch: Watch) -> Self | None:
        baseline = watch.baseline
        if not baseline:
            return None
        habits = baseline.habits
        has_range = habits.is_mature | (habits.counts > 0)
        margin = np.where(has_range, MAX_EXTRAPOLATED_RANGES * (habits.high - habits.low), np.inf)
        return cls(
            baseline.regression._replace(mean=baseline.centre),
            watch.coding,
            np.where(baseline.calibrated & baseline.accusable, OUTLYING_ERRORS * baseline.inflation, np.inf),
            watch.accused,
            ~baseline.known | watch.coding.of_kind(Kind.TOTAL),
            habits.low - margin,
            habits.high + margin,
        )

    def uncut(self, readings: Array) -> Array:
        """With each angle near its usual direction, and without the channels that are `unknown`."""
        levels = np.where(self.unknown, np.nan, readings)
        for channel, (circle, centre) in self.coding.angles.items():
            levels[:, channel] = circle.around(levels[:, channel], centre)
        return levels

    def expected(self, readings: Array, left_out: Array | bool = False) -> Array:
        """Each channel from the others that are sound and not `left_out`."""
        levels = self.uncut(readings)
        absent = np.isnan(levels) | self.accused | left_out | self._far_alone(levels)
        prediction = self.regression.predict(levels, absent)
        expected = prediction.expected
        rows = np.arange(len(levels))
        for _ in range(MAX_OUTLIERS + 1):
            scores = np.abs(prediction.scores) * ~absent[rows]
            is_outlying = (scores > self.limits).any(1)
            expected[rows[~is_outlying]] = prediction.expected[~is_outlying]
            rows = rows[is_outlying]
            if not len(rows):
                break
            absent[rows, scores[is_outlying].argmax(1)] = True
            prediction = self.regression.predict(levels[rows], absent[rows])
        return self._as_readings(expected, levels)

    def corrected(self, expected: Array, corrections: Array) -> Array:
        """No correction takes a value out of its bounds, since towers run far astray in a state that is new to them."""
        return np.clip(expected + corrections, np.fmin(self.low, expected), np.fmax(self.high, expected))

    def completed(self, readings: Array) -> Array:
        """The readings, with expected values in place of those that are missing or at fault."""
        is_lacking = (np.isnan(readings) | self.accused) & ~self.unknown
        if not is_lacking.any():
            return readings
        levels = self.uncut(readings)
        expected = self.regression.predict(levels, self.accused | self._far_alone(levels)).expected
        return np.where(is_lacking, self._as_readings(expected, levels), readings)

    def _far_alone(self, levels: Array) -> Array:
        """If most channels have gone far, the plant has, and they are each other's only witnesses."""
        is_far = np.abs(levels - self.regression.mean) > MAX_WITNESS_SCALES * self.regression.scale
        return is_far & (is_far.mean(1, keepdims=True) < 0.5)

    def _as_readings(self, expected: Array, own: Array) -> Array:
        sound = np.where(self.accused, np.nan, own)
        levels = np.clip(expected, np.fmin(self.low, sound), np.fmax(self.high, sound))
        for channel, (circle, _) in self.coding.angles.items():
            levels[:, channel] = circle.wrapped(levels[:, channel])
        return np.where(self.unknown, np.nan, levels)
