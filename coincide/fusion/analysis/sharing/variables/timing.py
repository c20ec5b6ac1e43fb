"""Finds the signals that show the rig's uneven timing, by propagating the error in the intervals to their steps.

Input: signals at one scale's points, and the intervals between the points. Output: which of them cannot serve as proof.

A late or lost sample lengthens the step of every signal that keeps rising or falling. Two unrelated meters that count
up therefore jump together, at the true alignment and at no other. Among single readings the steps across gaps can be
left out. Means, trends and bands spread a gap over their whole span, so there the sensor itself is left out.
"""

from collections.abc import Sequence

import numpy as np

from coincide.fusion.stats.blocks import block_starts
from coincide.fusion.values import Array, Stamps

STRETCH_POINTS = 32
"""A signal keeps rising if its mean step over so many points is large."""
MAX_TIMING_SHARE = 0.01
"""A signal shows the timing if that explains more than this share of the variance of the changes in its steps."""
MAX_INTERVAL_RATIO = 1.25
"""An interval that is so many times the median is a gap."""


def is_after_gap(t_ns: Stamps) -> Array:
    """Marks the points that came plainly later than usual."""
    intervals_ns = np.diff(t_ns, prepend=t_ns[0])
    return intervals_ns > MAX_INTERVAL_RATIO * np.median(intervals_ns)


def shows_timing(steps: Array, intervals_ns: Stamps) -> Array:
    """For each column of `steps`, which is (points, signals)."""
    stretch_count = len(steps) // STRETCH_POINTS
    if not stretch_count or not np.ptp(intervals_ns):
        return np.zeros(steps.shape[1], bool)
    # An outage counts as one lost point: however long it is, it gives only one rank.
    unevenness = np.minimum(intervals_ns / max(1, np.median(intervals_ns)), 2).var()
    slopes = steps[-stretch_count * STRETCH_POINTS :].reshape(stretch_count, STRETCH_POINTS, -1).mean(axis=1)
    by_timing = 2 * unevenness * np.square(slopes).mean(axis=0)
    return by_timing > MAX_TIMING_SHARE * np.square(np.diff(steps, axis=0)).mean(axis=0)


def sensors_showing_timing(levels: Array, t_ns: Stamps, channels: Sequence[int]) -> Array:
    """Marks each sensor of which some channel does. `levels` is (points, channels), and may hold NaN."""
    of_channels = shows_timing(np.nan_to_num(np.diff(levels, axis=0)), np.diff(t_ns))
    return np.logical_or.reduceat(of_channels, block_starts(channels))
