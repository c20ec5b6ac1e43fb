"""What an operator is told of the model."""

from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.towers.messages import Refusal, Retrained


def new_space(t_ns: int, space: str, *, is_first: bool = False) -> Event:
    first = "The first model is trained, and rows begin."
    later = "The coordinates are new: refit whatever consumes z."
    return Event(t_ns, EventKind.SPACE, value=space, message=first if is_first else later)


def refused(t_ns: int, refusal: Refusal | None) -> Event:
    message = f"A candidate was not served: {refusal}. Check that the sensors vary, or lower learning.rate."
    return Event(t_ns, EventKind.REFUSED, value=str(refusal), message=message)


def retrained(t_ns: int, reply: Retrained, *, is_new_space: bool = False) -> Event:
    sensor = reply.sensor
    auc = round(reply.auc, 3)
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


def changed(t_ns: int, change: RigChange, *, frozen: bool) -> list[Event]:
    """For each sensor that joins or leaves a rig that has learned, or goes on with a new name or other readings."""
    until = "while learning is frozen" if frozen else "until a new one is learned"
    kept = change.by_sensor({key: key for key in change.old.sensors})
    events = []
    for name, sensor in change.new.active.items():
        before = change.old.active.get(name)
        was = change.old.sensors[kept[name]].name if name in kept else None
        if was not in (None, name):
            message = f"{name} goes on with all that was learned of {was}."
        elif before is None and was:
            message = f"{name} is back, and goes on with all that was learned of it."
        elif before is None:
            message = f"{name} is new. If it is a renamed sensor, give its old name as `was` to keep what was learned."
        elif before.number == sensor.number or before.spec is None:
            continue
        elif name not in change.new.towers:
            message = f"The readings of {name} mean something else now, so its relation to the others is learned anew."
        elif sensor.spec not in (None, before.spec):
            message = f"The tower of {name} cannot read it now, so z leaves it out {until}."
        elif name in change.towers:
            message = f"The readings of {name} have changed, so its tower goes on without the earlier ones."
        else:
            message = f"The readings of {name} mean something else now, so z leaves its tower out {until}."
        events.append(Event(t_ns, EventKind.SETTINGS, name, message=message))
    for name in change.old.active:
        if name not in change.new.active and change.sensors.get(name) not in change.new.active:
            events.append(Event(t_ns, EventKind.SETTINGS, name, message=f"{name} has left. The others go on."))
    return events


def outdated(t_ns: int, tower: str) -> Event:
    message = f"{tower} has other tower settings, so its tower serves until a new one is learned."
    return Event(t_ns, EventKind.SETTINGS, tower, message=message)
