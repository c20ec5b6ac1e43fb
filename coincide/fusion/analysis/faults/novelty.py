"""How unlike its usual self the whole rig is, and when that is worth an event.

A point's novelty is the larger of its distance from the usual, and of how long a channel has stood still that never
does. Novel points are learned only once they have been frequent for long, so a process fault stays in view meanwhile.
"""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.faults.baseline import Fit
from coincide.fusion.analysis.faults.distance import AVERAGE_POINTS, Distance
from coincide.fusion.analysis.faults.layout import rearranged
from coincide.fusion.analysis.faults.spans import Spans
from coincide.fusion.values import Array

FARTHEST = 30
"""In spreads. Readings are clipped to this, or the averages would remember one wild value for long."""
PATIENCE_WINDOWS = 3
"""Novel points must outnumber the others by so many windows for an event."""
FORGETTING = 0.1
"""A usual point undoes this much of a novel one's progress towards being learned."""
YOUNG_POINTS = 500
"""Until then so much is still new that every point is learned."""
LIVELY_POINTS = 8
"""A channel that has stood still for longer, such as a switch or a set point, may do so for any time."""


class Scored(NamedTuple):
    """Consecutive points."""

    novelty: Array
    features: Array
    log_scores: Array
    repeats: Array
    ended: Array
    """The length of each standstill, at the point where the channel moved again."""


class Novelty(Struct):
    distance: Distance
    repeats: Array
    """For how many points each channel's reading has not changed."""
    most_repeats: Array
    previous: Array
    features: Array
    log_scores: Array
    """These two wait to be learned."""
    latest: float | None = None
    excess: int = 0
    """Novel points less usual ones, within the patience. Below zero after a sensor's fault, which explains them."""
    unlearned: float = 0.0
    is_novel: bool = False
    contributions: Array | None = None

    @classmethod
    def empty(cls, channels: int) -> Self:
        repeats, most_repeats, previous = np.zeros((3, channels))
        return cls(Distance.empty(channels), repeats, most_repeats, previous, np.empty((0, 2 * channels)), np.empty(0))

    def score(self, readings: Array, fit: Fit) -> Scored:
        places = np.arange(1, len(readings) + 1)[:, None]
        moved = readings != np.vstack([self.previous, readings[:-1]])
        repeats = places - np.maximum.accumulate(np.where(moved, places, -self.repeats))
        ended = np.vstack([self.repeats, repeats[:-1]]) * moved
        self.repeats, self.previous = repeats[-1], readings[-1]

        regression, reach = fit.regression, FARTHEST * np.maximum(fit.spread, fit.regression.scale)
        whole = regression.completed(readings, np.zeros(len(reach), bool))
        features, log_scores = self.distance.score(whole.clip(regression.mean - reach, regression.mean + reach))
        novelty = np.maximum(self.distance.relative(log_scores), self._stillness(repeats).max(1))
        self.latest = None if np.isnan(novelty[-1]) else float(novelty[-1])
        return Scored(novelty, features, log_scores, repeats, ended)

    def judge(self, scored: Scored, spans: Spans, *, explained: bool, learning: bool) -> list[tuple[int, bool]]:
        """The points at which the rig became novel or usual again, and which."""
        patience, turns = PATIENCE_WINDOWS * spans.window, []
        usual, calibrating = ~(scored.novelty > 1), np.full(len(scored.novelty), not explained)
        is_young = len(self.distance.pool) < YOUNG_POINTS
        learned = usual | is_young
        if explained and not self.is_novel:
            self.excess = -5 * AVERAGE_POINTS
        if self.excess or self.unlearned or not usual.all():
            for point, is_usual in enumerate(usual.tolist()):
                self.excess = self.excess + 1 if self.excess < 0 or not is_usual else max(self.excess - 1, 0)
                self.excess = min(self.excess, patience)
                self.unlearned = max(self.unlearned - FORGETTING, 0) if is_usual else self.unlearned + learning
                self.unlearned = min(self.unlearned, 1.2 * spans.lasting)
                learned[point] |= self.unlearned >= spans.lasting
                if self.excess == (0 if self.is_novel else patience):
                    self.is_novel = not self.is_novel
                    turns.append((point, self.is_novel))
                calibrating[point] &= self.excess >= 0 and (is_young or not self.is_novel)
        if not usual.all():
            worst = scored.novelty.argmax()
            still = self._stillness(scored.repeats[worst])
            is_still = still.max() >= scored.novelty[worst]
            self.contributions = still**2 if is_still else self.distance.contributions(scored.features[worst])
        if learning:
            self.features = np.concatenate([self.features, scored.features[learned]])
            self.log_scores = np.concatenate([self.log_scores, scored.log_scores[calibrating]])
            # A standstill must not raise its own limit, so it counts when it is over or has lasted.
            settled = is_young or self.unlearned >= spans.lasting
            lengths = scored.repeats if settled else scored.ended[learned]
            self.most_repeats = np.maximum(self.most_repeats, lengths.max(0, initial=0))
        return turns

    def learn(self, fit: Fit, spans: Spans) -> None:
        if len(self.features) >= spans.batch(self.distance.moments.weight, len(self.features.T)):
            self.distance.calibrate(self.log_scores)
            self.distance.learn(self.features, 0.1 * fit.regression.scale, spans.memory)
            self.features, self.log_scores = self.features[:0], self.log_scores[:0]

    def rearrange(self, places: Array) -> None:
        self.distance.rearrange(places)
        self.repeats, self.previous = rearranged(self.repeats, places), rearranged(self.previous, places, np.nan)
        self.most_repeats = rearranged(self.most_repeats, places)
        self.features, self.contributions = np.empty((0, 2 * len(places))), None

    def _stillness(self, repeats: Array) -> Array:
        """Reaches 1 when a lively channel has stood still for much longer than it ever has, and at most 2."""
        limit = np.where(self.most_repeats < LIVELY_POINTS, LIVELY_POINTS + 2 * self.most_repeats, np.inf)
        return np.minimum(repeats / limit, 2)
