"""Why an estimate may stand still although the machine does not, judged from a few of each sensor's raw values."""

from collections.abc import Sequence

import numpy as np

from coincide.fusion.stats.average import Average, mean_and_count
from coincide.fusion.values import Array, Tuples

VALUES = 16
MEMORY_LAGS = 300
GLANCE_POINTS = 16
FAR_SPREADS = 4
ZERO_SHARE = 0.1
"""Of a value's usual root mean square."""
LIVELY_SHARE = 0.1
JUMP_SPREADS = 0.5
MIN_VALUE_SHARE = 0.25
"""A sensor is far, or lively, if more than this share of its values are."""


def sampled(tuples: Tuples, sensors: Sequence[str], rows: Array) -> Array:
    """Evenly spread values of each sensor's latest sample, (sensors, rows, VALUES). NaN where it is absent."""
    values = np.full((len(sensors), len(rows), VALUES), np.nan)
    for index, name in enumerate(sensors):
        batch = tuples.sensors.get(name)
        if batch and len(batch.samples):
            flat = batch.samples.reshape(len(batch.samples), -1)
            ends = batch.ends[rows, None]
            columns = np.arange(VALUES) * flat.shape[1] // VALUES
            values[index] = np.where(ends >= 0, flat[ends, columns], np.nan)
    return values


class Levels:
    def __init__(self, sensors: int) -> None:
        self._mean = Average((sensors, VALUES), MEMORY_LAGS)
        self._variance = Average((sensors, VALUES), MEMORY_LAGS)
        self._steps = Average((sensors, VALUES), MEMORY_LAGS)
        """Squared, from one point to the next."""
        self._repeats = Average((sensors,), MEMORY_LAGS)
        self._recent = np.full((sensors, GLANCE_POINTS, VALUES), np.nan)
        self._jumped = np.zeros(sensors, bool)
        self.flat_lags = np.zeros(sensors)
        """For how long each sensor has read exactly the same."""
        self.lively = np.zeros(sensors, bool)
        """Its readings move about as much as usual."""
        self.far = np.zeros(sensors, bool)
        """They are so far from their usual level that a tower may see only its limits."""
        self.near_zero = np.zeros(sensors, bool)

    @property
    def dropped_out(self) -> Array:
        """The sensors that hardly ever repeat a reading, and have jumped to one that they now keep to."""
        return self._jumped & (self.flat_lags > 1) & (self._repeats.mean < 0.5)

    def add(self, values: Array, lags_each: float, moving: Array) -> None:
        """What is usual is learned of the `moving` sensors only."""
        joined = np.concatenate([self._recent, values], axis=1)
        self._recent = joined[:, -GLANCE_POINTS:]
        squared_steps = np.diff(joined, axis=1) ** 2
        new_steps = squared_steps[:, -values.shape[1] :]
        variance = self._variance.mean + 1e-30
        step_sizes = (new_steps / variance[:, None]).mean(2)
        self._note_flat(step_sizes, lags_each)

        squared_offset, count = mean_and_count((values - self._mean.mean[:, None]) ** 2, axis=1)
        mean_square, _ = mean_and_count(values**2, axis=1)
        is_small = mean_square < ZERO_SHARE**2 * (self._mean.mean**2 + variance)
        median_step = np.sort(squared_steps, axis=1)[:, squared_steps.shape[1] // 2]
        self.far = _holds_for_sensor(squared_offset > FAR_SPREADS**2 * variance)
        self.near_zero = _holds_for_sensor(is_small & (count > 0))
        self.lively = _holds_for_sensor(median_step > LIVELY_SHARE * self._steps.mean / 2)

        is_learned = moving & (self.flat_lags <= 1)
        lags = lags_each * count * is_learned[:, None]
        self._variance.add(np.minimum(squared_offset, self._variance.ceiling), lags * (self._mean.age_lags > 0))
        self._mean.add(mean_and_count(values, axis=1)[0], lags)
        self._steps.add(np.minimum(mean_and_count(new_steps, axis=1)[0], self._steps.ceiling), lags)
        self._repeats.add((step_sizes == 0).mean(1), lags_each * count[:, 0] * moving)

    def tables(self) -> dict[str, Array]:
        averages = {
            "level": self._mean,
            "level_variance": self._variance,
            "steps": self._steps,
            "repeats": self._repeats,
        }
        return {key: table for name, average in averages.items() for key, table in average.tables(name).items()}

    def _note_flat(self, step_sizes: Array, lags_each: float) -> None:
        """`step_sizes` are (sensors, points): squared, per the usual variance, and NaN where a sensor is absent."""
        is_step = step_sizes > 0
        has_moved = is_step.any(1)
        points_since = is_step[:, ::-1].argmax(1)
        still_flat_lags = self.flat_lags + lags_each * (step_sizes == 0).sum(1)
        self.flat_lags = np.where(has_moved, lags_each * points_since, still_flat_lags)

        last_step = step_sizes[np.arange(len(step_sizes)), -1 - points_since]
        self._jumped = np.where(has_moved, last_step > JUMP_SPREADS**2, self._jumped)


def _holds_for_sensor(by_value: Array) -> Array:
    return by_value.mean(1) > MIN_VALUE_SHARE
