"""Episodes, put together from the events that open and close them. The events hold all that is known of each."""

from collections.abc import Iterable

from msgspec import Struct

from coincide.fusion.events import Event, EventKind

_OPENERS = {EventKind.AGREES: EventKind.DISAGREES, EventKind.USUAL: EventKind.NOVEL}


class Episode(Struct, kw_only=True):
    """A stretch of time in which the alarm was raised, or the rig was unlike itself."""

    kind: str
    """`disagrees` or `novel`."""
    sensor: str | None
    channel: int | None
    symptom: str | None
    size: float | None
    """The error in the sensor's units, or the novelty."""
    start_ns: int
    end_ns: int | None = None
    """These two are the best estimates for the fault itself. It has no end if it was never seen to be over."""
    raised_ns: int
    cleared_ns: int | None = None
    """These two are the alarm's."""
    message: str

    @property
    def has_lapsed(self) -> bool:
        """Whether the alarm is over, though nothing showed that the fault is."""
        return self.cleared_ns is not None and self.end_ns is None

    @property
    def outcome(self) -> str:
        return "raised" if self.cleared_ns is None else "lapsed" if self.has_lapsed else "ended"


class Episodes:
    """Follows a stream of events."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str | None], Episode] = {}
        self._lapsed: dict[tuple[str, str | None], Episode] = {}

    def hear(self, event: Event) -> list[Episode]:
        """The episodes that the event has opened or changed. A changed one is the object given before."""
        if event.kind == EventKind.ACCEPTED:
            return self._end_lapsed((EventKind.DISAGREES, event.sensor), event.t_ns)
        kind = _OPENERS.get(event.kind, event.kind)
        key = kind, event.sensor if kind == EventKind.DISAGREES else None
        if event.kind in _OPENERS:
            return self._close(key, event)
        if kind not in _OPENERS.values() or key in self._open:
            return []
        # The rig's episode goes on as a sensor's once that sensor is singled out.
        handed_on = self._close((kind, None), event) if key[1] and (kind, None) in self._open else []
        self._open[key] = Episode(
            kind=kind.value,
            sensor=event.sensor,
            channel=event.channel,
            symptom=event.symptom,
            size=None if isinstance(event.value, str) else event.value,
            start_ns=event.t_ns if event.since_ns is None else event.since_ns,
            raised_ns=event.t_ns,
            message=event.message or "",
        )
        return [*handed_on, self._open[key]]

    def _end_lapsed(self, key: tuple[str, str | None], end_ns: int) -> list[Episode]:
        episode = self._lapsed.pop(key, None)
        if not episode:
            return []
        episode.end_ns = end_ns
        return [episode]

    def _close(self, key: tuple[str, str | None], event: Event) -> list[Episode]:
        episode = self._open.pop(key, None) or self._lapsed.pop(key, None)
        if not episode:
            return []
        episode.cleared_ns = episode.cleared_ns or event.t_ns
        episode.end_ns = event.until_ns if event.kind == EventKind.AGREES else event.t_ns
        if episode.end_ns is None:
            self._lapsed[key] = episode
        return [episode]


def episodes_of(events: Iterable[Event]) -> list[Episode]:
    """In the order in which they were raised."""
    follower = Episodes()
    return list({id(episode): episode for event in events for episode in follower.hear(event)}.values())
