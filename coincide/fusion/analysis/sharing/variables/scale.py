"""What every time scale does: gather points, learn from them in batches, and name what is proven."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.analysis.sharing.variables.model import EMBARGO_POINTS, TESTED_POINTS, Model, Points
from coincide.fusion.analysis.sharing.variables.proof import Proof
from coincide.fusion.rig.change import RigChange
from coincide.fusion.scoring.features import Layout
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stats.decimation import Decimator
from coincide.fusion.values import Array, Tuples

LEAST_SPACING_NS = 40_000_000
"""Between the points that are learned from. It bounds the work on a fast rig."""
MEMORY_POINTS = 100_000
SEARCHING_MEMORY_POINTS = 2_000
"""While a scale is not shared it forgets sooner, so that a long past does not hide a new relation."""

_LEAST_BATCH = 12
_GROWTH, _QUICK_GROWTH = 8, 2  # the points known, for each point of a batch
_QUICK_PERIOD_NS = 5_000_000  # so fast a rig has little time to spare, and points in plenty
_LEAST_CYCLE_NS = 80_000_000_000  # a scale that fills its largest batch sooner than this rests until then
OVERLAP = EMBARGO_POINTS + 1


class ScaleState(Struct, frozen=True):
    model: Model
    proof: Proof
    loadings: Array
    """(features, directions): each variable's correlation with the features at the scale's `span`."""
    shares: Array
    """(sensors, directions): how much each sensor carries each variable."""
    stride: int = 1
    """Points lie this many times their least spacing apart."""
    hidden: int = 0
    """How many of the named variables are no harmonics. Only the towers' scale counts them."""
    latest: Array | None = None
    """(points, 2, dims): the estimates that they are counted on."""
    pending: list[Array] = []
    """Points that wait for their batch."""


Projection = Callable[[Frames], Array]
"""Gives a scale's named variables for a run, of shape (variables, rows)."""


class VariableScale(ABC):
    def __init__(self, rows: int, span: int, layout: Layout, sets: tuple[str, ...], state: ScaleState) -> None:
        """`sets` are the sensors, or the towers, that its `shares` are of."""
        self.rows = rows
        self.span = span
        self.layout = layout
        self.sets = sets
        self._pending = [state.pending] if state.pending else []
        self._pending_count = len(state.pending[0]) if state.pending else 0
        self._decimator = Decimator()
        self._row_count = self._spacing_ns = self._period_ns = 0
        self._adopt(replace(state, pending=[]))

    @abstractmethod
    def projection(self, left_out: frozenset[str]) -> Projection:
        """It does without the sensors that are `left_out`, and never changes."""

    @abstractmethod
    def gather(self, frames: Frames, left_out: frozenset[str]) -> None:
        """Keeps the points that are due in a run."""

    @abstractmethod
    def remapped(self, change: RigChange) -> Self: ...

    @abstractmethod
    def _learned(self, batch: list[Array], is_proven: bool) -> ScaleState: ...

    def fit(self, is_proven: bool, is_last: bool) -> bool:
        """Learns from the batch if it is full, and says whether it was. Batches grow with the points that are known."""
        size = 1 if is_last else self._batch_size()
        if self._pending_count < size + OVERLAP:
            return False
        batch = self._batch()
        self._pending = [[part[-OVERLAP:].copy() for part in batch]]
        self._pending_count = OVERLAP
        rest_ns = _LEAST_CYCLE_NS - len(batch[0]) * self._spacing_ns
        if size == TESTED_POINTS and rest_ns > 0:  # Such a batch is a whole test, so it need not follow the last.
            self._pending = []
            self._pending_count = 0
            self._decimator.pause(rest_ns // self._period_ns)
        self._adopt(self._learned(batch, is_proven))
        return True

    def stored(self) -> ScaleState:
        return replace(self.state, pending=self._batch())

    def _adopt(self, state: ScaleState) -> None:
        self.state = state
        self.named = state.proof.named(state.model)
        self.names = [f"s{self.rows}_{number}" for number in state.proof.numbers[self.named]]

    def _batch(self) -> list[Array]:
        return [np.concatenate(parts) for parts in zip(*self._pending, strict=True)]

    def _sound(self, left_out: frozenset[str]) -> Array:
        return np.array([name not in left_out for name in self.sets], bool)

    def _batch_size(self) -> int:
        points = self.state.model.points
        is_quick = self._period_ns < _QUICK_PERIOD_NS and self._spacing_ns < 2 * LEAST_SPACING_NS
        return min(max(_LEAST_BATCH, points // (_QUICK_GROWTH if is_quick else _GROWTH)), TESTED_POINTS)

    def _due(self, rows: Array, tuples: Tuples, spacing_rows: int) -> Array:
        """Of those rows of a run, the first in each stretch of `spacing_rows`."""
        self._period_ns = tuples.period_ns
        self._spacing_ns = spacing_rows * tuples.period_ns
        due = self._decimator.take(self._row_count + rows, spacing_rows)
        self._row_count += len(tuples.t_ns)
        return due

    def _keep(self, *parts: Array) -> None:
        if len(parts[0]):
            self._pending.append(list(parts))
            self._pending_count += len(parts[0])

    def _advanced(self, points: Points, memory_points: float, is_proven: bool) -> tuple[Model, Proof]:
        state = self.state
        shared = state.proof.verdict == "shared"
        model = state.model.advanced(points, memory_points if shared else min(memory_points, SEARCHING_MEMORY_POINTS))
        return model, state.proof.revised(model, is_proven)


def least_spacing_rows(period_ns: int) -> int:
    return max(1, round(LEAST_SPACING_NS / max(period_ns, 1)))
