"""Judges the coming points without learning them: by the detectors, and by the findings that are open.

The output is an `Outlook`. It ends with the first point at which a channel is suspected, a finding is over, or a
channel turns out to be an angle, since the points after that must be judged in the light of it.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.clearing import course_of
from coincide.fusion.analysis.faults.readings.detectors import Detectors
from coincide.fusion.analysis.faults.readings.findings import Course, Finding, Symptom
from coincide.fusion.analysis.faults.readings.history import CONTEXT_POINTS, ReadingHistory
from coincide.fusion.analysis.faults.readings.outlook import Outlook
from coincide.fusion.values import Array


class Judge(NamedTuple):
    """What is known before the first of the coming points."""

    detectors: Detectors
    findings: list[Finding]
    history: ReadingHistory
    recent: ReadingHistory
    flat: Array
    """For how long each channel has stood still."""

    def outlook(self, readings: Array, until_fit: int) -> Outlook:
        """A fit is due after `until_fit` points, and there are no more `readings` than that."""
        detectors = self.detectors
        table = np.vstack([self.recent.readings, readings])
        sound = np.vstack([self.recent.sound, readings])
        sound[CONTEXT_POINTS:, [finding.channel for finding in self.findings]] = np.nan
        wrap = detectors.coding.first_wrap(self.history.readings, table, detectors.declared, CONTEXT_POINTS)
        wrap_point, new_angle = wrap or (None, None)
        scan = detectors.scan(sound, CONTEXT_POINTS, self.flat)
        courses = tuple(self._course(finding, table, sound) for finding in self.findings)

        ends = [len(table) - 1, scan.point, wrap_point]
        ends += [CONTEXT_POINTS + int(course.is_over.argmax()) for course in courses if course.is_over.any()]
        last = min(end for end in ends if end is not None)
        if wrap_point != last:
            new_angle = None
        if scan.point != last or new_angle is not None:
            scan = scan._replace(suspicions=[])
        count = last + 1 - CONTEXT_POINTS
        return Outlook(count, count == until_fit, scan, courses, new_angle)

    def _course(self, finding: Finding, table: Array, sound: Array) -> Course:
        """A finding is followed on the sound readings, and on those that it accuses itself."""
        is_own = np.zeros(table.shape[1], bool)
        is_own[finding.channel] = True
        if finding.rival is not None:
            is_own[finding.rival] = True
        if finding.symptom == Symptom.UNRELATED:
            owners = self.detectors.declared.owners
            is_own |= owners == owners[finding.channel]
        readings = np.where(is_own, table, sound)
        judged = readings if finding.symptom == Symptom.RANGE else self.detectors.coding.levels(readings)
        return course_of(finding, judged, CONTEXT_POINTS)
