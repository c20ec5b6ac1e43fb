"""The tests that need no other channel: a flat line, an impossible jump, and a reading outside its given range.

Each takes a table of points, and marks those at which a channel is found at fault.
"""

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.channels import Declared
from coincide.fusion.analysis.faults.readings.columns import delayed, streaks
from coincide.fusion.values import Array

LASTING_POINTS = 3
"""Anything shorter is a spike."""
MIN_FLAT_POINTS = 16
FLAT_RECORDS = 3
"""A channel is stuck after `MIN_FLAT_POINTS`, or so many times its longest standstill so far."""
MIN_TELLING_POINTS = 4
MOVED_ERRORS = 3
"""It is stuck after `MIN_TELLING_POINTS` if its expected value has moved by so many usual errors meanwhile."""
ZERO_SHARE = 0.02
"""Of its range. A transmitter at rest reads this near to zero."""
JUMP_CHANGES = 5
"""An impossible jump is so many times a change that is made once in a hundred points."""
JUMP_RANGES = 1
"""It also ends so many times the channel's whole range outside it."""


def flat_points(levels: Array, before: Array, baseline: Baseline) -> Array:
    """For how long each channel has stood exactly still while others moved. `before` is that for the first point.

    A valve at its end and a pump that is off stand still by right, so zero and the ends of the range do not count.
    """
    habits = baseline.habits
    changes = np.abs(np.diff(levels, axis=0, prepend=levels[:1]))
    is_active = ((changes > habits.small_change) & baseline.lively).any(1, keepdims=True)
    span = habits.high - habits.low
    beyond = np.maximum(habits.low - levels, levels - habits.high)
    is_at_end = (np.abs(levels) <= ZERO_SHARE * span) | ((beyond >= 0) & (beyond < span))
    is_flat = (changes == 0) & ~is_at_end
    counts = before + np.cumsum(is_flat & is_active, axis=0)
    return counts - np.maximum.accumulate(np.where(is_flat, 0, counts), axis=0)


def stuck(flat: Array, expected: Array, baseline: Baseline, strictness: float) -> Array:
    """Channels that stopped at the same point share a cause, such as a logger, so their evidence adds up."""
    record = baseline.habits.longest_flat
    is_flat = (flat >= MIN_TELLING_POINTS) & baseline.lively & baseline.accusable
    if not is_flat.any():
        return is_flat
    starts = np.maximum(np.arange(len(flat))[:, None] - flat, 0)
    moved = np.abs(expected - np.take_along_axis(expected, starts, axis=0))
    is_left_behind = baseline.predicted & (moved > np.maximum(MOVED_ERRORS * baseline.errors, baseline.tolerance))
    limit = np.where(is_left_behind, 2 * record, np.maximum(MIN_FLAT_POINTS, FLAT_RECORDS * record))
    progress = is_flat * flat / (strictness * np.maximum(limit, 1))
    found = progress > 1
    for point in np.flatnonzero(is_flat.sum(1) > 1):
        channels = np.flatnonzero(is_flat[point])
        is_together = flat[point, channels, None] == flat[point, channels]
        found[point, channels] = is_together @ progress[point, channels] > 1
    return found


def suspiciously_flat(flat: Array, baseline: Baseline) -> Array:
    """Where a channel has stood still for longer than ever. It may be stuck, so it is no witness."""
    return (flat > baseline.habits.longest_flat) & baseline.lively & baseline.accusable


def saturated(levels: Array, expected: Array, baseline: Baseline) -> Array:
    """Where a channel stands at an end of its range while the others call for more, as a valve at its stop does."""
    habits = baseline.habits
    is_flat = streaks(levels == delayed(levels, 1, np.nan)) > habits.longest_flat
    is_flat |= (levels == habits.high) | (levels == habits.low)
    is_full = (levels >= habits.high) & (expected > levels)
    is_empty = (levels <= habits.low) & (expected < levels)
    return is_flat & (is_full | is_empty) & baseline.lively & baseline.predicted


def ranges_beyond(levels: Array, baseline: Baseline) -> Array:
    """How far each reading lies outside the range of its channel's history, in widths of that range."""
    habits = baseline.habits
    return np.maximum(habits.low - levels, levels - habits.high) / (habits.high - habits.low + 1e-30)


def jumped(levels: Array, baseline: Baseline, strictness: float) -> Array:
    """Where a channel has stayed far outside its range since one sudden change, and most of its partners have not."""
    habits = baseline.habits
    beyond = ranges_beyond(levels, baseline)
    is_impossible = beyond > strictness * JUMP_RANGES
    if not is_impossible.any():
        return is_impossible
    first = delayed(levels - delayed(levels, 1, np.nan), LASTING_POINTS - 1)
    whole = levels - delayed(levels, LASTING_POINTS, np.nan)
    # A pump that starts keeps rising, and a slug of something dies away. A fault arrives and stays.
    is_step = np.abs(whole - first) < np.abs(first) / 3
    is_sudden = np.abs(first) > np.maximum(JUMP_CHANGES * habits.large_change, baseline.tolerance)
    found = (streaks(is_impossible) == LASTING_POINTS) & is_sudden & is_step & baseline.accusable
    present = ~np.isnan(levels) & baseline.lively
    upset = present & (beyond > JUMP_RANGES / 2)
    for point, channel in np.argwhere(found):
        partners = baseline.linked[channel] if baseline.linked[channel].any() else np.arange(len(habits.low)) != channel
        upset_partners = upset[point, partners].sum()
        present_partners = present[point, partners].sum()
        found[point, channel] = 2 * upset_partners < max(present_partners, 1)
    return found


def out_of_range(readings: Array, declared: Declared) -> Array:
    is_outside = (readings < declared.low) | (readings > declared.high)
    return streaks(is_outside) >= LASTING_POINTS
