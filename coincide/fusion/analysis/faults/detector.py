"""The part of the Analyzer that judges the readings themselves. It hands the alarm findings, and owns no episode.

It works through the points in *strides*. A stride ends where a finding may change or a refit is due, so the result does
not depend on how the points are cut into calls.
"""

from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from coincide.config import RigConfig
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.faults.check import CrossCheck
from coincide.fusion.analysis.faults.curvature import Correction, of_the_others
from coincide.fusion.analysis.faults.expected import ExpectedValues
from coincide.fusion.analysis.faults.findings import (
    Comparison,
    Coverage,
    FaultsStatus,
    Findings,
    NoveltyFinding,
    SensorCheck,
    findings_of,
    novelty_finding,
    novelty_shares,
)
from coincide.fusion.analysis.faults.groups import groups_of
from coincide.fusion.analysis.faults.isolation import LIMIT
from coincide.fusion.analysis.faults.novelty import Novelty, NoveltyModel, Scored
from coincide.fusion.analysis.faults.recalibration import recalibration
from coincide.fusion.analysis.faults.spans import Spans
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames, Points
from coincide.fusion.stats.columns import Table
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stored.rig import Calibration
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples

CLOSE_SHARE = 0.35
"""Of its spread. A sensor whose expected values are all this close needs no second opinion from the towers."""
RECENT_POINTS = 256
"""So many are kept, to recalibrate a sensor from when it is accepted."""


class FaultsState(Struct):
    check: CrossCheck = field(default_factory=CrossCheck.empty)
    novelty: Novelty = field(default_factory=lambda: Novelty.empty(0))
    space: str = ""
    corrections: dict[str, Correction] = {}
    recent: dict[str, Array] = {}


class Reports(NamedTuple):
    """What has changed, each with its stream time."""

    findings: list[tuple[int, Findings]]
    novelty: list[tuple[int, NoveltyFinding | None]]


