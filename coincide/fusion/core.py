"""The core: blocks and the time go in; rows, events, requests to the learner and the next deadline come out.

A driver pushes blocks into `timeline`, calls `advance`, sends the rows, and only then calls `digest`. So the way from
a sample to its row holds nothing but alignment, the towers, fusion and the read-outs. Judging and storing follow in
batches. Every tuple is scored by the served model before the learner hears of it.
"""

from collections.abc import Iterator

import numpy as np

from coincide.config import RigConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion import runs
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.analysis.faults.findings import Comparison
from coincide.fusion.analysis.faults.monitor import RedundancyMonitor
from coincide.fusion.analysis.readouts.chain import ReadOutChain
from coincide.fusion.analysis.readouts.protocol import Conditions, Embedded, Job
from coincide.fusion.analysis.readouts.references import References
from coincide.fusion.analysis.sharing.monitor import Monitor
from coincide.fusion.channels import Channels
from coincide.fusion.events import Event, EventKind
from coincide.fusion.status import Status
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers import model_events
from coincide.fusion.towers.backbones import import_backbone
from coincide.fusion.towers.buffer.recent import Recent
from coincide.fusion.towers.compatibility import edits_between, require_same_rig, signature_of
from coincide.fusion.towers.coordinator import ModelStatus, TrainingCoordinator
from coincide.fusion.towers.devices import resolve_device
from coincide.fusion.towers.messages import Candidate, Notice, Reply, Request, Retrained
from coincide.fusion.towers.model import Model
from coincide.fusion.towers.state import TrainingState
from coincide.fusion.towers.versions import ModelVersions
from coincide.fusion.values import Array, Rows, Tuples

RESTART_LEAP = 1000
"""Takes `model` past any version that was served after the last checkpoint, and lost in a crash."""

_MOST_UNJUDGED_RUNS = 512
_LONGEST_REST_NS = 200_000_000
_PROBES = 128


