"""Tests of whether two sensors' estimates move together, which slow and periodic signals cannot win by chance.

Being unseen is not enough. Towers that were fitted to the recent past of unrelated signals go on agreeing for a
while, and a new model makes all estimates jump at once. So a test follows three rules:

1. One model embeds all of its points, and was trained before the first.
2. It compares *innovations*: what a sensor's own past does not predict of its next step.
3. The innovations must match better at the true alignment than at each shift, earlier and later, and by a margin.
   For independent stationary signals the true alignment ranks b or better with a probability of at most
   b / (SHIFT + 1), whatever their autocorrelation (the shift test of Harris, 2020).
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.runs import select
from coincide.fusion.stats.decimation import first_in_slots
from coincide.fusion.stats.innovations import prediction_errors
from coincide.fusion.values import Array, Tuples

ORDER = 6
"""Past steps from which the next is predicted."""
RIDGE = 1e-9
SHIFT = 16
COMPARED = 32
POINTS = 1 + ORDER + COMPARED + 2 * SHIFT
NEAR = 2
"""Shifts this small may still catch the true alignment's peak, so they do not count towards the background."""


class Embedder(Protocol):
    def embed(self, tuples: Tuples) -> Array: ...


class ShiftTestResult(NamedTuple):
    """Arrays of shape (sensors, sensors)."""

    held: Array
    """Whether the pair was present often enough."""
    rank: Array
    """Of the true alignment among all shifts: 1 is best, and ties count against it."""
    margin: Array
    """Its match, per the root mean square of the shifted ones."""


class ShiftTest:
    """Gathers evenly spaced points, from the first tuple that it is shown."""

    def __init__(self, model: Embedder, start_ns: int, spacing_ns: int, period_ns: int, shape: tuple[int, int]):
        self._model = model
        self._origin_ns = start_ns - period_ns // 2
        self._spacing_ns = spacing_ns
        self._last_slot = -1
        self._path = np.full((shape[0], POINTS, shape[1]), np.nan, np.float32)

    @property
    def half_done(self) -> bool:
        """Whether a test that starts now would compare other moments than this one."""
        return self._last_slot >= COMPARED - 1

    @property
    def complete(self) -> bool:
        return self._last_slot >= POINTS - 1

    def add(self, tuples: Tuples, rows: Array, estimates: Array, model: Embedder) -> None:
        """Takes those of `rows` that are due. `estimates` are the `model`'s, for all of `tuples`."""
        slots = (tuples.t_ns[rows] - self._origin_ns) // self._spacing_ns
        due = first_in_slots(slots, self._last_slot)
        due = due[slots[due] < POINTS]
        self._last_slot = int(slots[-1])
        if len(due):
            same = model is self._model
            self._path[:, slots[due]] = (
                estimates[:, rows[due]] if same else self._model.embed(select(tuples, rows[due]))
            )

    def outcome(self) -> ShiftTestResult:
        return judge(self._path)


def judge(path: Array) -> ShiftTestResult:
    """Holds a test on estimates of shape (sensors, POINTS, dims), NaN where absent."""
    directions, known = _innovation_directions(path)
    overlap = _by_shift(known[..., None].astype(np.float32))
    match = _by_shift(directions) / np.maximum(overlap, 1)
    background = match[..., np.abs(np.arange(-SHIFT, SHIFT + 1)) > NEAR]
    true = match[..., SHIFT]
    held = overlap.min(-1) >= COMPARED // 4
    rank = (match >= true[..., None]).sum(-1)
    margin = true / (np.sqrt((background**2).mean(-1)) + 1e-12)
    # Each pair was tried twice, with either sensor shifted. Taking the worse result keeps the bound.
    return ShiftTestResult(held & held.T, np.maximum(rank, rank.T), np.minimum(margin, margin.T))


def _innovation_directions(path: Array) -> tuple[Array, Array]:
    """The direction in which each step leaves a linear prediction from the steps before, and where there is one."""
    steps = np.diff(path.astype(np.float64), axis=1)
    known = np.isfinite(steps.sum(-1))
    runs = sliding_window_view(np.where(known[..., None], steps, 0), ORDER + 1, axis=1)
    errors = prediction_errors(runs.reshape(len(path), -1, ORDER + 1), RIDGE).reshape(runs.shape[:-1])
    errors *= known[:, ORDER:, None]
    directions = errors / (np.linalg.norm(errors, axis=-1, keepdims=True) + 1e-30)
    return directions.astype(np.float32), known[:, ORDER:]


def _by_shift(series: Array) -> Array:
    """Each sensor's middle stretch times each sensor's stretch at every shift: (sensors, sensors, shifts)."""
    sensors = len(series)
    stretches = sliding_window_view(series, COMPARED, axis=1).reshape(sensors, 2 * SHIFT + 1, -1)
    return (stretches[:, SHIFT] @ stretches.reshape(-1, stretches.shape[-1]).T).reshape(sensors, sensors, -1)
