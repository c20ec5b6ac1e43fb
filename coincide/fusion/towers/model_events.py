"""What an operator is told of the model."""

from coincide.fusion.events import Event, EventKind
from coincide.fusion.towers.compatibility import Edits
from coincide.fusion.towers.messages import Refusal, Retrained


def new_space(t_ns: int, space: str, *, is_first: bool = False) -> Event:
    first, later = "The first model is trained, and rows begin.", "The coordinates are new: refit whatever consumes z."
    return Event(t_ns, EventKind.SPACE, value=space, message=first if is_first else later)


def refused(t_ns: int, refusal: Refusal | None) -> Event:
    message = f"A candidate was not served: {refusal}. Check that the sensors vary, or lower learning.rate."
    return Event(t_ns, EventKind.REFUSED, value=str(refusal), message=message)


def retrained(t_ns: int, reply: Retrained, *, is_new_space: bool = False) -> Event:
    sensor, auc = reply.sensor, round(reply.auc, 3)
    if not reply.proposal:
        message = f"No challenger restored agreement (best pair AUC {auc}). The model stays; check the sensors."
        return Event(t_ns, EventKind.NOT_RELEARNED, value=auc, message=message)
    what = f"The tower of {sensor} was" if sensor else "All towers were"
    message = f"{what} relearned, with pair AUC {auc} on unseen data."
    if sensor and is_new_space:
        message += " Relearning another sensor also restored agreement, so which one changed is unknown."
    return Event(t_ns, EventKind.RELEARNED, sensor, auc, message=message)


def rolled_back(t_ns: int, version: int) -> Event:
    return Event(t_ns, EventKind.ROLLBACK, value=version, message=f"The weights of version {version} are served again.")


def dropped(t_ns: int, *, by_command: bool) -> Event:
    cause = "" if by_command else "No sensor now sends what its tower can read. "
    message = f"{cause}The model and its history were dropped. Rows resume with the first new model."
    return Event(t_ns, EventKind.RESET, message=message)


def unreadable(t_ns: int, sensor: str, *, frozen: bool) -> Event:
    until = "while learning is frozen" if frozen else "until a new one is learned"
    message = f"The tower of {sensor} cannot read it now, so z leaves it out {until}."
    return Event(t_ns, EventKind.SETTINGS, sensor, message=message)


def edited(t_ns: int, edits: Edits, outdated: frozenset[str]) -> list[Event]:
    consequences = (
        (edits.rewired, "has other channels, so its tower is dropped and must be learned anew"),
        (edits.refiltered, "has other filters, so its tower goes on learning without the earlier readings"),
        (outdated, "has other tower settings, so its tower serves until a new one is learned"),
    )
    return [
        Event(t_ns, EventKind.SETTINGS, sensor, message=f"{sensor} {what}.")
        for sensors, what in consequences
        for sensor in sorted(sensors)
    ]
