"""The latest points, with a mark on each reading that was at fault."""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

MEMORY_POINTS = 1024
"""The history holds so many at each fit."""
CONTEXT_POINTS = 48
"""The detectors see so many points before the first that they judge."""


class ReadingHistory(NamedTuple):
    """But for `t_ns`, each array has the shape (points, channels). The oldest point comes first."""

    t_ns: Array
    readings: Array
    faulty: Array
    residuals: Array
    """Each level less what was expected of it by a fit that had not seen it."""
    step_scores: Array
    """The step test's ratio for each reading, or 0. A step that nothing could confirm as a fault counts too."""

    @classmethod
    def blank(cls, points: int, channels: int) -> Self:
        absent = np.full((points, channels), np.nan)
        faulty = np.zeros(absent.shape, bool)
        return cls(np.zeros(points, np.int64), absent, faulty, absent.astype(np.float32), faulty.astype(np.float32))

    @property
    def sound(self) -> Array:
        """The readings, with those that were at fault absent."""
        return np.where(self.faulty, np.nan, self.readings)

    def rows(self, which: slice | Array) -> "ReadingHistory":
        return ReadingHistory(*(each[which] for each in self))

    def joined(self, later: "ReadingHistory") -> "ReadingHistory":
        return ReadingHistory(*(np.concatenate(both) for both in zip(self, later, strict=True)))

    def marked(self, channel: int, since_ns: int, *, is_faulty: bool) -> "ReadingHistory":
        faulty = self.faulty.copy()
        faulty[self.t_ns >= since_ns, channel] = is_faulty
        return self._replace(faulty=faulty)

    def with_residuals(self, channels: Array, since_ns: int, value: float) -> "ReadingHistory":
        residuals = self.residuals.copy()
        residuals[np.ix_(self.t_ns >= since_ns, channels)] = value
        return self._replace(residuals=residuals)

    def without_steps(self, channel: int, since_ns: int) -> "ReadingHistory":
        step_scores = self.step_scores.copy()
        step_scores[self.t_ns >= since_ns, channel] = 0
        return self._replace(step_scores=step_scores)

    def without(self, faults: Array) -> "ReadingHistory":
        """With those readings marked. They have spoiled the residuals of their points."""
        residuals = np.where(faults.any(1, keepdims=True), np.nan, self.residuals)
        step_scores = self.step_scores * ~faults.any(1, keepdims=True)
        return self._replace(faulty=self.faulty | faults, residuals=residuals, step_scores=step_scores)

    def remapped(self, places: Array) -> "ReadingHistory":
        return ReadingHistory(
            self.t_ns,
            rearranged(self.readings, places, np.nan),
            rearranged(self.faulty, places),
            rearranged(self.residuals, places, np.nan),
            rearranged(self.step_scores, places),
        )
