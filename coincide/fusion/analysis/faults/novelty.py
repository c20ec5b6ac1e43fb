"""How unlike its usual self the whole rig is, and when that is worth an event.

A point's novelty is the larger of its distance from the usual, and of how long a channel has stood still that never
does. Novel points are learned only once they have been frequent for long, so a process fault stays in view meanwhile.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.analysis.faults.distance import AVERAGE_POINTS, SMOOTHING_POINTS, Distance
from coincide.fusion.analysis.faults.readings.expectation import Expectation
from coincide.fusion.analysis.faults.spans import Spans
from coincide.fusion.stats.average import smoothed
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stored.faults import NoveltyState, recast
from coincide.fusion.stored.scoring import NoveltyHistory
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


class NoveltyModel(NamedTuple):
    """The Scorer's part."""

    expectation: Expectation
    distance: Distance
    most_repeats: Array


class NoveltyFilter:
    """The Scorer's moving averages, and its count of each channel's repeats."""

    def __init__(self, channels: int, saved: NoveltyHistory | None) -> None:
        unknown = np.full(channels, np.nan)
        self.history = saved or NoveltyHistory(unknown, unknown, np.zeros(channels))

    def score(self, readings: Array, model: NoveltyModel | None) -> Scored:
        """Without a model, the novelty and the features are NaN."""
        before = self.history
        places = np.arange(1, len(readings) + 1)[:, None]
        moved = readings != np.vstack([before.previous, readings[:-1]])
        repeats = places - np.maximum.accumulate(np.where(moved, places, -before.repeats))
        ended = np.vstack([before.repeats, repeats[:-1]]) * moved
        self.history = replace(before, previous=readings[-1], repeats=repeats[-1])
        log_scores = np.full(len(readings), np.nan)
        if model is None:
            return Scored(
                log_scores, np.full((len(readings), 2 * readings.shape[1]), np.nan), log_scores, repeats, ended
            )

        regression = model.expectation.regression
        whole = model.expectation.uncut(readings)
        if np.isnan(whole).any():
            whole = np.where(np.isnan(whole), regression.predict(whole).expected, whole)
        whole = whole.clip(regression.mean - FARTHEST * regression.scale, regression.mean + FARTHEST * regression.scale)
        averages = smoothed(whole, np.where(np.isnan(before.average), whole[0], before.average), AVERAGE_POINTS)
        features = np.hstack([whole, averages])
        log_score = before.log_score
        if model.distance.precision is not None:
            log_scores = smoothed(model.distance.log_distances(features), np.array(log_score), SMOOTHING_POINTS)
            log_score = float(log_scores[-1])
        novelty = np.maximum(model.distance.relative(log_scores), _stillness(repeats, model.most_repeats).max(1))
        self.history = NoveltyHistory(averages[-1], readings[-1], repeats[-1], log_score, _last(novelty))
        return Scored(novelty, features, log_scores, repeats, ended)

    def remap(self, places: Array) -> None:
        self.history = replace(
            self.history,
            average=rearranged(self.history.average, places, np.nan),
            previous=rearranged(self.history.previous, places, np.nan),
            repeats=rearranged(self.history.repeats, places),
        )


class Novelty(Struct):
    distance: Distance
    most_repeats: Array
    longest: Array
    """What `most_repeats` becomes at the next refit."""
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
        return cls(
            Distance.empty(channels), np.zeros(channels), np.zeros(channels), np.empty((0, 2 * channels)), np.empty(0)
        )

    @classmethod
    def restored(cls, saved: NoveltyState) -> Self:
        return recast(saved, cls)

    def state(self) -> NoveltyState:
        return recast(self, NoveltyState)

    def model(self, expectation: Expectation) -> NoveltyModel:
        return NoveltyModel(expectation, copy(self.distance), self.most_repeats)

    def judge(self, scored: Scored, spans: Spans, *, explained: bool, learning: bool) -> list[tuple[int, bool]]:
        """The points at which the rig became novel or usual again, and which."""
        self.latest = _last(scored.novelty)
        patience = PATIENCE_WINDOWS * spans.window
        turns = []
        usual = ~(scored.novelty > 1)
        calibrating = np.full(len(scored.novelty), not explained)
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
            still = _stillness(scored.repeats[worst], self.most_repeats)
            is_still = still.max() >= scored.novelty[worst]
            self.contributions = still**2 if is_still else self.distance.contributions(scored.features[worst])
        if learning:
            learned &= ~np.isnan(scored.features[:, 0])
            self.features = np.concatenate([self.features, scored.features[learned]])
            self.log_scores = np.concatenate([self.log_scores, scored.log_scores[calibrating]])
            # A standstill must not raise its own limit, so it counts when it is over or has lasted.
            settled = is_young or self.unlearned >= spans.lasting
            lengths = scored.repeats if settled else scored.ended[learned]
            self.longest = np.maximum(self.longest, lengths.max(0, initial=0))
        return turns

    def learn(self, scale: Array, spans: Spans) -> None:
        self.most_repeats = self.longest
        if 2 * len(self.features) >= spans.batch(self.distance.moments.weight, len(self.features.T)):
            self.distance.calibrate(self.log_scores)
            self.distance.learn(self.features, 0.1 * scale, spans.memory)
            self.features = self.features[:0]
            self.log_scores = self.log_scores[:0]

    def rearrange(self, places: Array) -> None:
        self.distance.rearrange(places)
        self.longest = rearranged(self.longest, places)
        self.most_repeats = rearranged(self.most_repeats, places)
        self.features = np.empty((0, 2 * len(places)))
        self.contributions = None


def _stillness(repeats: Array, most_repeats: Array) -> Array:
    """Reaches 1 when a lively channel has stood still for much longer than it ever has, and at most 2."""
    limit = np.where(most_repeats < LIVELY_POINTS, LIVELY_POINTS + 2 * most_repeats, np.inf)
    return np.minimum(repeats / limit, 2)


def _last(novelty: Array) -> float | None:
    return None if np.isnan(novelty[-1]) else float(novelty[-1])
