"""The Analyzer reads frames, notes and commands in order, and publishes the snapshot that the Scorer reads.

Each of its parts has `learn`, `snapshot`, `remap` and `state`. None reads another's working state: the Analyzer hands
each the `Conditions`, and hands their findings to the alarm. Every tuple is scored before any part learns from it.

One thread at a time may call it. Only its `snapshot` and its properties may be read from another.
"""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from coincide.config import RigConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.alignment.status import TimelineStatus
from coincide.fusion.analysis.batches import Batch, Fresh, Gap, LogReader
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.faults.alarm import Alarm
from coincide.fusion.analysis.faults.detector import MAX_LEARNED_IDLE_LAGS, FaultDetector
from coincide.fusion.analysis.faults.findings import Comparison
from coincide.fusion.analysis.readouts.readouts import ReadOuts
from coincide.fusion.analysis.readouts.status import Entry
from coincide.fusion.analysis.sharing.monitor import Monitor, Standing
from coincide.fusion.analysis.sharing.variables.survey import Survey
from coincide.fusion.analysis.sharing.variables.variables import Variables
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.edits import SchemaEditor, require_same_rig
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frame_log import FrameLog, Page, Values
from coincide.fusion.scoring.frames import Frames, Points
from coincide.fusion.scoring.snapshot import Embedding, Snapshot
from coincide.fusion.status import Judging, JudgingStatus, Status
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.readouts import ValueChange
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers import model_events
from coincide.fusion.towers.learning import Learning
from coincide.fusion.towers.messages import Candidate, Notice, Reply, Request, Retrained
from coincide.fusion.values import Array, InputSpec, Tuples

