"""What the journal holds. A field is a column of the same name.

`t_ns`, and an episode's own times, are the sensors' time. `seen_ns` is this machine's, since theirs stands still in an
outage and need not be a date at all.
"""

from msgspec import Struct

from coincide.fusion.analysis.faults.episodes import Episode
from coincide.fusion.events import EventKind
from coincide.fusion.values import Term

RIG = ""
"""Stands for the sensor of an alarm that is against no one sensor."""


class AnnunciatorState(Term):
    """The states of an alarm in ISA-18.2."""

    UNACKNOWLEDGED = "unacknowledged", "It is raised, and nobody has acknowledged it."
    ACKNOWLEDGED = "acknowledged", "It is raised, and somebody has acknowledged it."
    RETURNED = "returned-unacknowledged", "It has cleared before anybody acknowledged it."
    SHELVED = "shelved", "It is raised, but somebody has set it aside for a while, so no notice is sent."
    LAPSED_UNACKNOWLEDGED = "lapsed-unacknowledged", "It has lapsed before anybody acknowledged it."
    LAPSED = "lapsed", "It is no longer raised, but nothing showed that its fault is over."
    NORMAL = "normal", "It has cleared, and needs nothing more."


def subject_of(episode: Episode) -> str:
    """What is shelved along with it. Novelty is the whole rig's, whichever sensor shows it most."""
    return (episode.sensor or RIG) if episode.kind == EventKind.DISAGREES else RIG


class EpisodeRecord(Episode, kw_only=True):
    id: int
    seen_ns: int
    unit: str = ""
    """That of its size."""
    is_acknowledged: bool = False
    told: tuple[int, ...] = ()
    """The places in `notify.url` that have been sent a notice of it."""

    @property
    def subject(self) -> str:
        return subject_of(self)

    def state(self, shelves: "dict[str, Shelf]", now_ns: int) -> AnnunciatorState:
        if self.has_lapsed:
            return AnnunciatorState.LAPSED if self.is_acknowledged else AnnunciatorState.LAPSED_UNACKNOWLEDGED
        if self.cleared_ns is not None:
            return AnnunciatorState.NORMAL if self.is_acknowledged else AnnunciatorState.RETURNED
        if self.subject in shelves and shelves[self.subject].until_ns > now_ns:
            return AnnunciatorState.SHELVED
        return AnnunciatorState.ACKNOWLEDGED if self.is_acknowledged else AnnunciatorState.UNACKNOWLEDGED


class Shelf(Struct, frozen=True):
    subject: str
    """A sensor, or `RIG`."""
    until_ns: int
    """By this machine's clock."""


class EventRecord(Struct, frozen=True, kw_only=True):
    t_ns: int
    seen_ns: int
    kind: str
    sensor: str | None = None
    channel: int | None = None
    value: str | float | None = None
    message: str | None = None


class Action(Struct, frozen=True, kw_only=True):
    """A command that an operator gave, and that was carried out."""

    t_ns: int
    seen_ns: int
    who: str
    command: str
    sensor: str | None = None
    episode: int | None = None
    text: str = ""
    """What was done, or the comment."""


class ValueRecord(Struct, frozen=True, kw_only=True):
    """A value of a reference or label was entered or removed. Nothing is ever overwritten."""

    serial: int
    """Rises with each change. A checkpoint notes the latest that it has taken in."""
    name: str
    t_ns: int | None
    """None if all its values were removed."""
    words: list[str] | None
    """The value as it would be typed, channel by channel. None if it was removed."""
    seen_ns: int
    is_withdrawn: bool = False
    """Whether it was removed because it turned out to be interpolated, and not by an operator."""

    @property
    def value(self) -> str:
        return ",".join(self.words or ())


class HeldValue(ValueRecord, frozen=True, kw_only=True):
    """One that the read-outs were found to hold. It is written only if the journal has none with its stamp."""


Record = EpisodeRecord | Shelf | EventRecord | Action | ValueRecord
