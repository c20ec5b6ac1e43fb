"""Kinds of channel: how to tell them from their readings, and how to turn each into a plain level.

A linear model needs numbers that lie close together when the quantity does. An angle breaks that where it wraps, and a
total only ever grows. A switch and a set point are somebody's decision, so they may explain other channels but cannot
be at fault themselves.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.values import Array

MIN_READINGS = 48
"""With fewer, a channel that has only risen or stood still may have done so by chance."""
MAX_RESET_SHARE = 0.25
"""Of a total's rises. A channel that falls as readily as it rises falls so rarely in under 1 look in 100,000."""
MAX_PARTIAL_RESET_SHARE = 0.05
"""A channel that falls more often, and does not begin again from zero, is a level with a sawtooth."""
RESTART_RISES = 1.5
"""A total that begins again from zero first reads one usual rise, and no more than so many."""
MAX_GIVEN_BACK = 0.1
"""The share of its gains by which a total may step back, resets apart."""
DECLINE_READINGS = 10
"""Jitter falls so many times in a row once in 11!, or 40 million, readings. A channel that does so is declining."""
MAX_SET_POINT_MOVES = 0.05
"""The share of its readings at which a set point changes."""
TURNS = (2 * np.pi, 360.0)
"""A full turn, in the units that angles come in."""
ROUNDING = 0.01
"""By which an angle may pass the end of its range."""
MAX_WRAP_STEP = 0.15
"""In turns. A jump across the whole range is a wrap if the short way round is no longer than this."""
MAX_USUAL_STEP = 0.08
"""In turns. If the median change is larger, a channel jumps across its range by chance."""


class Kind(StrEnum):
    LEVEL = "level"
    ANGLE = "angle"
    TOTAL = "total"
    SWITCH = "switch"
    SET_POINT = "set-point"


class Circle(NamedTuple):
    """The range of an angle: from `start`, for one `turn`."""

    start: float
    turn: float

    def holds(self, readings: Array) -> bool:
        from_middle = np.abs(readings - self.start - self.turn / 2)
        return not (from_middle > self.turn / 2 + ROUNDING).any()

    def wrapped(self, angles: Array) -> Array:
        """The same directions, within the range."""
        return (angles - self.start) % self.turn + self.start

    def around(self, angles: Array, centre: float | Array) -> Array:
        """The same directions, within half a turn of `centre`."""
        return (angles - centre + self.turn / 2) % self.turn - self.turn / 2 + centre

    def mean(self, angles: Array) -> float:
        """The mean direction of those that are not NaN."""
        phasors = np.exp(2j * np.pi * angles[~np.isnan(angles)] / self.turn)
        return float(self.wrapped(np.angle(phasors.sum()) * self.turn / (2 * np.pi)))


class ChannelKinds(NamedTuple):
    """Which of some channels are angles, and which are totals."""

    turns: Array
    """A full turn of each angle, and 0 for any other channel."""
    is_total: Array

    @classmethod
    def plain(cls, channels: int) -> "ChannelKinds":
        return cls(np.zeros(channels), np.zeros(channels, bool))

    @property
    def special(self) -> Array:
        """The places of the angles and the totals."""
        return np.flatnonzero((self.turns > 0) | self.is_total)

    def part(self, channels: Array) -> "ChannelKinds":
        return ChannelKinds(self.turns[channels], self.is_total[channels])


def find_kind(column: Array) -> Kind:
    """The kind of one channel, from its readings in order of time. NaN marks an absent reading."""
    readings = column[~np.isnan(column)]
    if find_circle(readings):
        return Kind.ANGLE
    if len(readings) < MIN_READINGS:
        return Kind.LEVEL
    changes = np.diff(readings)
    moves = changes[changes != 0]
    if len(moves) and ((readings == readings.min()) | (readings == readings.max())).all():
        return Kind.SWITCH
    if _is_total(readings, changes):
        return Kind.TOTAL
    if len(moves) <= MAX_SET_POINT_MOVES * len(changes) and not _creeps(moves):
        return Kind.SET_POINT
    return Kind.LEVEL


def find_circle(column: Array) -> Circle | None:
    """The range of a channel that has been seen to wrap, in degrees or radians. None for any other."""
    readings = column[~np.isnan(column)]
    circle = circle_around(readings)
    if len(readings) < 3 or not circle.holds(readings) or np.ptp(readings) < (1 - MAX_WRAP_STEP) * circle.turn:
        return None
    changes = np.abs(np.diff(readings)) / circle.turn
    # A dead transmitter that falls to exactly zero, and stays there, has not wrapped.
    is_dead = (readings == 0) & (np.append(readings[1:], 0) == 0)
    is_dead |= (readings == 0) & (np.append(1, readings[:-1]) == 0)
    changes = changes[~is_dead[1:] & ~is_dead[:-1]]
    short_ways = np.minimum(changes, 1 - changes)
    is_wrap = changes > 1 - MAX_WRAP_STEP
    if not (is_wrap.any() and 0 < np.mean(short_ways) < MAX_USUAL_STEP):
        return None
    # A pump that starts and stops also crosses its range, but from one fixed end to the other.
    is_like_other_changes = short_ways[is_wrap].min() <= 2 * np.max(short_ways[~is_wrap], initial=0)
    return circle if is_like_other_changes and 2 * is_wrap.sum() >= (changes > 0.5).sum() else None


def circle_around(readings: Array) -> Circle:
    """The usual range of angles that these finite readings fit best: radians if they allow it, or else degrees."""
    is_signed = readings.min(initial=0) < -ROUNDING
    largest = np.abs(readings).max(initial=0) * (2 if is_signed else 1)
    turn = TURNS[0] if largest <= TURNS[0] + 2 * ROUNDING else TURNS[1]
    return Circle(-turn / 2 if is_signed else 0.0, turn)


def increments(totals: Array) -> Array:
    """What was added since the reading before, along the first axis. NaN for the first, and where it fell."""
    added = np.diff(totals, axis=0, prepend=np.nan)
    return np.where(added < 0, np.nan, added)


def _is_total(readings: Array, changes: Array) -> bool:
    """It rises often, and keeps what it has gained until it begins again."""
    rises = changes[changes > 0]
    is_reset = (changes < 0) & (np.abs(readings[1:]) < readings[:-1] / 2)
    if len(rises) < MIN_READINGS - 1 or is_reset.sum() > MAX_RESET_SHARE * len(rises):
        return False
    if not _keeps_its_gains(changes[~is_reset]):
        return False
    if is_reset.sum() <= MAX_PARTIAL_RESET_SHARE * len(rises):
        return True
    restarts = np.abs(readings[1:][is_reset])
    return bool(np.median(restarts) <= RESTART_RISES * np.median(rises))


def _keeps_its_gains(changes: Array) -> bool:
    """A total steps back only by a correction or by jitter, which are small and brief.

    A level may rise as steadily, above all if a historian has interpolated it. But it gives back about as much as it
    has gained, or it goes on falling for a while.
    """
    rises = changes[changes > 0]
    is_fall = changes < 0
    # One great step up, as from a dead reading, must not pay for all of a level's falls.
    gained = np.minimum(rises, np.quantile(rises, 0.9)).sum()
    if -changes[is_fall].sum() > MAX_GIVEN_BACK * gained:
        return False
    return not sliding_window_view(is_fall, DECLINE_READINGS).all(1).any()


def _creeps(moves: Array) -> bool:
    """Whether it mostly moves by its smallest step, as a slow reading does on a coarse display."""
    sizes = np.abs(moves)
    return len(sizes) >= 4 and np.median(sizes) < 1.5 * sizes.min()
