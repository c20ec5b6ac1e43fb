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
from coincide.fusion.buffer.recent import Recent
from coincide.fusion.channels import Channels
from coincide.fusion.checkpoint import Checkpoint
from coincide.fusion.coordinator import ModelStatus, TrainingCoordinator
from coincide.fusion.events import Event, EventKind
from coincide.fusion.messages import Candidate, Notice, Reply, Request, Retrained
from coincide.fusion.models.backbones import import_backbone
from coincide.fusion.models.compatibility import Edits, edits_between, require_same_rig, signature_of
from coincide.fusion.models.devices import resolve_device
from coincide.fusion.models.model import Model
from coincide.fusion.models.state import TrainingState
from coincide.fusion.models.versions import ModelVersions
from coincide.fusion.monitoring.monitor import Monitor
from coincide.fusion.preprocess.features import FeatureBank
from coincide.fusion.readouts.marks import Marks
from coincide.fusion.readouts.past import Past
from coincide.fusion.readouts.protocol import Conditions, Embedded, Job, ReadOut
from coincide.fusion.readouts.references import References
from coincide.fusion.readouts.variables.readout import Variables
from coincide.fusion.redundancy.findings import Comparison
from coincide.fusion.redundancy.monitor import RedundancyMonitor
from coincide.fusion.status import Status
from coincide.fusion.time_scale import TimeScale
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
        self._features = FeatureBank(towered.inputs, saved.layout)
        self._variables = Variables(self._signature.dims, saved.variables)
        self._redundancy = RedundancyMonitor(config, self.channels, saved.redundancy)
        self._monitor = Monitor(
            config,
            saved.monitor if self.model else None,
            seed=seed,
            findings=self._redundancy.findings,
            shared_scales_s=self._variables.shared_scales_s,
        )
        self._coordinator = TrainingCoordinator(towered, self._versions, saved.buffer if self.model else {})
        self._past = Past(config, saved.past)
        self._marks = Marks(saved.marks, self._past, seed=seed)
        self._references = References(towered, saved.references, self._past, again=again)
        self._read_outs: list[ReadOut] = [self._variables, self._marks, self._references]
        self._recent = Recent(config.memory.bytes_for("recent"))
        self._frozen_by_operator = saved.frozen
        self.frozen = frozen or again or saved.frozen
        self._unjudged: list[Embedded] = []
        self._time_scale: TimeScale | None = None
        self._t_ns = saved.versions.served.trained_until_ns if saved.versions.served else 0
        self._judged_at_ns = LONG_AGO_NS
        self._events: list[Event] = []
        self._coordinator.forget(saved.signature.sensors.keys() - towered.inputs.keys())
        self._take_edits(edits_between(saved.signature, self._signature, saved.timeline.sensors), saved)
        self._follow_model()

    @property
    def model(self) -> Model | None:
        return self._versions.model

    @property
    def is_worth_saving(self) -> bool:
        """Not before anything has been learned or entered, so that the first start of a rig binds it to nothing."""
        return self._versions.version > 0 or self._references.has_values

    def advance(self, now_ns: int) -> list[Rows]:
        return self._score(self.timeline.advance(now_ns))

    def digest(self, now_ns: int) -> None:
        self.timeline.digest(now_ns)
        self._events += self._references.take(self.timeline.take_references())
        for event in self.timeline.take_events():
            self._events.append(event)
            if event.kind == EventKind.OFFSET and self._monitor.towers_verdict != "shared" and not self.frozen:
                self._drop_misaligned_history()
        if self._unjudged:
            first, last = self._unjudged[0].tuples, self._unjudged[-1].tuples
            span_ns = last.t_ns[-1] - first.t_ns[0] + last.period_ns
            due_ns = self._time_scale.judging_ns if self._time_scale else 0
            # Judging costs by the call, so a backlog, in which data outruns the driver's clock, gets longer batches.
            is_due = span_ns >= due_ns and now_ns >= self._judged_at_ns + min(due_ns, _LONGEST_REST_NS)
            if is_due or len(self._unjudged) >= _MOST_UNJUDGED_RUNS:
                self._judged_at_ns = now_ns
                self._judge()
                if self._coordinator.has_lost_all_towers and not self.frozen:
                    self._start_over("No sensor now sends what its tower can read, so the model was dropped.")

    def finish(self) -> list[Rows]:
        """The last rows, at the end of the input."""
        rows = self._score(self.timeline.finish())
        self._events += self._references.take(self.timeline.take_references())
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
            self._tell(reply.kind, reply.message)
            return
        if reply.generation == self._coordinator.generation and not self.frozen:
            self._judge()  # what the old model scored is judged under the old model
            if isinstance(reply, Candidate):
                self._take_candidate(reply)
            elif self._coordinator.awaits(reply.episode):
                self._take_retrained(reply)

    def take_jobs(self, *, is_last: bool = False) -> list[Job]:
        """The driver computes each, and hands the result to `finish_job` before it asks for more."""
        return [job for read_out in self._read_outs for job in read_out.take_jobs(is_last=is_last)]

    def finish_job(self, job: Job, result: object) -> None:
        self._judge()
        self._events += job.finish(result)
        self._events += self._monitor.note_scales(self._variables.shared_scales_s, self._t_ns)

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
        self._tell(EventKind.ROLLBACK, f"The weights of version {version} are served again.", value=version)
        if self._versions.space != space:
            self._tell_space()

    def reset(self) -> None:
        """Forgets the model and the history, and learns a new space. What the user has entered stays."""
        self._judge()
        self.resume()
        self._start_over("The model and its history were dropped.")

    def accept(self, sensor: str) -> None:
        """Takes the sensor's present behaviour as its new normal."""
        if sensor not in self._config.inputs:
            raise UserError(f"{sensor!r} is no sensor that feeds the tuples. {suggestion(sensor, self._config.inputs)}")
        self._judge()
        self._redundancy.accept(sensor)
        self._monitor.accept(sensor)
        self._tell(EventKind.ACCEPTED, f"The present behaviour of {sensor} is its new normal.", sensor)
        self._events += self._monitor.report(self._t_ns, self._redundancy.findings)

    def comparison(self) -> Comparison | None:
        return self._redundancy.comparison()

    def as_towers_read(self, tuples: Tuples) -> Tuples:
        """With bundles in place of their tags, if the rig has any."""
        return self._redundancy.bundled(tuples)

    def name_moment(self, label: str, t_ns: int | None = None) -> None:
        self._marks.name(label, self._moment(t_ns))
        self._follow_model()

    def relate(self, t1_ns: int, t2_ns: int | None, alike: bool) -> None:
        self._marks.relate(self._moment(t1_ns), self._moment(t2_ns), alike)
        self._follow_model()

    def unmark(self, label: str | None = None) -> None:
        self._judge()
        self._marks.remove(label)
        self._follow_model()

    def references(self) -> References:
        """For an operator's commands, and so up to date with every row."""
        self._judge()
        return self._references

    def status(self) -> Status:
        monitor = self._monitor.status()
        return Status(
            timeline=self.timeline.status(),
            channels=self.channels.status(),
            monitor=monitor,
            redundancy=self._redundancy.status(pair.sensors for pair in monitor.pairs if pair.verdict == "shared"),
            model=ModelStatus(self._versions.version, self._versions.space, self.frozen, self._coordinator.status()),
            variables=self._variables.status(self.channels.names),
            marks=self._marks.status(),
            references=self._references.status(),
        )

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(
            signature=self._signature,
            settings=self._config.of_the_rows(),
            channels={name: list(each.channels) for name, each in self.timeline.reception.items() if each.channels},
            timeline=self.timeline.state(),
            versions=self._versions.state(),
            buffer=self._coordinator.state(),
            monitor=self._monitor.state(),
            redundancy=self._redundancy.state(),
            marks=self._marks.state(),
            layout=self._features.layout,
            variables=self._variables.state(),
            past=self._past.state(has_marks=bool(self._marks)),
            references=self._references.state(),
            frozen=self._frozen_by_operator,
        )

    def _embed(self, tuples: Tuples) -> tuple[Embedded, Array]:
        """With each row's agreement."""
        if model := self.model:
            estimates = model.embed(tuples)
            z, agreement = self._monitor.fuse(estimates)
            return Embedded(tuples, estimates, z, {}), agreement
        z = np.full((len(tuples.t_ns), self._signature.dims), np.nan, np.float32)
        return Embedded(tuples, np.broadcast_to(z, (len(self._signature.sensors), *z.shape)), z, {}), z[:, 0]

    def _score(self, batches: list[Tuples]) -> list[Rows]:
        versions, scored = self._versions, []
        for batch in batches:
            readings = self._redundancy.read(batch)
            tuples = self._redundancy.bundled(batch, readings.readings)
            if self._unjudged and not runs.joinable(self._unjudged[-1].tuples, tuples):
                self._judge()
            run, agreement = self._embed(tuples)
            run = run._replace(features=self._features.add(tuples))
            run.columns.update(self._redundancy.columns(readings, run.estimates, self._monitor.sound))
            for read_out in self._read_outs:
                run.columns.update(read_out.columns(run))
            if self._unjudged and run.columns.keys() != self._unjudged[-1].columns.keys():
                self._judge()
            self._unjudged.append(run)
            if model := versions.model:
                own = dict(zip(model.sensors, run.estimates, strict=True))
                place = versions.version, versions.space, tuples.segment, self._monitor.verdict
                rows = Rows(tuples.t_ns, run.z, agreement, own, *place, run.columns)
                scored += [rows] if model.reads_all(tuples) else _with_estimates(rows)
        return scored

    def _judge(self) -> None:
        if not self._unjudged:
            return
        run, self._unjudged = Embedded.join(self._unjudged), []
        tuples, monitor = run.tuples, self._monitor
        self._time_scale, self._t_ns = TimeScale.of(self._config, tuples.period_ns), int(tuples.t_ns[-1])
        self._recent.add(tuples)
        self._past.add(tuples, run.features)
        for sensor in self._coordinator.note_specs(tuples):
            then = "while learning is frozen" if self.frozen else "until a new one is learned"
            self._tell(
                EventKind.SETTINGS, f"The tower of {sensor} cannot read it now, so z leaves it out {then}.", sensor
            )
        is_learning, is_alarmed = not (self.frozen or monitor.idle), monitor.blame is not None
        self._events += self._redundancy.observe(monitor.report, learning=is_learning, alarmed=is_alarmed)
        monitor.defer_to_readings(self._redundancy.closely_checked)
        if self.model:
            self._events += monitor.observe(tuples, run.estimates, self.model)
        conditions = Conditions(
            self._time_scale, monitor.faulty, not (self.frozen or monitor.idle), monitor.towers_verdict == "shared"
        )
        for read_out in self._read_outs:
            self._events += read_out.observe(run, conditions)
        if not conditions.learning:
            self._coordinator.drop_held()
        elif event := self._coordinator.take(tuples, self._time_scale, monitor.blame):
            self._events.append(event)

    def _take_candidate(self, candidate: Candidate) -> None:
        if self._coordinator.note_candidate(candidate):
            remedy = "Check that the sensors vary, or lower learning.rate."
            message = f"A candidate was not served: {candidate.refusal}. {remedy}"
            self._tell(EventKind.REFUSED, message, value=str(candidate.refusal))
        if not candidate.proposal:
            return
        had_model = self.model is not None
        is_new_space = self._versions.promote(candidate.proposal)
        self._follow_model()
        if self._versions.version == 1:
            self._tell(EventKind.SPACE, "The first model is trained, and rows begin.", value=self._versions.space)
        elif is_new_space:
            self._tell_space()
        if is_new_space and had_model:
            self._coordinator.restart_learner()  # it must let go of the old space's anchors

    def _take_retrained(self, reply: Retrained) -> None:
        sensor, auc = reply.sensor, round(reply.auc, 3)
        if not reply.proposal:
            message = f"No challenger restored agreement (best pair AUC {auc}). The model stays; check the sensors."
            self._tell(EventKind.NOT_RELEARNED, message, value=auc)
            return
        assert self._time_scale
        is_new_space = self._versions.promote(reply.proposal, is_leap=True)
        self._coordinator.adopt(sensor, self._time_scale)
        changes = self._monitor.note_relearned(self._t_ns, sensor, is_culprit=not is_new_space)
        self._follow_model()
        what = f"The tower of {sensor} was" if sensor else "All towers were"
        message = f"{what} relearned, with pair AUC {auc} on unseen data."
        if sensor and is_new_space:
            message += " Relearning another sensor also restored agreement, so which one changed is unknown."
        self._tell(EventKind.RELEARNED, message, sensor, auc)
        self._events += changes
        if is_new_space:
            self._tell_space()

    def _take_edits(self, edits: Edits, saved: Checkpoint) -> None:
        self._coordinator.forget(edits.rewired | edits.refiltered)
        for sensor in sorted(edits.rewired):
            self._monitor.restart(sensor)
            self._redundancy.forget(sensor)
            for read_out in self._read_outs:
                read_out.forget(sensor)
        if not saved.versions.served:
            return
        for sensors, what in (
            (edits.rewired, "has other channels, so its tower is dropped and must be learned anew"),
            (edits.refiltered, "has other filters, so its tower goes on learning without the earlier readings"),
            (self._versions.outdated, "has other tower settings, so its tower serves until a new one is learned"),
        ):
            for sensor in sorted(sensors):
                self._tell(EventKind.SETTINGS, f"{sensor} {what}.", sensor)

    def _start_over(self, cause: str) -> None:
        self._versions.reset()
        self._variables.reset()
        self._coordinator.reset()
        self._monitor = Monitor(self._config, seed=self._seed)
        self._redundancy = RedundancyMonitor(self._config, self.channels)
        self._follow_model()
        self._tell(EventKind.RESET, f"{cause} Rows resume with the first new model.")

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
        for read_out in self._read_outs:
            read_out.follow(lambda tuples: self._embed(tuples)[0], self._versions.space)

    def _tell(self, kind: EventKind, message: str, sensor: str | None = None, value: str | float | None = None) -> None:
        self._events.append(Event(self._t_ns, kind, sensor, value, message))

    def _tell_space(self) -> None:
        self._tell(EventKind.SPACE, "The coordinates are new: refit whatever consumes z.", value=self._versions.space)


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
