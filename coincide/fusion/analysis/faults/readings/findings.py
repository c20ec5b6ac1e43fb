"""What the detectors say of a channel, and Wald's sequential test for when that no longer holds.

A finding keeps the channel's relation to its witnesses as it was before the fault. It ends only on evidence: the
readings fit that relation better than they fit the fault, at points where the two would differ. So an inverter that
reads a fifth too low is not cleared at night, when zero is right either way.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.columns import delayed, medians, moving_sums, streaks
from coincide.fusion.analysis.faults.readings.regression import Relation
from coincide.fusion.values import Array

CLEARING_POINTS = 6
"""The evidence that ends a finding. No point counts for more than one."""
UNRELATED_GAIN = 0.5
"""What a point counts for in a sensor that was wrong as a whole, each of whose channels may fit by chance."""
CORRELATION_POINTS = 8
"""Residuals change slowly, so about this many make one independent observation."""
MAX_SOUND_ERRORS = 4
"""A reading further from its expected value, in usual errors, is no evidence of a sound channel."""
CALM_POINTS = 12
SUDDEN_CHANGES = 4
"""A change is sudden if it is so many times the usual one of the `CALM_POINTS` before it."""
AGEING_POINTS = 70
"""A kept relation's errors grow like a random walk's, as the plant moves on. Their variance doubles in so many."""
TELLING_ERRORS = 3
"""A point at which the fault would be smaller says nothing, as a sound tag wanders by as much."""
PLAIN_ERRORS = 9
PLAIN_RANGE_SHARE = 0.25
"""A fault of so many of its first errors, or this share of the channel's range, is followed for as long as it shows."""
LAPSING_POINTS = 64
"""A finding that cannot be followed for so long lapses. The channel is learned as it is, and stays flagged."""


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


class Course(NamedTuple):
    """Of a finding, over the next points."""

    evidence: Array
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

    @property
    def has_lapsed(self) -> bool:
        return self.unfollowed >= LAPSING_POINTS and self.evidence < CLEARING_POINTS

    @property
    def is_over(self) -> bool:
        return self.evidence >= CLEARING_POINTS or self.has_lapsed

    def is_undone_by(self, size: float) -> bool:
        return abs(size + self.size) < abs(self.size) / 3

    def remapped(self, new_places: Array) -> "Finding":
        """`new_places` has the new column of each old one, or -1. Its own channel must remain."""
        rival = None if self.rival is None or new_places[self.rival] < 0 else int(new_places[self.rival])
        return self._replace(
            channel=int(new_places[self.channel]), relation=self.relation.remapped(new_places), rival=rival
        )

    def after(self, course: Course, t_ns: Array) -> "Finding":
        """As it stands after the first points of that course, which have these stamps."""
        count = len(t_ns)
        fresh_starts = np.flatnonzero(np.append(self.evidence, course.evidence)[:count] <= 0)
        latest = course.residuals[: len(course.residuals) - len(course.evidence) + count][-CLEARING_POINTS:]
        offset = medians(latest[:, None]).item()
        return self._replace(
            offset=self.offset if np.isnan(offset) else offset,
            evidence=float(course.evidence[count - 1]),
            sound_since_ns=int(t_ns[fresh_starts[-1]]) if len(fresh_starts) else self.sound_since_ns,
            age=self.age + count,
            unfollowed=float(course.unfollowed[count - 1]),
        )


def course_of(finding: Finding, levels: Array, start: int) -> Course:
    """What the points from `start` on say of a finding."""
    prediction = finding.relation.predict(levels)
    readings = levels[:, finding.channel]
    residuals = readings - prediction.expected
    ages = np.maximum(finding.age + np.arange(len(levels)) - start, 0)
    growth = (1 + ages / AGEING_POINTS) * np.maximum(prediction.distances / 2, 1)
    errors = finding.error * np.sqrt(growth) * prediction.deviation / finding.relation.regression.deviation[0]
    evidence = _cusum(finding.evidence, _evidence(finding, readings, residuals, errors)[start:])
    unfollowed = _cusum(finding.unfollowed, _unfollowed(finding, readings, residuals, errors)[start:])
    return Course(evidence, unfollowed, residuals)


def _cusum(before: float, gains: Array) -> Array:
    """Page's cumulative sum, which never falls below zero. NaN adds nothing."""
    sums = before + np.cumsum(np.nan_to_num(gains))
    return sums - np.minimum(np.minimum.accumulate(sums), 0)


