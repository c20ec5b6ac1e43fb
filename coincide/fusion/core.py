"""The core: a timeline and a Scorer, which make the rows, and an Analyzer, which learns from them.

    blocks ► timeline ► tuples ► Scorer ► rows
                                  ▲   │ frames
                         snapshot │   ▼
                                 Analyzer ◄► learner

The frame log and the snapshot are all that the two sides share, so a driver may give each a thread of its own. On the
rows' side it pushes blocks into `timeline`, calls `advance`, sends the rows, and only then calls `digest`.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.analysis.analyzer import Analyzer
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.bundles import tower_inputs
from coincide.fusion.scoring.frame_log import FrameLog, Note, Values
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.scorer import Scorer
from coincide.fusion.scoring.snapshot import Snapshot
from coincide.fusion.status import Status
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.scoring import ScorerState
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.towers.model import Model
from coincide.fusion.values import Rows, Tuples


class ServingState(NamedTuple):
    """The rows' side of a checkpoint."""

    schema: Schema
    timeline: TimelineState
    scorer: ScorerState
    channels: dict[str, list[str]]

    def joined(self, analysis: Checkpoint) -> Checkpoint:
        """If the rig changed between the taking of the two, the Scorer's filters will simply fill again."""
        scorer = self.scorer if analysis.schema is self.schema.state else ScorerState()
        return replace(analysis, timeline=self.timeline, scorer=scorer, channels=self.channels)


class Core:
    def __init__(
        self,
        config: RigConfig,
        saved: Checkpoint | None = None,
        *,
        seed: int = 0,
        frozen: bool = False,
        again: bool = False,
        is_live: bool = True,
    ) -> None:
        """With `again` it is frozen, and goes once more over the very input that `saved` came from."""
        self._config = config
        self._seed = seed
        self._is_live = is_live
        saved = saved or Checkpoint(schema=first_schema(config).state)
        new_names = {sensor.was: name for name, sensor in config.sensors.items() if sensor.was}
        saved = replace(saved, timeline=saved.timeline.renamed(new_names))
        self.timeline = Timeline(config, saved.timeline)
        self.channels = Channels(config, self.timeline.reception)
        self.log = FrameLog(config.memory.bytes_for("frames"))
        self.scorer = Scorer(config, Schema(saved.schema), saved.scorer)
        self.analyzer = Analyzer(config, self.log, self.channels, saved, seed=seed, again=again, is_live=is_live)
        self.analyzer.learning.frozen |= frozen
        self._unlogged: list[tuple[Frames, Snapshot]] = []

    @property
    def model(self) -> Model | None:
        return self.analyzer.snapshot.embedding.model

    @property
    def has_rows_to_spare(self) -> bool:
        """Whether it can afford to learn from fewer. A lab value may belong to any row, and a slow rig has few."""
        return len(self._config.inputs) == len(self._config.sensors) and not self.timeline.is_slow

    def advance(self, now_ns: int) -> list[Rows]:
        """The rows that are complete, or have waited long enough."""
        return self.score(self.timeline.advance(now_ns))

    def score(self, batches: list[Tuples]) -> list[Rows]:
        """A sensor that the schema does not yet know in its present shape is absent until the Analyzer has met it."""
        snapshot = self.analyzer.snapshot
        scored = []
        for tuples in batches:
            strangers = snapshot.schema.strangers(tuples)
            if strangers:
                self.log.report_strangers(strangers)
                tuples = runs.without(tuples, strangers)
            if tuples.sensors:
                rows, frames = self.scorer.score(tuples, snapshot)
                self._unlogged.append((frames, snapshot))
                if rows:
                    scored.append(rows)
        return scored

    def digest(self, now_ns: int) -> list[Event]:
        """The little work on the rows' side that no row should wait for. Returns the timeline's events."""
        self.log_frames()
        self.timeline.digest(now_ns)
        events, notes = self.take_news()
        for note in notes:
            self.log.post(note)
        return events

    def log_frames(self) -> None:
        for frames, snapshot in self._unlogged:
            self.log.append(frames, snapshot)
        self._unlogged.clear()

    def take_news(self) -> tuple[list[Event], list[Note]]:
        """What the timeline has to tell the user, and what it has to tell the Analyzer."""
        events = self.timeline.take_events()
        notes: list[Note] = [event for event in events if event.kind in (EventKind.OFFSET, EventKind.IDLE)]
        values = self.timeline.take_references() if self.log.takes_notes else None
        if values:
            notes.append(Values(values))
        return [event for event in events if event.kind != EventKind.IDLE], notes

    def serving_state(self) -> ServingState:
        snapshot = self.analyzer.snapshot
        channels = {name: list(each.channels) for name, each in self.timeline.reception.items() if each.channels}
        return ServingState(snapshot.schema, self.timeline.state(), self.scorer.state(snapshot), channels)

    def replace_analyzer(self, saved: Checkpoint | None) -> None:
        """After the Analyzer has failed: a new one goes on from that checkpoint, and counts what it cannot judge."""
        failed = self.analyzer
        saved = saved or Checkpoint(schema=first_schema(self._config).state)
        # Neither a sensor's number nor a model's may be given twice.
        saved = replace(
            saved,
            schema=replace(saved.schema, issued=max(saved.schema.issued, failed.snapshot.schema.state.issued)),
            versions=replace(saved.versions, version=max(saved.versions.version, failed.snapshot.version)),
        )
        analyzer = Analyzer(
            self._config, self.log, self.channels, saved, seed=self._seed, again=False, is_live=self._is_live
        )
        analyzer.take_over_from(failed)
        self.analyzer = analyzer

    def as_towers_read(self, tuples: Tuples) -> Tuples:
        """Calibrated, and with bundles in place of their tags."""
        snapshot = self.analyzer.snapshot
        schema = snapshot.schema
        tuples = schema.calibrated(runs.without(tuples, schema.strangers(tuples)))
        readings = schema.readings.readings(tuples, np.arange(len(tuples.t_ns))) if schema.bundles else None
        return tower_inputs(tuples, readings, schema, snapshot.expected)

    def status(self) -> Status:
        """This and `checkpoint` read both sides, so they are only for a driver that runs both on one thread."""
        return self.analyzer.status(self.timeline.status())

    def checkpoint(self) -> Checkpoint:
        analysis = self.analyzer.state()
        return self.serving_state().joined(analysis)
