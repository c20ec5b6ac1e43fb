"""What the watch is given, and what it foresees of that. It looks at points first, and learns them afterwards."""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.detectors import Scan
from coincide.fusion.analysis.faults.readings.findings import Course
from coincide.fusion.values import Array


class ReadingPoints(NamedTuple):
    t_ns: Array
    readings: Array
    is_learnable: Array
    """The others are only judged."""

    def rows(self, which: slice) -> "ReadingPoints":
        return ReadingPoints(*(each[which] for each in self))

    def begins_like(self, other: "ReadingPoints", count: int) -> bool:
        pairs = zip(self, other, strict=True)
        return all(np.array_equal(own[:count], others[:count], equal_nan=True) for own, others in pairs)


class Outlook(NamedTuple):
    """What the next points will bring, up to the first that changes anything."""

    length: int
    is_fit_due: bool
    scan: Scan | None = None
    courses: tuple[Course, ...] = ()
    """One for each open finding."""
    new_angle: int | None = None

    @property
    def is_eventful(self) -> bool:
        """Whether anything changes with the last of the points."""
        is_found = bool(self.scan and self.scan.suspicions) or self.new_angle is not None
        return self.is_fit_due or is_found or any(course.is_over[self.length - 1] for course in self.courses)

    def first(self, count: int) -> "Outlook":
        """Of no more than so many points."""
        if count >= self.length:
            return self
        return Outlook(count, False, self.scan and self.scan._replace(suspicions=[]), self.courses)

    def after(self, count: int) -> "Outlook":
        """What is left once so many points have been learned."""
        courses = tuple(Course(*(each[count:] for each in course)) for course in self.courses)
        return self._replace(length=self.length - count, scan=self.scan and self.scan.after(count), courses=courses)


class Foresight(NamedTuple):
    """An outlook, with the points that gave it. It holds for as long as the points that come are those."""

    points: ReadingPoints
    outlook: Outlook

    def covers(self, coming: ReadingPoints, needed: int) -> bool:
        is_enough = self.outlook.length >= needed or self.outlook.is_eventful
        return is_enough and coming.begins_like(self.points, min(self.outlook.length, needed))

    def after(self, count: int) -> "Foresight | None":
        if count >= self.outlook.length:
            return None
        return Foresight(self.points.rows(slice(count, None)), self.outlook.after(count))
