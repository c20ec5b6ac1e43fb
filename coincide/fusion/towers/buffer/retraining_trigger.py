"""Gathers the tuples of a lasting disagreement, and says when they are worth retraining on."""

from collections import deque

from coincide.fusion import runs
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.budget import VALIDATION_ROWS
from coincide.fusion.towers.messages import Retrain
from coincide.fusion.values import Tuples

_MAX_PAUSE = 32
"""The pause between tries doubles, to spare the learner a sensor that stays broken, up to so many times the first."""


class RetrainingTrigger:
    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self.episode = 0
        self.tuples: deque[Tuples] = deque()
        self.suspects: frozenset[str] = frozenset()
        self._lasted_ns = self._tried_at_ns = 0

    def end_episode(self) -> None:
        self.episode += 1
        self.tuples.clear()
        self.suspects = frozenset()
        self._lasted_ns = self._tried_at_ns = 0

    def add(self, tuples: Tuples, suspects: frozenset[str]) -> None:
        if self.tuples and not runs.joinable(self.tuples[-1], tuples):
            self.end_episode()
        self.suspects = suspects
        self.tuples.append(tuples)
        self._lasted_ns += runs.span_ns(tuples)
        size_bytes = sum(map(runs.size_bytes, self.tuples))
        while size_bytes > self._limit_bytes and len(self.tuples) > 1:
            size_bytes -= runs.size_bytes(self.tuples.popleft())

    def request(self, wait_ns: int, unfit: frozenset[str], time_scale: TimeScale) -> Retrain | None:
        """After `wait_ns`, and again each time that the episode has doubled in length."""
        pause_ns = min(max(wait_ns, self._tried_at_ns), _MAX_PAUSE * wait_ns)
        if self._lasted_ns < self._tried_at_ns + pause_ns:
            return None
        self._tried_at_ns = self._lasted_ns
        tuples = runs.join(self.tuples)
        unseen = tuples.t_ns > tuples.t_ns[-1] - min(runs.span_ns(tuples) // 3, time_scale.validation_ns)
        if unseen.all():
            return None
        training = runs.select(tuples, ~unseen)
        validation = runs.thin(runs.select(tuples, unseen), 2 * VALIDATION_ROWS)
        return Retrain(self.episode, sorted(self.suspects), sorted(unfit), time_scale, training, validation)
