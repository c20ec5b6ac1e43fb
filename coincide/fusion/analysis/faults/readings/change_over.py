"""Tells a change-over, as to a standby pump, from the faults that it looks like.

A channel that has been at rest throughout the history is related to no other, so no fit can say what its start does to
them. A step that begins with that start is therefore put down to the plant. The input is the suspicions of one point,
and the output those that stand.

So is a jump that another device makes in the same rows, as when the lights go off: two devices hardly fail at once.
Tags do not excuse each other in that way, since any two of them may come from one device.

A fault that begins just then is not lost: `excused_steps.py` keeps it, and judges it again when the pump stops.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.analysis.faults.readings.alone import JUMP_CHANGES, LASTING_POINTS, ZERO_SHARE
from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.findings import Suspicion, Symptom
from coincide.fusion.values import Array

LEAD_POINTS = 6
"""A standby pump may run for so long before the duty pump is stopped."""
SETTLING_POINTS = 128
"""For so long after a change-over, other channels may still be on their way to new levels."""
MAX_RARE_SWITCHES = 4
"""In the history. If a channel starts and stops more often, what follows is part of the others' usual errors."""


def unexplained(found: list[Suspicion], past: Array, baseline: Baseline, owners: Array) -> list[Suspicion]:
    """Those of the suspicions at the last point of `past` that the plant does not explain."""
    found = [each for each in found if not _is_change_over(each, found, past, baseline)]
    found = [each for each in found if not _is_hand_over(each, past)]
    return [each for each in found if not _is_felt_by_other_device(each, past, baseline, owners)]


def lately_switched(history: Array, past: Array) -> Array:
    """Marks the channels that seldom start or stop, and have done so of late. `past` leads up to the present."""
    is_switching = _switches(history) != 0
    counts = (is_switching[1:] & ~is_switching[:-1]).sum(0)
    # The two may overlap or leave a gap, which makes a switch only in a channel that has indeed switched.
    latest = np.vstack([history[-SETTLING_POINTS:], past])
    return _switches(latest).any(0) & (counts <= MAX_RARE_SWITCHES)


def last_switch(levels: Array) -> int:
    """The point at which one of these channels last started or stopped. It is 0 if that was before the first."""
    stretches = np.flatnonzero(_switches(levels).any(1))
    return int(stretches[-1]) + LASTING_POINTS if len(stretches) else 0


def _switches(levels: Array) -> Array:
    """For each stretch of points, 1 where a channel starts from zero within it, and -1 where it stops."""
    sizes = sliding_window_view(np.abs(levels), LASTING_POINTS, axis=0)
    before = sizes[: -(LASTING_POINTS + LEAD_POINTS)]
    after = sizes[LASTING_POINTS + LEAD_POINTS :]
    has_started = before.max(-1) < ZERO_SHARE * after.min(-1)
    has_stopped = after.max(-1) < ZERO_SHARE * before.min(-1)
    return 1 * has_started - has_stopped


def _is_hand_over(suspicion: Suspicion, past: Array) -> bool:
    """Whether the suspect has stopped just as another channel has started, or the other way round."""
    directions = _switches(past)[-1]
    return suspicion.symptom.is_step and bool(np.any(directions * directions[suspicion.channel] < 0))


def _is_felt_by_other_device(suspicion: Suspicion, past: Array, baseline: Baseline, owners: Array) -> bool:
    if suspicion.symptom != Symptom.JUMP:
        return False
    is_tag = np.bincount(owners)[owners] == 1
    is_elsewhere = (owners != owners[suspicion.channel]) & ~(is_tag & is_tag[suspicion.channel])
    about_onset = past[max(suspicion.onset - LASTING_POINTS, 0) : suspicion.onset + LASTING_POINTS]
    return bool(np.any(is_elsewhere & _has_jumped(about_onset, baseline)))


def _is_change_over(suspicion: Suspicion, found: list[Suspicion], past: Array, baseline: Baseline) -> bool:
    if not suspicion.symptom.is_step:
        return False
    about_onset = past[max(suspicion.onset - LEAD_POINTS - 1, 0) : suspicion.onset + LASTING_POINTS]
    is_away = away_from_rest(about_onset, baseline)
    was_at_rest = np.any(~is_away & ~np.isnan(about_onset), axis=0)
    has_started = was_at_rest & is_away[-1] & away_from_rest(past[-1], baseline)
    # A channel that leaves its rest while nothing else happens may be at fault itself.
    has_moved = has_started | _has_jumped(about_onset, baseline)
    has_moved[[each.channel for each in found]] = True
    return bool(has_started.any() and has_moved.sum() > 1)


def _has_jumped(levels: Array, baseline: Baseline) -> Array:
    """For each channel, whether it makes a change in these points that is far beyond its usual ones."""
    changes = np.abs(np.diff(levels, axis=0))
    return np.any(changes > JUMP_CHANGES * baseline.habits.large_change, axis=0) & baseline.lively


def away_from_rest(levels: Array, baseline: Baseline) -> Array:
    """Where a channel has left what was all it read in the history: one value, or noise about zero."""
    low, high = baseline.fitted_range
    has_left_constant = (low == high) & (np.abs(levels - low) > 0)
    has_left_zero = np.maximum(-low, high) < ZERO_SHARE * np.abs(levels)
    return (has_left_constant | has_left_zero) & baseline.armed & ~baseline.predicted
