"""The part of the Analyzer that finds the shared variables of every time scale."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.sharing.variables.catalogue import Catalogue
from coincide.fusion.analysis.sharing.variables.feature_scale import FeatureScale
from coincide.fusion.analysis.sharing.variables.power import MIN_POINTS, Sharing, judge
from coincide.fusion.analysis.sharing.variables.proof import SLOW_SPANS
from coincide.fusion.analysis.sharing.variables.scale import Projection, RigStanding, VariableScale
from coincide.fusion.analysis.sharing.variables.slow_scale import SlowScale
from coincide.fusion.analysis.sharing.variables.status import (
    QuantityStatus,
    ScaleStatus,
    VariablesStatus,
    VariableStatus,
    describe,
)
from coincide.fusion.analysis.sharing.variables.survey import Survey
from coincide.fusion.analysis.sharing.variables.tower_scale import TowerScale
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.feature_channels import channel_names
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stored.variables import QuantitiesState, ScaleState, VariablesState
from coincide.fusion.values import NS_PER_S, Array, InputSpec

_ALL_SPANS = (*SPANS, *SLOW_SPANS)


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
        slower = [self._scale(span, state) for span, state in zip(_ALL_SPANS, states[1:], strict=False)]
        self._scales: list[VariableScale] = [TowerScale(schema, states[0]), *slower]
        self._catalogue = Catalogue(saved.quantities if saved else QuantitiesState())
        self._snapshot: tuple[frozenset[str], VariableColumns] | None = None
        self.sharing = judge(self._scales, saved.verdict if saved else "cannot-tell", self._period_ns)
        """The verdict of all scales together."""
        self.note_scored()

    def learn(self, frames: Frames, conditions: Conditions) -> None:
        self._period_ns = frames.tuples.period_ns
        for scale in self._scales:
            if scale.observe(frames):
                self._snapshot = None
        if conditions.learning:
            left_out = self._left_out(conditions.faulty)
            for scale in self._scales:
                scale.gather(frames, left_out)
            self._catalogue.learn(frames, self._scales, left_out)
        self.fit(conditions, is_last=False)

    def fit(self, conditions: Conditions, *, is_last: bool) -> None:
        """Each scale whose batch is full learns from it. At the end of the input, each learns from what it has."""
        is_shared = conditions.towers_share or self.sharing.verdict == "shared"
        rig = RigStanding(self._is_proven(conditions), is_shared, self._shows_timing())
        has_learned = [self._fit(scale, rig, is_last) for scale in self._scales]
        if not any(has_learned):
            return
        # A slower scale begins only when the data has reached this far, so that a brief recording pays for none.
        unbegun = _ALL_SPANS[len(self._scales) - 1 :]
        if unbegun and self._scales[-1].model.points >= MIN_POINTS // 2:
            self._scales.append(self._scale(unbegun[0]))
        self._conclude(reviews=is_last)

    def survey(self, total_rows: int) -> Survey:
        """For a second pass over a recording of so many rows. Only the towers' scale keeps what it has learned."""
        spans = [span for span in _ALL_SPANS if span in SPANS or total_rows >= MIN_POINTS * span // 4]
        towers = TowerScale(self._schema, self._scales[0].stored())
        return Survey([towers, *map(self._scale, spans)], total_rows, self._period_ns)

    def adopt(self, survey: Survey, conditions: Conditions) -> None:
        self._catalogue = Catalogue(survey.conclude(self._is_proven(conditions)))
        self._scales = survey.scales
        self.sharing = Sharing("cannot-tell")
        self._conclude(reviews=True)
        self.note_scored()

    def note_scored(self) -> None:
        """Rows now have the latest variables. Until then the status tells of no column that is not there."""
        self._published = {name for scale in self._scales for name in scale.names}

    def snapshot(self, faulty: frozenset[str]) -> VariableColumns:
        left_out = self._left_out(faulty)
        if self._snapshot is None or self._snapshot[0] != left_out:
            projections = [
                ([f"variable.{name}" for name in scale.names], scale.projection(left_out))
                for scale in self._scales
                if scale.names
            ]
            self._snapshot = left_out, VariableColumns(projections)
        return self._snapshot[1]

    def follow(self, space: str) -> None:
        if space != self._space:
            self._space = space
            self._catalogue.forget(self._scales[0].names)
            self._scales[0] = TowerScale(self._schema)
            self._conclude(reviews=False)

    def remap(self, change: RigChange) -> None:
        self._schema = change.new
        self._scales = [scale.remapped(change) for scale in self._scales]
        self._conclude(reviews=False)

    def status(self, names: Callable[[str], Sequence[str]], verdict: str) -> VariablesStatus:
        """`names` gives those of a sensor's channels, where they are known. `verdict` is the rig's."""
        layout = self._schema.features
        channels = {
            sensor: channel_names(self._schema.sensors[sensor].spec or InputSpec((width,)), width, names(sensor))
            for sensor, width in zip(layout.sensors, layout.channels, strict=True)
        }
        variables: dict[str, VariableStatus] = {}
        for scale in self._scales:
            if self._published.intersection(scale.names):
                variables |= describe(scale, self._published, self._period_ns, channels)
        quantities = self._quantities()
        hidden = len(self._scales[0].fundamental())
        return VariablesStatus(
            quantities=quantities,
            needed_s=self._needed_s() if verdict == "cannot-tell" else None,
            variables=variables,
            hidden_variables=min(hidden, len(quantities) or hidden),
            scales=self._scale_statuses(),
        )

    def state(self) -> VariablesState | None:
        if not self._period_ns:
            return None
        states = [scale.stored() for scale in self._scales]
        return VariablesState(self._space, self._period_ns, states, self._catalogue.state(), self.sharing.verdict)

    def _scale(self, span: int, state: ScaleState | None = None) -> VariableScale:
        return (FeatureScale if span in SPANS else SlowScale)(span, self._schema, state)

    def _fit(self, scale: VariableScale, rig: RigStanding, is_last: bool) -> bool:
        earlier = scale.model
        names = scale.names
        directions = scale.named
        has_learned = scale.fit(rig, is_last)
        if has_learned and names:
            self._catalogue.turn(names, scale.model.turn_since(earlier, directions))
        return has_learned

    def _is_proven(self, conditions: Conditions) -> bool:
        return conditions.towers_share or any(scale.proof.proven for scale in self._scales)

    def _shows_timing(self) -> Array:
        shows_timing = np.zeros(len(self._schema.features.sensors), bool)
        for scale in self._scales:
            if scale.state.interim.shows_timing is not None:
                shows_timing |= scale.state.interim.shows_timing
        return shows_timing

    def _conclude(self, *, reviews: bool) -> None:
        self._snapshot = None
        self.sharing = judge(self._scales, self.sharing.verdict, self._period_ns)
        if reviews:
            self._catalogue.review(self._scales, self._period_ns)

    def _needed_s(self) -> float:
        """If the scales need no more, it is the towers that cannot tell. They are given as much again as so far."""
        readings = self._scales[1]
        rows = self.sharing.needed_rows or readings.model.points * readings.spacing_rows(self._period_ns)
        return float(f"{rows * self._period_ns / NS_PER_S:.2g}")

    def _quantities(self) -> list[QuantityStatus]:
        """Those whose variables are in the rows, and still hold."""
        quantities = []
        for scale in self._scales:
            for name, direction in zip(scale.names, scale.named, strict=True):
                if name not in self._catalogue.paces_rows or name not in self._published:
                    continue
                sensors = [sensor for sensor in scale.seen_by(direction) if sensor in self._schema.active]
                pace_s = float(f"{self._catalogue.paces_rows[name] * self._period_ns / NS_PER_S:.3g}")
                strength = round(float(scale.proof.strengths[direction]), 3)
                if scale.proof.verdict == "shared" and len(sensors) > 1:
                    quantities.append(QuantityStatus(name, sensors, pace_s, strength))
        return sorted(quantities, key=lambda quantity: -quantity.strength)

    def _left_out(self, faulty: frozenset[str]) -> frozenset[str]:
        """The faulty sensors, unless no two others are left. Such an alarm is often a new state, and worth learning."""
        return faulty if len(self._schema.active.keys() - faulty) > 1 else frozenset()

    def _scale_statuses(self) -> list[ScaleStatus]:
        if not self._period_ns:
            return []
        period_s = self._period_ns / NS_PER_S
        return [ScaleStatus(each.rows * period_s, each.proof.verdict, each.model.points) for each in self._scales]