def _unfollowed(finding: Finding, readings: Array, residuals: Array, errors: Array) -> Array:
    """1 where the fault could not be seen even if it were there, -1 where it could, and NaN while nothing moves."""
    if finding.symptom in (Symptom.STUCK, Symptom.RANGE, Symptom.UNRELATED):
        return np.full(len(readings), np.nan)
    size = abs(finding.size)
    span = finding.high - finding.low
    is_impossible = np.maximum(finding.low - readings, readings - finding.high) > span / 2
    is_still_there = is_impossible & (np.abs(readings - finding.reading) < size / 2)
    is_followed = np.zeros(len(readings), bool)
    if finding.symptom != Symptom.JUMP:
        shown = np.abs(residuals) if finding.symptom == Symptom.NOISE else np.sign(finding.size) * residuals
        is_plain = np.fmax(size, shown) > min(PLAIN_ERRORS * finding.error, PLAIN_RANGE_SHARE * span)
        is_followed = (size > TELLING_ERRORS * errors) | (
            is_plain & (shown > min(size / 2, TELLING_ERRORS * finding.error))
        )
    is_moving = np.abs(readings - delayed(readings, 1, np.nan)) > 0
    return np.where(is_still_there | is_followed, -1, np.where(is_moving, 1, np.nan))


def _evidence(finding: Finding, readings: Array, residuals: Array, errors: Array) -> Array:
    """What each point says, from minus `CLEARING_POINTS` to one. NaN if it says nothing."""
    if finding.symptom == Symptom.RANGE:
        is_within = (readings >= finding.low) & (readings <= finding.high)
        return np.where(np.isnan(readings), np.nan, np.where(is_within, 1, -CLEARING_POINTS))
    if finding.symptom == Symptom.UNRELATED:
        # Its witnesses are suspects too, so their being unfamiliar excuses nothing.
        is_far = np.abs(residuals) > max(MAX_SOUND_ERRORS * finding.error, finding.tolerance)
        return np.where(np.isnan(readings), np.nan, np.where(is_far, -CLEARING_POINTS, UNRELATED_GAIN))
    is_near = np.abs(residuals) < np.maximum(MAX_SOUND_ERRORS * errors, finding.tolerance)
    margin = (finding.high - finding.low) / 2
    is_possible = (readings > finding.low - margin) & (readings < finding.high + margin)
    if finding.symptom == Symptom.STUCK:
        is_flat = streaks(readings == delayed(readings, 1, np.nan)) >= 2
        is_flat |= (readings == finding.reading) & (readings == delayed(readings, 1, np.nan))
        gains = np.where(is_flat | ~(is_near | is_possible), -CLEARING_POINTS, 1.0)
        return np.where(np.isnan(readings), np.nan, gains)

    # The fault may be an offset or a wrong gain. A point must speak against both.
    size = abs(finding.size)
    sound_reading = finding.reading - finding.size
    by_gain = size * np.abs(readings - residuals) / max(abs(sound_reading), 1e-30)
    shown = np.minimum(size, by_gain) if finding.symptom != Symptom.NOISE else np.full(len(readings), size)
    is_telling = (shown > size / 4) & (shown > TELLING_ERRORS * errors)
    is_two_sided = finding.symptom == Symptom.NOISE
    towards = np.abs(residuals) if is_two_sided else np.sign(finding.size) * residuals
    log_ratios = shown * (shown / 2 - towards) / errors**2
    gains = np.where(is_near, np.clip(log_ratios / CORRELATION_POINTS, -CLEARING_POINTS, 1), -CLEARING_POINTS)
    gains = np.where(is_telling | ~is_near, gains, np.nan)
    if not is_two_sided:
        is_undone = _has_stepped_back(residuals, finding.size)
        if finding.symptom == Symptom.JUMP:
            is_undone |= _has_stepped_back(readings, finding.size)
        gains = np.where(is_undone & is_possible, 1, gains)
    return np.where(np.isnan(readings), np.nan, gains)


def _has_stepped_back(series: Array, size: float) -> Array:
    """The points just after a sudden change that undoes the fault, for as long as the series stays there."""
    changes = np.diff(series, prepend=np.nan)
    # The fault's own onset may be among the recent changes, so no one of them counts for much.
    squares = np.minimum(changes**2, size**2 / 4)
    restlessness = np.sqrt(delayed(moving_sums(squares, CALM_POINTS), 1, np.nan) / CALM_POINTS)
    undoes = (np.abs(changes + size) < abs(size) / 3) & (np.abs(changes) > SUDDEN_CHANGES * restlessness)
    places = np.arange(len(series))
    latest = np.maximum.accumulate(np.where(undoes, places, 0))
    return (latest > 0) & (places - latest < CLEARING_POINTS) & (np.abs(series - series[latest]) < abs(size) / 2)


def onset_of(departures: Array, bar: float) -> int:
    """Where a series that ends above `bar` left its earlier level: the last zero of its CUSUM."""
    sums = np.cumsum(np.nan_to_num(departures - bar)[::-1])
    return len(departures) - 1 - int(sums.argmax())
