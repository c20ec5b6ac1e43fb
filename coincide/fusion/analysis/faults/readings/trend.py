"""A test for steady drift: time is added to each channel's regression on the others, and its slope is tested.

A regression that was fitted long ago goes wrong when the plant moves to a new state. This one is fitted to the very
points that it judges, so it knows their states. A drift shows as a slope that the other channels do not explain.

Sound tags have slopes too, since their relations wander. But they wander by fits and starts, and a drift is steady. So
the slope is measured against how much the evidence for it varies from one stretch of time to the next, by Liang and
Zeger's cluster-robust standard error.

That error is blind to one thing. A tag that moved early in the window and others that moved late add up to a straight
line, as the fading daylight and a room's evening warmth do. So the later half of the window must show the slope too.

The input is the history of sound points, and the output the one channel that drifts, if there is one.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import VOUCHED_SPREADS, Baseline, ridge_for, without_wild_values
from coincide.fusion.analysis.faults.readings.drift import MAX_ABSENT_SHARE, Drift
from coincide.fusion.analysis.faults.readings.gaps import filled
from coincide.fusion.analysis.faults.readings.regression import Regression
from coincide.fusion.values import Array

WINDOWS = (1024, 512)
"""In points. A drift looks steady only in a window that it nearly fills."""
STRETCHES = 10
LIMIT = 24.0
"""In standard errors. Sound tags of real plants seldom come near it, unless something such as a filter clogs."""
SECOND_LIMIT = 12.0
"""Without the chief of its witnesses, which could be the one that drifts, the suspect's slope must still pass this.
Without the suspect no other slope may, or the whole plant is on a ramp."""
MIN_RISE_SPREADS = 0.75
"""Within a window. A season is steady too for so long, but seldom moves one tag so far from all the others."""
MIN_LATE_SLOPE = 0.5
"""Per that of the whole window. It lies midway between a drift that goes on and a movement that has ended."""
MIN_WITNESSES = 2
ONSET_SPACING = 16


class _Slopes(NamedTuple):
    """Each array has one entry for each channel."""

    rises: Array
    """From the first point to the last, beyond what the other channels explain."""
    scores: Array
    """Each rise in its standard errors."""


def find_trend(
    windows: list[int], history: Array, is_measured: Array, baseline: Baseline, strictness: float
) -> Drift | None:
    """`history` holds the sound points as levels. Only a channel that is mostly `is_measured` in it may be accused."""
    windows = [points for points in windows if points <= len(history)]
    if not windows:
        return None
    history = without_wild_values(history)
    is_absent = np.isnan(history)
    table = filled(np.where(baseline.armed, history, 0), {})
    scale = baseline.habits.scale_for(table)
    least = np.maximum(MIN_RISE_SPREADS * baseline.habits.spread, baseline.tolerance)
    is_checked = baseline.accusable & baseline.linked.any(1)
    for points in windows:
        present = baseline.armed & (is_absent[-points:].mean(0) <= MAX_ABSENT_SHARE)
        suspects = present & is_checked & (is_measured[-points:].mean(0) >= 1 - MAX_ABSENT_SHARE)
        if not suspects.any() or present.sum() <= MIN_WITNESSES:
            continue
        window = table[-points:]
        rises, scores = _slopes(window, scale, present)
        channel = int(np.abs(scores).argmax())
        is_steady = suspects[channel] and abs(scores[channel]) > strictness * LIMIT
        if not (is_steady and abs(rises[channel]) > least[channel]):
            continue
        if _goes_on(window, scale, present, channel, rises[channel]) and _is_alone(window, scale, present, scores):
            found = _drift_of(table, scale, present, channel)
            if found:
                return found
    return None


def _drift_of(table: Array, scale: Array, present: Array, channel: int) -> Drift | None:
    """By the ramp whose onset fits best. None if the others do not predict the channel even without that ramp."""
    points = len(table)
    onsets = np.arange(0, points - min(WINDOWS) // 2, ONSET_SPACING)
    ramps = np.maximum((np.arange(points)[:, None] - onsets) / (points - 1 - onsets), 0)
    relation = Regression.fit(table, scale, ridge_for(table)).relation(channel, ~present)
    witnesses = relation.columns[1:]
    inputs = (table[:, witnesses] - table[:, witnesses].mean(0)) / scale[witnesses]
    targets = np.column_stack([table[:, channel], ramps])
    targets -= targets.mean(0)
    left = targets - inputs @ np.linalg.lstsq(inputs, targets)[0]
    information = (left[:, 1:] ** 2).sum(0)
    rises = left[:, 0] @ left[:, 1:] / information
    best = (rises**2 * information).argmax()

    mended = table.copy()
    mended[:, channel] -= rises[best] * ramps[:, best]
    relation = Regression.fit(mended, scale, ridge_for(table)).relation(channel, ~present)
    error = float(relation.regression.deviation[0])
    is_predicted = error < VOUCHED_SPREADS * mended[:, channel].std()
    return Drift(channel, relation, error, float(rises[best]), is_proven=False) if is_predicted else None


def _goes_on(table: Array, scale: Array, present: Array, channel: int, rise: float) -> bool:
    """Whether the later half of the points, judged by themselves, has its share of the channel's rise."""
    late_rise = _slopes(table[len(table) // 2 :], scale, present).rises[channel]
    return bool(2 * late_rise / rise > MIN_LATE_SLOPE)


def _is_alone(table: Array, scale: Array, present: Array, scores: Array) -> bool:
    """Whether the others have no trend without the suspect, and it still has one without the chief of them."""
    channel = np.abs(scores).argmax()
    places = np.arange(len(present))
    rest = _slopes(table, scale, present & (places != channel)).scores
    chief = np.where(places == channel, 0, np.abs(scores)).argmax()
    second = _slopes(table, scale, present & (places != chief)).scores[channel]
    return bool(np.abs(rest).max() < SECOND_LIMIT < np.sign(scores[channel]) * second)


def _slopes(table: Array, scale: Array, present: Array) -> _Slopes:
    """Of each channel that is present, given the others that are. The rest have none.

    By the Frisch-Waugh theorem, it is the slope of what the others leave of the channel on what they leave of time.
    """
    regression = Regression.fit(table[:, present], scale[present], ridge_for(table))
    scaled = (table[:, present] - regression.mean) / regression.scale
    residuals = scaled @ regression.precision / regression.precision.diagonal()
    time = np.linspace(-0.5, 0.5, len(table))
    weights = regression.precision @ (time @ scaled) / len(table)
    time_left = (time - scaled @ weights)[:, None] + weights * residuals
    information = (time_left**2).sum(0)
    rises = (time_left * residuals).sum(0) / information
    starts = np.arange(STRETCHES) * len(table) // STRETCHES
    departures = np.add.reduceat(time_left * (residuals - rises * time_left), starts)
    errors = np.linalg.norm(departures, axis=0) / information
    found = np.zeros((2, len(present)))
    found[:, present] = rises * regression.scale, rises / np.maximum(errors, 1e-9)
    return _Slopes(*found)
