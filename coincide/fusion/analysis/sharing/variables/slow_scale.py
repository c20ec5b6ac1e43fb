"""The scales beyond the features' longest span. Each is of the moving mean of those features over a longer one.

Their variables change so seldom that the Analyzer computes them, and the Scorer only repeats the latest value.
"""

from collections import deque

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.analysis.sharing.variables.feature_scale import FeatureScale
from coincide.fusion.analysis.sharing.variables.model import FeaturePoints
from coincide.fusion.analysis.sharing.variables.scale import Projection
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stored.variables import ScaleState, SpanTerms
from coincide.fusion.values import Array

TERMS_PER_SPAN = 8
"""The moving mean is a mean of so many terms, each of which is the mean over its part of the span."""
_HOP_ROWS = SPANS[-1] // 2
"""The features are sampled once in so many rows."""


class HeldValues(Struct, frozen=True):
    values: Array

    def __call__(self, frames: Frames) -> Array:
        return self.values.repeat(frames.features.length, 1)


class SlowScale(FeatureScale):
    def __init__(self, span: int, schema: Schema, state: ScaleState | None = None) -> None:
        super().__init__(span, schema, state)
        self._rows_seen = 0
        self._next_term: list[FeaturePoints] = []
        self._terms: deque[FeaturePoints] = deque(maxlen=TERMS_PER_SPAN)
        self._until_ns: int | None = None
        if state and state.terms:
            self._terms.extend(map(FeaturePoints, state.terms.values[:, None], state.terms.known[:, None]))
            self._until_ns = state.terms.until_ns

    def observe(self, frames: Frames) -> bool:
        t_ns = frames.tuples.t_ns
        has_changed = self._until_ns is not None and t_ns.item(0) <= self._until_ns
        if has_changed:  # Time has begun anew.
            self._terms.clear()
            self._next_term = []
        self._until_ns = t_ns.item(-1)

        longest = frames.features.scales[-1]
        first_row = -(self._rows_seen + 1) % _HOP_ROWS
        for row in range(first_row, len(t_ns), _HOP_ROWS):
            update = longest.index(np.array([row]))
            self._next_term.append(FeaturePoints(longest.values[update], longest.known[update]))
            if len(self._next_term) * _HOP_ROWS * TERMS_PER_SPAN == self.rows:
                self._terms.append(_mean(self._next_term, len(self._next_term)))
                self._next_term = []
                has_changed = True
        self._rows_seen += len(t_ns)
        return has_changed

    def updates(self, frames: Frames) -> Array:
        return np.array([frames.features.length - 1])

    def sample(self, frames: Frames, rows: Array, left_out: frozenset[str]) -> list[Array]:
        values, known = self._latest()
        return [values.repeat(len(rows), 0), known.repeat(len(rows), 0) & self._sound(left_out)]

    def projection(self, left_out: frozenset[str]) -> Projection:
        values, known = self._latest()
        return HeldValues(self.variables([values, known & self._sound(left_out)]))

    def stored(self) -> ScaleState:
        if not self._terms or self._until_ns is None:
            return replace(super().stored(), terms=None)
        values, known = map(np.concatenate, zip(*self._terms, strict=True))
        return replace(super().stored(), terms=SpanTerms(values, known, self._until_ns))

    def _latest(self) -> FeaturePoints:
        if not self._terms:
            return FeaturePoints(np.full((1, sum(self.model.sizes)), np.nan), np.zeros((1, len(self.sets)), bool))
        return _mean(list(self._terms), TERMS_PER_SPAN)


def _mean(points: list[FeaturePoints], count: int) -> FeaturePoints:
    """As one point. A sensor is known if it was in half of `count` points."""
    values, known = map(np.concatenate, zip(*points, strict=True))
    is_read = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        mean = np.where(is_read, values, 0).sum(axis=0, keepdims=True) / is_read.sum(axis=0)
    return FeaturePoints(mean, 2 * known.sum(axis=0, keepdims=True) >= count)
