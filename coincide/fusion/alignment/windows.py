"""Resamples a sensor onto a regular grid, from which windows are cut as views.

1. Samples are interpolated at about their own rate, filtered, and only then thinned, so that nothing aliases.
2. A window ends at the last grid point that needs no sample from after the tuple's time.
3. A long gap ends the grid, and a new one starts at the next sample. No window spans the two.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from coincide.config.timing import FrontEndSettings
from coincide.fusion.alignment.filters import Filter
from coincide.fusion.stats.columns import ColumnBuffer
from coincide.fusion.values import NS_PER_S, Array, InputSpec, SensorBatch, Stamps, to_ns

MAX_POINTS = 2048
MAX_VALUES = 1 << 20
"""In one window. This is what limits windows of pictures."""

MAX_BRIDGED = 4096
"""By default no more missing samples than this are made up, however long the window."""

_ON_GRID = 0.05  # a stamp this near to a grid point, in steps, is taken to be on it


def choose_grid_hz(window_s: float, rate_hz: float, values_per_sample: int) -> float:
    """The sensor's rate, divided by the least whole number that keeps a window within its limits."""
    max_points = max(2, min(MAX_POINTS, MAX_VALUES // max(1, values_per_sample)))
    return rate_hz / math.ceil(window_s * rate_hz / max_points)


class WindowResampler:
    """One sensor's windows. Times are the sensor's own."""

    def __init__(self, settings: FrontEndSettings, spec: InputSpec, period_ns: int, first: int = 0) -> None:
        self.spec = spec
        self.period_ns = period_ns
        self.count = first
        """The running number of the next grid point."""
        self.gaps = 0
        window_ns = to_ns(settings.window_s or 0)
        usual_gap_ns = min(max(window_ns // 10, 4 * period_ns), window_ns, MAX_BRIDGED * period_ns)
        self.max_gap_ns = to_ns(settings.max_gap_s or 0) or usual_gap_ns
        excess = NS_PER_S / period_ns / spec.grid_hz
        is_nearly_whole = abs(round(excess) / excess - 1) < 0.1
        self._thinning = max(1, round(excess) if is_nearly_whole else math.ceil(excess))
        self._filter = Filter(settings, spec.grid_hz * self._thinning, self._thinning)
        self._points = ColumnBuffer(np.empty((0, *spec.shape), np.uint8))
        self._last: tuple[Stamps, Array] | None = None
        self._last_end = -1
        self._origin_ns = self._origin_count = self._steps = 0

    def cut(self, times_ns: Stamps, t_ns: Stamps, samples: Array) -> SensorBatch | None:
        """Takes in the samples up to the last of those times, and gives the windows that end at them."""
        known_ns = [self._last[0]] if self._last else []
        ends = [np.array([self._last_end])] if self._last else []
        if len(t_ns):
            known_ns.append(t_ns)
            ends += self._extend(t_ns, samples)
        if not ends:
            return None
        stamps_ns = np.concatenate(known_ns)
        numbers = np.concatenate(ends)
        self._last_end = int(numbers[-1])
        latest = stamps_ns.searchsorted(times_ns, "right") - 1
        stamps_ns = stamps_ns[latest]
        numbers = numbers[latest]
        present = (latest >= 0) & (numbers >= 0) & (times_ns - stamps_ns <= self.max_gap_ns)

        points = self._points.rows
        batch = None
        if present.any():
            first = int(numbers[present][0]) - self.spec.points + 1
            used = points[first - (self.count - len(points)) :]
            batch = SensorBatch(self.spec, used, np.where(present, numbers - first, -1), stamps_ns, first)
        self._points.keep_last(min(len(points), self.spec.points))
        return batch

    def _extend(self, t_ns: Stamps, samples: Array) -> list[NDArray[np.intp]]:
        """For each sample, the running number of the last point that it completes; -1 until a window is full."""
        gaps = np.flatnonzero(t_ns[1:] - t_ns[:-1] > self.max_gap_ns) + 1
        return [self._resample(t_ns[a:b], samples[a:b]) for a, b in pairwise([0, *gaps.tolist(), len(t_ns)])]

    def _resample(self, t_ns: Stamps, samples: Array) -> NDArray[np.intp]:
        new = len(t_ns)
        if self._last and t_ns[0] - self._last[0][0] <= self.max_gap_ns:
            t_ns = np.concatenate([self._last[0], t_ns])
            samples = np.concatenate([self._last[1], samples])
        else:
            self._origin_ns = int(t_ns[0])
            self._origin_count = self.count
            self._steps = 0
            self._filter.restart()
            self.gaps += self._last is not None
        self._last = t_ns[-1:], samples[-1:]

        places = (t_ns - self._origin_ns) * (self._filter.rate_hz / NS_PER_S)
        whole = np.rint(places)
        places = np.where(np.abs(places - whole) < _ON_GRID, whole, places)
        steps = np.arange(self._steps, int(places[-1]) + 1)
        fine = self._filter(_interpolate(steps, places, samples))
        points = fine[-self._steps % self._thinning :: self._thinning]
        if samples.dtype == np.uint8:
            points = np.rint(points).clip(0, 255).astype(np.uint8)
        self._points.append(points)
        self._steps += len(steps)
        self.count += len(points)

        completed = places[-new:].astype(np.intp) // self._thinning
        return np.where(completed >= self.spec.points - 1, self._origin_count + completed, -1)


def _interpolate(steps: Array, places: Array, samples: Array) -> Array:
    right = places.searchsorted(steps)
    beyond = places[right] - steps
    values = samples[right].astype(np.promote_types(samples.dtype, np.float32), copy=False)
    if beyond.any():
        left = np.maximum(right - 1, 0)
        weights = (beyond / np.maximum(places[right] - places[left], _ON_GRID)).astype(np.float32)
        values += (samples[left] - values) * weights.reshape(-1, *[1] * (samples.ndim - 1))
    return values
