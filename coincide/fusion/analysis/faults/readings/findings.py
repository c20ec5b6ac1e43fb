"""What the detectors say of a channel, and what is kept of that for as long as it holds.

A finding keeps the channel's relation to its witnesses as it was before the fault. `clearing.py` tests it by that.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.columns import medians
from coincide.fusion.analysis.faults.readings.regression import Relation
from coincide.fusion.values import Array

CLEARING_POINTS = 6
"""The evidence that ends a finding. No point counts for more than one."""
LAPSING_POINTS = 64
"""A fault that cannot be followed for so long lapses. The channel is learned as it is, and stays flagged."""
DEAD_RATIO = 10
"""A transmitter that has died reads so many times less than it should, or so many of its ranges away."""
MIN_SHARE_LEFT = 0.5
"""A finding that had been set aside has gone if less of its size is left."""
MAX_DISTANCE = 9
"""The witnesses' mean squared score, beyond which the kept relation cannot judge, as in a shutdown."""


class Symptom(StrEnum):
    BIAS = "bias"
    DRIFT = "drift"
    NOISE = "noise"
    STUCK = "stuck"
    JUMP = "jump"
    """A step in a channel whose level the others cannot check."""
    RANGE = "range"
    """Outside the range that the engineer gave."""
    UNRELATED = "unrelated"
    """Many channels of one sensor are wrong at once."""

    @property
    def is_step(self) -> bool:
        return self in (Symptom.BIAS, Symptom.JUMP)

    @property
    def is_shift(self) -> bool:
        """Whether the channel has moved to another level, at once or slowly. The process could have done that too."""
        return self.is_step or self == Symptom.DRIFT

    @property
    def is_offset(self) -> bool:
        """Whether the fault's size is the channel's distance from its expected value."""
        return self in (Symptom.BIAS, Symptom.DRIFT)

    @property
    def is_unverifiable(self) -> bool:
        """Whether the other sensors are unable to say what the channel should read."""
        return self in (Symptom.JUMP, Symptom.UNRELATED)


class Suspicion(NamedTuple):
    """A detector's word against one channel."""

    channel: int
    symptom: Symptom
    onset: int
    """The first faulty point, in the table that the detector was given."""
    size: float
    """The reading less what it should be. For noise, the scatter."""
    rival: int | None = None
    """A channel of another sensor that could as well be at fault."""


class Start(NamedTuple):
    """Of a channel that had been at rest throughout the history, such as a standby pump's flow."""

    channel: int
    rest: float
    running: float
    """Its levels before and after."""


class Course(NamedTuple):
    """Of a finding, over the next points."""

    evidence: Array
    is_return: Array
    """Marks the points with which the channel may have become sound again."""
    unfollowed: Array
    residuals: Array
    """These begin with the points before."""

    @property
    def is_over(self) -> Array:
        return (self.evidence >= CLEARING_POINTS) | (self.unfollowed >= LAPSING_POINTS)


class Finding(NamedTuple):
    channel: int
    symptom: Symptom
    since_ns: int
    """The best estimate of when the fault began."""
    size: float
    reading: float
    """The reading at which it was found."""
    relation: Relation
    error: float
    """The channel's usual distance from what `relation` expects."""
    low: float
    high: float
    """The range of the channel's sound readings."""
    tolerance: float
    rival: int | None = None
    offset: float = 0.0
    """The reading less its expected value, over the latest points."""
    evidence: float = 0.0
    """That it is sound again."""
    sound_since_ns: int = 0
    """When that evidence began to grow."""
    age: int = 0
    """In points."""
    unfollowed: float = 0.0
    """The points at which nothing could tell whether the fault is still there, less those at which something could."""
    is_proven: bool = False
    """It is too clear for chance, and the other channels would have followed a change in the process."""
    excuse: Start | None = None
    """A start that may have caused this step. The finding is not opened while that channel runs."""

    @property
    def may_lapse(self) -> bool:
        """Only a step or a drift in one channel may, since it could be the process's own, which nothing will undo."""
        is_lone = self.symptom.is_shift and self.rival is None
        return is_lone and not self.is_proven

    @property
    def looks_dead(self) -> bool:
        has_vanished = DEAD_RATIO * abs(self.reading) < abs(self.reading - self.size)
        return has_vanished or abs(self.size) > DEAD_RATIO * (self.high - self.low)

    @property
    def has_lapsed(self) -> bool:
        return self.unfollowed >= LAPSING_POINTS

    @property
    def fits_again(self) -> bool:
        """Whether the readings are as the kept relation expects. If that may be chance, the finding has lapsed too."""
        return self.evidence >= CLEARING_POINTS

    @property
    def is_over(self) -> bool:
        return self.fits_again or self.has_lapsed

    def is_undone_by(self, size: float) -> bool:
        return abs(size + self.size) < abs(self.size) / 3

    def share_left(self, levels: Array) -> float:
        """Of its size, at most of these points. NaN if its relation cannot tell."""
        prediction = self.relation.predict(levels)
        residuals = levels[:, self.channel] - prediction.expected
        offset, distance = medians(np.column_stack([residuals, prediction.distances]))
        return float(offset / self.size) if distance < MAX_DISTANCE else np.nan

    def remapped(self, new_places: Array) -> "Finding":
        """`new_places` has the new column of each old one, or -1. Its own channel must remain."""
        rival = None if self.rival is None or new_places[self.rival] < 0 else int(new_places[self.rival])
        excuse = None
        if self.excuse and new_places[self.excuse.channel] >= 0:
            excuse = self.excuse._replace(channel=int(new_places[self.excuse.channel]))
        relation = self.relation.remapped(new_places)
        return self._replace(channel=int(new_places[self.channel]), relation=relation, rival=rival, excuse=excuse)

    def after(self, course: Course, t_ns: Array) -> "Finding":
        """As it stands after the first points of that course, which have these stamps."""
        count = len(t_ns)
        returns = np.flatnonzero(course.is_return[:count])
        latest = course.residuals[: len(course.residuals) - len(course.evidence) + count][-CLEARING_POINTS:]
        offset = medians(latest[:, None]).item()
        return self._replace(
            offset=self.offset if np.isnan(offset) else offset,
            evidence=float(course.evidence[count - 1]),
            sound_since_ns=int(t_ns[returns[-1]]) if len(returns) else self.sound_since_ns,
            age=self.age + count,
            unfollowed=float(course.unfollowed[count - 1]),
        )


def onset_of(departures: Array, bar: float) -> int:
    """Where a series that ends above `bar` left its earlier level: the last zero of its CUSUM."""
    sums = np.cumsum(np.nan_to_num(departures - bar)[::-1])
    return len(departures) - 1 - int(sums.argmax())
