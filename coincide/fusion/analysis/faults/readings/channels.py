"""What is known of each channel before any model is fitted: what an engineer has said, and its kind."""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.analysis.kinds import ChannelKinds, Circle, Kind, circle_around, find_circle, find_kind, increments
from coincide.fusion.values import Array

FAR_SIDE = 0.375
"""In turns. Angles further from their usual direction may lie on either side of the cut, so they are not learned."""
MAX_CENTRE_SHIFT = 0.2
"""In turns. When the usual direction has moved so far, the cut follows it."""


class Declared(NamedTuple):
    """Each array has one entry for each channel, and NaN where the engineer has said nothing."""

    owners: Array
    """The number of each channel's sensor."""
    kinds: tuple[Kind | None, ...]
    low: Array
    high: Array
    """The range outside which a reading is a fault."""
    tolerance: Array
    """A smaller error is no fault."""
    accusable: Array
    """False for a channel that only explains others."""
    needs_witness: Array
    """True for a waveform or a fast signal, which may step by itself."""


class Angle(NamedTuple):
    circle: Circle
    centre: float
    """The usual direction. The circle is cut opposite to it."""


class Coding(NamedTuple):
    """The kind of each channel, and how its readings become plain levels."""

    kinds: tuple[Kind, ...]
    angles: dict[int, Angle]

    @classmethod
    def plain(cls, channels: int) -> Self:
        return cls((Kind.LEVEL,) * channels, {})

    def of_kind(self, *kinds: Kind) -> Array:
        return np.array([kind in kinds for kind in self.kinds], bool)

    def channel_kinds(self) -> ChannelKinds:
        turns = np.zeros(len(self.kinds))
        turns[list(self.angles)] = [angle.circle.turn for angle in self.angles.values()]
        return ChannelKinds(turns, self.of_kind(Kind.TOTAL))

    def revised(self, history: Array, declared: Declared, channels: Array) -> "Coding":
        """With the kinds of those channels found anew. An angle stays one, though it may not wrap again for months."""
        kinds = list(self.kinds)
        angles = dict(self.angles)
        for channel in channels.tolist():
            column = history[:, channel]
            known = column[~np.isnan(column)]
            earlier = angles.pop(channel, None)
            is_still_angle = earlier and earlier.circle.holds(known)
            kinds[channel] = declared.kinds[channel] or (Kind.ANGLE if is_still_angle else find_kind(known))
            if kinds[channel] == Kind.ANGLE:
                angles[channel] = _angle(known, earlier, declared.low[channel], declared.high[channel])
        return Coding(tuple(kinds), angles)

    def with_angle(self, channel: int, history: Array, declared: Declared) -> "Coding":
        column = history[:, channel]
        angle = _angle(column[~np.isnan(column)], None, declared.low[channel], declared.high[channel])
        kinds = tuple(Kind.ANGLE if place == channel else kind for place, kind in enumerate(self.kinds))
        return Coding(kinds, self.angles | {channel: angle})

    def levels(self, readings: Array, *, compared: bool = True) -> Array:
        """Consecutive points as plain levels. With `compared`, angles on the far side of their circle are absent."""
        totals = self.of_kind(Kind.TOTAL) if Kind.TOTAL in self.kinds else None
        if totals is None and not self.angles:
            return readings
        levels = readings.copy()
        if totals is not None:
            levels[:, totals] = increments(readings[:, totals])
        for channel, (circle, centre) in self.angles.items():
            near = circle.around(readings[:, channel], centre)
            levels[:, channel] = np.where(compared & (np.abs(near - centre) > FAR_SIDE * circle.turn), np.nan, near)
        return levels

    def first_wrap(self, history: Array, readings: Array, declared: Declared, start: int) -> tuple[int, int] | None:
        """The first point from `start` on at which a channel turns out to be an angle, and that channel."""
        changes = np.abs(np.diff(readings, axis=0, prepend=np.nan))
        is_turn = ((changes > 5) & (changes < 6.3)) | ((changes > 300) & (changes <= 360))
        is_turn &= np.abs(readings) <= np.where(changes < 6.3, 6.3, 360)
        is_turn[:start] = False
        for point, channel in np.argwhere(is_turn).tolist():
            if channel in self.angles or declared.kinds[channel]:
                continue
            if find_circle(np.concatenate([history[:, channel], readings[start - 1 : point + 1, channel]])):
                return point, channel
        return None

    def remapped(self, places: Array) -> "Coding":
        kinds = tuple(self.kinds[old] if old >= 0 else Kind.LEVEL for old in places)
        return Coding(kinds, {new: self.angles[old] for new, old in enumerate(places.tolist()) if old in self.angles})


def _angle(readings: Array, earlier: Angle | None, low: float, high: float) -> Angle:
    circle = circle_around(readings) if np.isnan(low) else Circle(float(low), float(high - low))
    if earlier and np.isnan(low) and earlier.circle.turn >= circle.turn and earlier.circle.start <= circle.start:
        circle = earlier.circle
    centre = circle.mean(readings)
    if earlier and earlier.circle == circle:
        shift = abs(circle.around(np.array(centre), earlier.centre) - earlier.centre)
        if shift < MAX_CENTRE_SHIFT * circle.turn or not len(readings):
            return earlier
    return Angle(circle, centre)
