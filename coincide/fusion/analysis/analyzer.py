"""The Analyzer reads frames, notes and commands in order, and publishes the snapshot that the Scorer reads.

Every tuple is scored before any of its `Parts` learns from it. One thread at a time may call it. Only its `snapshot`
and its properties may be read from another.
"""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from msgspec.structs import replace

from coincide.config import RigConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.alignment.status import TimelineStatus
from coincide.fusion.analysis.batches import Batch, Fresh, Gap, LogReader
from coincide.fusion.analysis.faults.blame import Blame
from coincide.fusion.analysis.faults.findings import Comparison
from coincide.fusion.analysis.parts import Parts
from coincide.fusion.analysis.readouts.status import Entry
from coincide.fusion.analysis.sharing.variables.survey import Survey
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frame_log import FrameLog, Page, Values
from coincide.fusion.scoring.frames import Frames, Points
from coincide.fusion.scoring.snapshot import Snapshot
from coincide.fusion.status import Judging, Status
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.readouts import ValueChange
from coincide.fusion.towers import model_events
from coincide.fusion.towers.messages import Reply, Request
from coincide.fusion.values import Array, InputSpec, Tuples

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
        self._log = log
        self._parts = Parts(config, channels, saved, seed=seed, again=again, is_live=is_live)
        self._reader = LogReader(log, self._parts.batch_ns)
        self.learning = self._parts.learning
        self.value_serial = saved.value_serial
        """Of the latest change in a daemon's journal that the checkpoint held."""
        self.onlooker: Callable[[Frames], None] | None = None
        """Is shown all frames, once their readings have been judged."""
        self.latest_ns: int | None = None
        """The stamp of the latest tuple."""
        self._whole_until = 0
        """The frames before this number have been judged by every part."""
        self._judging = Judging(waiting=0, skimmed=0, unjudged=0, unjudged_ns=None)
        self.publish()

    @property
    def schema(self) -> Schema:
        return self._parts.schema

    @property
    def is_worth_saving(self) -> bool:
        """Not before anything has been learned or entered, so that the first start of a rig binds it to nothing."""
        return self.learning.versions.version > 0 or self._parts.read_outs.references.has_values

    @property
    def judging(self) -> Judging:
        return replace(self._judging, waiting=self._log.length - self._reader.cursor)

    def read(self, *, everything: bool = False) -> None:
        """Learns from what has been logged. Without `everything`, a batch that is not yet full waits."""
        for entry in self._reader.read(everything=everything):
            match entry:
                case Fresh(page, frames) if page.schema is self.schema:
                    self._watch(frames, page)
                case Fresh(page, frames) if page.model:
                    self._note_gap(page.length if page.is_thinned else len(frames.z), frames.tuples.t_ns.item(-1))
                case Batch(page) if page.schema is self.schema:
                    self._judge(page)
                case Gap(frames, until_ns):
                    self._note_gap(frames, until_ns)
                case Values(blocks):
                    self._parts.events += self._parts.read_outs.references.take(blocks)
                case Event():
                    self._parts.hear_timeline(entry)
        strangers = self._log.take_strangers()
        if strangers:
            self.meet(strangers)
        self.publish()

    def batch_end_ns(self, coming: Tuples) -> int:
        return self._reader.batch_end_ns(coming)

    def horizon(self, coming: Tuples, points: Points) -> int:
        """How many of the coming tuples may be scored before the snapshot must be renewed."""
        until_batch_ends = int(coming.t_ns.searchsorted(self.batch_end_ns(coming))) + 1
        return self._parts.horizon(coming, points, until_batch_ends)

    def publish(self) -> None:
        self.snapshot = self._parts.snapshot()

    @property
    def blame(self) -> Blame:
        return self._parts.blame

    def recall(self, blame: Blame) -> None:
        """In a second pass: the rows follow this, which the first pass found, and not the alarm."""
        if blame is not self._parts.recalled:
            self._parts.recalled = blame
            self.publish()

    def take_over_from(self, failed: "Analyzer") -> None:
        """Only what the failed one has published, or told the user, is trusted."""
        self._reader.resume_at(failed._whole_until)
        self._judging = failed._judging
        self.latest_ns = failed.latest_ns
        self.onlooker = failed.onlooker
        self._parts.take_over_from(failed._parts)
        if self.snapshot.space not in ("", failed.snapshot.space):
            self._parts.events.append(model_events.new_space(self._parts.t_ns, self.snapshot.space))

    def take_events(self) -> list[Event]:
        events = self._parts.events
        self._parts.events = []
        return events

    def take_requests(self) -> list[Request]:
        return self.learning.take_requests()

    @command
    def receive(self, reply: Reply) -> None:
        """Takes what the learner has sent."""
        self._parts.receive(reply)

    @command
    def meet(self, specs: dict[str, InputSpec]) -> None:
        """Those sensors have sent their first tuple, or one of another shape."""
        self._parts.meet(specs)

    @command
    def finish(self) -> None:
        """Learns from all that is left, at the end of the input."""
        self._parts.finish()

    @command
    def train_further(self) -> None:
        """At the end of a recording: asks for the passes over it that its brief time did not earn."""
        self.learning.coordinator.train_further(self._parts.time_scale)

    def survey(self) -> Survey:
        """To be given the frames of a second pass over the recording, and then to `adopt`."""
        return self._parts.variables.survey(self._parts.judged)

    @command
    def adopt(self, survey: Survey) -> None:
        self._parts.adopt(survey)

    @command
    def freeze(self) -> None:
        """Goes on serving the present model, and stops learning."""
        self.learning.freeze()

    @command
    def resume(self) -> None:
        self.learning.resume()
        self._parts.start_over_if_unreadable()

    @command
    def rollback(self) -> None:
        self._parts.events += self.learning.roll_back(self._parts.t_ns)
        self._parts.monitor.restart(None)
        self._parts.follow_model()

    @command
    def reset(self) -> None:
        """Forgets the model and the history, and learns a new space. What the user has entered stays."""
        self.learning.resume()
        self._parts.start_over(by_command=True)

    @command
    def accept(self, sensor: str) -> None:
        """Takes the sensor's present behaviour as its new normal, in every part."""
        if sensor not in self.schema.active:
            raise UserError(f"{sensor!r} is no sensor that feeds the tuples. {suggestion(sensor, self.schema.active)}")
        self._parts.accept(sensor)

    @command
    def name_moment(self, label: str, t_ns: int | None = None) -> None:
        self._parts.read_outs.marks.name(label, self.learning.moment(t_ns, self._parts.time_scale))
        self._parts.follow_model()

    @command
    def relate(self, t1_ns: int, t2_ns: int | None, alike: bool) -> None:
        one, other = (self.learning.moment(t_ns, self._parts.time_scale) for t_ns in (t1_ns, t2_ns))
        self._parts.read_outs.marks.relate(one, other, alike)
        self._parts.follow_model()

    @command
    def unmark(self, label: str | None = None) -> None:
        self._parts.read_outs.marks.remove(label)
        self._parts.follow_model()

    @command
    def enter_value(self, name: str, text: str, t_ns: int) -> None:
        self._parts.events += self._parts.read_outs.references.enter(name, text, t_ns)

    @command
    def remove_value(self, name: str, t_ns: int | None) -> int:
        """The value with that stamp, or every value. Returns how many went."""
        removed, events = self._parts.read_outs.references.remove(name, t_ns)
        self._parts.events += events
        return removed

    @command
    def restore_values(self, changes: list[ValueChange]) -> None:
        """Makes those changes again, in order. One that has been made already does nothing."""
        self._parts.events += self._parts.read_outs.references.restore(changes)

    def take_value_changes(self) -> list[ValueChange]:
        """The values that were entered or removed since the last call."""
        return self._parts.read_outs.references.take_changes()

    def entries(self, name: str) -> list[Entry]:
        return self._parts.read_outs.references.entries(name)

    def comparison(self, readings: Array | None = None) -> Comparison | None:
        return self._parts.faults.comparison(readings)

    def status(self, timeline: TimelineStatus) -> Status:
        return self._parts.status(timeline, self.snapshot, self.judging)

    @command
    def state(self) -> Checkpoint:
        """All of a checkpoint but what the timeline and the Scorer hold."""
        return self._parts.state()

    def _watch(self, frames: Frames, page: Page) -> None:
        self.latest_ns = frames.tuples.t_ns.item(-1)
        self._parts.watch(frames, is_thinned=page.is_thinned)
        if self.onlooker:
            self.onlooker(frames)

    def _judge(self, page: Page) -> None:
        self._parts.judge(page)
        self._whole_until = self._reader.cursor
        if page.is_thinned:
            self._judging = replace(self._judging, skimmed=self._judging.skimmed + page.length)

    def _note_gap(self, frames: int, until_ns: int) -> None:
        self._whole_until = self._reader.cursor
        since_ns = until_ns if self.latest_ns is None else self.latest_ns
        unjudged = self._judging.unjudged + frames
        self._judging = replace(self._judging, unjudged=unjudged, unjudged_ns=(since_ns, until_ns))
        message = f"{frames:,} rows were sent but not judged, so no alarm covers them and nothing learned from them."
        self._parts.events.append(Event(until_ns, EventKind.UNJUDGED, value=frames, message=message))
