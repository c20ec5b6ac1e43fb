"""The part of the Analyzer that judges the readings themselves. It hands the alarm accusations, and owns no episode.

It works through the points in *strides*. A stride ends where a finding changes or a fit is due, so the result does not
depend on how the points are cut into calls. Novelty is judged at every point, and the watch takes four in a least lag.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.faults import coverage
from coincide.fusion.analysis.faults.blame import Blame
from coincide.fusion.analysis.faults.curvature import Curvature
from coincide.fusion.analysis.faults.expected import ExpectedValues
from coincide.fusion.analysis.faults.findings import (
    Accusations,
    Comparison,
    Ending,
    FaultsStatus,
    NoveltyFinding,
    novelty_shares,
)
from coincide.fusion.analysis.faults.knowledge import Calendar, declared_channels
from coincide.fusion.analysis.faults.novelty import Novelty, NoveltyModel, Scored
from coincide.fusion.analysis.faults.readings.expectation import Expectation
from coincide.fusion.analysis.faults.readings.findings import Finding
from coincide.fusion.analysis.faults.readings.history import MEMORY_POINTS
from coincide.fusion.analysis.faults.readings.outlook import ReadingPoints
from coincide.fusion.analysis.faults.readings.saving import restored, state_of
from coincide.fusion.analysis.faults.readings.watch import Watch
from coincide.fusion.analysis.faults.recalibration import calibrations_of
from coincide.fusion.analysis.faults.spans import WATCHED_POINTS_PER_LAG, Spans
from coincide.fusion.analysis.faults.wording import accusations_of, novelty_finding
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring import frames as scored
from coincide.fusion.stored.faults import FaultsState
from coincide.fusion.stored.rig import Calibration
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples

MAX_GAP_POINTS = 8
"""After a longer silence the plant may be anywhere, so a change across it is no step."""
MAX_LEARNED_IDLE_LAGS = MEMORY_POINTS / WATCHED_POINTS_PER_LAG / 2
"""One standstill may fill half of the history, so the running plant is still known after a weekend."""
LOOK_AHEAD_POINTS = 64
"""The tests cost little more for so many points than for one, so points that are at hand are judged in advance."""


class Reports(NamedTuple):
    """What has changed, each with its stream time."""

    accusations: list[tuple[int, Accusations, dict[str, Ending]]]
    novelty: list[tuple[int, NoveltyFinding | None]]


class FaultDetector:
    def __init__(self, config: RigConfig, schema: Schema, channels: Channels, saved: FaultsState | None = None) -> None:
        self._config = config
        self._schema = schema
        self._channels = channels
        self.calendar = Calendar.of(config, schema)
        self._spans = Spans.of(saved.points_per_lag if saved else 1)
        self._gap_ns = 0
        self._points = saved.points if saved else 0
        self._earlier_points = self._points
        self._stopped_points = 0
        """Of those since this run began."""
        sensitivity = config.alarm.sensitivity
        strictness = sensitivity**-0.5 if sensitivity else np.inf
        declared = declared_channels(config, schema, is_fast=self._spans.thinning > 1)
        self._watch = restored(saved.watch, declared, strictness) if saved else Watch(declared, strictness)
        self._watch.forget(self.calendar.is_unlearned(self._watch.history.t_ns))
        self._novelty = Novelty.restored(saved.novelty) if saved else Novelty.empty(schema.readings.count)
        self._curvature = Curvature(saved.space, saved.corrections) if saved else Curvature("", {})
        self._follow_watch()

    @property
    def accusations(self) -> Accusations:
        return accusations_of(self._watch.cases.open.values(), self._watch.coding.kinds, self._schema, self._channels)

    @property
    def is_novel(self) -> bool:
        return self._novelty.is_novel

    def horizon(self, tuples: Tuples, points: scored.Points, max_rows: int, *, learning: bool) -> int:
        """How many of these coming rows, up to `max_rows`, may be scored before the snapshot must be renewed."""
        count = int(points.rows.searchsorted(max_rows))
        if count < 2 or not self._schema.readings.count:
            return max_rows
        self._follow_pace(tuples)
        ahead = slice(max(count, LOOK_AHEAD_POINTS * self._spans.thinning))
        places, watched = self._watched(tuples.t_ns[points.rows[ahead]], points.columns["readings"][ahead], learning)
        needed = int(places.searchsorted(count))
        outlook = self._watch.look_ahead(watched, needed) if needed else None
        return points.rows.item(places[outlook.length - 1]) + 1 if outlook and outlook.is_eventful else max_rows

    def learn(self, frames: scored.Frames, conditions: Conditions) -> Reports:
        reports = Reports([], [])
        rows = frames.points.rows
        if not len(rows):
            return reports
        self._follow_pace(frames.tuples)
        points = frames.points.columns | {
            "t_ns": frames.tuples.t_ns[rows],
            "estimates": frames.estimates[:, rows].swapaxes(0, 1),
        }
        self._watch.redate(points["t_ns"].item(0))
        while len(points["t_ns"]):
            count = self._take_stride(points, conditions, reports)
            points = {name: column[count:] for name, column in points.items()}
        return reports

    def snapshot(self, sound: Array, blame: Blame) -> tuple[ExpectedValues, NoveltyModel | None]:
        """`sound` marks the towers that the alarm has nothing against."""
        corrections = self._curvature.corrections
        expected = ExpectedValues(self._schema, self._expectation, corrections, sound, blame.accused, blame.changed)
        return expected, self._novelty_model

    def follow(self, space: str) -> None:
        if space != self._curvature.space:
            self._curvature = Curvature(space, {})

    def calibrations(self, sensor: str) -> list[Calibration] | None:
        """What takes the sensor's faulty channels back to their expected values. None if no straight line does."""
        return calibrations_of(self._watch, self._schema.readings.places_of([sensor]))

    def take_back(self, since_ns: int) -> None:
        """The towers have found a fault that began then, which must not be learned as normal."""
        self._watch.take_back(since_ns)

    def accept(self, sensor: str) -> None:
        self._watch.acquit(self._schema.readings.places_of([sensor]))
        self._follow_watch()

    def remap(self, change: RigChange) -> None:
        self._schema = change.new
        self.calendar = Calendar.of(self._config, change.new)
        if change.new.state != change.old.state:
            declared = declared_channels(self._config, change.new, is_fast=self._spans.thinning > 1)
            self._watch.remap(change.reading_places, declared, change.new.readings.mask(change.new.retired))
        is_rearranged = not np.array_equal(change.reading_places, np.arange(change.old.readings.count))
        if is_rearranged:
            self._novelty.rearrange(change.reading_places)
        if is_rearranged or change.has_other_towers:
            self._curvature = Curvature(self._curvature.space, {})
        self._follow_watch()

    def comparison(self, readings: Array | None) -> Comparison | None:
        return coverage.comparison_of(self._watch, self._straight_lines(), readings)

    def status(self, shared_pairs: Iterable[Sequence[str]]) -> FaultsStatus:
        return FaultsStatus(
            groups=coverage.groups(self._watch, self._schema, shared_pairs),
            novelty=self._novelty.latest,
            novel=self.is_novel,
            novelty_shares=novelty_shares(
                self._novelty.contributions if self.is_novel else None, self._schema.readings
            ),
            stopped_share=self._stopped_points / max(self._points - self._earlier_points, 1),
            drift_deferred=self._watch.is_drift_deferred,
            sensors=coverage.sensor_checks(self._watch, self._schema),
        )

    def state(self) -> FaultsState:
        return FaultsState(
            watch=state_of(self._watch),
            novelty=self._novelty.state(),
            space=self._curvature.space,
            corrections=self._curvature.state(),
            points=self._points,
            points_per_lag=self._spans.points_per_lag,
        )

    def _follow_pace(self, tuples: Tuples) -> None:
        time_scale = TimeScale.of(self._config, tuples.period_ns)
        spacing_ns = time_scale.point_spacing_ns(tuples.period_ns)
        earlier = self._spans
        self._spans = Spans.of(time_scale.least_ns / spacing_ns)
        self._gap_ns = MAX_GAP_POINTS * self._spans.thinning * spacing_ns
        if self._spans.thinning != earlier.thinning:
            self._watch.declare(declared_channels(self._config, self._schema, is_fast=self._spans.thinning > 1))

    def _watched(self, t_ns: Array, readings: Array, learning: bool) -> tuple[Array, ReadingPoints]:
        """The places of those coming points that the watch takes, and the points as it takes them."""
        places = np.arange(-self._points % self._spans.thinning, len(t_ns), self._spans.thinning)
        t_ns = t_ns[places]
        readings = readings[places]
        latest = self._watch.recent
        is_after_gap = np.abs(np.diff(t_ns, prepend=latest.t_ns[-1])) > self._gap_ns
        is_blind = is_after_gap | self.calendar.is_stopped(readings)
        # A rig that stands quite still would push all else out of the history.
        has_moved = (np.abs(np.diff(readings, axis=0, prepend=latest.readings[-1:])) > 0).any(1)
        is_learnable = learning & has_moved & ~is_blind & ~self.calendar.is_unlearned(t_ns)
        return places, ReadingPoints(t_ns, np.where(is_blind[:, None], np.nan, readings), is_learnable)

    def _take_stride(self, points: dict[str, Array], conditions: Conditions, reports: Reports) -> int:
        """Judges the first of the points, up to one that changes the snapshot, and returns how many those are."""
        places, watched = self._watched(points["t_ns"], points["readings"], conditions.learning)
        outlook = self._watch.look_ahead(watched) if len(places) else None
        count = int(places[outlook.length - 1]) + 1 if outlook and outlook.is_eventful else len(points["t_ns"])
        stride = {name: column[:count] for name, column in points.items()}
        self._points += count
        self._stopped_points += int(self.calendar.is_stopped(stride["readings"]).sum())
        if conditions.learning and self._config.output.expected and self._watch.baseline:
            lines = self._straight_lines(conditions.faulty)
            residuals = np.where(self._watch.accused, np.nan, stride["readings"] - lines.straight(stride["readings"]))
            self._curvature.add(residuals, stride["estimates"], lines.sound)
        self._judge_novelty(stride, conditions, reports)
        if outlook:
            opened, closed = self._watch.advance(watched, outlook)
            if opened or closed:
                now_ns = watched.t_ns.item(outlook.length - 1)
                reports.accusations.append((now_ns, self.accusations, self._endings(closed)))
            if outlook.is_fit_due:
                self._learn_from_baseline()
            if outlook.is_eventful:
                self._follow_watch()
        return count

    def _judge_novelty(self, points: dict[str, Array], conditions: Conditions, reports: Reports) -> None:
        """A sensor's recent fault, or a plant that is stopped, explains what would otherwise be novel."""
        t_ns = points["t_ns"]
        recent_ns = t_ns.item(0) - conditions.time_scale.relearn_ns
        is_faulty = conditions.is_alarmed or any(each.since_ns > recent_ns for each in self._watch.cases.open.values())
        is_running = ~self.calendar.is_stopped(points["readings"])
        if not is_running.any():
            return
        scores = Scored(*(points[name][is_running] for name in Scored._fields))
        learning = conditions.learning and not self.calendar.is_unlearned(t_ns).any()
        for point, is_novel in self._novelty.judge(scores, self._spans, explained=is_faulty, learning=learning):
            finding = None
            if is_novel and self._novelty.contributions is not None:
                novelty = float(scores.novelty[point])
                finding = novelty_finding(novelty, self._novelty.contributions, self._schema.readings, self._channels)
            reports.novelty.append((t_ns[is_running].item(point), finding))

    def _endings(self, closed: list[Finding]) -> dict[str, Ending]:
        """A sensor's fault has no end while a finding against another of its channels has only lapsed."""
        layout = self._schema.readings
        endings = {}
        for finding in closed:
            sensor = layout.locate(finding.channel)[0]
            others = self._watch.cases.unresolved.keys() - {finding.channel}
            has_lapsed = finding.has_lapsed or any(layout.locate(channel)[0] == sensor for channel in others)
            endings[sensor] = Ending(finding.since_ns, None if has_lapsed else finding.sound_since_ns)
        return endings

    def _learn_from_baseline(self) -> None:
        baseline = self._watch.baseline
        if baseline:
            self._novelty.learn(baseline.regression.scale, self._spans)
            errors = coverage.errors_by_other_sensors(baseline, self._schema.readings, self._watch.accused)
            self._curvature.learn(self._schema, errors, self._spans.memory)

    def _follow_watch(self) -> None:
        self._expectation = Expectation.of(self._watch)
        self._novelty_model = self._novelty.model(self._expectation) if self._expectation else None
        self.coverage = coverage.coverage_of(self._watch, self._schema)
        self.kinds = self._watch.coding.channel_kinds()

    def _straight_lines(self, faulty: frozenset[str] = frozenset()) -> ExpectedValues:
        sound = np.array([tower not in faulty for tower in self._schema.towers], bool)
        return ExpectedValues(self._schema, self._expectation, {}, sound)
