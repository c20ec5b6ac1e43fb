"""What references and marks need of the tuples that have gone by: the history and the background."""

import numpy as np
from msgspec import Struct

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.background import Background
from coincide.fusion.analysis.readouts.feature_rows import flattened
from coincide.fusion.analysis.readouts.history import History
from coincide.fusion.analysis.readouts.moments import Moments, Specs
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames


class PastState(Struct, frozen=True):
    history: Moments = {}
    background: Moments = {}
    tuples: int = 0
    period_ns: int = 0


class Past:
    """A rig without references keeps only a moment of each run, which is enough for marks."""

    def __init__(self, config: RigConfig, schema: Schema, state: PastState) -> None:
        self.schema = schema
        self.tuples = state.tuples
        self.period_ns = state.period_ns
        self._keeps_all = len(config.inputs) < len(config.sensors)
        self._limit_bytes = config.memory.bytes_for("history") // 2
        self.history = History(state.history, self._limit_bytes)
        self.background = Background(state.background, self._limit_bytes)

    @property
    def latest_ns(self) -> int | None:
        return int(self.history.rows["t_ns"][-1]) if self.history.rows else None

    @property
    def input_specs(self) -> Specs:
        """Of the towers whose inputs are kept with each moment."""
        return self.schema.tower_specs if self._keeps_all else {}

    def add(self, frames: Frames) -> None:
        tuples = frames.tuples
        numbers = self.tuples + np.arange(len(tuples.t_ns))
        if self._keeps_all:
            rows = self.history.wanted(numbers)
        else:
            rows = len(numbers) - 1 - runs.presence(tuples, list(tuples.sensors)).sum(0)[::-1].argmax(keepdims=True)
        place = {"t_ns": tuples.t_ns[rows], "segment": np.full(len(rows), tuples.segment), "number": numbers[rows]}
        inputs = moments.inputs_of(tuples, rows, self.input_specs)
        self.history.add(place | inputs | {"features": flattened(frames.features, rows)})
        self.background.add(frames.features, self.tuples)
        self.tuples += len(numbers)
        self.period_ns = tuples.period_ns

    def remap(self, change: RigChange) -> None:
        self.schema = change.new
        self.history = History(moments.remapped(self.history.rows, change, self.input_specs), self._limit_bytes)
        self.background = Background(moments.remapped(self.background.rows, change, {}), self._limit_bytes)

    def state(self, *, has_marks: bool) -> PastState:
        """Most rigs have no use for it, and are spared its size."""
        if not (self._keeps_all or has_marks):
            return PastState(tuples=self.tuples)
        return PastState(self.history.rows, self.background.rows, self.tuples, self.period_ns)
