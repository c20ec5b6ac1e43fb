"""The serving side's half of learning: it owns the replay buffer, and writes the learner's mail."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain

import numpy as np

from coincide.config import RigConfig
from coincide.fusion import budget, runs
from coincide.fusion.buffer.quarantine import Quarantine
from coincide.fusion.buffer.replay import ReplayBuffer
from coincide.fusion.buffer.retraining_trigger import RetrainingTrigger
from coincide.fusion.events import Event, EventKind
from coincide.fusion.models.versions import ModelVersions
from coincide.fusion.monitoring.alarm import Alarm
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.training.validation import EXAM_ROWS
from coincide.fusion.values import NS_PER_S, InputSpec, Tree, Tuples, to_ns

# In least lags:
_HOLD = 3
_LESSON = 2.5
_FIRST_LESSON = 6
_NEW_SENSOR_WAIT = 12
_RELEARN_WAIT = 30

_LONGEST_FIRST_WAIT_NS = 18 * NS_PER_S
_SAVED_SHARE = 4  # a checkpoint holds one part in this many of a full buffer


class TrainingCoordinator:
    def __init__(self, config: RigConfig, versions: ModelVersions, chunks: Mapping[int, Tuples]) -> None:
        self._config, self._versions = config, versions
        self.buffer = ReplayBuffer(config.memory.buffer_bytes, chunks)
        self.buffer.evict()
        self._quarantine = Quarantine(config.memory.mail_bytes // 2)
        self._recovery = RetrainingTrigger(config.memory.mail_bytes // 2)
        self._specs: dict[str, InputSpec] = {}
        self._skip = 0
        self.epoch = 0
        """Rises whenever the learner is told to start over, so that replies to older letters can be ignored."""
        self.mail: list[Tree] = []
        self.restart_learner()

    def take(self, tuples: Tuples, lags: TimeScale, alarm: Alarm | None) -> Event | None:
        """Takes tuples that have been scored. The event says that a challenge has begun."""
        self._specs |= {name: batch.spec for name, batch in tuples.sensors.items()}
        self._hold(tuples, lags)
        if alarm:
            self._quarantine.blame(frozenset([alarm.sensor] if alarm.sensor else self._specs), alarm.since_ns)
        if strangers := self._strangers():
            self._quarantine.blame(strangers, int(tuples.t_ns[0]))
        if self._versions.model:
            hold_ns, due_ns = _HOLD * lags.least_ns, (_HOLD + _LESSON) * lags.least_ns
        else:
            hold_ns, due_ns = 0, max(min(_FIRST_LESSON * lags.least_ns, _LONGEST_FIRST_WAIT_NS), 2 * lags.least_ns)
        if self._quarantine.span_ns < due_ns and not self._quarantine.is_full:
            return None
        self._teach(self._quarantine.release(hold_ns), lags)
        return self._challenge(lags, int(tuples.t_ns[-1]))

    def drop_held(self) -> None:
        """For when the latest tuples turn out to be from an idle machine, or learning is frozen."""
        self._quarantine.clear()

    def _hold(self, tuples: Tuples, lags: TimeScale) -> None:
        stride = self.buffer.stride(tuples, lags)
        rows = np.arange(self._skip, len(tuples.t_ns), stride)
        self._skip = (self._skip - len(tuples.t_ns)) % stride
        if len(rows):
            self._quarantine.add(runs.select(tuples, rows)._replace(period_ns=stride * tuples.period_ns))

    def _strangers(self) -> frozenset[str]:
        """The sensors that the model has no tower for, or none for the form that they now have."""
        model = self._versions.model
        return frozenset(name for name, spec in self._specs.items() if model and spec != model.specs.get(name))

    def _teach(self, released: list[tuple[Tuples, frozenset[str]]], lags: TimeScale) -> None:
        stored = []
        for tuples, blamed in released:
            if not blamed:
                self._recovery.end_episode()
            elif (paired := _paired(tuples)) and runs.presence(paired, sorted(blamed)).any():
                self._recovery.add(paired, blamed)
            if trusted := _paired(runs.without(tuples, blamed)):
                self._store(trusted, lags)
                stored.append(trusted)
        if stored:
            count, span_ns = sum(len(run.t_ns) for run in stored), sum(map(runs.span_ns, stored))
            training_budget = budget.training_budget(self._config.learning, self._specs.values())
            steps = budget.lesson_steps(training_budget, count, span_ns, self._versions.steps)
            unseen = self._quarantine.unseen()
            exam = unseen and runs.to_tree(runs.thin(unseen, EXAM_ROWS))
            until_ns = int(stored[-1].t_ns[-1])
            self.mail.append({"kind": "lesson", "steps": steps, "lags": list(lags), "exam": exam, "until_ns": until_ns})

    def _store(self, tuples: Tuples, lags: TimeScale) -> None:
        self.mail.append(_chunk_letter(self.buffer.add(tuples, lags), tuples))
        if evicted := self.buffer.evict():
            self.mail.append({"kind": "evict", "numbers": evicted, "sensors": []})

    def _challenge(self, lags: TimeScale, t_ns: int) -> Event | None:
        strangers, after_s = self._strangers(), self._config.learning.relearn_after_s
        wait_ns = to_ns(after_s) if after_s else _RELEARN_WAIT * lags.least_ns
        letter = self._recovery.challenge(
            min(wait_ns, _NEW_SENSOR_WAIT * lags.least_ns) if strangers else wait_ns, lags
        )
        if not letter:
            return None
        self.mail.append(letter)
        suspects = letter["suspects"]
        cause = "A sensor is new or has a new shape" if strangers else "The disagreement has lasted"
        message = f"{cause}, so challengers are being trained for: {', '.join(suspects)}."
        return Event(t_ns, EventKind.RELEARNING, suspects[0] if len(suspects) == 1 else None, message=message)

    def awaits(self, episode: int) -> bool:
        """Whether the disagreement that a contest was held for is still going on."""
        return episode == self._recovery.episode

    def adopt(self, sensor: str | None, lags: TimeScale) -> None:
        """After a challenger has won: its tuples become history, and the relearned sensor's old readings go."""
        if sensor:
            self._forget([sensor])
        for tuples in self._recovery.tuples:
            # The other sensors' readings are stored already if they could be paired without the suspects.
            if sensor or len(tuples.sensors.keys() - self._recovery.suspects) < 2:
                self._store(tuples, lags)
        self._recovery.end_episode()
        self._quarantine.clear()
        self.restart_learner()

    def _forget(self, sensors: Collection[str]) -> None:
        before, self.buffer = self.buffer, self.buffer.without(sensors)
        emptied = sorted(before.chunks.keys() - self.buffer.chunks.keys())
        self.mail.append({"kind": "evict", "numbers": emptied, "sensors": list(sensors)})

    def restart_learner(self) -> None:
        """Sets the learner to go on from the served model."""
        self.epoch += 1
        self.mail.append({"kind": "start", "epoch": self.epoch} | self._versions.for_learner())

    def briefing(self) -> Iterator[Tree]:
        """All that a new learner needs, as of now. It replaces the mail that has not been taken."""
        self.mail = [{"kind": "clear"}]
        self.restart_learner()
        opening, self.mail = self.mail, []
        return chain(opening, (_chunk_letter(*chunk) for chunk in list(self.buffer.chunks.items())))

    def reset(self) -> None:
        self.buffer = ReplayBuffer(self.buffer.limit_bytes)
        self._quarantine.clear()
        self._recovery.end_episode()
        self.mail = list(self.briefing())

    def status(self) -> Tree:
        chunks = self.buffer.chunks.values()
        return {
            "buffer_bytes": self.buffer.size_bytes,
            "buffer_limit_bytes": self.buffer.limit_bytes,
            "buffer_chunks": len(chunks),
            "buffer_tuples": sum(len(chunk.t_ns) for chunk in chunks),
            "suspects": sorted(self._recovery.suspects),
        }

    def saved(self) -> Tree:
        chunks = self.buffer.sample(self.buffer.limit_bytes // _SAVED_SHARE)
        return {str(number): runs.to_tree(chunk) for number, chunk in chunks.items()}


def _chunk_letter(number: int, tuples: Tuples) -> Tree:
    return {"kind": "chunk", "number": number, "tuples": runs.to_tree(tuples)}


def _paired(tuples: Tuples) -> Tuples | None:
    """The rows with two sensors or more: a sensor alone teaches nothing."""
    if len(tuples.sensors) < 2:
        return None
    paired = runs.presence(tuples, list(tuples.sensors)).sum(0) > 1
    return tuples if paired.all() else runs.select(tuples, paired) if paired.any() else None
