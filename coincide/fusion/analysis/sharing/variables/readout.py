"""The read-out that publishes the shared variables of every time scale."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.readouts.protocol import Conditions, Embedded, Job, ReadOut
from coincide.fusion.analysis.sharing.variables.feature_scale import FeatureScale
from coincide.fusion.analysis.sharing.variables.scale import ScaleState, VariableScale
from coincide.fusion.analysis.sharing.variables.status import ScaleStatus, VariablesStatus, VariableStatus, describe
from coincide.fusion.analysis.sharing.variables.tower_scale import TowerScale
from coincide.fusion.events import Event
from coincide.fusion.scoring.feature_channels import channel_names
from coincide.fusion.scoring.features import SPANS, Layout
from coincide.fusion.values import NS_PER_S, Array, InputSpec, Tuples


class VariablesState(Struct, frozen=True):
    layout: Layout
    space: str
    period_ns: int
    scales: list[ScaleState]
    """The towers', then one for each span."""


class Variables(ReadOut):
    """The towers' variables start again with each `space`, and the others if the sensors or their shapes change."""

    def __init__(self, dims: int, saved: VariablesState | None = None) -> None:
        self._dims, self._space, self._period_ns = dims, "", 0
        self._scales: list[VariableScale] = []
        self._specs: dict[str, InputSpec] = {}
        self._towers_share = False
        self._faulty: frozenset[str] = frozenset()
        self._sound: Array = np.ones(0, bool)
        if saved:
            self._space, self._period_ns = saved.space, saved.period_ns
            slower = [
                FeatureScale(span, saved.layout, state) for span, state in zip(SPANS, saved.scales[1:], strict=True)
            ]
            self._scales = [TowerScale(dims, saved.layout, saved.scales[0]), *slower]
            self._sound = np.ones(len(saved.layout.sensors), bool)

    @property
    def shared_scales_s(self) -> list[float]:
        return [scale.scale_s for scale in self._scale_statuses() if scale.verdict == "shared"]

    def columns(self, run: Embedded) -> dict[str, Array]:
        self._follow_layout(run.features.layout)
        columns: dict[str, Array] = {}
        for scale in self._scales:
            if scale.names:
                scale.published = scale.names
                columns.update(zip(scale.columns, scale.values(run, self._sound), strict=True))
        return columns

    def observe(self, run: Embedded, conditions: Conditions) -> list[Event]:
        self._follow_layout(run.features.layout)
        self._period_ns, sensors = run.tuples.period_ns, run.features.layout.sensors
        self._specs |= {name: batch.spec for name, batch in run.tuples.sensors.items()}
        # An alarm that leaves no two sensors in agreement is as often a new state of the rig, which is worth learning.
        faulty = conditions.faulty if len(set(sensors) - conditions.faulty) > 1 else frozenset()
        if faulty != self._faulty:
            self._faulty, self._sound = faulty, np.array([name not in faulty for name in sensors])
        self._towers_share = conditions.towers_share
        if conditions.learning:
            for scale in self._scales:
                scale.gather(run, self._sound)
        return []

    def follow(self, embed: Callable[[Tuples], Embedded], space: str) -> None:
        if space != self._space and self._scales:
            self._scales[0] = TowerScale(self._dims, self._scales[0].layout)
        self._space = space

    def forget(self, sensor: str) -> None:
        if self._scales:
            self._start_spans(self._scales[0].layout)

    def reset(self) -> None:
        self._scales = []

    def take_jobs(self, *, is_last: bool) -> list[Job]:
        jobs, is_proven = [], self._towers_share or any(scale.state.proof.proven for scale in self._scales)
        for scale in self._scales:
            if step := scale.step(is_proven, is_last):
                jobs.append(Job(step, partial(self._finish, scale)))
        return jobs

    def _finish(self, scale: VariableScale, state: ScaleState) -> list[Event]:
        scale.adopt(state)
        return []

    def _follow_layout(self, layout: Layout) -> None:
        if not self._scales or layout != self._scales[0].layout:
            self._start_spans(layout)

    def _start_spans(self, layout: Layout) -> None:
        towers = self._scales[0].state if self._scales else None
        issued = [scale.state.proof.issued for scale in self._scales[1:]] or [0] * len(SPANS)
        slower = [FeatureScale(span, layout, issued=last) for span, last in zip(SPANS, issued, strict=True)]
        self._scales = [TowerScale(self._dims, layout, towers), *slower]
        self._faulty, self._sound = frozenset(), np.ones(len(layout.sensors), bool)

    def status(self, names: Callable[[str], Sequence[str]]) -> VariablesStatus:
        """`names` gives those of a sensor's channels, where they are known."""
        if not self._scales:
            return VariablesStatus({}, 0, [])
        towers, layout = self._scales[0], self._scales[0].layout
        channels = {
            sensor: channel_names(self._specs.get(sensor, InputSpec((width,))), width, names(sensor))
            for sensor, width in zip(layout.sensors, layout.channels, strict=True)
        }
        variables: dict[str, VariableStatus] = {}
        for scale in self._scales:
            variables |= describe(scale, self._period_ns, channels) if scale.names else {}
        return VariablesStatus(variables, towers.state.hidden, self._scale_statuses())

    def _scale_statuses(self) -> list[ScaleStatus]:
        period_s = self._period_ns / NS_PER_S
        return [ScaleStatus(s.rows * period_s, s.state.proof.verdict, s.state.model.points) for s in self._scales]

    def state(self) -> VariablesState | None:
        states = [scale.state for scale in self._scales]
        return VariablesState(self._scales[0].layout, self._space, self._period_ns, states) if states else None
