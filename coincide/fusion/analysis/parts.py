"""The Analyzer's parts, and the order in which they are given frames, findings and changes of the rig.

Each part has `learn`, `snapshot`, `remap` and `state`. None reads another's working state: each is handed the
`Conditions`, and its findings are handed to the alarm.
"""

from collections.abc import Callable

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.alignment.status import TimelineStatus
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.faults.alarm import Alarm
from coincide.fusion.analysis.faults.blame import Blame
from coincide.fusion.analysis.faults.detector import MAX_LEARNED_IDLE_LAGS, FaultDetector
from coincide.fusion.analysis.readouts.readouts import ReadOuts
from coincide.fusion.analysis.sharing.monitor import Monitor, Standing
from coincide.fusion.analysis.sharing.ruled_out import RuledOutSpans
from coincide.fusion.analysis.sharing.variables.survey import Survey
from coincide.fusion.analysis.sharing.variables.variables import Variables
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.edits import SchemaEditor, require_same_rig
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frame_log import Page
from coincide.fusion.scoring.frames import Frames, Points
from coincide.fusion.scoring.snapshot import Embedding, Snapshot
from coincide.fusion.status import Judging, JudgingStatus, Status
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers import model_events
from coincide.fusion.towers.learning import Learning
from coincide.fusion.towers.messages import Candidate, Notice, Reply, Retrained
from coincide.fusion.towers.model import Model
from coincide.fusion.values import Array, InputSpec, Tuples

MAX_TAG_BATCH_ROWS = 64
"""Towers raise no alarm among tags, so a rig of nothing else is judged in longer batches as it grows older."""
YOUTH_PER_BATCH = 8


