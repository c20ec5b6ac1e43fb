"""Keeps the history of sound points, fits the baseline to it, and opens and closes findings.

The rules:

- A point is judged by a baseline that has not seen it. The newest points are kept out of every fit.
- An accused channel is absent for every test and every fit, from the onset of its fault on.
- Fits come at fixed counts of points, so nothing depends on how the points are cut into calls.

`judging.py` looks at the coming points, `opening.py` makes findings of its suspicions, and `casebook.py` keeps those.
At each fit, `creep.py`, `excused_steps.py` and `drift_search.py` look for what no single point shows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings import excused_steps
from coincide.fusion.analysis.faults.readings.baseline import MIN_FITTED_POINTS, Baseline
from coincide.fusion.analysis.faults.readings.casebook import Casebook
from coincide.fusion.analysis.faults.readings.change_over import SETTLING_POINTS
from coincide.fusion.analysis.faults.readings.channels import Coding, Declared
from coincide.fusion.analysis.faults.readings.creep import SlowCauses
from coincide.fusion.analysis.faults.readings.detectors import Detectors, Scan
from coincide.fusion.analysis.faults.readings.drift_search import DriftSearch, DriftTests
from coincide.fusion.analysis.faults.readings.findings import Finding, Suspicion, Symptom
from coincide.fusion.analysis.faults.readings.habits import Habits
from coincide.fusion.analysis.faults.readings.history import CONTEXT_POINTS, MEMORY_POINTS, ReadingHistory
from coincide.fusion.analysis.faults.readings.judging import Judge
from coincide.fusion.analysis.faults.readings.opening import Opener
from coincide.fusion.analysis.faults.readings.outlook import Foresight, Outlook, ReadingPoints
from coincide.fusion.analysis.faults.readings.review import early_faults
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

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


class Changes(NamedTuple):
    """The findings that have opened and closed with one point."""

    opened: list[Finding]
    closed: list[Finding]


class Watch:
    def __init__(self, declared: Declared, strictness: float = 1.0) -> None:
        channels = len(declared.owners)
        self.declared = declared
        self.strictness = strictness
        self.coding = Coding.plain(channels)
        self.baseline: Baseline | None = None
        self.cases = Casebook()
        self.drifts = DriftSearch(channels)
        self.history = ReadingHistory.blank(0, channels)
        """The points that are learned."""
        self.recent = ReadingHistory.blank(CONTEXT_POINTS, channels)
        """The latest points, learned or not."""
        self.flat = np.zeros(channels, int)
        """For how many points each channel has stood exactly still."""
        self.habits: Habits | None = None
        self.fitted = 0
        """The baseline rests on those earlier habits, and on so many of the history's first points."""
        self.learned = 0
        """How many points have ever entered the history."""
        self.until_fit = MIN_FIT_SPACING
        self._foresight: Foresight | None = None
        self._detectable: tuple[Baseline | None, Array] = None, np.empty(0)

    @property
    def _channels(self) -> int:
        return len(self.flat)

    @property
    def accused(self) -> Array:
        mask = np.zeros(self._channels, bool)
        mask[list(self.cases.open)] = True
        return mask

    @property
    def _is_silent(self) -> Array:
        return np.all(np.isnan(self.recent.readings), axis=0)

    @property
    def detectors(self) -> Detectors | None:
        if not self.baseline:
            return None
        slow_causes = SlowCauses(self.baseline, self.coding, self.history.rows(slice(self.fitted)), self.drifts.hourly)
        return Detectors(self.baseline, self.coding, self.declared, self.strictness, slow_causes)

    @property
    def is_drift_deferred(self) -> bool:
        """Whether a slow drift would have to wait until a whole day has been seen."""
        return self.drifts.hourly.may_mislead(self.learned)

    @property
    def _opener(self) -> Opener:
        assert self.baseline
        absent = self.accused | self._is_silent
        return Opener(self.baseline, self.coding, self.declared, self.recent, self.history.t_ns, absent)

    def declare(self, declared: Declared) -> None:
        self.declared = declared
        self.restore_baseline()

    def look_ahead(self, points: ReadingPoints, needed: int | None = None) -> Outlook:
        """It ends with the first point after which a fit is due or a finding changes, or with those `needed`."""
        needed = needed or len(points.t_ns)
        if not (self._foresight and self._foresight.covers(points, needed)):
            self._foresight = Foresight(points, self._outlook(points))
        return self._foresight.outlook.first(needed)

    def _outlook(self, points: ReadingPoints) -> Outlook:
        until_fit = int(np.searchsorted(np.cumsum(points.is_learnable), self.until_fit)) + 1
        readings = points.readings[:until_fit]
        detectors = self.detectors
        if not detectors:
            return Outlook(len(readings), len(readings) == until_fit)
        judge = Judge(detectors, list(self.cases.open.values()), self.history, self.recent, self.flat)
        return judge.outlook(readings, until_fit)

    def advance(self, points: ReadingPoints, outlook: Outlook) -> Changes:
        """Takes the first `outlook.length` of the points that gave the outlook. The changes come with the last."""
        self._foresight = self._foresight and self._foresight.after(outlook.length)
        points = points.rows(slice(outlook.length))
        taken = self._as_history(points, outlook.scan)
        judged = self.recent.joined(taken)
        self.recent = judged.rows(slice(outlook.length, None))
        self.history = self.history.joined(taken.rows(points.is_learnable))
        self.learned += int(points.is_learnable.sum())
        self.until_fit -= int(points.is_learnable.sum())
        if outlook.scan:
            self.flat = outlook.scan.flat[CONTEXT_POINTS + outlook.length - 1]

        opened, closed = self._review_findings(outlook, judged.t_ns)
        if outlook.new_angle is not None:
            self.coding = self.coding.with_angle(outlook.new_angle, self.history.joined(taken).readings, self.declared)
        if self.until_fit <= 0:
            opened += self._open_late_creeps()
            opened += self._review_excuses()
            opened += self._review_deferred()
            opened += self._open_drift()
        if self.until_fit <= 0 or outlook.new_angle is not None:
            self._fit()
        return Changes(opened, closed)

    def _as_history(self, points: ReadingPoints, scan: Scan | None) -> ReadingHistory:
        count = len(points.t_ns)
        taken = ReadingHistory.blank(count, self._channels)._replace(t_ns=points.t_ns, readings=points.readings)
        taken.faulty[:] = self.accused
        if scan:
            taken.residuals[:] = scan.residuals[CONTEXT_POINTS:][:count]
            taken.step_scores[:] = scan.step_scores[:count]
        return taken

    def _review_findings(self, outlook: Outlook, t_ns: Array) -> Changes:
        """`t_ns` begins with the stamps of the context, as the outlook's scan does."""
        closed = self.cases.follow(outlook.courses, t_ns[CONTEXT_POINTS:])
        for finding in closed:
            self._learn_again(finding)
        new = []
        for suspicion in outlook.scan.suspicions if outlook.scan else []:
            mended = self.cases.mend(suspicion, int(t_ns[suspicion.onset]))
            if mended:
                self._unlearn(mended)
                closed.append(mended)
            else:
                new.append(suspicion)
        return Changes(self._open(new, t_ns) if new else [], closed)

    def _learn_again(self, over: Finding) -> None:
        """From when the channel fitted its relation again. If it never did, it is learned as it now is."""
        since_ns = over.sound_since_ns if over.fits_again else over.since_ns
        self.history = self.history.marked(over.channel, since_ns, is_faulty=False)
        if not over.fits_again:
            self._measure_anew(over.channel)

    def _unlearn(self, mended: Finding) -> None:
        """A lapsed finding has proved true, so what was learned of its channel meanwhile is taken back."""
        self.history = self.history.marked(mended.channel, mended.since_ns, is_faulty=True)
        self.history = self.history.marked(mended.channel, mended.sound_since_ns, is_faulty=False)
        self.recent = self.recent.marked(mended.channel, EVER_NS, is_faulty=True)
        self._measure_anew(mended.channel)
        self.until_fit = 0

    def _measure_anew(self, channel: int) -> None:
        """The channel's relation to the others has changed, so its usual error is no longer known."""
        self.history = self.history.with_residuals(np.array([channel]), EVER_NS, np.nan)
        self.drifts.forget_channel(channel)
        self.baseline = self.baseline and self.baseline.uncalibrated(channel)

    def detectable(self) -> Array:
        """The smallest lasting bias of each channel that would be named, or NaN. It is worked out once for each fit."""
        detectors = self.detectors
        if not detectors or np.isinf(self.strictness):
            return np.full(self._channels, np.nan)
        if self._detectable[0] is not self.baseline:
            self._detectable = self.baseline, detectors.detectable(self.history.rows(slice(-TRIAL_POINTS, None)).sound)
        return self._detectable[1]

    def forget(self, points: Array) -> None:
        """Takes those points out of the history."""
        if points.any():
            self.fitted -= int(points[: self.fitted].sum())
            self.history = self.history.rows(~points)
            self.habits = None
            self.drifts.anchors = []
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
            self.cases.redate(-shift_ns)

    def acquit(self, channels: Array) -> None:
        self.cases.acquit(channels)
        self._foresight = None

    def remap(self, places: Array, declared: Declared, retired: Array) -> None:
        """`places` has the old column of each new one, or -1."""
        new_places = np.full(self._channels, -1)
        new_places[places[places >= 0]] = np.flatnonzero(places >= 0)
        self.cases.remap(new_places, retired)
        self.declared = declared
        self.coding = self.coding.remapped(places)
        self.drifts.remap(places)
        self.history = self.history.remapped(places)
        self.recent = self.recent.remapped(places)
        self.flat = rearranged(self.flat, places)
        self.habits = self.habits and Habits(*(rearranged(each, places) for each in self.habits))
        self.restore_baseline()

    def restore_baseline(self) -> None:
        """Fits it from what the last fit was given, so it need never be stored or rearranged."""
        self.baseline = None
        self._foresight = None
        if self.fitted >= MIN_FITTED_POINTS and self._channels:
            points = self.history.rows(slice(self.fitted))
            self.baseline = Baseline.fit(points, self.cases.relations, self.coding, self.declared, self.habits)

    def _fit(self) -> None:
        max_spacing = max(USUAL_FIT_SPACING, self._channels // 2)
        self.until_fit = int(np.clip(self.learned // 8, MIN_FIT_SPACING, max_spacing))
        self.history = self.history.rows(slice(-MEMORY_POINTS, None))
        count = len(self.history.t_ns)
        self.fitted = count - min(MAX_UNFITTED_POINTS, count // 8)
        self.coding = self.coding.revised(self.history.sound, self.declared, np.flatnonzero(~self.accused))
        self._extend_hourly_means()
        if self.baseline:
            self.habits = self.baseline.habits
            self.cases.note_silence(self._is_silent, self.accused, self.baseline)
            if self.learned <= REVIEWED_POINTS:
                self._unlearn_early(early_faults(self.coding.levels(self.history.sound), self.baseline))
        self.restore_baseline()
        if self.baseline:
            self.drifts.note_fit(self.baseline, self.learned)

    def _extend_hourly_means(self) -> None:
        """A channel that is only off is written as it reads, since what it is accused of may prove to be its cycle."""
        readings = self.history.sound
        for channel, finding in self.cases.open.items():
            if finding.symptom.is_shift and not finding.looks_dead:
                readings[:, channel] = self.history.readings[:, channel]
        self.drifts.note_hours(self.history.t_ns, self.coding.levels(readings))

    def _unlearn_early(self, faults: Array) -> None:
        """Every fit so far has learned those readings, so their channels' errors and records are spoiled too."""
        assert self.habits
        self.history = self.history.without(faults)
        is_spoiled = np.any(faults, axis=0)
        self.habits = self.habits.without_records(is_spoiled)
        for channel in np.flatnonzero(is_spoiled).tolist():
            self._measure_anew(channel)

    def _open(self, suspicions: list[Suspicion], t_ns: Array, no_witnesses: Sequence[int] = ()) -> list[Finding]:
        left_out = [*no_witnesses, *(suspicion.channel for suspicion in suspicions)]
        opened = []
        for suspicion in suspicions:
            since_ns = int(t_ns[suspicion.onset])
            finding = self.cases.confirm(suspicion) or self._opener.finding_of(suspicion, since_ns, left_out)
            opened.append(self._record(finding))
        return opened

    def _open_late_creeps(self) -> list[Finding]:
        """Before a fit learns them as the effects of a change-over."""
        detectors = self.detectors
        if not detectors:
            return []
        latest = self.history.rows(slice(-SETTLING_POINTS, None))
        levels = np.where(self.accused, np.nan, self.coding.levels(latest.sound))
        switched = detectors.slow_causes.switched(levels)
        if not switched.any():
            return []
        creeps = detectors.slow_causes.late_creeps(levels, switched, detectors.level_test)
        return self._open(creeps, latest.t_ns, np.flatnonzero(switched).tolist())

    def _review_excuses(self) -> list[Finding]:
        """Keeps the steps that have come with a start since the last fit. Opens those that have outlasted theirs."""
        detectors = self.detectors
        if not detectors:
            return []
        latest = self.history.rows(slice(max(self.fitted - CONTEXT_POINTS, 0), None))
        levels = self.coding.levels(latest.sound)
        starts = excused_steps.find_starts(levels, detectors.baseline)
        review = excused_steps.review(self.cases.reviewable, starts, levels)
        steps = excused_steps.steps_beside(starts, levels, detectors.level_test) if starts else []
        no_witnesses = [each.channel for each in starts] + [each.channel for each in steps]
        for step in steps:
            finding = self._opener.finding_of(step, int(latest.t_ns[step.onset]), no_witnesses)
            self.cases.set_aside(finding._replace(excuse=starts[0]))
        return [self._record(finding) for finding in self.cases.settle(review)]

    def _review_deferred(self) -> list[Finding]:
        """Once a whole day has been seen, opens the deferred drifts that its cycle does not explain."""
        if self.is_drift_deferred or not self.cases.deferred:
            return []
        faults, undecided = self.drifts.review(self.cases.deferred.values(), self.coding.levels(self.history.sound))
        self.cases.deferred = {finding.channel: finding for finding in undecided}
        return [self._record(finding) for finding in faults]

    def _open_drift(self) -> list[Finding]:
        if not self.baseline:
            return []
        levels = np.where(self.accused, np.nan, self.coding.levels(self.history.sound))
        # A channel's readings can show a trend only since they have been judged as it now is.
        is_measured = ~np.isnan(self.history.residuals)
        is_measured[:, list(self.cases.unresolved)] = False
        tests = DriftTests(self.baseline, self.strictness, is_measured)
        drift = self.drifts.find(levels, tests, self.learned)
        if drift:
            suspicion = drift.suspicion(levels)
            return [self._record(self.cases.confirm(suspicion) or self._opener.finding_of_drift(suspicion, drift))]
        drift = self.drifts.find_to_defer(levels, tests, self.learned, list(self.cases.deferred))
        if drift:
            self.cases.deferred[drift.channel] = self._opener.finding_of_drift(drift.suspicion(levels), drift)
        return []

    def _record(self, finding: Finding) -> Finding:
        """Opens the finding, and takes back what was learned of the channel since its onset."""
        channel = finding.channel
        since_ns = finding.since_ns
        self.cases.add(finding)
        self.recent = self.recent.marked(channel, since_ns, is_faulty=True)
        self.history = self.history.marked(channel, since_ns, is_faulty=True)
        self.history = self.history.with_residuals(finding.relation.columns, since_ns, np.nan)
        if finding.symptom != Symptom.JUMP:
            self.history = self.history.without_steps(channel, since_ns)
        return finding
