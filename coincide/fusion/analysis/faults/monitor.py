"""Takes the core's tuples: gives `novelty` and `expected.NAME` with the rows, and judges the readings afterwards."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from coincide.config import RigConfig
from coincide.fusion.analysis.faults.bundles import bundled, oversized
from coincide.fusion.analysis.faults.check import CrossCheck
from coincide.fusion.analysis.faults.expected import Corrections, ExpectedValues
from coincide.fusion.analysis.faults.findings import (
    Comparison,
    Coverage,
    Findings,
    RedundancyStatus,
    SensorCheck,
    findings_of,
    novelty_event,
    novelty_shares,
)
from coincide.fusion.analysis.faults.groups import groups_of
from coincide.fusion.analysis.faults.layout import ChannelLayout
from coincide.fusion.analysis.faults.novelty import Novelty, Scored
from coincide.fusion.analysis.faults.spans import Spans
from coincide.fusion.analysis.sharing.history import first_in_slots, point_spacing_ns
from coincide.fusion.channels import Channels
from coincide.fusion.events import Event
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples

CLOSE_SHARE = 0.35
"""Of its spread. A sensor whose expected values are all this close needs no second opinion from the towers."""

_NO_POINTS = np.empty(0, np.intp)


class RedundancyState(Struct):
    shapes: dict[str, tuple[int, ...]] = {}
    check: CrossCheck = field(default_factory=CrossCheck.empty)
    novelty: Novelty = field(default_factory=lambda: Novelty.empty(0))
    corrections: Corrections = field(default_factory=Corrections)


class Run(NamedTuple):
    tuples: Tuples
    points: Array
    """The rows that are judged."""
    readings: Array | None
    """Of all rows if some column needs them, or else of the points."""


class _Points(NamedTuple):
    t_ns: Array
    readings: Array
    scored: Scored | None


class RedundancyMonitor:
    def __init__(self, config: RigConfig, channels: Channels, saved: RedundancyState | None = None) -> None:
        self._config, self._channels = config, channels
        saved = deepcopy(saved) or RedundancyState()
        self._shapes, self._check, self._novelty = saved.shapes, saved.check, saved.novelty
        self._expected = ExpectedValues(config.tower_members, saved.corrections)
        self._bundles = {tower: names for tower, names in config.tower_members.items() if names != [tower]}
        self._unjudged: list[_Points] = []
        self._events: list[Event] = []
        self._spans, self._segment, self._next_point_ns, self._lasting_ns = Spans.of(1), -1, 0, 0
        self._reported: dict[str, str | None] | None = None
        self._set_shapes({name: shape for name, shape in self._shapes.items() if name in config.inputs})
        self.coverage = self._find_coverage()

    def read(self, tuples: Tuples) -> Run:
        """Each run goes through this, `bundled` and `columns`. Most rows of a fast rig are never looked at."""
        points = self._points_due(tuples)
        rows = np.arange(len(tuples.t_ns)) if self._bundles or self._config.output.expected else points
        if len(rows):
            self._note_shapes(tuples)
        return Run(tuples, points, self._check.layout.readings(tuples, rows) if len(rows) else None)

    def bundled(self, tuples: Tuples, readings: Array | None = None) -> Tuples:
        """The tuples as the towers take them. `readings` are those that `read` gave, to spare gathering them again."""
        if not self._bundles:
            return tuples
        if readings is None:
            readings = self._check.layout.readings(tuples, np.arange(len(tuples.t_ns)))
        return bundled(tuples, readings, self._bundles, self._check)

    def columns(self, run: Run, estimates: Array, sound: Array) -> dict[str, Array]:
        """`sound` marks the towers whose `estimates` may be used. Novelty is held from one point to the next."""
        (tuples, points, readings), check, latest = run, self._check, self._novelty.latest
        columns = {"novelty": np.full(len(tuples.t_ns), np.nan if latest is None else latest, np.float32)}
        if readings is None or not check.layout.count:
            return columns
        if self._config.output.expected:
            expected = self._expected.of(check, readings, estimates, sound, points)
            columns |= {f"expected.{name}": expected[:, own] for name, own in check.layout.columns.items()}
        if len(points):
            readings = readings if len(readings) == len(points) else readings[points]
            scored = self._novelty.score(readings, check.baseline.fit) if check.baseline.fit else None
            self._unjudged.append(_Points(tuples.t_ns[points], readings, scored))
            if scored:
                columns["novelty"][points[0] :] = scored.novelty.repeat(np.diff(points, append=len(tuples.t_ns)))
        return columns

    def observe(self, report: Callable[[int, Findings], list[Event]], *, learning: bool, alarmed: bool) -> list[Event]:
        """Judges the points that `columns` has seen, and reports each change of the findings when it happens."""
        spans, sensitivity, check = self._spans, self._config.alarm.sensitivity, self._check
        step = max(1, spans.window // 4)
        if sum(len(points.t_ns) for points in self._unjudged) < step:
            return []
        waiting, events = self._unjudged, self._events
        self._unjudged, self._events = [], []
        t_ns, readings = (np.concatenate([points[part] for points in waiting]) for part in (0, 1))
        test, fit = check.test(spans, sensitivity), check.baseline.fit
        lasting_since_ns = int(t_ns[0]) - self._lasting_ns
        if len(t_ns) > 2 * step and check.tracker.is_uneventful(readings, test, lasting_since_ns):
            step = len(t_ns)
        for start in range(0, len(t_ns), step):
            rows = slice(start, start + step)
            check.add(t_ns[rows], readings[rows], test, spans, learning)
            alarmed |= any(fault.since_ns > lasting_since_ns for fault in check.tracker.faults.values())
            if (rivals := {name: fault.rival for name, fault in check.tracker.faults.items()}) != self._reported:
                self._reported = rivals
                events += report(int(t_ns[rows][-1]), self.findings)
        for points in waiting:
            if points.scored:
                for point, is_novel in self._novelty.judge(points.scored, spans, explained=alarmed, learning=learning):
                    moment = int(points.t_ns[point]), float(points.scored.novelty[point])
                    causes = self._novelty.contributions if is_novel else None
                    events.append(novelty_event(*moment, causes, check.layout, self._channels))
        check.learn(spans, sensitivity)
        self._expected.learn(check, spans, learning)
        if check.baseline.fit:
            self._novelty.learn(check.baseline.fit, spans)
            if check.baseline.fit is not fit:
                self.coverage = self._find_coverage()
        return events

    @property
    def findings(self) -> Findings:
        return findings_of(self._check.tracker.faults, self._check.layout.widths, self._channels)

    def comparison(self) -> Comparison | None:
        """None until some channel is old enough to be judged."""
        check, window = self._check, self._check.tracker.window
        if not (test := check.test(self._spans, self._config.alarm.sensitivity)) or not len(window):
            return None
        errors, judged = check.errors(), check.vouched(test) | check.tracker.left_out(check.layout)
        return Comparison(check.layout.columns, window, check.expected(window), np.where(judged, errors, np.nan))

    def follow(self, space: str) -> None:
        if space != self._expected.corrections.space:
            self._expected.restart(space)

    def accept(self, sensor: str) -> None:
        self._check.accept(sensor)

    def forget(self, sensor: str) -> None:
        self._set_shapes({name: shape for name, shape in self._shapes.items() if name != sensor})

    def status(self, shared_pairs: Iterable[Sequence[str]]) -> RedundancyStatus:
        check, vouched, sensors = self._check, self.coverage.vouched, {}
        for name in self._config.inputs:
            fault = check.tracker.faults.get(name)
            is_plain = fault is not None and not fault.rival and len(fault.channels) == 1
            offset = fault.offset if fault and is_plain else None
            sensors[name] = SensorCheck(name in vouched, offset, sorted(fault.channels) if fault else [])
        return RedundancyStatus(
            groups=groups_of(check.layout, check.linked, shared_pairs),
            novelty=self._novelty.latest,
            novel=self._novelty.is_novel,
            novelty_shares=novelty_shares(
                self._novelty.contributions if self._novelty.is_novel else None, check.layout
            ),
            sensors=sensors,
        )

    def state(self) -> RedundancyState:
        return deepcopy(RedundancyState(self._shapes, self._check, self._novelty, self._expected.corrections))

    def _points_due(self, tuples: Tuples) -> Array:
        if tuples.segment == self._segment and tuples.t_ns[-1] + tuples.period_ns // 2 < self._next_point_ns:
            return _NO_POINTS
        if tuples.segment != self._segment:
            self._segment, self._next_point_ns = tuples.segment, int(tuples.t_ns[0])
            for fault in self._check.tracker.faults.values():
                fault.since_ns = min(fault.since_ns, self._next_point_ns)
        time_scale = TimeScale.of(self._config, tuples.period_ns)
        spacing_ns = point_spacing_ns(time_scale, tuples.period_ns)
        self._spans, self._lasting_ns = Spans.of(time_scale.least_ns / spacing_ns), time_scale.relearn_ns
        slots = (tuples.t_ns - self._next_point_ns + tuples.period_ns // 2) // spacing_ns
        self._next_point_ns += int(slots[-1] + 1) * spacing_ns
        return first_in_slots(slots, -1)

    def _note_shapes(self, tuples: Tuples) -> None:
        new = {name: b.spec.shape for name, b in tuples.sensors.items() if b.spec.shape != self._shapes.get(name)}
        if new:
            self._set_shapes(self._shapes | new)
            self._events += oversized(new, self._bundles, int(tuples.t_ns[0]))

    def _set_shapes(self, shapes: dict[str, tuple[int, ...]]) -> None:
        self._shapes, layout = shapes, ChannelLayout.of(shapes)
        if layout != self._check.layout:
            self._novelty.rearrange(layout.places_in(self._check.layout))
            self._check.rearrange(layout)
            self._expected.restart(self._expected.corrections.space)
            self._unjudged = []

    def _find_coverage(self) -> Coverage:
        """A tower over one number knows no more than a regression on two tags that it is linked to."""
        if not (test := self._check.test(self._spans, self._config.alarm.sensitivity)):
            return Coverage()
        layout, close = test.layout, self._check.vouched(test, CLOSE_SHARE)
        tags = {name for name in layout.wholly(test.linked.sum(1) > 1) if layout.widths[name] == 1}
        tags -= {name for name in tags if self._config.sensors[name].window_s}
        return Coverage(layout.wholly(self._check.vouched(test)), layout.wholly(close) | tags)
