"""The Analyzer's half of learning: it owns the replay buffer, instructs the learner, and takes its replies."""

import math
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.stats.decimation import Decimator
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers import budget
from coincide.fusion.towers.buffer.quarantine import Quarantine
from coincide.fusion.towers.buffer.replay import ReplayBuffer
from coincide.fusion.towers.buffer.retraining_trigger import RetrainingTrigger
from coincide.fusion.towers.effort import Effort
from coincide.fusion.towers.messages import Candidate, Clear, Evict, Refusal, Request, RoundReport, Start, Store, Train
from coincide.fusion.towers.versions import ModelVersions
from coincide.fusion.values import Tuples, to_ns

_WATCHED_ROWS = 32
_MAX_SAVED_QUARANTINE_BYTES = 1 << 20  # A rig that fills this has tuples to spare.
_SAVED_SHARE = 4  # a checkpoint holds one part in this many of a full buffer


class LearningStatus(RoundReport, frozen=True, kw_only=True):
    settled: bool
    """Whether the first learning is over, so that the coordinates of `z` are now held still."""
    candidates: dict[str, int]
    """How many trained models were served, and how many were refused for each reason."""
    buffer_bytes: int
    """The size of the replay buffer, which holds the past tuples that the towers are trained on."""
    buffer_limit_bytes: int
    """The most that the replay buffer may hold."""
    buffer_chunks: int
    """How many separate stretches of time the replay buffer holds."""
    buffer_tuples: int
    """How many tuples the replay buffer holds."""
    suspects: list[str]
    """The sensors whose towers are being trained anew."""


class ModelStatus(Struct, frozen=True):
    model: int
    """The version of the model that is being served. It only ever rises, and is 0 while there is none."""
    space: str
    """Names the coordinates of `z`. When it changes, fit whatever consumes `z` again."""
    frozen: bool
    """Whether learning is turned off, by `--frozen` or `ctl freeze`."""
    learning: LearningStatus


