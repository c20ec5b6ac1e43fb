"""What the alarm holds against whom, as far as the rows depend on it, and a record of that through a recording.

A second pass over a recording must leave out what the first one reported, and nothing else. Its own alarm knows only
the last model, so it would raise other episodes, which nobody is told of and which the read-outs were not taught by.
"""

from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.withheld import NOTHING, Channel, Withheld
from coincide.fusion.values import Tuples


class Blame(NamedTuple):
    """It goes by names and not by columns, so it still holds after a sensor has joined."""

    accused: frozenset[str] = frozenset()
    """The sensors that have an open episode."""
    changed: frozenset[str] = frozenset()
    """Those that have been off for long, or were never seen to come back."""
    named: frozenset[str] = frozenset()
    """The sensors and towers that are kept out of `z`."""
    faulty: Mapping[str, int] = {}
    """Those that are kept out of the variables and the read-outs, and since when."""
    traced: Mapping[Channel, int] = {}
    """The channels to which faults have been traced, and since when."""
    doubted: Mapping[str, int] = {}
    """Those that are read though they may be off, each with the start of its open episode, or 0."""

    def kept_from_features(self, schema: Schema) -> Withheld:
        """Nothing, if fewer than two sensors would be left to share anything."""
        withheld = Withheld.of(schema, self.faulty, self.traced)
        return withheld if len(schema.active) - len(withheld.sensors) > 1 else NOTHING

    def kept_from_read_outs(self, schema: Schema) -> Withheld:
        """A new tower takes a sensor's bias in, but a read-out still goes by what the channel used to mean."""
        still_off = {name: since_ns for (name, _), since_ns in self.traced.items() if name in self.accused}
        return Withheld.of(schema, {**still_off, **self.faulty}, self.traced)


class BlameRecord:
    """It grows by an entry each time that an episode opens, changes or closes."""

    def __init__(self) -> None:
        self._starts: list[tuple[int, int]] = []
        """The segment and the stamp of the first tuple under each of the changes."""
        self._blames = [Blame()]
        """What held before the first change, and after each."""

    def note(self, coming: Tuples, blame: Blame) -> None:
        """That holds from the first of the coming tuples on."""
        if blame != self._blames[-1]:
            self._starts.append((coming.segment, coming.t_ns.item(0)))
            self._blames.append(blame)

    def recall(self, coming: Tuples) -> tuple[Blame, int]:
        """What held at the first of the coming tuples, and for how many of them."""
        changes = bisect_right(self._starts, (coming.segment, coming.t_ns.item(0)))
        count = len(coming.t_ns)
        if changes < len(self._starts):
            segment, t_ns = self._starts[changes]
            if segment == coming.segment:
                count = int(coming.t_ns.searchsorted(t_ns))
        return self._blames[changes], count