class FaultDetector:
    def __init__(self, config: RigConfig, schema: Schema, channels: Channels, saved: FaultsState | None = None) -> None:
        self._config = config
        self._schema = schema
        self._channels = channels
        saved = deepcopy(saved) or FaultsState()
        self._check = saved.check
        self._novelty = saved.novelty
        self._space = saved.space
        self._corrections = saved.corrections
        self._recent = Table(saved.recent)
        self._waiting = Table()
        """Points that do not yet fill a stride."""
        self._residuals = Table()
        self._spans = Spans.of(1)
        self._segment: int | None = None
        self._reported: dict[str, str | None] | None = None
        if not self._check.layout.count:
            self._lay_out(np.full(schema.readings.count, -1), {})
        self.coverage = self._find_coverage()

    @property
    def findings(self) -> Findings:
        return findings_of(self._check.tracker.faults, self._schema, self._channels)

    @property
    def is_novel(self) -> bool:
        return self._novelty.is_novel

    def horizon(self, tuples: Tuples, points: Points) -> int:
        """How many of these coming rows may be scored before the snapshot must be renewed."""
        if not (len(points.rows) and self._check.layout.count):
            return len(tuples.t_ns)
        readings = points.columns["readings"]
        waiting = len(self._waiting)
        if waiting:
            readings = np.concatenate([self._waiting.rows["readings"], readings])
        needed = self._stride(readings, self._spans_for(tuples)) - waiting
        return points.rows.item(max(needed, 1) - 1) + 1 if needed <= len(points.rows) else len(tuples.t_ns)

    def learn(self, frames: Frames, conditions: Conditions) -> Reports:
        reports = Reports([], [])
        rows = frames.points.rows
        if not len(rows):
            return reports
        self._spans = self._spans_for(frames.tuples)
        if frames.tuples.segment != self._segment:
            self._segment = frames.tuples.segment
            for fault in self._check.tracker.faults.values():
                fault.since_ns = min(fault.since_ns, frames.tuples.t_ns.item(0))
        where = {"t_ns": frames.tuples.t_ns[rows], "estimates": frames.estimates[:, rows].swapaxes(0, 1)}
        self._waiting.add(frames.points.columns | where)
        waiting = self._waiting.rows
        while len(waiting["t_ns"]) >= self._spans.step:
            whole_steps = len(waiting["t_ns"]) // self._spans.step * self._spans.step
            count = min(whole_steps, self._stride(waiting["readings"], self._spans))
            self._judge({name: column[:count] for name, column in waiting.items()}, conditions, reports)
            waiting = {name: column[count:] for name, column in waiting.items()}
        self._waiting = Table(waiting)
        return reports

    def snapshot(self, sound: Array) -> tuple[ExpectedValues, NoveltyModel | None]:
        """`sound` marks the towers that the alarm has nothing against."""
        fit = self._check.baseline.fit
        return self._expected(sound), self._novelty.model(fit) if fit else None

    def follow(self, space: str) -> None:
        if space != self._space:
            self._space = space
            self._forget_corrections()

    def calibrations(self, sensor: str) -> list[Calibration] | None:
        """What takes the sensor's faulty channels back to their expected values. None if no straight line does."""
        fault = self._check.tracker.faults.get(sensor)
        if not (fault and len(self._recent)):
            return None
        readings = self._recent.rows["readings"][self._recent.rows["t_ns"] >= fault.since_ns]
        left_out = self._check.tracker.left_out(self._check.layout, but=(fault.rival,))
        expected = self._expected().without(readings, left_out)
        errors = self._check.errors()
        calibrations = []
        for channel in fault.channels:
            column = self._check.layout.columns[sensor].start + channel
            line = recalibration(readings[:, column], expected[:, column], errors[column])
            if line is None:
                return None
            calibrations.append(Calibration(channel, *line))
        return calibrations

    def accept(self, sensor: str, *, is_recalibrated: bool) -> None:
        if is_recalibrated:
            self._check.acquit(sensor)
        else:
            self._check.accept(sensor)
        self._waiting = Table()

    def remap(self, change: RigChange) -> None:
        self._schema = change.new
        places = change.reading_places
        if change.new.readings != self._check.layout or not np.array_equal(places, np.arange(len(places))):
            self._lay_out(places, change.by_sensor({key: key for key in change.old.sensors}))
        if change.has_other_towers:
            self._waiting = Table()
            self._forget_corrections()
        self.coverage = self._find_coverage()

    def comparison(self) -> Comparison | None:
        """None until some channel is old enough to be judged."""
        check = self._check
        test = check.test(self._spans, self._config.alarm.sensitivity)
        window = check.tracker.window
        if not (test and len(window)):
            return None
        judged = check.vouched(test) | check.tracker.left_out(check.layout)
        errors = np.where(judged, check.errors() / np.abs(self._schema.gains_and_offsets[0]), np.nan)
        columns = {name: own for name, own in check.layout.columns.items() if name in self._schema.active}
        as_read = self._schema.as_read
        return Comparison(columns, as_read(window), as_read(self._expected().straight(window)), errors)

    def status(self, shared_pairs: Iterable[Sequence[str]]) -> FaultsStatus:
        check = self._check
        findings = self.findings
        sensors = {}
        for name in self._schema.active:
            fault = check.tracker.faults.get(name)
            offset = findings[name].offset if fault and name in findings and len(fault.channels) == 1 else None
            sensors[name] = SensorCheck(name in self.coverage.vouched, offset, sorted(fault.channels) if fault else [])
        is_active = ~check.layout.mask(self._schema.retired)
        return FaultsStatus(
            groups=groups_of(check.layout, check.linked & is_active & is_active[:, None], shared_pairs),
            novelty=self._novelty.latest,
            novel=self.is_novel,
            novelty_shares=novelty_shares(self._novelty.contributions if self.is_novel else None, check.layout),
            sensors=sensors,
        )

    def state(self) -> FaultsState:
        return deepcopy(FaultsState(self._check, self._novelty, self._space, self._corrections, self._recent.rows))

    def _spans_for(self, tuples: Tuples) -> Spans:
        time_scale = TimeScale.of(self._config, tuples.period_ns)
        return Spans.of(time_scale.least_ns / time_scale.point_spacing_ns(tuples.period_ns))

    def _stride(self, readings: Array, spans: Spans) -> int:
        """How many points may be judged at once: up to the first that strays, or to the next refit."""
        check = self._check
        count = max(1, check.points_until_refit(spans))
        test = check.test(spans, self._config.alarm.sensitivity)
        if test:
            count = min(count, check.tracker.uneventful_points(readings[:count], test) + 1)
        return -(-count // spans.step) * spans.step

    def _judge(self, points: dict[str, Array], conditions: Conditions, reports: Reports) -> None:
        check, spans = self._check, self._spans
        t_ns, readings = points["t_ns"], points["readings"]
        sensitivity = self._config.alarm.sensitivity
        test = check.test(spans, sensitivity)
        # Only the last step of a stride can hold a point that strays.
        for rows in filter(lambda rows: len(t_ns[rows]), (slice(-spans.step), slice(-spans.step, None))):
            check.add(t_ns[rows], readings[rows], test, spans, conditions.learning)
        rivals = {name: fault.rival for name, fault in check.tracker.faults.items()}
        if rivals != self._reported:
            self._reported = rivals
            reports.findings.append((t_ns.item(-1), self.findings))
        self._judge_novelty(points, conditions, reports)
        self._remember(points, conditions)
        if check.points_until_refit(spans) <= 0:
            check.learn(spans, sensitivity)
            assert check.baseline.fit
            self._novelty.learn(check.baseline.fit, spans)
            self._learn_corrections()
            self.coverage = self._find_coverage()

    def _judge_novelty(self, points: dict[str, Array], conditions: Conditions, reports: Reports) -> None:
        scored = Scored(*(points[name] for name in Scored._fields))
        recent_ns = points["t_ns"].item(0) - conditions.time_scale.relearn_ns
        is_explained = conditions.is_alarmed or any(f.since_ns > recent_ns for f in self._check.tracker.faults.values())
        turns = self._novelty.judge(scored, self._spans, explained=is_explained, learning=conditions.learning)
        for point, is_novel in turns:
            finding = None
            if is_novel and self._novelty.contributions is not None:
                novelty = float(scored.novelty[point])
                finding = novelty_finding(novelty, self._novelty.contributions, self._check.layout, self._channels)
            reports.novelty.append((points["t_ns"].item(point), finding))

    def _remember(self, points: dict[str, Array], conditions: Conditions) -> None:
        self._recent.add({name: points[name] for name in ("t_ns", "readings")})
        if len(self._recent) > RECENT_POINTS:
            self._recent = Table({name: column[-RECENT_POINTS:] for name, column in self._recent.rows.items()})
        if conditions.learning and self._config.output.expected and self._check.baseline.fit:
            expected = self._expected()
            residuals = np.where(expected.left_out, np.nan, points["readings"] - expected.straight(points["readings"]))
            sound = np.array([tower not in conditions.faulty for tower in self._schema.towers], bool)
            others = of_the_others(points["estimates"].swapaxes(0, 1), sound)
            self._residuals.add({"others": others.swapaxes(0, 1), "residuals": residuals})

    def _learn_corrections(self) -> None:
        if len(self._residuals) < self._spans.batch(self._spans.memory, 0):
            return
        others, residuals = self._residuals.rows["others"], self._residuals.rows["residuals"]
        self._residuals = Table()
        # Before a fault is named it spoils its neighbours' residuals too.
        residuals = np.where(np.abs(residuals) > LIMIT * self._check.errors(), np.nan, residuals)
        corrections = {}
        for (tower, names), estimates in zip(self._schema.towers.items(), others.swapaxes(0, 1), strict=True):
            places = self._check.layout.places_of(names)
            if len(places):
                correction = copy(self._corrections.get(tower)) or Correction.empty(estimates.shape[1], len(places))
                correction.learn(estimates, residuals[:, places], self._spans.memory)
                corrections[tower] = correction
        self._corrections = corrections

    def _forget_corrections(self) -> None:
        self._corrections = {}
        self._residuals = Table()

    def _expected(self, sound: Array | None = None) -> ExpectedValues:
        baseline = self._check.baseline
        left_out = self._check.tracker.left_out(self._check.layout)
        sound = np.ones(len(self._schema.towers), bool) if sound is None else sound
        unlearned = baseline.unlearned
        return ExpectedValues(
            self._schema, baseline.fit, baseline.centre, left_out, unlearned, self._corrections, sound
        )

    def _lay_out(self, places: Array, old_keys: dict[str, str]) -> None:
        """`old_keys` gives those of the active sensors that carry on, by their new ones."""
        self._novelty.rearrange(places)
        self._check.rearrange(self._schema.readings, places, {old: new for new, old in old_keys.items()})
        if len(self._recent):
            recent = self._recent.rows
            self._recent = Table(recent | {"readings": rearranged(recent["readings"], places, np.nan)})
        self._waiting = Table()
        self._forget_corrections()

    def _find_coverage(self) -> Coverage:
        """A tower over one number knows no more than a regression on two tags that it is linked to."""
        test = self._check.test(self._spans, self._config.alarm.sensitivity)
        if not test:
            return Coverage()
        layout = test.layout
        tags = layout.wholly(test.linked.sum(1) > 1) & self._schema.tag_towers
        close = layout.wholly(self._check.vouched(test, CLOSE_SHARE))
        return Coverage(layout.wholly(self._check.vouched(test)) - self._schema.retired, close | tags)
