"""Finds the times of day and of the week at which a sensor changes by the clock: analysis of variance on its steps.

Input: the steps of one sensor's components, and their times. Output: which steps belong to a timetable.

Unrelated machines start and stop together if they keep the same working hours. That is not quite a cycle, since
weekends and holidays break it, so the true alignment beats every shift. A test of independence must therefore leave
those times out, on all days alike, and judge the sensors by what they do in between.
"""

import numpy as np
from scipy import special

from coincide.fusion.values import NS_PER_S, Array, Stamps

DAY_NS = 86_400 * NS_PER_S
PERIODS_NS = (DAY_NS, 7 * DAY_NS)
MIN_PERIODS = 1.5
MIN_SLOTS = 8
"""In a period. Points that lie further apart than a slot still fall at all times of day in turn."""
RISK = 0.01
"""That a component without a timetable is thought to have one, which costs the test only a few of its points."""
MIN_SLOT_ERRORS = 2.5
"""A slot's mean step must be so many standard errors from zero."""
MIN_SLOT_EFFECT = 0.5
"""A slot's mean step, per the standard deviation within slots. A long recording shows even negligible effects."""
MAX_SHARP_SPACING_NS = DAY_NS // 48
MIN_BLURRED_NS = 8 * DAY_NS


def may_hide_timetable(t_ns: Stamps) -> bool:
    """Whether means at these times would blur the starts and stops of too few working days to recognise them."""
    return bool(np.median(np.diff(t_ns)) > MAX_SHARP_SPACING_NS and np.ptp(t_ns) < MIN_BLURRED_NS)


def is_scheduled(steps: Array, t_ns: Stamps) -> Array:
    """`steps` is (points, components), and `t_ns` is when each ends."""
    scheduled = np.zeros(len(steps), bool)
    for period_ns in PERIODS_NS:
        if np.ptp(t_ns) < MIN_PERIODS * period_ns:
            break
        count = max(MIN_SLOTS, round(period_ns / np.median(np.diff(t_ns))))
        slots = np.rint((t_ns - t_ns[0]) / period_ns * count) % count
        # The largest steps hide the lesser ones, such as their own tails, until they are left out.
        while not scheduled.all():
            rest = np.flatnonzero(~scheduled)
            found = _in_marked_slots(steps[rest], slots[rest])
            if not found.any():
                break
            scheduled[rest[found]] = True
    return scheduled


def _in_marked_slots(steps: Array, slots: Array) -> Array:
    """The points in slots whose mean step stands out, in a component whose slots differ beyond chance."""
    _, places, sizes = np.unique(slots, return_inverse=True, return_counts=True)
    degrees = len(steps) - len(sizes)
    if not degrees or len(sizes) < 2:
        return np.zeros(len(steps), bool)
    steps = steps - np.median(steps, axis=0)
    means = np.column_stack([np.bincount(places, series) / sizes for series in steps.T])
    within = np.square(steps - means[places]).sum(axis=0) / degrees + 1e-30
    effects = np.square(means) / within
    p_values = special.fdtrc(len(sizes), degrees, sizes @ effects / len(sizes))
    follows_clock = p_values < RISK
    least = np.maximum(MIN_SLOT_EFFECT**2, MIN_SLOT_ERRORS**2 / sizes)
    is_marked = (effects[:, follows_clock] > least[:, None]).any(axis=1)
    return is_marked[places]
