"""The part of the Analyzer that finds the shared variables of every time scale."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct

from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.sharing.variables.feature_scale import FeatureScale
from coincide.fusion.analysis.sharing.variables.scale import Projection, ScaleState, VariableScale
from coincide.fusion.analysis.sharing.variables.status import ScaleStatus, VariablesStatus, VariableStatus, describe
from coincide.fusion.analysis.sharing.variables.tower_scale import TowerScale
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.feature_channels import channel_names
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.values import NS_PER_S, Array, InputSpec


class VariablesState(Struct, frozen=True):
    space: str
    period_ns: int
    scales: list[ScaleState]
    """The towers', then one for each span."""


class VariableColumns(NamedTuple):
    """The Scorer's part: for each scale that has variables, their columns and how to compute them."""

    projections: list[tuple[list[str], Projection]]

    def columns(self, frames: Frames) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for names, projection in self.projections:
            columns.update(zip(names, projection(frames), strict=True))
        return columns


class Variables:
    """The towers' variables start again with each `space`. The others carry on through every change of the rig."""

    def __init__(self, schema: Schema, saved: VariablesState | None = None) -> None:
        self._schema = schema
        self._space = saved.space if saved else ""
        self._period_ns = saved.period_ns if saved else 0
        states: Sequence[ScaleState | None] = saved.scales if saved else [None] * (1 + len(SPANS))
        slower = [FeatureScale(span, schema, state) for span, state in zip(SPANS, states[1:], strict=True)]
        self._scales: list[VariableScale] = [TowerScale(schema, states[0]), *slower]
        self._snapshot: tuple[frozenset[str], VariableColumns] | None = None
        self.note_scored()

    @property
    def shared_scales_s(self) -> list[float]:
        return [scale.scale_s for scale in self._scale_statuses() if scale.verdict == "shared"]

    def learn(self, frames: Frames, conditions: Conditions) -> None:
        self._period_ns = frames.tuples.period_ns
        if conditions.learning:
            for scale in self._scales:
                scale.gather(frames, self._left_out(conditions.faulty))
        self.fit(conditions, is_last=False)

    def fit(self, conditions: Conditions, *, is_last: bool) -> None:
        """Each scale whose batch is full learns from it. At the end of the input, each learns from what it has."""
        is_proven = conditions.towers_share or any(scale.state.proof.proven for scale in self._scales)
        for scale in self._scales:
            if scale.fit(is_proven, is_last):
                self._snapshot = None

    def note_scored(self) -> None:
        """Rows now have the latest variables. Until then the status tells of no column that is not there."""
        self._published = [scale.names for scale in self._scales]

    def snapshot(self, faulty: frozenset[str]) -> VariableColumns:
        left_out = self._left_out(faulty)
        if self._snapshot is None or self._snapshot[0] != left_out:
            named = [scale for scale in self._scales if scale.names]
            projections = [
                ([f"variable.{name}" for name in scale.names], scale.projection(left_out)) for scale in named
            ]
            self._snapshot = left_out, VariableColumns(projections)
        return self._snapshot[1]

    def follow(self, space: str) -> None:
        if space != self._space:
            self._space = space
            self._scales[0] = TowerScale(self._schema)
            self._snapshot = None

    def remap(self, change: RigChange) -> None:
        self._schema = change.new
        self._scales = [scale.remapped(change) for scale in self._scales]
        self._snapshot = None

    def status(self, names: Callable[[str], Sequence[str]]) -> VariablesStatus:
        """`names` gives those of a sensor's channels, where they are known."""
        layout = self._schema.features
        channels = {
            sensor: channel_names(self._schema.sensors[sensor].spec or InputSpec((width,)), width, names(sensor))
            for sensor, width in zip(layout.sensors, layout.channels, strict=True)
        }
        variables: dict[str, VariableStatus] = {}
        for scale, published in zip(self._scales, self._published, strict=True):
            if published:
                variables |= describe(scale, published, self._period_ns, channels)
        return VariablesStatus(variables, self._scales[0].state.hidden, self._scale_statuses())

    def state(self) -> VariablesState | None:
        states = [scale.stored() for scale in self._scales]
        return VariablesState(self._space, self._period_ns, states) if self._period_ns else None

    def _left_out(self, faulty: frozenset[str]) -> frozenset[str]:
        """An alarm that leaves no two sensors in agreement is as often a new state of the rig, and worth learning."""
        return faulty if len(self._schema.active.keys() - faulty) > 1 else frozenset()

    def _scale_statuses(self) -> list[ScaleStatus]:
        period_s = self._period_ns / NS_PER_S
        scales = self._scales if period_s else []
        return [ScaleStatus(each.rows * period_s, each.state.proof.verdict, each.state.model.points) for each in scales]
