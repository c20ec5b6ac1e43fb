"""The variables that are linear in the sensors' features at one span: CCA of their levels, trends and bands."""

import math
from typing import Self

import numpy as np
from msgspec.structs import asdict, replace

from coincide.fusion.analysis.sharing.variables.independence import Series
from coincide.fusion.analysis.sharing.variables.interim import Interim
from coincide.fusion.analysis.sharing.variables.model import TESTED_POINTS, CcaModel, FeaturePoints
from coincide.fusion.analysis.sharing.variables.proof import Proof
from coincide.fusion.analysis.sharing.variables.scale import (
    MEMORY_POINTS,
    MIN_SEEN_SHARE,
    OVERLAP,
    Projection,
    RigStanding,
    VariableScale,
)
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stored.variables import ScaleState
from coincide.fusion.values import Array

_MIN_SHARE = 0.15
"""The sensors at hand must carry this much of a variable for it to be given."""
_MAX_CHANCE_SHARE = 0.4
"""A sensor with this part of the largest share sees a variable, however few the points."""


class FeatureProjection:
    def __init__(self, number: int, model: CcaModel, named: Array, sound: Array) -> None:
        """`number` is the scale's place among the features', and `sound` marks the sensors that may be used."""
        self._number = number
        self._sound = sound
        self._sizes = model.sizes
        self._centre = model.centre
        self._weights = model.weights[:, named].T.astype(np.float64)
        self._offsets = (self._weights @ self._centre)[:, None]
        self._shares = model.shares[:, named].T
        self._memo: tuple[Array, Array] | None = None

    def __call__(self, frames: Frames) -> Array:
        scale = frames.features.scales[self._number]
        length = frames.features.length
        if not len(scale.rows):
            # Most runs do not update a slow scale. The bank then hands over the same arrays, so the result is reused.
            if not self._memo or self._memo[0] is not scale.values:
                self._memo = scale.values, self.project(scale.values, scale.known)
            return self._memo[1].repeat(length, 1)
        if len(scale.rows) == length:
            return self.project(scale.values[1:], scale.known[1:])
        return self.project(scale.values, scale.known).take(scale.index(np.arange(length)), 1)

    def project(self, features: Array, known: Array) -> Array:
        """Without some sensors, the others' part is scaled up to the whole."""
        known = known & self._sound
        if np.count_nonzero(known) == known.size:
            variables = self._weights.dot(features.T) - self._offsets
            # This is the quickest way to see whether any feature was NaN.
            if not math.isnan(variables[0].dot(variables[0])):
                return variables.astype(np.float32)
        share = self._shares @ known.T
        is_usable = known.repeat(self._sizes, 1) & ~np.isnan(features)
        total = self._weights @ np.where(is_usable, features - self._centre, 0).T
        return (total / np.where(share >= _MIN_SHARE, share, np.nan)).astype(np.float32)


class FeatureScale(VariableScale):
    """Single readings count as a scale of two rows, as that is what their fit compares. One row is the towers'."""

    def __init__(self, span: int, schema: Schema, state: ScaleState | None = None) -> None:
        features_span = min(span, SPANS[-1])
        if state is None:
            model = CcaModel.empty(schema.features.sizes(features_span))
            state = ScaleState(model, Proof.empty(model), model.weights, model.shares)
        self._number = SPANS.index(features_span)
        super().__init__(max(2, span), features_span, schema.features, schema.features.sensors, state)

    def projection(self, left_out: frozenset[str]) -> Projection:
        return FeatureProjection(self._number, self.model, self.named, self._sound(left_out))

    def updates(self, frames: Frames) -> Array:
        return frames.features.scales[self._number].rows

    def sample(self, frames: Frames, rows: Array, left_out: frozenset[str]) -> list[Array]:
        scale = frames.features.scales[self._number]
        updates = scale.index(rows)
        return [scale.values[updates], scale.known[updates] & self._sound(left_out)]

    def variables(self, sample: list[Array]) -> Array:
        return FeatureProjection(self._number, self.model, self.named, np.ones(len(self.sets), bool)).project(*sample)

    def fit_whole(self, sample: list[Array], spacing_rows: int, is_proven: bool, p_value: float) -> None:
        if not len(self.model.persistence):
            return
        points = FeaturePoints(*sample)
        model = self.model.refitted(points).cross_validated(points)
        proof = Proof.empty(model).revised(model, is_proven, p_value)
        self.cross_validated = model
        latest = slice(-TESTED_POINTS, None)
        model = replace(model, unseen_levels=model.unseen_levels[latest], unseen_steps=model.unseen_steps[latest])
        self._adopt(ScaleState(model, proof, model.loadings, model.common_shares))
        self._whole_spacing_rows = spacing_rows

    def _least_seen_share(self, direction: int) -> float:
        """With p features, a sensor fits about 2p / n of any variable by chance, since the n points overlap by half."""
        by_chance = 2 * np.mean(self.model.sizes) / max(1, self.model.points * self.proof.strengths[direction])
        return float(np.clip(by_chance, MIN_SEEN_SHARE, _MAX_CHANCE_SHARE))

    def _present(self, sample: list[Array]) -> Array:
        return sample[1]

    def remapped(self, change: RigChange) -> Self:
        if not change.has_other_features:
            return self
        sizes = change.new.features.sizes(self.span)
        is_active = np.isin(change.new.features.sensors, list(change.new.active))
        features = np.where(is_active.repeat(sizes), change.feature_places([self.span]), -1)
        sets = np.where(is_active, change.sensor_places, -1)
        model, directions = self.model.rearranged(sizes, features, sets)
        # A variable that the sensors which are left cannot give has lost its meaning, and so loses its name.
        proof = self.proof.rearranged(np.where(model.shares.sum(0) >= _MIN_SHARE, directions, -1))
        if (features < 0).all():
            model = CcaModel.empty(sizes)
            proof = replace(Proof.empty(model), issued=proof.issued)
        state = ScaleState(model, proof, model.loadings, model.common_shares, interim=self._interim.emptied())
        return type(self)(self.rows if self._number else 1, change.new, state)

    @property
    def _interim(self) -> Interim:
        return Interim(**asdict(self.state.interim))

    def _learned(self, batch: list[Array], rig: RigStanding) -> ScaleState:
        values, known, t_ns = batch
        interim = self._interim.emptied()
        if not rig.is_shared:
            levels = self.levels(values[OVERLAP:])
            new = Series(t_ns[OVERLAP:], levels, known[OVERLAP:], self.layout.channels)
            interim = self._interim.advanced(new, self.span, rig.shows_timing)
        model = self._advanced(FeaturePoints(values, known), MEMORY_POINTS)
        proof = self.proof.revised(model, rig.is_proven or interim.proves, interim.p_value, may_prove=rig.may_prove)
        return ScaleState(model, proof, model.loadings, model.common_shares, interim=interim)
