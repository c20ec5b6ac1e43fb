"""What every time scale does: gather points, learn from them in batches, and name what is proven."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import asdict, replace

from coincide.fusion.analysis.sharing.variables.model import EMBARGO_POINTS, TESTED_POINTS, CcaModel, FeaturePoints
from coincide.fusion.analysis.sharing.variables.proof import Proof
from coincide.fusion.rig.change import RigChange
from coincide.fusion.scoring.features import Layout
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stats.decimation import Decimator
from coincide.fusion.stored.variables import ScaleState
from coincide.fusion.values import Array

MIN_SPACING_NS = 40_000_000
"""Between the points that are learned from. It bounds the work on a fast rig."""
MEMORY_POINTS = 100_000
SEARCHING_MEMORY_POINTS = 2_000
"""While a scale is not shared it forgets sooner, so that a long past does not hide a new relation."""

MIN_SEEN_SHARE = 0.15
"""Of the largest share in a variable. Among tags, a sensor that has less correlates with it by under 0.4."""

MIN_BATCH_POINTS = 12
GROWTH = 8
"""The points that are known, for each point of a batch."""
SPARING_GROWTH = 2
"""The same where a fit can wait. Larger batches save time, since a fit costs the same however few its new points."""
MAX_FAST_PERIOD_NS = 5_000_000
"""So fast a rig has little time to spare, and points in plenty."""
MIN_CYCLE_NS = 80_000_000_000
"""A scale that fills its largest batch sooner than this rests until then."""
OVERLAP = EMBARGO_POINTS + 1
"""Each batch begins with so many points of the one before: those under embargo, and one for the first step."""


Projection = Callable[[Frames], Array]
"""Gives a scale's named variables for a run, of shape (variables, rows)."""


class RigStanding(NamedTuple):
    is_proven: bool
    """Whether any test has ever shown that the sensors are related."""
    is_shared: bool
    """Whether that is the verdict now."""
    shows_timing: Array
    """For each sensor, whether uneven timing shows in it at some scale."""

    @property
    def may_prove(self) -> bool:
        """A direction mixes all sensors, so it proves nothing if two of them show the timing."""
        return bool(self.shows_timing.sum() < 2)