MAX_TAG_BATCH_ROWS = 32
"""Towers raise no alarm among tags, so a rig of nothing else is judged in longer batches as it grows older."""
YOUTH_PER_BATCH = 8

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def command(
    method: Callable[Concatenate["Analyzer", Arguments], Result],
) -> Callable[Concatenate["Analyzer", Arguments], Result]:
    """A command takes its turn after every frame that has been logged, and the next row shows what it did."""

    @wraps(method)
    def in_turn(analyzer: "Analyzer", /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        analyzer.read(everything=True)
        try:
            return method(analyzer, *arguments, **keywords)
        finally:
            analyzer.publish()

    return in_turn


class Analyzer:
    snapshot: Snapshot

    def __init__(
        self,
        config: RigConfig,
        log: FrameLog,
        channels: Channels,
        saved: Checkpoint,
        *,
        seed: int,
        again: bool,
        is_live: bool,
    ) -> None:
        """With `again` it goes once more over the very input that `saved` came from, and learns nothing."""
        self.schema = schema = Schema(saved.schema)
        if saved.versions.served:
            require_same_rig(schema, config)
        self._config = config
        self._log = log
        self._channels = channels
        self._seed = seed
        self._reader = LogReader(log, self._batch_ns)
        self.learning = Learning(config, schema, saved, again=again)
        self._faults = FaultDetector(config, schema, channels, saved.faults)
        self._alarm = Alarm(schema, saved.alarm, self._faults.accusations)
        self._monitor = Monitor(config, schema, saved.monitor, seed=seed)
        self._variables = Variables(schema, saved.variables)
        self._read_outs = ReadOuts(config, schema, saved.read_outs, seed=seed, again=again, is_live=is_live)
        self.value_serial = saved.value_serial
        """Of the latest change in a daemon's journal that the checkpoint held."""
        self.onlooker: Callable[[Frames], None] | None = None
        """Is shown all frames, once their readings have been judged."""
        self._judged = saved.judged
        self._whole_until = 0
        """The frames before this number have been judged by every part."""
        self._judging = Judging(0, 0, None)
        self._time_scale = TimeScale.of(config, 0)
        self._segment: int | None = None
        self._events: list[Event] = []
        self.latest_ns: int | None = None
        """The stamp of the latest tuple."""
        self._t_ns = saved.versions.served.trained_until_ns if saved.versions.served else 0
        self._monitor.note_scales(self._variables.sharing.verdict, self._t_ns)
        self._edit(lambda editor: editor.follow_config(saved.timeline.sensors))
        self._events += [model_events.outdated(self._t_ns, tower) for tower in sorted(self.learning.versions.outdated)]
        self.publish()

    @property
    def is_worth_saving(self) -> bool:
        """Not before anything has been learned or entered, so that the first start of a rig binds it to nothing."""
        return self.learning.versions.version > 0 or self._read_outs.references.has_values

    @property
    def judging(self) -> Judging:
        return Judging(self._log.length - self._reader.cursor, self._judging.unjudged, self._judging.unjudged_ns)

    def read(self, *, everything: bool = False) -> None:
        """Learns from what has been logged. Without `everything`, a batch that is not yet full waits."""
        for entry in self._reader.read(everything=everything):
            match entry:
                case Fresh(page, frames) if page.schema is self.schema:
                    self._watch(frames)
                case Fresh(page, frames) if page.model:
                    self._note_gap(len(frames.z), frames.tuples.t_ns.item(-1))
                case Batch(page) if page.schema is self.schema:
                    self._judge(page)
                    self._whole_until = self._reader.cursor
                case Gap(frames, until_ns):
                    self._note_gap(frames, until_ns)
                case Values(blocks):
                    self._events += self._read_outs.references.take(blocks)
                case Event():
                    self._hear_timeline(entry)
        strangers = self._log.take_strangers()
        if strangers:
            self.meet(strangers)
        self.publish()

    def batch_end_ns(self, coming: Tuples) -> int:
        return self._reader.batch_end_ns(coming)

    def horizon(self, coming: Tuples, points: Points) -> int:
        """How many of the coming tuples may be scored before the snapshot must be renewed."""
        until_batch_ends = int(coming.t_ns.searchsorted(self.batch_end_ns(coming))) + 1
        until_alarm_changes = self._faults.horizon(coming, points, until_batch_ends, learning=self._may_learn_readings)
        return min(until_batch_ends, until_alarm_changes, self._read_outs.references.horizon(coming))

    def publish(self) -> None:
        versions = self.learning.versions
        faulty = self._alarm.faulty
        named = self._alarm.named
        culprits = np.array([tower in named for tower in self.schema.towers], bool)
        expected, novelty = self._faults.snapshot(~culprits, self._alarm.accused)
        unusable = self.schema.active.keys() - self._read_outs.doubtful
        withheld = {name: t_ns for name, t_ns in faulty.items() if name in unusable}
        self.snapshot = Snapshot(
            schema=self.schema,
            embedding=Embedding(versions.model, self.schema.dims, *self._monitor.snapshot(culprits)),
            version=versions.version,
            space=versions.space,
            verdict=self._monitor.verdict,
            withheld=withheld if len(self.schema.active) - len(withheld) > 1 else {},
            expected=expected,
            novelty=novelty,
            read_outs=(self._variables.snapshot(frozenset(faulty)), *self._read_outs.snapshot(frozenset(faulty))),
        )

    def take_over_from(self, failed: "Analyzer") -> None:
        """Only what the failed one has published, or told the user, is trusted."""
        self._reader.resume_at(failed._whole_until)
        self._judging = failed._judging
        self._t_ns = failed._t_ns
        self.latest_ns = failed.latest_ns
        self.onlooker = failed.onlooker
        self.learning.frozen = failed.learning.frozen
        self.learning.coordinator.generation += failed.learning.coordinator.generation
        self.learning.coordinator.resend()
        self._events = failed.take_events() + self._alarm.take_over_from(failed._alarm, self._t_ns)
        if self.snapshot.space not in ("", failed.snapshot.space):
            self._events.append(model_events.new_space(self._t_ns, self.snapshot.space))

    def take_events(self) -> list[Event]:
        events = self._events
        self._events = []
        return events

    def take_requests(self) -> list[Request]:
        return self.learning.take_requests()

    @command
    def receive(self, reply: Reply) -> None:
        """Takes what the learner has sent."""
        match reply:
            case Notice():
                self._events.append(Event(self._t_ns, reply.kind, message=reply.message))
            case Candidate():
                self._events += self.learning.take_candidate(reply, self._t_ns)
            case Retrained() if self.learning.awaits(reply):
                space = self.learning.versions.space
                self._events += self.learning.take_retrained(reply, self._t_ns, self._time_scale)
                if reply.proposal:
                    self._monitor.restart(reply.sensor)
                    is_culprit = self.learning.versions.space == space
                    self._events += self._alarm.note_relearned(self._t_ns, reply.sensor, is_culprit=is_culprit)
        if self.learning.versions.model is not self.snapshot.embedding.model:
            self._follow_model()

    @command
    def meet(self, specs: dict[str, InputSpec]) -> None:
        """Those sensors have sent their first tuple, or one of another shape."""
        strangers = {name: spec for name, spec in specs.items() if spec != self.schema.active[name].spec}
        if strangers:
            self._edit(lambda editor: editor.meet(strangers))
            self._start_over_if_unreadable()

    @command
    def finish(self) -> None:
        """Learns from all that is left, at the end of the input."""
        self._variables.fit(self._conditions(), is_last=True)
        self._events += self._monitor.note_scales(self._variables.sharing.verdict, self._t_ns)
        self._events += self._read_outs.finish()

    @command
    def train_further(self) -> None:
        """At the end of a recording: asks for the passes over it that its brief time did not earn."""
        self.learning.coordinator.train_further(self._time_scale)

    def survey(self) -> Survey:
        """To be given the frames of a second pass over the recording, and then to `adopt`."""
        return self._variables.survey(self._judged)

    @command
    def adopt(self, survey: Survey) -> None:
        self._variables.adopt(survey, self._conditions())
        self._events += self._monitor.note_scales(self._variables.sharing.verdict, self._t_ns, is_whole=True)

    @command
    def freeze(self) -> None:
        """Goes on serving the present model, and stops learning."""
        self.learning.freeze()

    @command
    def resume(self) -> None:
        self.learning.resume()
        self._start_over_if_unreadable()

    @command
    def rollback(self) -> None:
        self._events += self.learning.roll_back(self._t_ns)
        self._monitor.restart(None)
        self._follow_model()

    @command
    def reset(self) -> None:
        """Forgets the model and the history, and learns a new space. What the user has entered stays."""
        self.learning.resume()
        self._start_over(by_command=True)

    @command
    def accept(self, sensor: str) -> None:
        """Takes the sensor's present behaviour as its new normal, in every part."""
        if sensor not in self.schema.active:
            raise UserError(f"{sensor!r} is no sensor that feeds the tuples. {suggestion(sensor, self.schema.active)}")
        is_flagged = self._alarm.doubts(sensor)
        has_new_tower = self._alarm.has_new_tower(sensor) and sensor not in self.schema.tag_towers
        calibrations = None if has_new_tower else self._faults.calibrations(sensor)
        self._faults.accept(sensor)
        self._events += self._alarm.accept(self._t_ns, sensor)
        self._events += self._alarm.hear_readings(self._t_ns, self._faults.accusations)
        if calibrations:
            self._edit(lambda editor: editor.recalibrate(sensor, calibrations))
        elif is_flagged:
            self._edit(lambda editor: editor.renew(sensor, keeps_tower=has_new_tower))

    @command
    def name_moment(self, label: str, t_ns: int | None = None) -> None:
        self._read_outs.marks.name(label, self.learning.moment(t_ns, self._time_scale))
        self._follow_model()

    @command
    def relate(self, t1_ns: int, t2_ns: int | None, alike: bool) -> None:
        one, other = (self.learning.moment(t_ns, self._time_scale) for t_ns in (t1_ns, t2_ns))
        self._read_outs.marks.relate(one, other, alike)
        self._follow_model()

    @command
    def unmark(self, label: str | None = None) -> None:
        self._read_outs.marks.remove(label)
        self._follow_model()

    @command
    def enter_value(self, name: str, text: str, t_ns: int) -> None:
        self._events += self._read_outs.references.enter(name, text, t_ns)

    @command
    def remove_value(self, name: str, t_ns: int | None) -> int:
        """The value with that stamp, or every value. Returns how many went."""
        removed, events = self._read_outs.references.remove(name, t_ns)
        self._events += events
        return removed

    @command
    def restore_values(self, changes: list[ValueChange]) -> None:
        """Makes those changes again, in order. One that has been made already does nothing."""
        self._events += self._read_outs.references.restore(changes)

    def take_value_changes(self) -> list[ValueChange]:
        """The values that were entered or removed since the last call."""
        return self._read_outs.references.take_changes()

    def entries(self, name: str) -> list[Entry]:
        return self._read_outs.references.entries(name)

    def comparison(self, readings: Array | None = None) -> Comparison | None:
        return self._faults.comparison(readings)

    def status(self, timeline: TimelineStatus) -> Status:
        monitor = self._monitor.status(self.snapshot.embedding.fuser, self._faults.coverage)
        return Status(
            timeline=timeline,
            channels=self._channels.status(),
            monitor=monitor,
            alarm=self._alarm.status(),
            faults=self._faults.status(pair.sensors for pair in monitor.pairs if pair.verdict == "shared"),
            judging=JudgingStatus(self.judging),
            model=self.learning.status(),
            variables=self._variables.status(self._channels.names, monitor.verdict),
            marks=self._read_outs.marks.status(),
            references=self._read_outs.references.status(),
        )

    @command
    def state(self) -> Checkpoint:
        """All of a checkpoint but what the timeline and the Scorer hold."""
        buffer, quarantine = self.learning.coordinator.state()
        return Checkpoint(
            schema=self.schema.state,
            settings=self._config.of_the_rows(),
            versions=self.learning.versions.state(),
            buffer=buffer,
            quarantine=quarantine,
            monitor=self._monitor.state(),
            variables=self._variables.state(),
            faults=self._faults.state(),
            alarm=self._alarm.state(),
            read_outs=self._read_outs.state(),
            judged=self._judged,
            frozen=self.learning.is_frozen_by_operator,
        )

    @property
    def _may_learn_readings(self) -> bool:
        """A plant at steady load looks idle to the towers, and its relations go on changing with the weather."""
        is_stopped = self._monitor.idle_lags >= MAX_LEARNED_IDLE_LAGS
        return not (self.learning.frozen or is_stopped or self._alarm.suspects)

    def _conditions(self) -> Conditions:
        return Conditions(
            self._time_scale,
            frozenset(self._alarm.faulty),
            learning=not (self.learning.frozen or self._monitor.idle),
            is_alarmed=bool(self._alarm.suspects),
            towers_share=self._monitor.towers_verdict == "shared",
        )

    def _batch_ns(self, tuples: Tuples) -> int:
        time_scale = TimeScale.of(self._config, tuples.period_ns)
        usual_ns = time_scale.judging_ns(tuples.period_ns, is_calm=self._monitor.is_calm)
        if not self.schema.has_only_tags:
            return usual_ns
        rows = min(self._judged // YOUTH_PER_BATCH, MAX_TAG_BATCH_ROWS)
        return max(usual_ns, rows * tuples.period_ns - tuples.period_ns // 2)

    def _watch(self, frames: Frames) -> None:
        """For the parts that must not wait for a batch."""
        tuples = frames.tuples
        if tuples.segment != self._segment:
            self._segment = tuples.segment
            self._alarm.redate(tuples.t_ns.item(0))
        self._time_scale = TimeScale.of(self._config, tuples.period_ns)
        self._t_ns = self.latest_ns = tuples.t_ns.item(-1)
        self._variables.note_scored()
        self._events += self._alarm.latch(tuples.t_ns, self._time_scale)
        reports = self._faults.learn(frames, self._conditions()._replace(learning=self._may_learn_readings))
        for report in reports.accusations:
            self._events += self._alarm.hear_readings(*report)
        for t_ns, finding in reports.novelty:
            self._events += self._alarm.hear_novelty(t_ns, finding)
        self._read_outs.follow_kinds(self._faults.kinds)
        self._events += self._read_outs.watch(frames, self._alarm.faulty, self._alarm.jumped)
        if self.onlooker:
            self.onlooker(frames)

    def _judge(self, page: Page) -> None:
        frames = page.frames
        self._judged += len(frames.z)
        if page.model:
            proven = frozenset(self._alarm.by_readings.keys() & self._alarm.named.keys())
            standing = Standing(frozenset(self._alarm.suspects), proven, self._faults.coverage)
            judgement = self._monitor.learn(frames.tuples, frames.estimates, page.model, standing)
            self._events += judgement.events
            for t_ns, suspects, sound_since_ns in judgement.suspects:
                self._events += self._alarm.hear_towers(t_ns, suspects, sound_since_ns)
                if suspects:
                    self._faults.take_back(min(suspects.values()))
        conditions = self._conditions()
        if self._faults.calendar.is_unlearned(frames.tuples.t_ns).any():
            conditions = conditions._replace(learning=False)
        self._variables.learn(frames, conditions)
        self._events += self._monitor.note_scales(self._variables.sharing.verdict, self._t_ns)
        self._events += self._read_outs.learn(frames, conditions)
        self._events += self.learning.learn(frames.tuples, conditions, self._alarm.faulty)

    def _hear_timeline(self, event: Event) -> None:
        if event.kind == EventKind.IDLE:
            self._events += self._monitor.note_standstill(event.t_ns)
        elif event.kind == EventKind.OFFSET and self._monitor.towers_verdict != "shared":
            self.learning.drop_misaligned_history()

    def _note_gap(self, frames: int, until_ns: int) -> None:
        self._whole_until = self._reader.cursor
        since_ns = until_ns if self.latest_ns is None else self.latest_ns
        self._judging = Judging(0, self._judging.unjudged + frames, (since_ns, until_ns))
        message = f"{frames:,} rows were sent but not judged, so no alarm covers them and nothing learned from them."
        self._events.append(Event(until_ns, EventKind.UNJUDGED, value=frames, message=message))

    def _edit(self, edit: Callable[[SchemaEditor], SchemaEditor]) -> None:
        """The one way in which the rig changes."""
        versions = self.learning.versions
        schema = edit(SchemaEditor(self._config, self.schema)).schema(has_model=versions.model is not None)
        change = RigChange(self.schema, schema)
        self.schema = schema
        if versions.model:
            self._events += model_events.changed(self._t_ns, change, frozen=self.learning.frozen)
        for part in (self.learning, self._faults, self._monitor, self._variables, self._read_outs):
            part.remap(change)
        self._events += self._alarm.remap(self._t_ns, change, self._faults.accusations)
        self._follow_model()

    def _start_over_if_unreadable(self) -> None:
        if self.learning.coordinator.has_lost_all_towers and not self.learning.frozen:
            self._start_over(by_command=False)

    def _start_over(self, *, by_command: bool) -> None:
        self._events += self._alarm.reset(self._t_ns)
        if self._monitor.idle:
            self._events.append(Event(self._t_ns, EventKind.ACTIVE, message="Learning begins anew."))
        self.learning.reset()
        self._faults = FaultDetector(self._config, self.schema, self._channels)
        self._monitor = Monitor(self._config, self.schema, seed=self._seed)
        self._variables = Variables(self.schema)
        self._judged = 0
        self._edit(lambda editor: editor)  # Without a model, the towers are dealt anew.
        self._events.append(model_events.dropped(self._t_ns, by_command=by_command))

    def _follow_model(self) -> None:
        versions = self.learning.versions
        self._faults.follow(versions.space)
        self._variables.follow(versions.space)
        fusion = self._monitor.snapshot(np.zeros(len(self.schema.towers), bool))
        self._read_outs.follow(Embedding(versions.model, self.schema.dims, *fusion), versions.space)
        self._read_outs.follow_kinds(self._faults.kinds)
        self._events += self._read_outs.fit()
