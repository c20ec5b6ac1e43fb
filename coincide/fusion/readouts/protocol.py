"""The read-out seam: what the core asks of anything that adds columns to the rows."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from coincide.fusion.events import Event
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples


class Embedded(NamedTuple):
    """A run of tuples, and what the served model makes of it."""

    tuples: Tuples
    estimates: Array
    """Each sensor's own, (sensors, n, dims), with sensors sorted by name. NaN where one is absent or has no tower."""
    z: Array


class Conditions(NamedTuple):
    """What the core knew when it judged a run."""

    time_scale: TimeScale
    faulty: frozenset[str]
    """The sensors that the alarm holds against: all of them, if it can single out none."""
    learning: bool
    """False while the rig is frozen or idle."""


class ReadOut(Protocol):
    """Each run of tuples is shown to `columns` and later to `observe`, in order of time."""

    def columns(self, run: Embedded) -> dict[str, Array]:
        """A value for each row, by column, as in `similarity.calm`. Rows wait for this, so it fits nothing."""

    def observe(self, run: Embedded, conditions: Conditions) -> list[Event]:
        """Learns from rows that have been sent. Successive runs may have been joined."""

    def follow(self, embed: Callable[[Tuples], Embedded], space: str) -> None:
        """Told of each model that is served. Estimates are comparable with earlier ones while `space` is the same."""
