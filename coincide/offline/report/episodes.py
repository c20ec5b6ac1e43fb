"""The stretches of a replay in which the alarm was raised, or the rig was unlike itself."""

from collections.abc import Iterable

from msgspec import Struct

from coincide.fusion.events import EventKind
from coincide.fusion.values import NS_PER_S, Tree

_ENDS: dict[str, str] = {EventKind.AGREES: EventKind.DISAGREES, EventKind.USUAL: EventKind.NOVEL}


class Episode(Struct):
    kind: str
    message: str
    start_s: float
    stop_s: float | None = None
    """None if it lasted to the end."""


def episodes(events: Iterable[Tree]) -> list[Episode]:
    found: list[Episode] = []
    running: dict[tuple[str, str | None], Episode] = {}
    for event in events:
        kind, time_s = _ENDS.get(event["kind"]) or event["kind"], event["t_ns"] / NS_PER_S
        key = kind, event.get("sensor") if kind == EventKind.DISAGREES else None
        if event["kind"] in _ENDS:
            if episode := running.pop(key, None):
                episode.stop_s = time_s
        elif kind in _ENDS.values() and key not in running:
            running[key] = Episode(kind, event["message"], time_s)
            found.append(running[key])
    return found
