"""The findings that stand against channels, and the relations that are kept for channels which cannot be learned."""

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.excused_steps import Review
from coincide.fusion.analysis.faults.readings.findings import CLEARING_POINTS, Course, Finding, Suspicion
from coincide.fusion.analysis.faults.readings.regression import Relation
from coincide.fusion.values import Array

MAX_CONFIRMING_RATIO = 1.5
"""A suspected step is taken for an excused one unless it is so many times as large."""


class Casebook:
    """Each dictionary is by channel."""

    def __init__(self) -> None:
        self.open: dict[int, Finding] = {}
        self.lapsed: dict[int, Finding] = {}
        """The findings that could no longer be followed. Each stays until its channel steps back or is accepted."""
        self.excused: dict[int, Finding] = {}
        """The steps that a start may have caused, which have never been opened. No channel is in `lapsed` too."""
        self.deferred: dict[int, Finding] = {}
        """The drifts that may be the day's cycle, until a whole day has been seen."""
        self.silent: dict[int, Relation] = {}
        """Of the channels that lack sound readings of late, so that they still have expected values."""

    @property
    def relations(self) -> dict[int, Relation]:
        return self.silent | {channel: finding.relation for channel, finding in self.open.items()}

    @property
    def unresolved(self) -> dict[int, Finding]:
        """The findings whose channels are learned as they are, though they may be off."""
        return self.lapsed | self.excused

    @property
    def reviewable(self) -> list[Finding]:
        """The excused steps of the channels that are not accused of something else."""
        return [finding for channel, finding in self.excused.items() if channel not in self.open]

    def add(self, finding: Finding) -> None:
        """Opens the finding. It takes the place of a deferred one."""
        self.open[finding.channel] = finding
        self.deferred.pop(finding.channel, None)

    def set_aside(self, finding: Finding) -> None:
        """Files a finding that is not open, unless its channel has such a one already."""
        if finding.channel not in self.unresolved:
            shelf = self.excused if finding.excuse else self.lapsed
            shelf[finding.channel] = finding

    def follow(self, courses: tuple[Course, ...], t_ns: Array) -> list[Finding]:
        """Takes each open finding along its course to the last of those points. Returns those that are over by then."""
        findings = [finding.after(course, t_ns) for finding, course in zip(self.open.values(), courses, strict=True)]
        over = [finding for finding in findings if finding.is_over]
        self.open = {finding.channel: finding for finding in findings if not finding.is_over}
        self.silent |= {finding.channel: finding.relation for finding in over}
        for finding in over:
            if finding.has_lapsed:
                self._note_lapse(finding)
        return over

    def _note_lapse(self, finding: Finding) -> None:
        """Steps that lapse one after another add up, so undoing the last of them clears nothing."""
        earlier = self._take_unresolved(finding.channel)
        if earlier:
            finding = earlier._replace(size=earlier.size + finding.size, excuse=None)
        self.lapsed[finding.channel] = finding

    def _take_unresolved(self, channel: int) -> Finding | None:
        return self.lapsed.pop(channel, None) or self.excused.pop(channel, None)

    def confirm(self, suspicion: Suspicion) -> Finding | None:
        """If the suspected step is one that had been excused, takes its excuse away and returns it."""
        excused = self.excused.get(suspicion.channel)
        if not (excused and suspicion.symptom.is_shift):
            return None
        # The fits have learned a part of the step meanwhile, so it may seem smaller. A far larger one is a new fault.
        is_same = 0 < suspicion.size / excused.size < MAX_CONFIRMING_RATIO
        return self._without_excuse(suspicion.channel) if is_same else None

    def settle(self, review: Review) -> list[Finding]:
        """Takes in what has become of the excused findings. Returns those that are to be opened."""
        self.excused |= {finding.channel: finding for finding in review.standing}
        for channel in review.gone:
            del self.excused[channel]
        return [self._without_excuse(channel) for channel in review.faults]

    def _without_excuse(self, channel: int) -> Finding:
        """Hands over the channel's excused finding, to be opened."""
        return self.excused.pop(channel)._replace(excuse=None)

    def mend(self, suspicion: Suspicion, onset_ns: int) -> Finding | None:
        """If the suspected step only undoes an unresolved finding, ends that and returns it."""
        earlier = self.unresolved.get(suspicion.channel)
        if not (earlier and suspicion.symptom.is_step and earlier.is_undone_by(suspicion.size)):
            return None
        self._take_unresolved(suspicion.channel)
        return earlier._replace(evidence=CLEARING_POINTS, unfollowed=0.0, sound_since_ns=onset_ns)

    def acquit(self, channels: Array) -> None:
        """Ends their findings without a word."""
        self.open = {
            channel: finding
            for channel, finding in self.open.items()
            if channel not in channels and finding.rival not in channels
        }
        for channel in channels.tolist():
            self._take_unresolved(channel)
            self.deferred.pop(channel, None)

    def note_silence(self, is_silent: Array, accused: Array, baseline: Baseline) -> None:
        """A relation is kept from when a channel falls silent until it has enough readings of its own again."""
        is_kept = is_silent | ~baseline.armed
        self.silent = {channel: relation for channel, relation in self.silent.items() if is_kept[channel]}
        for channel in np.flatnonzero(~accused & is_silent & baseline.armed).tolist():
            if channel not in self.silent:
                self.silent[channel] = baseline.regression.relation(channel, is_kept | accused)

    def redate(self, shift_ns: int) -> None:
        for findings in (self.open, self.lapsed, self.excused, self.deferred):
            for channel, finding in findings.items():
                findings[channel] = finding._replace(since_ns=finding.since_ns + shift_ns)

    def remap(self, new_places: Array, retired: Array) -> None:
        """`new_places` has the new column of each old one, or -1. A `retired` channel is no longer accused."""

        def remapped(findings: dict[int, Finding]) -> list[Finding]:
            return [finding.remapped(new_places) for channel, finding in findings.items() if new_places[channel] >= 0]

        findings = remapped(self.open)
        relations = [each.remapped(new_places) for channel, each in self.silent.items() if new_places[channel] >= 0]
        relations += [finding.relation for finding in findings if retired[finding.channel]]
        self.silent = {int(relation.columns[0]): relation for relation in relations}
        self.open = {finding.channel: finding for finding in findings if not retired[finding.channel]}
        self.deferred = {each.channel: each for each in remapped(self.deferred) if not retired[each.channel]}
        # A step whose excuse has left the rig can never be judged again, so it is filed as lapsed.
        unresolved = remapped(self.unresolved)
        self.lapsed = {}
        self.excused = {}
        for finding in unresolved:
            if not retired[finding.channel]:
                self.set_aside(finding)
