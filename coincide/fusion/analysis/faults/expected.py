"""The `expected.NAME` columns: the baseline's straight lines, corrected by the towers where that helps."""

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.faults.check import CrossCheck
from coincide.fusion.analysis.faults.curvature import Correction, of_the_others
from coincide.fusion.analysis.faults.isolation import LIMIT
from coincide.fusion.analysis.faults.spans import Spans
from coincide.fusion.values import Array


class Corrections(Struct):
    space: str = ""
    towers: dict[str, Correction] = {}


class ExpectedValues:
    def __init__(self, members: dict[str, list[str]], corrections: Corrections) -> None:
        """`members` are the sensors that each tower reads, in the order of the estimates."""
        self._members, self.corrections = members, corrections
        self._waiting: list[tuple[Array, Array]] = []

    def restart(self, space: str) -> None:
        self.corrections, self._waiting = Corrections(space), []

    def of(self, check: CrossCheck, readings: Array, estimates: Array, sound: Array, points: Array) -> Array:
        """`sound` marks the towers that the alarm has nothing against. The rows at `points` are kept for `learn`."""
        left_out = check.tracker.left_out(check.layout)
        expected, others = check.expected(readings), of_the_others(estimates, sound)
        if len(points):
            self._waiting.append((others[:, points], np.where(left_out, np.nan, (readings - expected)[points])))
        for (tower, names), estimate in zip(self._members.items(), others, strict=True):
            if correction := self.corrections.towers.get(tower):
                expected[:, check.layout.places_of(names)] += correction.of(estimate)
        return expected

    def learn(self, check: CrossCheck, spans: Spans, learning: bool) -> None:
        if sum(len(residuals) for _, residuals in self._waiting) < spans.batch(spans.memory, 0):
            return
        waiting, self._waiting = self._waiting, []
        if not (learning and check.baseline.fit):
            return
        others = np.concatenate([estimates for estimates, _ in waiting], axis=1)
        residuals = np.concatenate([residuals for _, residuals in waiting])
        # Before a fault is named it spoils its neighbours' residuals too.
        residuals[np.abs(residuals) > LIMIT * check.errors()] = np.nan
        for (tower, names), estimates in zip(self._members.items(), others, strict=True):
            if len(places := check.layout.places_of(names)):
                empty = Correction.empty(estimates.shape[1], len(places))
                self.corrections.towers.setdefault(tower, empty).learn(estimates, residuals[:, places], spans.memory)
