"""Page's sequential likelihood ratio test for when a finding no longer holds.

The input is a finding and the points that follow. The output is the evidence, at each, that its channel is sound again:
it has stepped back, or its readings fit its kept relation better than they fit the fault. Points at which the two would
not differ say nothing. So an inverter that reads a fifth low is not cleared at night, when zero is right either way.

A second sum counts the points at which a small step or drift could not be seen even if it were still there. The finding
then lapses. So does a step whose readings fit again only as a sound tag's wandering could have made them.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.analysis.faults.readings.columns import delayed, medians, moving_sums, streaks
from coincide.fusion.analysis.faults.readings.findings import (
    CLEARING_POINTS,
    LAPSING_POINTS,
    Course,
    Finding,
    Symptom,
)
from coincide.fusion.values import Array

DEGREES_OF_FREEDOM = 10
"""Of the residuals' Student-t distribution, under which a point that is far from either hypothesis says little."""
CORRELATION_POINTS = 12
"""Residuals change slowly, so about this many make one independent observation."""
UNRELATED_GAIN = 0.5
"""What a point counts for in a sensor that was wrong as a whole, each of whose channels may fit by chance."""
MAX_SOUND_ERRORS = 4
"""A reading further from its expected value, in usual errors, speaks against a sound channel."""
MIN_CLEARED_ERRORS = 2
"""A sound tag's wandering may cancel a smaller fault for long. Only a step back clears that."""
CALM_POINTS = 12
SUDDEN_CHANGES = 5
"""A change is sudden if it is so many times the usual one of the `CALM_POINTS` before it."""
AGEING_POINTS = 70
"""A kept relation's errors may grow like a random walk's, as the plant moves on. Their variance doubles in so many."""
TELLING_ERRORS = 3
"""A smaller fault cannot be told from a sound tag's wandering."""
PLAIN_ERRORS = 9
PLAIN_RANGE_SHARE = 0.25
"""A fault of so many of its first errors, or this share of the channel's range, is followed for as long as it shows."""


class _Residuals(NamedTuple):
    """A finding's channel beside what its kept relation expects. Each array has the shape (points,)."""

    readings: Array
    values: Array
    errors: Array
    """The usual size of the values, which grows while witnesses are absent or in a state that is new to them."""
    wandering: Array
    """How far the values of a sound channel may have moved since the relation was learned."""


def course_of(finding: Finding, levels: Array, start: int) -> Course:
    """What the points from `start` on say of a finding."""
    prediction = finding.relation.predict(levels)
    readings = levels[:, finding.channel]
    inflation = finding.error / finding.relation.regression.deviation[0]
    errors = inflation * prediction.deviation * np.sqrt(np.maximum(prediction.distances / 2, 1))
    ages = np.maximum(finding.age + np.arange(len(levels)) - start, 0)
    wandering = errors * np.sqrt(1 + ages / AGEING_POINTS)
    residuals = _Residuals(readings, readings - prediction.expected, errors, wandering)
    is_undone = _is_undone(finding, residuals, max(start - finding.age - 1, 0))
    gains = np.where(np.isnan(readings), np.nan, _evidence(finding, residuals, is_undone))
    evidence = _cusum(finding.evidence, gains[start:])
    # A little evidence may have gathered by chance before the channel came back at a stroke.
    is_sudden = (gains[start:] == 1) & (gains[start - 1 : -1] < 0.25)
    is_return = is_sudden | (delayed(evidence, 1, finding.evidence) <= 0)
    unfollowed = np.zeros(len(evidence))
    if finding.may_lapse:
        unfollowed = _cusum(finding.unfollowed, _unfollowed(finding, residuals)[start:])
    # Evidence that is complete ends the finding at once: as a lapse, unless it proves the channel sound.
    is_conclusive = _is_conclusive(finding, residuals, is_undone)[start:]
    unfollowed = np.where(evidence < CLEARING_POINTS, unfollowed, np.where(is_conclusive, 0, LAPSING_POINTS))
    return Course(evidence, is_return, unfollowed, residuals.values)


def _cusum(before: float, gains: Array) -> Array:
    """Page's cumulative sum, which never falls below zero. NaN adds nothing."""
    sums = before + np.cumsum(np.nan_to_num(gains))
    return sums - np.minimum(np.minimum.accumulate(sums), 0)


def _evidence(finding: Finding, residuals: _Residuals, is_undone: Array) -> Array:
    """What each point says for a sound channel, from minus `CLEARING_POINTS` to one."""
    readings, values, errors, wandering = residuals
    if finding.symptom == Symptom.RANGE:
        return np.where((readings >= finding.low) & (readings <= finding.high), 1, -CLEARING_POINTS)
    if finding.symptom == Symptom.UNRELATED:
        # Its witnesses are suspects too, so their being unfamiliar excuses nothing.
        is_far = np.abs(values) > max(MAX_SOUND_ERRORS * finding.error, finding.tolerance)
        return np.where(is_far, -CLEARING_POINTS, UNRELATED_GAIN)
    is_near = np.abs(values) < np.maximum(MAX_SOUND_ERRORS * errors, finding.tolerance)
    if finding.symptom == Symptom.STUCK:
        is_repeated = readings == delayed(readings, 1, np.nan)
        is_flat = (streaks(is_repeated) >= 2) | (is_repeated & (readings == finding.reading))
        return np.where(is_flat | ~(is_near | _is_possible(finding, readings)), -CLEARING_POINTS, 1)
    if finding.symptom == Symptom.NOISE:
        return _gains(finding.size, np.abs(values), errors, is_near)

    # The fault may be an offset or a wrong gain. A point must speak against both.
    sound_reading = max(abs(finding.reading - finding.size), 1e-30)
    sizes = finding.size * np.minimum(np.abs(readings - values) / sound_reading, 1)
    gains = _gains(sizes, values, errors, is_near)
    if finding.is_proven and finding.symptom != Symptom.DRIFT:
        # It never lapses, so its relation grows old, and may come to fit the faulty readings by chance.
        gains = np.where(np.abs(sizes) > MIN_CLEARED_ERRORS * wandering, gains, np.minimum(gains, 0))
    return np.where(is_undone, 1, gains)