class Parts:
    def __init__(
        self, config: RigConfig, channels: Channels, saved: Checkpoint, *, seed: int, again: bool, is_live: bool
    ) -> None:
        self.schema = schema = Schema(saved.schema)
        if saved.versions.served:
            require_same_rig(schema, config)
        self._config = config
        self._channels = channels
        self._seed = seed
        self.learning = Learning(config, schema, saved, again=again)
        self.faults = FaultDetector(config, schema, channels, saved.faults)
        self.alarm = Alarm(schema, saved.alarm, self.faults.accusations)
        self.monitor = Monitor(config, schema, saved.monitor, seed=seed)
        self.variables = Variables(schema, saved.variables)
        self.read_outs = ReadOuts(config, schema, saved.read_outs, seed=seed, again=again, is_live=is_live)
        self.events: list[Event] = []
        self.judged = saved.judged
        """How many frames have been judged since learning began."""
        self.time_scale = TimeScale.of(config, 0)
        self.t_ns = saved.versions.served.trained_until_ns if saved.versions.served else 0
        """The stream time that events are stamped with."""
        self.recalled: Blame | None = None
        """In a second pass, what the first one's alarm held at this time. It counts in place of the present one's."""
        self._segment: int | None = None
        self._ruled_out = RuledOutSpans()
        self.monitor.note_scales(self.variables.sharing.verdict, self.t_ns)
        self._edit(lambda editor: editor.follow_config(saved.timeline.sensors))
        self.events += [model_events.outdated(self.t_ns, tower) for tower in sorted(self.learning.versions.outdated)]

    @property
    def blame(self) -> Blame:
        own = self.alarm.blame
        if self.recalled is None:
            return own
        # Only the second pass can tell where the last model's towers do not suit, as before a sensor was remounted.
        return self.recalled._replace(named=self.recalled.named | own.named)

    def watch(self, frames: Frames, *, is_thinned: bool) -> None:
        """For the parts that must not wait for a batch."""
        tuples = frames.tuples
        if tuples.segment != self._segment:
            self._segment = tuples.segment
            self.alarm.redate(tuples.t_ns.item(0))
        self.time_scale = TimeScale.of(self._config, tuples.period_ns)
        self.t_ns = tuples.t_ns.item(-1)
        self.variables.note_scored()
        self.events += self.alarm.latch(tuples.t_ns, self.time_scale)
        reports = self.faults.learn(frames, self._conditions()._replace(learning=self._may_learn_readings))
        for report in reports.accusations:
            self.events += self.alarm.hear_readings(*report)
        for t_ns, finding in reports.novelty:
            self.events += self.alarm.hear_novelty(t_ns, finding)
        self.read_outs.follow_kinds(self.faults.kinds)
        if not is_thinned:
            blame = self.blame
            self.events += self.read_outs.watch(frames, blame.kept_from_read_outs(self.schema), blame.doubted)

    def judge(self, page: Page) -> None:
        """For the parts that take a batch at a time. Of a thinned page the alarm hears all, but nothing is learned."""
        frames = page.frames
        self.judged += page.length
        is_ruled_out = self.faults.calendar.is_unlearned(frames.tuples.t_ns)
        allowed = self._ruled_out.hidden_from(frames, self.faults.calendar)
        if page.model:
            self._judge_towers(frames, page.model, is_ruled_out)
        conditions = self._conditions()
        if page.is_thinned or is_ruled_out.any():
            conditions = conditions._replace(learning=False)
        if not page.is_thinned:
            self.variables.learn(allowed, conditions)
            self.events += self.monitor.note_scales(self.variables.sharing.verdict, self.t_ns)
            self.events += self.read_outs.learn(frames, conditions)
        self.events += self.learning.learn(frames.tuples, conditions, self.alarm.faulty)

    def finish(self) -> None:
        self.variables.fit(self._conditions(), is_last=True)
        self.events += self.monitor.note_scales(self.variables.sharing.verdict, self.t_ns)
        self.events += self.read_outs.finish()

    def adopt(self, survey: Survey) -> None:
        self.variables.adopt(survey, self._conditions())
        self.events += self.monitor.note_scales(self.variables.sharing.verdict, self.t_ns, is_whole=True)

    def take_over_from(self, failed: "Parts") -> None:
        self.t_ns = failed.t_ns
        self.learning.frozen = failed.learning.frozen
        self.learning.coordinator.generation += failed.learning.coordinator.generation
        self.learning.coordinator.resend()
        self.events = failed.events + self.alarm.take_over_from(failed.alarm, self.t_ns)
        failed.events = []

    def hear_timeline(self, event: Event) -> None:
        if event.kind == EventKind.IDLE:
            self.events += self.monitor.note_standstill(event.t_ns)
        elif event.kind == EventKind.OFFSET and self.monitor.towers_verdict != "shared":
            self.learning.drop_misaligned_history()

    def receive(self, reply: Reply) -> None:
        served = self.learning.versions.model
        match reply:
            case Notice():
                self.events.append(Event(self.t_ns, reply.kind, message=reply.message))
            case Candidate():
                self.events += self.learning.take_candidate(reply, self.t_ns)
            case Retrained() if self.learning.awaits(reply):
                space = self.learning.versions.space
                self.events += self.learning.take_retrained(reply, self.t_ns, self.time_scale)
                if reply.proposal:
                    self.monitor.restart(reply.sensor)
                    is_culprit = self.learning.versions.space == space
                    self.events += self.alarm.note_relearned(self.t_ns, reply.sensor, is_culprit=is_culprit)
        if self.learning.versions.model is not served:
            self.follow_model()

    def batch_ns(self, tuples: Tuples) -> int:
        time_scale = TimeScale.of(self._config, tuples.period_ns)
        usual_ns = time_scale.judging_ns(tuples.period_ns, is_calm=self.monitor.is_calm)
        if not self.schema.has_only_tags:
            return usual_ns
        rows = min(self.judged // YOUTH_PER_BATCH, MAX_TAG_BATCH_ROWS)
        return max(usual_ns, rows * tuples.period_ns - tuples.period_ns // 2)

    def horizon(self, coming: Tuples, points: Points, max_rows: int) -> int:
        """How many of the coming tuples, up to `max_rows`, may be scored before the snapshot must be renewed."""
        until_alarm_changes = self.faults.horizon(coming, points, max_rows, learning=self._may_learn_readings)
        return min(max_rows, until_alarm_changes, self.read_outs.references.horizon(coming))

    def snapshot(self) -> Snapshot:
        versions = self.learning.versions
        blame = self.blame
        culprits = np.array([tower in blame.named for tower in self.schema.towers], bool)
        expected, novelty = self.faults.snapshot(~culprits, blame)
        variables = self.variables.snapshot(frozenset(blame.faulty))
        return Snapshot(
            schema=self.schema,
            embedding=Embedding(versions.model, self.schema.dims, *self.monitor.snapshot(culprits)),
            version=versions.version,
            space=versions.space,
            verdict=self.monitor.verdict,
            withheld=blame.kept_from_features(self.schema),
            expected=expected,
            novelty=novelty,
            read_outs=(variables, *self.read_outs.snapshot(blame.kept_from_read_outs(self.schema))),
        )

    def meet(self, specs: dict[str, InputSpec]) -> None:
        strangers = {name: spec for name, spec in specs.items() if spec != self.schema.active[name].spec}
        if strangers:
            self._edit(lambda editor: editor.meet(strangers))
            self.start_over_if_unreadable()

    def accept(self, sensor: str) -> None:
        is_flagged = self.alarm.doubts(sensor)
        has_new_tower = self.alarm.has_new_tower(sensor) and sensor not in self.schema.tag_towers
        calibrations = None if has_new_tower else self.faults.calibrations(sensor)
        self.faults.accept(sensor)
        self.events += self.alarm.accept(self.t_ns, sensor)
        self.events += self.alarm.hear_readings(self.t_ns, self.faults.accusations)
        if calibrations:
            self._edit(lambda editor: editor.recalibrate(sensor, calibrations))
        elif is_flagged:
            self._edit(lambda editor: editor.renew(sensor, keeps_tower=has_new_tower))

    def start_over_if_unreadable(self) -> None:
        if self.learning.coordinator.has_lost_all_towers and not self.learning.frozen:
            self.start_over(by_command=False)

    def start_over(self, *, by_command: bool) -> None:
        self.events += self.alarm.reset(self.t_ns)
        if self.monitor.idle:
            self.events.append(Event(self.t_ns, EventKind.ACTIVE, message="Learning begins anew."))
        self.learning.reset()
        self.faults = FaultDetector(self._config, self.schema, self._channels)
        self.monitor = Monitor(self._config, self.schema, seed=self._seed)
        self.variables = Variables(self.schema)
        self.judged = 0
        self._edit(lambda editor: editor)  # Without a model, the towers are dealt anew.
        self.events.append(model_events.dropped(self.t_ns, by_command=by_command))

    def follow_model(self) -> None:
        versions = self.learning.versions
        self.faults.follow(versions.space)
        self.variables.follow(versions.space)
        fusion = self.monitor.snapshot(np.zeros(len(self.schema.towers), bool))
        self.read_outs.follow(Embedding(versions.model, self.schema.dims, *fusion), versions.space)
        self.read_outs.follow_kinds(self.faults.kinds)
        self.events += self.read_outs.fit()

    def _conditions(self) -> Conditions:
        return Conditions(
            self.time_scale,
            frozenset(self.alarm.faulty),
            learning=not (self.learning.frozen or self.monitor.idle),
            is_alarmed=bool(self.alarm.suspects),
            towers_share=self.monitor.towers_verdict == "shared",
        )

    def status(self, timeline: TimelineStatus, snapshot: Snapshot, judging: Judging) -> Status:
        monitor = self.monitor.status(snapshot.embedding.fuser, self.faults.coverage)
        return Status(
            timeline=timeline,
            channels=self._channels.status(),
            monitor=monitor,
            alarm=self.alarm.status(),
            faults=self.faults.status(pair.sensors for pair in monitor.pairs if pair.verdict == "shared"),
            judging=JudgingStatus(judging),
            model=self.learning.status(),
            variables=self.variables.status(self._channels.names, monitor.verdict),
            marks=self.read_outs.marks.status(),
            references=self.read_outs.references.status(),
        )

    def state(self) -> Checkpoint:
        buffer, quarantine = self.learning.coordinator.state()
        return Checkpoint(
            schema=self.schema.state,
            settings=self._config.of_the_rows(),
            versions=self.learning.versions.state(),
            buffer=buffer,
            quarantine=quarantine,
            monitor=self.monitor.state(),
            variables=self.variables.state(),
            faults=self.faults.state(),
            alarm=self.alarm.state(),
            read_outs=self.read_outs.state(),
            judged=self.judged,
            frozen=self.learning.is_frozen_by_operator,
        )

    @property
    def _may_learn_readings(self) -> bool:
        """A standstill is learned only in part, so that the running machine is still known after it."""
        is_stopped = self.monitor.idle_lags >= MAX_LEARNED_IDLE_LAGS
        return not (self.learning.frozen or is_stopped or self.alarm.suspects)

    def _judge_towers(self, frames: Frames, model: Model, is_ruled_out: Array) -> None:
        proven = frozenset(self.alarm.by_readings.keys() & self.alarm.named.keys())
        standing = Standing(frozenset(self.alarm.suspects), proven, self.faults.coverage, is_ruled_out)
        judgement = self.monitor.learn(frames.tuples, frames.estimates, model, standing)
        self.events += judgement.events
        for t_ns, suspects, release in judgement.suspects:
            self.events += self.alarm.hear_towers(t_ns, suspects, release)
            if suspects:
                self.faults.take_back(min(suspects.values()))

    def _edit(self, edit: Callable[[SchemaEditor], SchemaEditor]) -> None:
        """The one way in which the rig changes."""
        versions = self.learning.versions
        schema = edit(SchemaEditor(self._config, self.schema)).schema(has_model=versions.model is not None)
        change = RigChange(self.schema, schema)
        self.schema = schema
        if versions.model:
            self.events += model_events.changed(self.t_ns, change, frozen=self.learning.frozen)
        for part in (self.learning, self.faults, self.monitor, self.variables, self.read_outs):
            part.remap(change)
        self.events += self.alarm.remap(self.t_ns, change, self.faults.accusations)
        self.follow_model()
