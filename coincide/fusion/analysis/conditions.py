"""What the Analyzer tells each of its parts with the frames. It is all that one part ever learns of another."""

from typing import NamedTuple

from coincide.fusion.time_scale import TimeScale


class Conditions(NamedTuple):
    time_scale: TimeScale
    faulty: frozenset[str] = frozenset()
    """The sensors that the alarm holds against: all of them, if it can single out none."""
    learning: bool = True
    """False while the rig is frozen or idle."""
    is_alarmed: bool = False
    """Whether the towers hold anything against anyone."""
    towers_share: bool = False
    """Whether the towers of some pair are proven to share something."""
