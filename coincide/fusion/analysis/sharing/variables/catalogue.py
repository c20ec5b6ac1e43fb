"""Keeps the list of quantities: it records every variable at the same moments, and chooses among them now and then."""

from collections.abc import Sequence

import numpy as np

from coincide.fusion.analysis.sharing.variables.quantities import (
    MIN_MOMENTS,
    CandidateVariable,
    correlation_time,
    distinct,
)
from coincide.fusion.analysis.sharing.variables.rank import further_score
from coincide.fusion.analysis.sharing.variables.scale import VariableScale, least_spacing_rows
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stats.decimation import Decimator
from coincide.fusion.stored.variables import QuantitiesState
from coincide.fusion.values import Array

MAX_MOMENTS = 512
MIN_FINAL_SPACING = 4
"""In points of the finest scale. The moments thin out until they lie this far apart, or half of the slowest span."""
MIN_SCORE = 3.0
MIN_HELD_SCORE = 2.0
"""In standard deviations of chance. It takes less to stay in the list than to enter it, so the list does not flap."""
MIN_FURTHER_SCORE = 3.3
MIN_HELD_FURTHER_SCORE = 2.3
"""The same for a quantity beside others. Either of two normal scores reaches 3.3 once in a thousand times."""


class Catalogue:
    def __init__(self, saved: QuantitiesState) -> None:
        self.paces_rows = saved.paces_rows
        """For each variable that stands for a quantity, how long it takes to change."""
        self._history = saved.history
        self._spacing_rows = saved.spacing_rows
        self._unreviewed = saved.unreviewed
        self._decimator = Decimator()
        self._row_count = 0

    def state(self) -> QuantitiesState:
        return QuantitiesState(self.paces_rows, self._history, self._spacing_rows, self._unreviewed)

    def learn(self, frames: Frames, scales: Sequence[VariableScale], left_out: frozenset[str]) -> None:
        named = [scale for scale in scales if scale.names]
        if not named:
            return
        period_ns = frames.tuples.period_ns
        self._spacing_rows = self._spacing_rows or least_spacing_rows(period_ns)
        rows = self._decimator.take(self._row_count + np.arange(frames.features.length), self._spacing_rows)
        self._row_count += frames.features.length
        if not len(rows):
            return
        self._add(values_of(named, [scale.sample(frames, rows, left_out) for scale in named]), len(rows))

        if self._length > MAX_MOMENTS:
            is_widest = self._spacing_rows >= max(MIN_FINAL_SPACING * least_spacing_rows(period_ns), named[-1].rows / 2)
            # The oldest go in any case, as the variables were less well known then.
            kept = slice(-MAX_MOMENTS * 3 // 4, None, 1 if is_widest else 2)
            self._history = {name: values[kept] for name, values in self._history.items()}
            self._spacing_rows *= kept.step
        if self._unreviewed >= max(MIN_MOMENTS, self._length // 2):
            self.review(scales, period_ns)

    def review(self, scales: Sequence[VariableScale], period_ns: int) -> None:
        self._unreviewed = 0
        candidates = [
            candidate
            for place, scale in enumerate(scales)
            if scale.proof.verdict == "shared"
            for candidate in self._candidates(place, scale, period_ns)
        ]
        chosen = distinct(candidates, self._history, are_tags=scales[0].layout.are_tags)
        self.paces_rows = {each.name: each.pace_rows for each in chosen}

    def turn(self, names: Sequence[str], turn: Array) -> None:
        """Young variables trade places as they are refitted, and their past values must follow."""
        earlier = np.column_stack([self._past_of(name) for name in names])
        turned = np.where(np.isnan(earlier), np.nan, np.nan_to_num(earlier) @ turn).astype(np.float32)
        self._history = self._history | dict(zip(names, turned.T.copy(), strict=True))

    def forget(self, names: Sequence[str]) -> None:
        """For variables whose names will be given again."""
        self._history = {name: values for name, values in self._history.items() if name not in names}
        self.paces_rows = {name: rows for name, rows in self.paces_rows.items() if name not in names}

    @property
    def _length(self) -> int:
        return len(next(iter(self._history.values()), ()))

    def _past_of(self, name: str) -> Array:
        """It is all NaN for a variable that has only just been named."""
        return self._history.get(name, np.full(self._length, np.nan, np.float32))

    def _add(self, values: dict[str, Array], count: int) -> None:
        self._history = {name: np.concatenate([self._past_of(name), new]) for name, new in values.items()}
        self._unreviewed += count

    def _candidates(self, place: int, scale: VariableScale, period_ns: int) -> list[CandidateVariable]:
        kinds = scale.layout.terms(scale.span).kinds
        directions = dict(zip(scale.names, scale.named, strict=True))
        candidates = []
        for name in scale.fundamental():
            direction = directions[name]
            closest = int(np.abs(scale.state.loadings[:, direction]).argmax())
            is_listed = name in self.paces_rows
            least_score = MIN_HELD_SCORE if is_listed else MIN_SCORE
            least_further_score = MIN_HELD_FURTHER_SCORE if is_listed else MIN_FURTHER_SCORE
            halves = scale.model.unseen_levels[..., direction]
            candidate = CandidateVariable(
                name=name,
                scale=place,
                span_rows=scale.rows,
                pace_rows=self._pace_rows(name, halves, scale.spacing_rows(period_ns)),
                strength=float(scale.proof.strengths[direction]),
                holds=bool(scale.proof.scores[direction] >= least_score),
                feature=kinds[closest % len(kinds)],
                sensors=frozenset(scale.seen_by(direction)),
                may_be_chance=further_score(scale, direction) < least_further_score,
            )
            candidates.append(candidate)
        return candidates

    def _pace_rows(self, name: str, halves: Array, spacing_rows: int) -> float:
        """The scale's own points resolve what is quick, and the moments reach further back."""
        pace_rows = max(correlation_time(halves), 0.5) * spacing_rows
        values = self._past_of(name)
        values = values[np.isfinite(values)]
        is_resolved = pace_rows >= 2 * self._spacing_rows
        reaches_further = len(values) * self._spacing_rows > len(halves) * spacing_rows
        if not (is_resolved and reaches_further):
            return pace_rows
        return max(pace_rows, correlation_time(np.column_stack([values, values])) * self._spacing_rows)


def values_of(scales: Sequence[VariableScale], samples: Sequence[list[Array]]) -> dict[str, Array]:
    """Every named variable, from a sample of each scale."""
    values: dict[str, Array] = {}
    for scale, sample in zip(scales, samples, strict=True):
        if scale.names:
            values.update(zip(scale.names, scale.variables(sample), strict=True))
    return values