class TrainingCoordinator:
    def __init__(
        self,
        config: RigConfig,
        schema: Schema,
        versions: ModelVersions,
        chunks: Mapping[int, Tuples],
        held: Tuples | None = None,
    ) -> None:
        self._config = config
        self._schema = schema
        self._versions = versions
        self.buffer = ReplayBuffer(config.memory.buffer_bytes, chunks)
        self.buffer.evict()
        self._quarantine = Quarantine(config.memory.bytes_for("quarantine"))
        if held:
            self._quarantine.add(held)
        self._trigger = RetrainingTrigger(config.memory.bytes_for("retraining"))
        self._decimator = Decimator()
        self._tuple_count = 0
        self._effort = Effort()
        self._unanswered: Train | None = None
        """The latest request to train, until a candidate comes."""
        self._report: RoundReport | None = None
        self._refusal: Refusal | None = None
        self._candidates: Counter[str] = Counter(dict.fromkeys(("served", *map(str, Refusal)), 0))
        self.generation = 0
        """Rises whenever the learner is told to start over."""
        self.requests: list[Request] = []
        self.restart_learner()

    @property
    def unfit(self) -> frozenset[str]:
        """The sensors that have no tower, or one that does not suit their samples or their settings."""
        return self._unreadable | self._versions.outdated

    @property
    def has_lost_all_towers(self) -> bool:
        """Whether every sensor that has a tower now sends what that tower cannot read."""
        model = self._versions.model
        return model is not None and model.specs.keys() <= self._unreadable

    @property
    def _budget(self) -> budget.TrainingBudget:
        return budget.training_budget(self._config.learning, self._schema.tower_specs.values())

    @property
    def _unreadable(self) -> frozenset[str]:
        model = self._versions.model
        specs = self._schema.tower_specs
        return frozenset(name for name, spec in specs.items() if model and spec != model.specs.get(name))

    def take(self, tuples: Tuples, time_scale: TimeScale, faulty: Mapping[str, int]) -> Event | None:
        """Takes scored tuples, and who is at fault since when. The event says that retraining has begun."""
        self._hold(tuples, time_scale)
        for tower in faulty.keys() & self._schema.towers.keys():
            self._quarantine.blame(frozenset([tower]), faulty[tower])
            if tower not in self._schema.tag_towers:
                self._effort.wake()
        unfit = self.unfit
        if unfit:
            self._quarantine.blame(unfit, int(tuples.t_ns[0]))
        hold_ns = time_scale.quarantine_ns if self._versions.model else 0
        due_ns = hold_ns + time_scale.round_ns if self._versions.model else time_scale.first_round_ns
        if self._quarantine.span_ns < due_ns and not self._quarantine.is_full:
            return None
        self._watch_for_change()
        self._request_training(self._quarantine.release(hold_ns), time_scale)
        if not self._versions.model:  # The readings' alarm needs no model, but there is no tower to retrain yet.
            return None
        return self._request_retraining(unfit, time_scale, int(tuples.t_ns[-1]))

    def train_further(self, time_scale: TimeScale) -> None:
        """Stores what is held, and brings the training up to what a finished recording of this size deserves."""
        self._request_training(self._quarantine.release(0), time_scale)
        chunks = list(self.buffer.chunks.values())
        if not chunks or self._config.learning.steps_per_s:
            return
        tuples = sum(len(chunk.t_ns) for chunk in chunks)
        steps = budget.final_steps(self._budget, tuples) - self._versions.training.steps
        if steps > 0:
            self.requests.append(Train(steps, time_scale, None, int(chunks[-1].t_ns[-1])))

    def drop_held(self) -> None:
        """For when the latest tuples turn out to be from an idle machine, or learning is frozen."""
        self._quarantine.clear()

    def note_candidate(self, candidate: Candidate) -> bool:
        """Counts it, and says whether it shows a defect that the one before did not."""
        self._unanswered = None
        earlier = self._refusal
        refusal = self._refusal = candidate.refusal
        self._candidates[str(refusal or "served")] += 1
        auc = candidate.report.exam_auc or (self._report.exam_auc if self._report else None)
        if self._report and candidate.gain is not None and auc:
            self._effort.note_round(max(1, candidate.report.steps - self._report.steps), candidate.gain, auc)
        known = {key: value for key, value in asdict(candidate.report).items() if value is not None}
        self._report = replace(self._report or candidate.report, **known)
        return refusal not in (None, Refusal.WORSE, earlier)

    def awaits(self, episode: int) -> bool:
        """Whether the disagreement that towers were retrained for is still going on."""
        return episode == self._trigger.episode

    def adopt(self, sensor: str | None, time_scale: TimeScale) -> None:
        """After retraining has succeeded: its tuples become history, and the relearned sensor's old readings go."""
        if sensor:
            self._forget([sensor])
        unfit = self.unfit
        for tuples in self._trigger.tuples:
            # The other sensors' readings are stored already if they could be paired without the suspects.
            is_stored = not sensor and len(tuples.sensors.keys() - self._trigger.suspects) > 1
            paired = _paired(runs.without(tuples, unfit))
            if paired and not is_stored:
                self._store(paired, time_scale)
        self._trigger.end_episode()
        self._quarantine.clear()
        self.restart_learner()

    def remap(self, change: RigChange) -> None:
        self._schema = change.new
        if not change.has_other_towers:
            return
        chunks = {number: change.tuples(chunk) for number, chunk in self.buffer.chunks.items()}
        self._replace_history(chunks)

    def restart_learner(self) -> None:
        """Sets the learner to go on from the served model."""
        self.generation += 1
        self._unanswered = None
        self._effort.wake()
        served = self._versions.served
        self.requests.append(Start(self.generation, served.towers if served else {}, self._versions.training))

    def resend(self) -> None:
        """Asks for all that a new learner needs, as of now, in place of the requests that have not been taken."""
        unanswered = self._unanswered
        self.requests = [Clear()]
        self.restart_learner()
        self.requests += [Store(*chunk) for chunk in self.buffer.chunks.items()]
        if unanswered:
            # Otherwise a learner that started late would leave a slow or silent rig without a model for long.
            self.requests.append(unanswered)

    def reset(self) -> None:
        self._report = None
        self._replace_history({})

    def status(self) -> LearningStatus:
        report = self._report or RoundReport(self._versions.training.steps)
        return LearningStatus(
            **asdict(report),
            settled=report.steps >= self._budget.youth.settling_steps,
            candidates=dict(self._candidates),
            buffer_bytes=self.buffer.size_bytes,
            buffer_limit_bytes=self.buffer.limit_bytes,
            buffer_chunks=len(self.buffer.chunks),
            buffer_tuples=sum(len(chunk.t_ns) for chunk in self.buffer.chunks.values()),
            suspects=sorted(self._trigger.suspects),
        )

    def state(self) -> tuple[dict[int, Tuples], Tuples | None]:
        """A sample of the buffer, and the tuples that wait to enter it."""
        held = self._quarantine.unseen()
        is_small = held is not None and runs.size_bytes(held) <= _MAX_SAVED_QUARANTINE_BYTES
        return self.buffer.sample(self.buffer.limit_bytes // _SAVED_SHARE), held if is_small else None

    def _replace_history(self, chunks: Mapping[int, Tuples]) -> None:
        """Only the chunks that still hold a pair are kept. The tuples that wait for the buffer are dropped."""
        paired = {number: chunk for number, chunk in chunks.items() if len(chunk.sensors) > 1}
        self.buffer = ReplayBuffer(self.buffer.limit_bytes, paired)
        self._quarantine.clear()
        self._trigger.end_episode()
        self._unanswered = None
        self.resend()

    def _forget(self, sensors: Collection[str]) -> None:
        before = self.buffer
        self.buffer = before.without(sensors)
        self.requests.append(Evict(sorted(before.chunks.keys() - self.buffer.chunks.keys()), sorted(sensors)))

    def _hold(self, tuples: Tuples, time_scale: TimeScale) -> None:
        stride = self.buffer.stride(tuples, time_scale)
        rows = self._decimator.take(self._tuple_count + np.arange(len(tuples.t_ns)), stride)
        self._tuple_count += len(tuples.t_ns)
        if len(rows):
            self._quarantine.add(runs.select(tuples, rows)._replace(period_ns=stride * tuples.period_ns))

    def _watch_for_change(self) -> None:
        model = self._versions.model
        unseen = self._quarantine.unseen()
        if not (model and unseen):
            return
        estimates = model.embed(runs.thin(unseen, _WATCHED_ROWS))
        paired = (~np.isnan(estimates[:, :, 0])).sum(0) > 1
        if paired.any():
            self._effort.note_distance(float(np.median(np.nanvar(estimates[:, paired], axis=0).sum(-1))))

    def _request_training(self, released: list[tuple[Tuples, frozenset[str]]], time_scale: TimeScale) -> None:
        stored = []
        for tuples, blamed in released:
            # A tag that is at fault is mended or accepted. No new tower would tell more of it than its readings do.
            suspects = blamed - (self._schema.tag_towers - self.unfit)
            paired = _paired(runs.without(tuples, blamed - suspects))
            if not suspects:
                self._trigger.end_episode()
            elif paired and runs.presence(paired, sorted(suspects)).any():
                self._trigger.add(paired, suspects)
            trusted = _paired(runs.without(tuples, blamed))
            if trusted:
                self._store(trusted, time_scale)
                stored.append(trusted)
        steps = self._steps_for(stored) if stored else 0
        if steps:
            unseen = self._quarantine.unseen()
            validation = unseen and runs.thin(unseen, budget.VALIDATION_ROWS)
            self._unanswered = Train(steps, time_scale, validation, int(stored[-1].t_ns[-1]))
            self.requests.append(self._unanswered)

    def _steps_for(self, stored: list[Tuples]) -> int:
        """A rate that the user has set is kept to, whatever it gains."""
        steps_so_far = self._versions.training.steps
        full = self._budget
        count = sum(len(run.t_ns) for run in stored)
        span_ns = sum(map(runs.span_ns, stored))
        if self._config.learning.steps_per_s:
            steps = budget.fixed_steps(full, count, span_ns, steps_so_far)
            return steps if steps_so_far else max(steps, budget.FIRST_STEPS)
        are_tags = self._schema.has_only_tags
        earned = budget.earned_steps(full, count, span_ns, steps_so_far, are_tags=are_tags)
        if not steps_so_far:
            return max(math.ceil(earned), budget.FIRST_STEPS)
        least_share = 0 if are_tags else budget.youth_share(full.youth, steps_so_far)
        share = max(self._effort.share(full.full_gain), least_share)
        return self._effort.earn(earned * share, budget.round_steps(steps_so_far))

    def _store(self, tuples: Tuples, time_scale: TimeScale) -> None:
        self.requests.append(Store(self.buffer.add(tuples, time_scale), tuples))
        evicted = self.buffer.evict()
        if evicted:
            self.requests.append(Evict(evicted))

    def _request_retraining(self, unfit: frozenset[str], time_scale: TimeScale, t_ns: int) -> Event | None:
        after_s = self._config.learning.relearn_after_s
        wait_ns = to_ns(after_s) if after_s else time_scale.relearn_ns
        request = self._trigger.request(min(wait_ns, time_scale.new_tower_ns) if unfit else wait_ns, unfit, time_scale)
        if not request:
            return None
        self.requests.append(request)
        suspects = request.suspects
        cause = "A sensor needs a new tower" if unfit else "The disagreement has lasted"
        message = f"{cause}, so challengers are being trained for: {', '.join(suspects)}."
        return Event(t_ns, EventKind.RELEARNING, suspects[0] if len(suspects) == 1 else None, message=message)


def _paired(tuples: Tuples) -> Tuples | None:
    """The rows with two sensors or more: a sensor alone teaches nothing."""
    if len(tuples.sensors) < 2:
        return None
    paired = runs.presence(tuples, list(tuples.sensors)).sum(0) > 1
    if not paired.any():
        return None
    return tuples if paired.all() else runs.select(tuples, paired)
