"""What every time scale does: gather points, learn from them in batches, and name what is proven."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.readouts.protocol import Embedded
from coincide.fusion.analysis.sharing.variables.model import EMBARGO_POINTS, TESTED_POINTS, Model, Points
from coincide.fusion.analysis.sharing.variables.proof import Proof
from coincide.fusion.scoring.features import Layout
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


class VariableScale(ABC):
    def __init__(self, rows: int, span: int, layout: Layout, state: ScaleState) -> None:
        self.rows, self.span, self.layout = rows, span, layout
        self._pending: list[list[Array]] = []
        self._pending_count = self._wait_rows = self._spacing_ns = self._period_ns = 0
        self.adopt(state)
        self.published = self.names
        """The names that rows have had. The status tells of no column that is not there yet."""

    def adopt(self, state: ScaleState) -> None:
        self.state, self.named = state, state.proof.named(state.model)
        self.names = [f"s{self.rows}_{number}" for number in state.proof.numbers[self.named]]
        self.columns = [f"variable.{name}" for name in self.names]

    @abstractmethod
    def values(self, run: Embedded, sound: Array) -> Array:
        """(named, rows). `sound` says which sensors may be used."""

    @abstractmethod
    def gather(self, run: Embedded, sound: Array) -> None:
        """Keeps the points that are due in a run."""

    @abstractmethod
    def _learned(self, state: ScaleState, batch: list[Array], is_proven: bool) -> ScaleState:
        """Changes nothing, so it may run on another thread."""

    def step(self, is_proven: bool, is_last: bool) -> Callable[[], ScaleState] | None:
        """Once a batch is full: what computes the next state. Batches grow with the points that are known."""
        size = 1 if is_last else self._batch_size()
        if self._pending_count < size + OVERLAP:
            return None
        batch = [np.concatenate(parts) for parts in zip(*self._pending, strict=True)]
        self._pending, self._pending_count = [[part[-OVERLAP:].copy() for part in batch]], OVERLAP
        rest_ns = _LEAST_CYCLE_NS - len(batch[0]) * self._spacing_ns
        if size == TESTED_POINTS and rest_ns > 0:  # such a batch is a whole test, so it need not follow the last
            self._pending, self._pending_count = [], 0
            self._wait_rows += rest_ns // self._period_ns
        return partial(self._learned, self.state, batch, is_proven)

    def _batch_size(self) -> int:
        points = self.state.model.points
        is_quick = self._period_ns < _QUICK_PERIOD_NS and self._spacing_ns < 2 * LEAST_SPACING_NS
        return min(max(_LEAST_BATCH, points // (_QUICK_GROWTH if is_quick else _GROWTH)), TESTED_POINTS)

    def _due(self, rows: Array, tuples: Tuples, spacing_rows: int) -> Array:
        """Of those rows of a run, the first in each stretch of `spacing_rows`."""
        length, self._period_ns = len(tuples.t_ns), tuples.period_ns
        self._spacing_ns = spacing_rows * tuples.period_ns
        if self._wait_rows >= length:
            self._wait_rows -= length
            return rows[:0]
        stretches = (rows - self._wait_rows) // spacing_rows
        due = (np.diff(stretches.clip(-1), prepend=-1) > 0).nonzero()[0]
        self._wait_rows += (int(stretches[-1] + 1) * spacing_rows if len(due) else 0) - length
        return due

    def _keep(self, *parts: Array) -> None:
        # Points are dropped only if learning has fallen far behind.
        if len(parts[0]) and self._pending_count < 4 * TESTED_POINTS:
            self._pending.append(list(parts))
            self._pending_count += len(parts[0])

    @staticmethod
    def _advanced(state: ScaleState, points: Points, memory_points: float, is_proven: bool) -> tuple[Model, Proof]:
        shared = state.proof.verdict == "shared"
        model = state.model.advanced(points, memory_points if shared else min(memory_points, SEARCHING_MEMORY_POINTS))
        return model, state.proof.revised(model, is_proven)


def least_spacing_rows(period_ns: int) -> int:
    return max(1, round(LEAST_SPACING_NS / max(period_ns, 1)))
