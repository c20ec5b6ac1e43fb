"""The variables that are linear in the sensors' features at one span."""

import numpy as np

from coincide.fusion.analysis.readouts.protocol import Embedded
from coincide.fusion.analysis.sharing.variables.model import Model, Points
from coincide.fusion.analysis.sharing.variables.proof import Proof
from coincide.fusion.analysis.sharing.variables.scale import (
    MEMORY_POINTS,
    ScaleState,
    VariableScale,
    least_spacing_rows,
)
from coincide.fusion.scoring.features import SPANS, Layout
from coincide.fusion.values import Array

_LEAST_SHARE = 0.15  # of a variable, that the sensors at hand must carry for it to be given


class FeatureScale(VariableScale):
    """Single readings count as a scale of two rows, as that is what their fit compares. One row is the towers'."""

    def __init__(self, span: int, layout: Layout, state: ScaleState | None = None, issued: int = 0) -> None:
        if state is None:
            model = Model.empty(layout.sizes(span))
            state = ScaleState(model, Proof.empty(model, issued), model.weights, model.shares)
        self._number = SPANS.index(span)
        super().__init__(max(2, span), span, layout, state)

    def adopt(self, state: ScaleState) -> None:
        super().adopt(state)
        self._centre, self._weights = state.model.centre, state.model.weights[:, self.named].T.astype(np.float64)
        self._offsets, self._shares = (self._weights @ self._centre)[:, None], state.shares[:, self.named].T
        self._held: tuple[Array, Array, Array] | None = None

    def values(self, run: Embedded, sound: Array) -> Array:
        scale, length = run.features.scales[self._number], run.features.length
        if not len(scale.rows):  # as in most runs: the bank then hands over the same arrays as before
            if not self._held or self._held[0] is not scale.values or self._held[1] is not sound:
                self._held = scale.values, sound, self._project(scale.values, scale.known & sound)
            return self._held[2].repeat(length, 1)
        if len(scale.rows) == length:
            return self._project(scale.values[1:], scale.known[1:] & sound)
        return self._project(scale.values, scale.known & sound).take(scale.index(np.arange(length)), 1)

    def _project(self, features: Array, known: Array) -> Array:
        """Without some sensors, the others' part is scaled up to the whole."""
        if known.all():
            return np.subtract(self._weights @ features.T, self._offsets).astype(np.float32)
        share = self._shares @ known.T
        total = self._weights @ ((features - self._centre) * known.repeat(self.state.model.sizes, 1)).T
        return (total / np.where(share >= _LEAST_SHARE, share, np.nan)).astype(np.float32)

    def gather(self, run: Embedded, sound: Array) -> None:
        scale = run.features.scales[self._number]
        spacing_rows = max(self.span // 2, least_spacing_rows(run.tuples.period_ns))
        due = 1 + self._due(scale.rows, run.tuples, spacing_rows)
        if len(due):
            known = scale.known[due] & sound
            paired = known.sum(1) > 1
            self._keep(scale.values[due[paired]], known[paired])

    def _learned(self, state: ScaleState, batch: list[Array], is_proven: bool) -> ScaleState:
        model, proof = self._advanced(state, Points(*batch), MEMORY_POINTS, is_proven)
        return ScaleState(model, proof, model.loadings, model.shares)