class VariableScale(ABC):
    def __init__(self, rows: int, span: int, layout: Layout, sets: tuple[str, ...], state: ScaleState) -> None:
        """`rows` is the scale's length, and `span` that of the features which it is made from.

        `sets` are the sensors, or the towers, that its `shares` are of.
        """
        self.rows = rows
        self.span = span
        self.layout = layout
        self.sets = sets
        self._pending_count = len(state.pending[0]) if state.pending else 0
        pending_ns = np.arange(self._pending_count) if state.pending_ns is None else state.pending_ns
        self._pending = [[*state.pending, pending_ns]] if state.pending else []
        """Samples, each followed by its times."""
        self._decimator = Decimator()
        self._row_count = 0
        self._spacing_ns = 0
        self._period_ns = 0
        self._whole_spacing_rows: int | None = None
        self.cross_validated: CcaModel | None = None
        """The model of a whole recording with all its unseen points, of which the state keeps only the latest."""
        self._adopt(replace(state, pending=[], pending_ns=None))

    @abstractmethod
    def projection(self, left_out: frozenset[str]) -> Projection:
        """It does without the sensors that are `left_out`, and never changes."""

    @abstractmethod
    def updates(self, frames: Frames) -> Array:
        """The rows of a run at which it has a new point."""

    @abstractmethod
    def sample(self, frames: Frames, rows: Array, left_out: frozenset[str]) -> list[Array]:
        """Its points at those rows of a run. Each array has a row for each."""

    @abstractmethod
    def variables(self, sample: list[Array]) -> Array:
        """The named ones, of shape (variables, points)."""

    @abstractmethod
    def fit_whole(self, sample: list[Array], spacing_rows: int, is_proven: bool, p_value: float) -> None:
        """Learns from a whole recording. `p_value` is that of the recording's test at this scale."""

    @abstractmethod
    def _present(self, sample: list[Array]) -> Array:
        """Of shape (points, sets)."""

    @abstractmethod
    def remapped(self, change: RigChange) -> Self: ...

    @abstractmethod
    def _learned(self, batch: list[Array], rig: RigStanding) -> ScaleState: ...

    def fundamental(self) -> list[str]:
        """The names of the variables that are not known to be functions of those before them."""
        return self.names

    def clearer_than(self, direction: int) -> Array:
        """The directions of which that one may hold traces."""
        return np.flatnonzero(self.proof.strengths > self.proof.strengths[direction])

    def observe(self, frames: Frames) -> bool:
        """It is shown every run, even while nothing is learned. Says whether its projection is out of date."""
        return False

    def gather(self, frames: Frames, left_out: frozenset[str]) -> None:
        """Keeps the points that are due in a run."""
        self._period_ns = frames.tuples.period_ns
        self._whole_spacing_rows = None
        self.cross_validated = None
        spacing_rows = self.spacing_rows(self._period_ns)
        self._spacing_ns = spacing_rows * self._period_ns
        rows = self.updates(frames)
        rows = rows[self._decimator.take(self._row_count + rows, spacing_rows)]
        self._row_count += frames.features.length
        if not len(rows):
            return
        sample = self.paired([*self.sample(frames, rows, left_out), frames.tuples.t_ns[rows]])
        if len(sample[0]):
            self._pending.append(sample)
            self._pending_count += len(sample[0])

    def paired(self, sample: list[Array]) -> list[Array]:
        """The points with two sets or more."""
        if not sample:
            return []
        is_paired = self._present(sample).sum(1) > 1
        return [part[is_paired] for part in sample]

    def spacing_rows(self, period_ns: int) -> int:
        """Between its points."""
        return self._whole_spacing_rows or max(self.rows // 2, self.state.stride * least_spacing_rows(period_ns))

    def seen_by(self, direction: int) -> list[str]:
        """The sensors that carry a fair part of that variable, and at least the two that carry most."""
        shares = self.state.shares[:, direction]
        second_largest = np.sort(shares)[-2:][0]
        least = min(self._least_seen_share(direction) * shares.max(), second_largest)
        return [name for name, share in zip(self.sets, shares, strict=True) if share >= least]

    def levels(self, features: Array) -> Array:
        """Each channel's level, without its trends and bands. `features` is (points, features)."""
        return features[:, :: self.layout.terms(self.span).count]

    def name_first(self) -> None:
        self._adopt(replace(self.state, proof=self.proof.with_first_named(self.model)))

    def fit(self, rig: RigStanding, is_last: bool) -> bool:
        """Learns from the batch if it is full, and says whether it was. Batches grow with the points that are known."""
        size = 1 if is_last else self._batch_size(rig)
        if self._pending_count < size + OVERLAP:
            return False
        batch = self._batch()
        self._pending = [[part[-OVERLAP:].copy() for part in batch]]
        self._pending_count = OVERLAP
        rest_ns = MIN_CYCLE_NS - len(batch[0]) * self._spacing_ns
        if size == TESTED_POINTS and rest_ns > 0:  # Such a batch is a whole test, so it need not follow the last.
            self._pending = []
            self._pending_count = 0
            self._decimator.pause(rest_ns // self._period_ns)
        self._adopt(self._learned(batch, rig))
        return True

    def stored(self) -> ScaleState:
        batch = self._batch()
        return replace(self.state, pending=batch[:-1], pending_ns=batch[-1] if batch else None)

    def _adopt(self, state: ScaleState) -> None:
        self.state = state
        self.model = CcaModel(**asdict(state.model))
        self.proof = Proof(**asdict(state.proof))
        self.named = self.proof.named(self.model)
        self.names = [f"s{self.rows}_{number}" for number in state.proof.numbers[self.named]]

    def _least_seen_share(self, direction: int) -> float:
        return MIN_SEEN_SHARE

    def _batch(self) -> list[Array]:
        return [np.concatenate(parts) for parts in zip(*self._pending, strict=True)]

    def _sound(self, left_out: frozenset[str]) -> Array:
        return np.array([name not in left_out for name in self.sets], bool)

    def _batch_size(self, rig: RigStanding) -> int:
        is_fast = self._period_ns < MAX_FAST_PERIOD_NS and self._spacing_ns < 2 * MIN_SPACING_NS
        growth = SPARING_GROWTH if is_fast or (rig.is_shared and self._is_steady) else GROWTH
        return min(max(MIN_BATCH_POINTS, self.state.model.points // growth), TESTED_POINTS)

    @property
    def _is_steady(self) -> bool:
        """Whether a fit to older points would do nearly as well."""
        return self.model.points >= 2 * TESTED_POINTS

    def _advanced(self, points: FeaturePoints, memory_points: float) -> CcaModel:
        is_shared = self.proof.verdict == "shared"
        return self.model.advanced(points, memory_points if is_shared else min(memory_points, SEARCHING_MEMORY_POINTS))


def least_spacing_rows(period_ns: int) -> int:
    return max(1, round(MIN_SPACING_NS / max(period_ns, 1)))
