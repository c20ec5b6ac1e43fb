"""The variables that are linear in the sensors' features at one span."""

import math
from typing import Self

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.sharing.variables.model import Model, Points
from coincide.fusion.analysis.sharing.variables.proof import Proof
from coincide.fusion.analysis.sharing.variables.scale import (
    MEMORY_POINTS,
    ScaleState,
    VariableScale,
    least_spacing_rows,
)
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.values import Array

_MIN_SHARE = 0.15  # The sensors at hand must carry this much of a variable for it to be given.


class FeatureProjection:
    def __init__(self, number: int, state: ScaleState, named: Array, sound: Array) -> None:
        """`number` is the scale's place among the features', and `sound` marks the sensors that may be used."""
        self._number = number
        self._sound = sound
        self._sizes = state.model.sizes
        self._centre = state.model.centre
        self._weights = state.model.weights[:, named].T.astype(np.float64)
        self._offsets = (self._weights @ self._centre)[:, None]
        self._shares = state.shares[:, named].T
        self._memo: tuple[Array, Array] | None = None

    def __call__(self, frames: Frames) -> Array:
        scale = frames.features.scales[self._number]
        length = frames.features.length
        if not len(scale.rows):  # So it is in most runs, and the bank then hands over the same arrays as before.
            if not self._memo or self._memo[0] is not scale.values:
                self._memo = scale.values, self._project(scale.values, scale.known)
            return self._memo[1].repeat(length, 1)
        if len(scale.rows) == length:
            return self._project(scale.values[1:], scale.known[1:])
        return self._project(scale.values, scale.known).take(scale.index(np.arange(length)), 1)

    def _project(self, features: Array, known: Array) -> Array:
        """Without some sensors, the others' part is scaled up to the whole."""
        known = known & self._sound
        if np.count_nonzero(known) == known.size:
            variables = self._weights.dot(features.T) - self._offsets
            if not math.isnan(variables[0].dot(variables[0])):
                return variables.astype(np.float32)
        share = self._shares @ known.T
        is_usable = known.repeat(self._sizes, 1) & ~np.isnan(features)
        total = self._weights @ np.where(is_usable, features - self._centre, 0).T
        return (total / np.where(share >= _MIN_SHARE, share, np.nan)).astype(np.float32)


class FeatureScale(VariableScale):
    """Single readings count as a scale of two rows, as that is what their fit compares. One row is the towers'."""

    def __init__(self, span: int, schema: Schema, state: ScaleState | None = None) -> None:
        if state is None:
            model = Model.empty(schema.features.sizes(span))
            state = ScaleState(model, Proof.empty(model), model.weights, model.shares)
        self._number = SPANS.index(span)
        super().__init__(max(2, span), span, schema.features, schema.features.sensors, state)

    def projection(self, left_out: frozenset[str]) -> FeatureProjection:
        return FeatureProjection(self._number, self.state, self.named, self._sound(left_out))

    def gather(self, frames: Frames, left_out: frozenset[str]) -> None:
        scale = frames.features.scales[self._number]
        spacing_rows = max(self.span // 2, least_spacing_rows(frames.tuples.period_ns))
        due = 1 + self._due(scale.rows, frames.tuples, spacing_rows)
        if len(due):
            known = scale.known[due] & self._sound(left_out)
            paired = known.sum(1) > 1
            self._keep(scale.values[due[paired]], known[paired])

    def remapped(self, change: RigChange) -> Self:
        if not change.has_other_features:
            return self
        sizes = change.new.features.sizes(self.span)
        is_active = np.isin(change.new.features.sensors, list(change.new.active))
        features = np.where(is_active.repeat(sizes), change.feature_places([self.span]), -1)
        model, directions = self.state.model.rearranged(sizes, features, np.where(is_active, change.sensor_places, -1))
        # A variable that the sensors which are left cannot give has lost its meaning, and so loses its name.
        proof = self.state.proof.rearranged(np.where(model.shares.sum(0) >= _MIN_SHARE, directions, -1))
        if (features < 0).all():
            model = Model.empty(sizes)
            proof = replace(Proof.empty(model), issued=proof.issued)
        state = ScaleState(model, proof, model.loadings, model.shares)
        return type(self)(self.span, change.new, state)

    def _learned(self, batch: list[Array], is_proven: bool) -> ScaleState:
        model, proof = self._advanced(Points(*batch), MEMORY_POINTS, is_proven)
        return ScaleState(model, proof, model.loadings, model.shares)
