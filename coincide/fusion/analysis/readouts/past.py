"""What references and marks need of the tuples that have gone by: the history, the background, and their schema."""

import numpy as np
from msgspec import Struct

from coincide.config import RigConfig
from coincide.config.timing import FrontEndSettings
from coincide.fusion import runs
from coincide.fusion.analysis.readouts import background, moments
from coincide.fusion.analysis.readouts.background import Background
from coincide.fusion.analysis.readouts.history import History
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.schema import Columns, Schema, flattened
from coincide.fusion.scoring.features import Features, Layout
from coincide.fusion.values import InputSpec, Tuples

MOST_SENSORS_WITH_INPUTS = 64
"""The read-outs of a rig with more towers do without them."""


class PastState(Struct, frozen=True):
    schema: Schema | None = None
    history: Moments = {}
    background: Moments = {}
    tuples: int = 0
    period_ns: int = 0


class Past:
    """A rig without references keeps only a moment of each run, which is enough for marks."""

    def __init__(self, config: RigConfig, state: PastState) -> None:
        keys = set(FrontEndSettings.model_fields)
        self._front_ends = {
            tower: [name + config.sensors[name].model_dump_json(include=keys, exclude_defaults=True) for name in names]
            for tower, names in config.tower_members.items()
        }
        self._keeps_all = len(config.inputs) < len(config.sensors)
        self._keeps_inputs = self._keeps_all and len(self._front_ends) <= MOST_SENSORS_WITH_INPUTS
        self._limit_bytes = config.memory.bytes_for("history") // 2
        self.schema, self.tuples, self.period_ns = state.schema, state.tuples, state.period_ns
        self.history = History(state.history, self._limit_bytes)
        self.background = Background(state.background, self._limit_bytes)
        if saved := state.schema:  # another release may have other features
            self._adopt(saved.layout, saved.specs, saved.front_ends)

    @property
    def latest_ns(self) -> int | None:
        return int(self.history.rows["t_ns"][-1]) if self.history.rows else None

    def suits(self, tuples: Tuples, features: Features) -> bool:
        """False from a change of the rig until the next `add`. A sensor that is merely absent changes nothing."""
        if (schema := self.schema) is None or (schema.layout, schema.front_ends) != (features.layout, self._front_ends):
            return False
        return all(schema.specs.get(name) == batch.spec for name, batch in tuples.sensors.items())

    def add(self, tuples: Tuples, features: Features) -> None:
        if not self.suits(tuples, features):
            self._convert(tuples, features)
        assert self.schema is not None
        numbers = self.tuples + np.arange(len(tuples.t_ns))
        if self._keeps_all:
            rows = self.history.wanted(numbers)
        else:
            rows = len(numbers) - 1 - runs.presence(tuples, list(tuples.sensors)).sum(0)[::-1].argmax(keepdims=True)
        place = {"t_ns": tuples.t_ns[rows], "segment": np.full(len(rows), tuples.segment), "number": numbers[rows]}
        inputs = moments.inputs_of(tuples, rows, self.schema)
        self.history.add(place | inputs | {"features": flattened(features, rows)})
        self.background.add(features, self.tuples)
        self.tuples, self.period_ns = self.tuples + len(numbers), tuples.period_ns

    def _convert(self, tuples: Tuples, features: Features) -> None:
        old, layout = self.schema, features.layout
        specs = {name: spec for name, spec in old.specs.items() if name in layout.sensors} if old else {}
        specs |= {name: batch.spec for name, batch in tuples.sensors.items()}
        self._adopt(layout, specs, self._front_ends)

    def _adopt(self, layout: Layout, specs: dict[str, InputSpec], front_ends: dict[str, list[str]]) -> None:
        new = Schema(layout, Columns.of(layout), specs, front_ends, self._keeps_inputs)
        old, self.schema = self.schema, new
        if old and not new.equals(old):
            self.history = History(moments.converted(self.history.rows, old, new), self._limit_bytes)
            self.background = Background(background.converted(self.background.rows, old, new), self._limit_bytes)

    def state(self, *, has_marks: bool) -> PastState:
        """Most rigs have no use for it, and are spared its size."""
        if not (self._keeps_all or has_marks):
            return PastState(tuples=self.tuples)
        return PastState(self.schema, self.history.rows, self.background.rows, self.tuples, self.period_ns)