class Core:
    def __init__(
        self,
        config: RigConfig,
        saved: Checkpoint | None = None,
        *,
        seed: int = 0,
        frozen: bool = False,
        again: bool = False,
    ) -> None:
        """With `again` it is frozen, and goes once more over the very input that `saved` came from."""
        _check_learning(config)
        towered = config.of_the_towers()
        self._config, self._seed, self._signature = config, seed, signature_of(towered)
        saved = saved or Checkpoint(signature=self._signature)
        if saved.versions.served:
            require_same_rig(saved.signature, self._signature)
        self.timeline = Timeline(config, saved.timeline)
        self.channels = Channels(config, self.timeline.reception)
        self._versions = ModelVersions(towered, saved.versions, saved.signature, saved.timeline.sensors)
        if self._versions.version and not again:
            self._versions.version += RESTART_LEAP
        self._read_outs = ReadOutChain(towered, saved, seed=seed, again=again)
        self._redundancy = RedundancyMonitor(config, self.channels, saved.redundancy)
        self._monitor = Monitor(
            config,
            saved.monitor if self.model else None,
            seed=seed,
            findings=self._redundancy.findings,
            shared_scales_s=self._read_outs.variables.shared_scales_s,
        )
        self._coordinator = TrainingCoordinator(towered, self._versions, saved.buffer if self.model else {})
        self._recent = Recent(config.memory.bytes_for("recent"))
        self._frozen_by_operator = saved.frozen
        self.frozen = frozen or again or saved.frozen
        self._unjudged: list[Embedded] = []
        self._time_scale: TimeScale | None = None
        self._t_ns = saved.versions.served.trained_until_ns if saved.versions.served else 0
        self._rest_until_ns = LONG_AGO_NS
        self._events: list[Event] = []
        self._take_edits(saved)
        self._follow_model()

    @property
    def model(self) -> Model | None:
        return self._versions.model

    @property
    def is_worth_saving(self) -> bool:
        """Not before anything has been learned or entered, so that the first start of a rig binds it to nothing."""
        return self._versions.version > 0 or self._read_outs.references.has_values

    def advance(self, now_ns: int) -> list[Rows]:
        return self._score(self.timeline.advance(now_ns))

    def digest(self, now_ns: int) -> None:
        self.timeline.digest(now_ns)
        self._events += self._read_outs.references.take(self.timeline.take_references())
        for event in self.timeline.take_events():
            self._events.append(event)
            if event.kind == EventKind.OFFSET and self._monitor.towers_verdict != "shared" and not self.frozen:
                self._drop_misaligned_history()
        # Judging costs by the call, so a backlog, in which data outruns the driver's clock, gets longer batches.
        if self._unjudged and (now_ns >= self._rest_until_ns or len(self._unjudged) >= _MOST_UNJUDGED_RUNS):
            first, last = self._unjudged[0].tuples, self._unjudged[-1].tuples
            due_ns = self._time_scale.judging_ns(last.period_ns) if self._time_scale else 0
            self._rest_until_ns = now_ns + min(due_ns, _LONGEST_REST_NS)
            if last.t_ns[-1] - first.t_ns[0] + last.period_ns < due_ns and len(self._unjudged) < _MOST_UNJUDGED_RUNS:
                self._judge_readings()
                return
            self._judge()
            if self._coordinator.has_lost_all_towers and not self.frozen:
                self._start_over(by_command=False)

    def finish(self) -> list[Rows]:
        """The last rows, at the end of the input."""
        rows = self._score(self.timeline.finish())
        self._events += self._read_outs.references.take(self.timeline.take_references())
        self._judge()
        return rows

    def take_events(self) -> list[Event]:
        events, self._events = self.timeline.take_events() + self._events, []
        return events

    def take_requests(self) -> list[Request]:
        requests, self._coordinator.requests = self._coordinator.requests, []
        return requests

    def state_sync(self) -> Iterator[Request]:
        return self._coordinator.state_sync()

    def receive(self, reply: Reply) -> None:
        if isinstance(reply, Notice):
            self._events.append(Event(self._t_ns, reply.kind, message=reply.message))
            return
        if reply.generation == self._coordinator.generation and not self.frozen:
            self._judge()  # what the old model scored is judged under the old model
            if isinstance(reply, Candidate):
                self._take_candidate(reply)
            elif self._coordinator.awaits(reply.episode):
                self._take_retrained(reply)

    def take_jobs(self, *, is_last: bool = False) -> list[Job]:
        """The driver computes each, and hands the result to `finish_job` before it asks for more."""
        return self._read_outs.take_jobs(is_last=is_last)

    def finish_job(self, job: Job, result: object) -> None:
        self._judge()
        self._events += job.finish(result)
        self._events += self._monitor.note_scales(self._read_outs.variables.shared_scales_s, self._t_ns)

    def freeze(self) -> None:
        """Goes on serving the present model, and stops learning."""
        self.frozen = self._frozen_by_operator = True
        self._coordinator.restart_learner()

    def resume(self) -> None:
        self.frozen = self._frozen_by_operator = False

    def rollback(self) -> None:
        self._judge()
        stored = [runs.thin(chunk, _PROBES // 4) for chunk in list(self._coordinator.buffer.chunks.values())[-4:]]
        space, version = self._versions.space, self._versions.roll_back(stored + self._recent.latest(_PROBES))
        self._coordinator.restart_learner()
        self._monitor.restart(None)
        self._follow_model()
        self._events.append(model_events.rolled_back(self._t_ns, version))
        if self._versions.space != space:
            self._tell_new_space()

    def reset(self) -> None:
        """Forgets the model and the history, and learns a new space. What the user has entered stays."""
        self._judge()
        self.resume()
        self._start_over(by_command=True)

    def accept(self, sensor: str) -> None:
        """Takes the sensor's present behaviour as its new normal."""
        if sensor not in self._config.inputs:
            raise UserError(f"{sensor!r} is no sensor that feeds the tuples. {suggestion(sensor, self._config.inputs)}")
        self._judge()
        self._redundancy.accept(sensor)
        self._monitor.accept(sensor)
        message = f"The present behaviour of {sensor} is its new normal."
        self._events.append(Event(self._t_ns, EventKind.ACCEPTED, sensor, message=message))
        self._events += self._monitor.report(self._t_ns, self._redundancy.findings)

    def comparison(self) -> Comparison | None:
        return self._redundancy.comparison()

    def as_towers_read(self, tuples: Tuples) -> Tuples:
        """With bundles in place of their tags, if the rig has any."""
        return self._redundancy.bundled(tuples)

    def name_moment(self, label: str, t_ns: int | None = None) -> None:
        self._read_outs.marks.name(label, self._moment(t_ns))
        self._follow_model()

    def relate(self, t1_ns: int, t2_ns: int | None, alike: bool) -> None:
        self._read_outs.marks.relate(self._moment(t1_ns), self._moment(t2_ns), alike)
        self._follow_model()

    def unmark(self, label: str | None = None) -> None:
        self._judge()
        self._read_outs.marks.remove(label)
        self._follow_model()

    def references(self) -> References:
        """For an operator's commands, and so up to date with every row."""
        self._judge()
        return self._read_outs.references

    def status(self) -> Status:
        monitor = self._monitor.status()
        return Status(
            timeline=self.timeline.status(),
            channels=self.channels.status(),
            monitor=monitor,
            redundancy=self._redundancy.status(pair.sensors for pair in monitor.pairs if pair.verdict == "shared"),
            model=ModelStatus(self._versions.version, self._versions.space, self.frozen, self._coordinator.status()),
            variables=self._read_outs.variables.status(self.channels.names),
            marks=self._read_outs.marks.status(),
            references=self._read_outs.references.status(),
        )

    def checkpoint(self) -> Checkpoint:
        checkpoint = Checkpoint(
            signature=self._signature,
            settings=self._config.of_the_rows(),
            channels={name: list(each.channels) for name, each in self.timeline.reception.items() if each.channels},
            timeline=self.timeline.state(),
            versions=self._versions.state(),
            buffer=self._coordinator.state(),
            monitor=self._monitor.state(),
            redundancy=self._redundancy.state(),
            frozen=self._frozen_by_operator,
        )
        return self._read_outs.saved_in(checkpoint)

    def _embed(self, tuples: Tuples) -> tuple[Embedded, Array]:
        """With each row's agreement."""
        if model := self.model:
            estimates = model.embed(tuples)
            z, agreement = self._monitor.fuse(estimates)
            return Embedded(tuples, estimates, z), agreement
        z = np.full((len(tuples.t_ns), self._signature.dims), np.nan, np.float32)
        return Embedded(tuples, np.broadcast_to(z, (len(self._signature.sensors), *z.shape)), z), z[:, 0]

    def _score(self, batches: list[Tuples]) -> list[Rows]:
        versions, scored = self._versions, []
        for batch in batches:
            readings = self._redundancy.read(batch)
            tuples = self._redundancy.bundled(batch, readings.readings)
            if self._unjudged and not runs.joinable(self._unjudged[-1].tuples, tuples):
                self._judge()
            run, agreement = self._embed(tuples)
            checks = self._redundancy.columns(readings, run.estimates, self._monitor.sound)
            run, columns = self._read_outs.read(run)
            self._unjudged.append(run)
            if model := versions.model:
                own = dict(zip(model.sensors, run.estimates, strict=True))
                place = versions.version, versions.space, tuples.segment, self._monitor.verdict
                rows = Rows(tuples.t_ns, run.z, agreement, own, *place, checks | columns)
                scored += [rows] if model.reads_all(tuples) else _with_estimates(rows)
        return scored

    def _judge(self) -> None:
        if not self._unjudged:
            return
        run, self._unjudged = Embedded.join(self._unjudged), []
        tuples, monitor = run.tuples, self._monitor
        self._time_scale, self._t_ns = TimeScale.of(self._config, tuples.period_ns), int(tuples.t_ns[-1])
        self._recent.add(tuples)
        for sensor in self._coordinator.note_specs(tuples):
            self._events.append(model_events.unreadable(self._t_ns, sensor, frozen=self.frozen))
        self._judge_readings()
        if self.model:
            self._events += monitor.observe(tuples, run.estimates, self.model)
        conditions = Conditions(
            self._time_scale, monitor.faulty, not (self.frozen or monitor.idle), monitor.towers_verdict == "shared"
        )
        self._events += self._read_outs.observe(run, conditions)
        if not conditions.learning:
            self._coordinator.drop_held()
        elif event := self._coordinator.take(tuples, self._time_scale, monitor.blame):
            self._events.append(event)

    def _judge_readings(self) -> None:
        """The plant alarm does not wait for a batch: on a slow rig that would take hours."""
        monitor = self._monitor
        is_learning, is_alarmed = not (self.frozen or monitor.idle), monitor.blame is not None
        self._events += self._redundancy.observe(monitor.report, learning=is_learning, alarmed=is_alarmed)
        monitor.defer_to_readings(self._redundancy.coverage)

    def _take_candidate(self, candidate: Candidate) -> None:
        if self._coordinator.note_candidate(candidate):
            self._events.append(model_events.refused(self._t_ns, candidate.refusal))
        if candidate.proposal:
            had_model = self.model is not None
            if self._versions.promote(candidate.proposal):
                self._tell_new_space()
                if had_model:
                    self._coordinator.restart_learner()  # it must let go of the old space's anchors
            self._follow_model()

    def _take_retrained(self, reply: Retrained) -> None:
        if not reply.proposal:
            self._events.append(model_events.retrained(self._t_ns, reply))
            return
        assert self._time_scale
        is_new_space = self._versions.promote(reply.proposal, is_leap=True)
        self._coordinator.adopt(reply.sensor, self._time_scale)
        self._events.append(model_events.retrained(self._t_ns, reply, is_new_space=is_new_space))
        self._events += self._monitor.note_relearned(self._t_ns, reply.sensor, is_culprit=not is_new_space)
        self._follow_model()
        if is_new_space:
            self._tell_new_space()

    def _take_edits(self, saved: Checkpoint) -> None:
        edits = edits_between(saved.signature, self._signature, saved.timeline.sensors)
        gone = saved.signature.sensors.keys() - self._signature.sensors.keys()
        self._coordinator.forget(gone | edits.rewired | edits.refiltered)
        for sensor in sorted(edits.rewired):
            self._monitor.restart(sensor)
            self._redundancy.forget(sensor)
            self._read_outs.forget(sensor)
        if saved.versions.served:
            self._events += model_events.edited(self._t_ns, edits, self._versions.outdated)

    def _start_over(self, *, by_command: bool) -> None:
        self._versions.reset()
        self._read_outs.variables.reset()
        self._coordinator.reset()
        self._monitor = Monitor(self._config, seed=self._seed)
        self._redundancy = RedundancyMonitor(self._config, self.channels)
        self._follow_model()
        self._events.append(model_events.dropped(self._t_ns, by_command=by_command))

    def _drop_misaligned_history(self) -> None:
        """Until a clock's offset was found, no tuple was coincident. The model serves on, but learns as if new."""
        self._judge()
        self._versions.training = TrainingState()
        self._coordinator.reset()

    def _moment(self, t_ns: int | None) -> Tuples:
        self._judge()
        return self._recent.at(t_ns, self._time_scale, list(self._coordinator.buffer.chunks.values()))

    def _follow_model(self) -> None:
        self._redundancy.follow(self._versions.space)
        self._read_outs.follow(lambda tuples: self._embed(tuples)[0], self._versions.space)

    def _tell_new_space(self) -> None:
        self._events.append(
            model_events.new_space(self._t_ns, self._versions.space, is_first=self._versions.version == 1)
        )


def _check_learning(config: RigConfig) -> None:
    """Finds at the start what would otherwise fail in the learner, a while later."""
    resolve_device(config.learning.device)
    for sensor in config.inputs.values():
        if ":" in sensor.tower:
            import_backbone(sensor.tower)


def _with_estimates(rows: Rows) -> list[Rows]:
    """Leaves out the rows in which only sensors without a tower were present."""
    kept = np.isfinite(rows.z[:, 0])
    return [rows.part(kept)] if kept.any() else []
