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
            values[index] = np.where(ends >= 0, flat[ends, np.arange(VALUES) * flat.shape[1] // VALUES], np.nan)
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
        steps = np.diff(joined, axis=1) ** 2
        self._recent = joined[:, -GLANCE_POINTS:]
        fresh = steps[:, -values.shape[1] :]
        variance = self._variance.mean + 1e-30
        sizes = (fresh / variance[:, None]).mean(2)
        moved = sizes > 0
        since = np.where(moved.any(1), moved[:, ::-1].argmax(1), 0)
        self.flat_lags = lags_each * since + ~moved.any(1) * (self.flat_lags + lags_each * (sizes == 0).sum(1))
        self._jumped = np.where(moved.any(1), sizes[np.arange(len(sizes)), -1 - since] > JUMP_SPREADS**2, self._jumped)

        offsets = values - self._mean.mean[:, None]
        squares, count = mean_and_count(offsets**2, axis=1)
        self.far = (squares > FAR_SPREADS**2 * variance).mean(1) > MIN_VALUE_SHARE
        is_small = mean_and_count(values**2, axis=1)[0] < ZERO_SHARE**2 * (self._mean.mean**2 + variance)
        self.near_zero = (is_small & (count > 0)).mean(1) > MIN_VALUE_SHARE
        median_steps = np.sort(steps, axis=1)[:, steps.shape[1] // 2]
        self.lively = (median_steps > LIVELY_SHARE * self._steps.mean / 2).mean(1) > MIN_VALUE_SHARE

        lags = lags_each * count * (moving & (self.flat_lags <= 1))[:, None]
        self._variance.add(np.minimum(squares, self._variance.ceiling), lags * (self._mean.age_lags > 0))
        self._mean.add(mean_and_count(values, axis=1)[0], lags)
        self._steps.add(np.minimum(mean_and_count(fresh, axis=1)[0], self._steps.ceiling), lags)
        self._repeats.add((sizes == 0).mean(1), lags_each * count[:, 0] * moving)

    def tables(self) -> dict[str, Array]:
        averages = {
            "level": self._mean,
            "level_variance": self._variance,
            "steps": self._steps,
            "repeats": self._repeats,
        }
        return {key: table for name, average in averages.items() for key, table in average.tables(name).items()}
