"""Reduces any sensor's part in a tuple to a bounded number of channels, for the multi-scale features."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from coincide.fusion.alignment.images import is_image
from coincide.fusion.values import NS_PER_S, Array, InputSpec, SensorBatch

MAX_SENSOR_CHANNELS = 64
MAX_RIG_CHANNELS = 512
"""Shared evenly among the sensors, each of which gets one at least. Beyond a limit, neighbours are averaged."""
_MAX_CELLS_A_SIDE = 4


def channel_count(spec: InputSpec, sensors: int) -> int:
    """How many channels stand for a sensor, among that many which have several. A window gives two for each average."""
    per_average = 2 if spec.points else 1
    most = max(1, min(MAX_SENSOR_CHANNELS, MAX_RIG_CHANNELS // sensors) // per_average)
    if is_image(spec.shape):
        return per_average * min(math.isqrt(most), _MAX_CELLS_A_SIDE) ** 2
    return per_average * min(most, math.prod(spec.shape))


def channel_names(spec: InputSpec, channels: int, names: Sequence[str]) -> list[str]:
    """For a sensor with that many channels here. Its own `names` give way to numbers if they do not fit."""
    count = channels // (2 if spec.points else 1)
    size = math.prod(spec.shape)
    if is_image(spec.shape):
        labels = ["row {}, column {}".format(*np.add(divmod(cell, math.isqrt(count)), 1)) for cell in range(count)]
    else:
        groups = [(a, b - 1) for a, b in pairwise([*_group_starts(size, count).tolist(), size])]
        own = names if len(names) == size else range(size)
        labels = [str(own[a]) if a == b else f"{own[a]} to {own[b]}" for a, b in groups]
    return labels + [f"spread of {label}" for label in labels] if spec.points else labels


def _group_starts(size: int, groups: int) -> Array:
    return np.arange(groups) * size // groups


def channels(batch: SensorBatch, ends: Array, steps_ns: Array, width: int) -> Array:
    """`width` channels for each of `ends`. A window gives the means, then the spreads, of its last `steps_ns`."""
    spec = batch.spec
    if not spec.points:
        return _pooled(batch.samples.take(ends, 0), width)
    count = width // 2
    lengths = np.rint(steps_ns * (spec.grid_hz / NS_PER_S)).clip(1, spec.points).astype(np.intp)
    starts = ends + 1 - lengths
    first = int(starts.min())
    x = _pooled(batch.samples[first : ends.max() + 1], count).astype(np.float64)
    origin = np.nan_to_num(x[0])  # squares of a huge mean would drown the spread
    x -= origin
    # reduceat sums from each index to the next, so every other sum is one that is wanted.
    bounds = np.column_stack([starts, ends + 1]).ravel() - first
    both = np.zeros((len(x) + 1, 2 * count))
    both[:-1, :count] = x
    both[:-1, count:] = x * x
    moments = np.add.reduceat(both, bounds)[::2] / lengths[:, None]
    moments[:, count:] = np.sqrt(np.maximum(moments[:, count:] - moments[:, :count] ** 2, 0))
    moments[:, :count] += origin
    return moments


def _pooled(samples: Array, count: int) -> Array:
    """Pictures become a square grid of grey cells."""
    if is_image(samples.shape[1:]):
        side = math.isqrt(count)
        height = samples.shape[1] // side
        width = samples.shape[2] // side
        bands = samples[:, : side * height, : side * width].reshape(len(samples), side, height, -1)
        return bands.mean(2, dtype=np.float32).reshape(len(samples), count, -1).mean(2)
    flat = samples.reshape(len(samples), -1)
    if flat.shape[1] == count:
        return flat
    starts = _group_starts(flat.shape[1], count)
    return np.add.reduceat(flat, starts, axis=1, dtype=np.float64) / np.diff(starts, append=flat.shape[1])
