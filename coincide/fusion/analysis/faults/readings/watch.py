"""Keeps the history of sound points, fits the baseline to it, and opens and closes findings.

The rules:

- A point is judged by a baseline that has not seen it. The newest points are kept out of every fit.
- An accused channel is absent for every test and every fit, from the onset of its fault on.
- Fits come at fixed counts of points, so nothing depends on how the points are cut into calls.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings import drift
from coincide.fusion.analysis.faults.readings.baseline import MIN_FITTED_POINTS, Baseline
from coincide.fusion.analysis.faults.readings.channels import Coding, Declared
from coincide.fusion.analysis.faults.readings.detectors import Detectors
from coincide.fusion.analysis.faults.readings.findings import (
    CLEARING_POINTS,
    Course,
    Finding,
    Suspicion,
    Symptom,
    course_of,
    onset_of,
)
from coincide.fusion.analysis.faults.readings.habits import Habits
from coincide.fusion.analysis.faults.readings.history import History
from coincide.fusion.analysis.faults.readings.outlook import Outlook, Points
from coincide.fusion.analysis.faults.readings.regression import Relation
from coincide.fusion.analysis.faults.readings.review import early_faults
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

MEMORY_POINTS = 1024
CONTEXT_POINTS = 48
"""The detectors see so many points before the first that they judge."""
MAX_UNFITTED_POINTS = 24
"""The newest points may hold the start of a fault that is yet to be named."""
MIN_FIT_SPACING = 20
USUAL_FIT_SPACING = 64
"""In points. Fits grow rarer as they change less, and rarer still with hundreds of channels, as they cost more."""
TRIAL_POINTS = 256
"""What is detectable is judged by so many of the latest."""
EVER_NS = -(2**63)
REVIEWED_POINTS = 512
"""Until so many are learned, each fit looks for faults that came before anything could be named."""


class Change(NamedTuple):
    """A finding has opened or closed at the point `t_ns`."""

    t_ns: int
    finding: Finding
    is_open: bool


class Watch:
    def __init__(self, declared: Declared, strictness: float = 1.0) -> None:
        channels = len(declared.owners)
        self.declared = declared
        self.strictness = strictness
        self.coding = Coding.plain(channels)
        self.baseline: Baseline | None = None
        self.findings: dict[int, Finding] = {}
        self.lapsed: dict[int, Finding] = {}
        """The findings that could no longer be followed, until their channels step back or are accepted."""
        self.silent: dict[int, Relation] = {}
        """Of the channels that have stopped reading, so that they still have expected values."""
        self.anchors: list[drift.Anchor] = []
        self.history = History.blank(0, channels)
        """The points that are learned."""
        self.recent = History.blank(CONTEXT_POINTS, channels)
        """The latest points, learned or not."""
        self.flat = np.zeros(channels, int)
        self.habits: Habits | None = None
        self.fitted = 0
        """The baseline rests on those earlier habits, and on so many of the history's first points."""
        self.learned = 0
        self.until_fit = MIN_FIT_SPACING
        self._seen: tuple[Points, Outlook] | None = None
        self._detectable: tuple[Baseline | None, Array] = None, np.empty(0)

    @property
    def accused(self) -> Array:
        mask = np.zeros(len(self.flat), bool)
        mask[list(self.findings)] = True
        return mask

    @property
    def detectors(self) -> Detectors | None:
        return self.baseline and Detectors(self.baseline, self.coding, self.declared, self.strictness)

    def learn(self, points: Points) -> list[Change]:
        changes = []
        while len(points.t_ns):
            outlook = self.look_ahead(points)
            changes += self.advance(points, outlook)
            points = points.rows(slice(outlook.length, None))
        return changes

    def declare(self, declared: Declared) -> None:
        self.declared = declared
        self.restore_baseline()

    def look_ahead(self, points: Points, needed: int | None = None) -> Outlook:
        """The outlook ends with the first point after which a fit is due or a finding changes, or after those `needed`.

        All the points are judged, and the result is kept for as long as the points that come are those that were seen.
        """
        needed = needed or len(points.t_ns)
        if self._seen:
            seen, outlook = self._seen
            is_enough = outlook.length >= needed or outlook.is_eventful
            if is_enough and points.begins_like(seen, min(outlook.length, needed)):
                return outlook.first(needed)
        self._seen = points, self._outlook(points)
        return self._seen[1].first(needed)

    def _outlook(self, points: Points) -> Outlook:
        until_fit = int(np.searchsorted(np.cumsum(points.is_learnable), self.until_fit)) + 1
        readings = points.readings[:until_fit]
        detectors = self.detectors
        if not detectors:
            return Outlook(len(readings), len(readings) == until_fit)
        table = np.vstack([self.recent.readings, readings])
        wrap = self.coding.first_wrap(self.history.readings, table, self.declared, CONTEXT_POINTS)
        sound = np.vstack([self.recent.sound, np.where(self.accused, np.nan, readings)])
        scan = detectors.scan(sound, CONTEXT_POINTS, self.flat)
        courses = tuple(self._course(finding, table, sound) for finding in self.findings.values())
        ends = [len(table) - 1, scan.point, wrap and wrap[0]]
        ends += [CONTEXT_POINTS + int(course.is_over.argmax()) for course in courses if course.is_over.any()]
        last = min(end for end in ends if end is not None)
        count = last + 1 - CONTEXT_POINTS
        new_angle = wrap[1] if wrap and wrap[0] == last else None
        if scan.point != last or new_angle is not None:
            scan = scan._replace(suspicions=[])
        return Outlook(count, count == until_fit, scan, courses, new_angle)

    def advance(self, points: Points, outlook: Outlook) -> list[Change]:
        """Takes the first `outlook.length` of the points that gave the outlook."""
        count = outlook.length
        scan = outlook.scan
        self._pass_over_seen(count)
        t_ns, readings, is_learnable = points.rows(slice(count))
        taken = History.blank(count, len(self.flat))._replace(t_ns=t_ns, readings=readings)
        taken.faulty[:] = self.accused
        if scan:
            taken.residuals[:] = scan.residuals[CONTEXT_POINTS:][:count]
            taken.step_scores[:] = scan.step_scores[:count]
            self.flat = scan.flat[CONTEXT_POINTS + count - 1]
        judged = self.recent.joined(taken)
        self.recent = judged.rows(slice(count, None))
        self.history = self.history.joined(taken.rows(is_learnable))
        self.learned += int(is_learnable.sum())
        self.until_fit -= int(is_learnable.sum())

        followed = [
            each.after(course, t_ns) for each, course in zip(self.findings.values(), outlook.courses, strict=True)
        ]
        self.findings = {finding.channel: finding for finding in followed}
        closed = [self._close(finding) for finding in followed if finding.is_over]
        suspicions = scan.suspicions if scan else []
        news = [each for each in suspicions if not self._is_mended(each)]
        closed += [self._mend(each, judged.t_ns) for each in suspicions if self._is_mended(each)]
        opened = self._open(news, judged.t_ns) if news else []
        if outlook.new_angle is not None:
            self.coding = self.coding.with_angle(outlook.new_angle, self.history.joined(taken).readings, self.declared)
        if self.until_fit <= 0:
            opened += self._open_drift()
        if self.until_fit <= 0 or outlook.new_angle is not None:
            self._fit()
        now_ns = int(t_ns[-1])
        return [Change(now_ns, each, False) for each in closed] + [Change(now_ns, each, True) for each in opened]

    def _pass_over_seen(self, count: int) -> None:
        assert self._seen
        seen, outlook = self._seen
        self._seen = (seen.rows(slice(count, None)), outlook.after(count)) if count < outlook.length else None

    def _close(self, finding: Finding) -> Finding:
        """If it has lapsed, the channel is learned as it now is."""
        del self.findings[finding.channel]
        if finding.has_lapsed:
            self.history = self.history.marked(finding.channel, finding.since_ns, is_faulty=False)
            self._measure_anew(finding.channel)
            self.lapsed[finding.channel] = finding
        return finding

    def _is_mended(self, suspicion: Suspicion) -> bool:
        lapsed = self.lapsed.get(suspicion.channel)
        return bool(
            lapsed and suspicion.symptom in (Symptom.BIAS, Symptom.JUMP) and lapsed.is_undone_by(suspicion.size)
        )

    def _mend(self, suspicion: Suspicion, t_ns: Array) -> Finding:
        """What was learned of the channel while it was off is taken back."""
        finding = self.lapsed.pop(suspicion.channel)
        mended_ns = int(t_ns[suspicion.onset])
        self.history = self.history.marked(finding.channel, finding.since_ns, is_faulty=True)
        self.history = self.history.marked(finding.channel, mended_ns, is_faulty=False)
        self.recent = self.recent.marked(finding.channel, EVER_NS, is_faulty=True)
        self._measure_anew(finding.channel)
        self.until_fit = 0
        return finding._replace(evidence=CLEARING_POINTS, sound_since_ns=mended_ns)

    def _measure_anew(self, channel: int) -> None:
        """The channel's relation to the others has changed, so its usual error is no longer known."""
        self.history = self.history.with_residuals(np.array([channel]), EVER_NS, np.nan)
        self.anchors = [anchor.without(channel) for anchor in self.anchors]
        self.baseline = self.baseline and self.baseline.uncalibrated(channel)

    def detectable(self) -> Array:
        """The smallest lasting bias of each channel that would be named, or NaN. It is worked out once for each fit."""
        detectors = self.detectors
        if not detectors or np.isinf(self.strictness):
            return np.full(len(self.flat), np.nan)
        if self._detectable[0] is not self.baseline:
            self._detectable = self.baseline, detectors.detectable(self.history.rows(slice(-TRIAL_POINTS, None)).sound)
        return self._detectable[1]

    def forget(self, points: Array) -> None:
        """Takes those points out of the history."""
        if points.any():
            self.fitted -= int(points[: self.fitted].sum())
            self.history = self.history.rows(~points)
            self.habits = None
            self.anchors = []
            self.restore_baseline()

    def take_back(self, since_ns: int) -> None:
        """Drops the points from then on, as far as no fit has used them."""
        is_fitted = np.arange(len(self.history.t_ns)) < self.fitted
        self.history = self.history.rows(is_fitted | (self.history.t_ns < since_ns))

    def redate(self, now_ns: int) -> None:
        """After a clock has been set back, nothing may seem to lie in the future."""
        shift_ns = int(self.recent.t_ns[-1]) + 1 - now_ns
        if shift_ns > 0:
            self.history = self.history._replace(t_ns=self.history.t_ns - shift_ns)
            self.recent = self.recent._replace(t_ns=self.recent.t_ns - shift_ns)
            for findings in (self.findings, self.lapsed):
                findings.update(
                    {each: old._replace(since_ns=old.since_ns - shift_ns) for each, old in findings.items()}
                )

    def acquit(self, channels: Array) -> None:
        """Ends their findings without a word."""
        self._seen = None
        self.findings = {
            each: finding
            for each, finding in self.findings.items()
            if each not in channels and finding.rival not in channels
        }
        self.lapsed = {each: finding for each, finding in self.lapsed.items() if each not in channels}

    def remap(self, places: Array, declared: Declared, retired: Array) -> None:
        """`places` has the old column of each new one, or -1. A `retired` channel is no longer accused."""
        new_places = np.full(len(self.flat), -1)
        new_places[places[places >= 0]] = np.flatnonzero(places >= 0)
        findings = [each.remapped(new_places) for each in self.findings.values() if new_places[each.channel] >= 0]
        relations = [each.remapped(new_places) for channel, each in self.silent.items() if new_places[channel] >= 0]
        relations += [finding.relation for finding in findings if retired[finding.channel]]
        self.findings = {finding.channel: finding for finding in findings if not retired[finding.channel]}
        lapsed = [each.remapped(new_places) for each in self.lapsed.values() if new_places[each.channel] >= 0]
        self.lapsed = {finding.channel: finding for finding in lapsed if not retired[finding.channel]}
        self.silent = {int(relation.columns[0]): relation for relation in relations}
        self.declared = declared
        self.coding = self.coding.remapped(places)
        self.anchors = [anchor.remapped(places) for anchor in self.anchors]
        self.history = self.history.remapped(places)
        self.recent = self.recent.remapped(places)
        self.flat = rearranged(self.flat, places)
        self.habits = self.habits and Habits(*(rearranged(each, places) for each in self.habits))
        self.restore_baseline()

    def restore_baseline(self) -> None:
        """Fits it from what the last fit was given, so it need never be stored or rearranged."""
        self.baseline = None
        self._seen = None
        if self.fitted >= MIN_FITTED_POINTS and len(self.flat):
            held = self.silent | {channel: finding.relation for channel, finding in self.findings.items()}
            points = self.history.rows(slice(self.fitted))
            self.baseline = Baseline.fit(points, held, self.coding, self.declared, self.habits)

    def _fit(self) -> None:
        self.until_fit = int(np.clip(self.learned // 8, MIN_FIT_SPACING, max(USUAL_FIT_SPACING, len(self.flat) // 2)))
        self.history = self.history.rows(slice(-MEMORY_POINTS, None))
        count = len(self.history.t_ns)
        self.fitted = count - min(MAX_UNFITTED_POINTS, count // 8)
        self.coding = self.coding.revised(self.history.sound, self.declared, np.flatnonzero(~self.accused))
        if self.baseline:
            self.habits = self.baseline.habits
            self._hold_silent_channels(self.baseline)
            if self.learned <= REVIEWED_POINTS:
                self.history = self.history.without(early_faults(self.coding.levels(self.history.sound), self.baseline))
        self.restore_baseline()
        if self.baseline:
            self.anchors = drift.with_anchor(self.anchors, self.baseline, self.learned)

    def _course(self, finding: Finding, table: Array, sound: Array) -> Course:
        own = sound.copy()
        restored = [finding.channel] if finding.rival is None else [finding.channel, finding.rival]
        own[:, restored] = table[:, restored]
        if finding.symptom == Symptom.UNRELATED:
            siblings = self.declared.owners == self.declared.owners[finding.channel]
            own[:, siblings] = table[:, siblings]
        return course_of(finding, own if finding.symptom == Symptom.RANGE else self.coding.levels(own), CONTEXT_POINTS)

    def _open(self, suspicions: list[Suspicion], t_ns: Array) -> list[Finding]:
        baseline = self.baseline
        assert baseline
        left_out = self.accused | ~baseline.armed | np.isnan(self.recent.readings).all(0)
        left_out[[suspicion.channel for suspicion in suspicions]] = True
        regression = baseline.regression._replace(mean=baseline.centre)
        findings = []
        for suspicion in suspicions:
            # A sensor that is wrong as a whole is right again when its channels also fit each other.
            siblings = left_out & baseline.armed & (self.declared.owners == self.declared.owners[suspicion.channel])
            is_whole = suspicion.symptom == Symptom.UNRELATED
            relation = regression.relation(suspicion.channel, left_out, siblings if is_whole else None)
            error = baseline.inflation[suspicion.channel] * relation.regression.deviation[0]
            findings.append(self._record(suspicion, int(t_ns[suspicion.onset]), relation, float(error)))
        return findings

    def _open_drift(self) -> list[Finding]:
        if not (self.baseline and self.anchors):
            return []
        levels = np.where(self.accused, np.nan, self.coding.levels(self.history.sound))
        found = drift.find_drift(self.anchors, levels, self.baseline, self.strictness)
        if not found:
            return []
        residuals = levels[:, found.channel] - found.relation.predict(levels).expected
        onset = onset_of(np.sign(found.size) * residuals, found.error)
        suspicion = Suspicion(found.channel, Symptom.DRIFT, onset, found.size)
        return [self._record(suspicion, int(self.history.t_ns[onset]), found.relation, found.error)]

    def _record(self, suspicion: Suspicion, since_ns: int, relation: Relation, error: float) -> Finding:
        """Opens the finding, and takes back what was learned of the channel since its onset."""
        assert self.baseline
        channel = suspicion.channel
        bounds = self.declared if suspicion.symptom == Symptom.RANGE else self.baseline.habits
        self.findings[channel] = Finding(
            channel=channel,
            symptom=suspicion.symptom,
            since_ns=since_ns,
            size=suspicion.size,
            reading=float(self.coding.levels(self.recent.readings[-2:], compared=False)[-1, channel]),
            relation=relation,
            error=error,
            low=float(bounds.low[channel]),
            high=float(bounds.high[channel]),
            tolerance=float(self.baseline.tolerance[channel]),
            rival=suspicion.rival,
            offset=suspicion.size,
            age=len(self.history.t_ns[self.history.t_ns > since_ns]),
        )
        self.recent = self.recent.marked(channel, since_ns, is_faulty=True)
        self.history = self.history.marked(channel, since_ns, is_faulty=True)
        self.history = self.history.with_residuals(relation.columns, since_ns, np.nan)
        if suspicion.symptom != Symptom.JUMP:
            self.history = self.history.without_steps(channel, since_ns)
        return self.findings[channel]

    def _hold_silent_channels(self, baseline: Baseline) -> None:
        """A relation is kept from when a channel falls silent until it has enough readings of its own again."""
        is_silent = np.all(np.isnan(self.recent.readings), axis=0)
        self.silent = {each: kept for each, kept in self.silent.items() if is_silent[each] or not baseline.armed[each]}
        is_fading = is_silent & baseline.armed & ~self.accused
        for channel in np.flatnonzero(is_fading).tolist():
            if channel not in self.silent:
                self.silent[channel] = baseline.regression.relation(channel, is_silent | self.accused | ~baseline.armed)