def _is_conclusive(finding: Finding, residuals: _Residuals, is_undone: Array) -> Array:
    """Marks the points at which readings that fit the kept relation cannot be a step that wandering has hidden."""
    is_lone_step = finding.symptom.is_step and finding.rival is None
    is_telling = abs(finding.size) > TELLING_ERRORS * residuals.wandering
    return is_undone | is_telling | (not is_lone_step)


def _unfollowed(finding: Finding, residuals: _Residuals) -> Array:
    """1 where the fault could not be seen even if it were there, -1 where it could, and NaN while nothing moves."""
    readings, values, errors, wandering = residuals
    size = abs(finding.size)
    shown = np.sign(finding.size) * values
    is_moving = np.abs(readings - delayed(readings, 1, np.nan)) > 0
    if finding.symptom == Symptom.DRIFT:
        return np.where(shown > TELLING_ERRORS * wandering, -1, np.where(is_moving, 1, np.nan))
    is_telling = size > TELLING_ERRORS * wandering
    is_plain = np.fmax(size, shown) > min(
        PLAIN_ERRORS * finding.error, PLAIN_RANGE_SHARE * (finding.high - finding.low)
    )
    if finding.symptom == Symptom.JUMP:
        # Its witnesses are weak, so a residual of the right sign is not enough.
        shows = _log_ratios(size, shown, errors) < -1
    else:
        shows = shown > min(size / 2, TELLING_ERRORS * finding.error)
    is_still_there = ~_is_possible(finding, readings) & (np.abs(readings - finding.reading) < size / 2)
    return np.where(is_telling | (is_plain & shows) | is_still_there, -1, np.where(is_moving, 1, np.nan))


def _log_ratios(sizes: Array | float, residuals: Array, errors: Array) -> Array:
    """Of the likelihood of no fault to that of a fault of those sizes."""
    squares = DEGREES_OF_FREEDOM * errors**2
    if_faulty = squares + (residuals - sizes) ** 2
    if_sound = squares + residuals**2
    return (DEGREES_OF_FREEDOM + 1) / 2 * np.log(if_faulty / if_sound)


def _gains(sizes: Array | float, residuals: Array, errors: Array, is_near: Array) -> Array:
    most = np.where(np.abs(sizes) > MIN_CLEARED_ERRORS * errors, 1, 0)
    gains = np.minimum(_log_ratios(sizes, residuals, errors) / CORRELATION_POINTS, most)
    return np.where(is_near, gains, -CLEARING_POINTS)


def _is_possible(finding: Finding, readings: Array) -> Array:
    margin = (finding.high - finding.low) / 2
    return (readings > finding.low - margin) & (readings < finding.high + margin)


def _is_undone(finding: Finding, residuals: _Residuals, onset: int) -> Array:
    """Marks the points just after the channel has stepped back. `onset` is the fault's first point among them."""
    readings, values, _, _ = residuals
    # The end of a spike is a step too, but it only leads back to the level that the fault has had.
    earlier = np.concatenate([np.full(CALM_POINTS + onset, np.nan), values[onset:-1]])
    levels = medians(sliding_window_view(earlier, CALM_POINTS).T)
    has_left_level = np.sign(finding.size) * (levels - values) > abs(finding.size) / 2
    is_undone = _has_stepped_back(values, readings, finding.size, has_left_level)
    if finding.symptom == Symptom.JUMP:
        is_undone |= _has_stepped_back(readings, values, finding.size, has_left_level)
    return is_undone & _is_possible(finding, readings)


def _has_stepped_back(series: Array, other: Array, size: float, may_step: Array) -> Array:
    """The points just after a sudden change that undoes the fault, for as long as the series stays there.

    The two series are the readings and their residuals. If the `other` does not move too, the step is a witness's, or
    the whole plant's.
    """
    changes = np.diff(series, prepend=np.nan)
    # The fault's own onset may be among the recent changes, so no one of them counts for much.
    squares = np.minimum(changes**2, size**2 / 4)
    restlessness = np.sqrt(delayed(moving_sums(squares, CALM_POINTS), 1, np.nan) / CALM_POINTS)
    is_opposite = np.abs(changes + size) < abs(size) / 3
    is_sudden = np.abs(changes) > SUDDEN_CHANGES * restlessness
    has_other_moved = np.sign(size) * np.diff(other, prepend=np.nan) < -abs(size) / 3
    undoes = may_step & is_opposite & is_sudden & has_other_moved
    places = np.arange(len(series))
    latest = np.maximum.accumulate(np.where(undoes, places, 0))
    is_recent = (latest > 0) & (places - latest < CLEARING_POINTS)
    has_stayed = np.abs(series - series[latest]) < abs(size) / 2
    return is_recent & has_stayed
