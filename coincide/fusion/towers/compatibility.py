"""What an edit of the config means for a model that was learned before it."""

from collections.abc import Mapping
from typing import NamedTuple

from coincide.config import RigConfig
from coincide.config.timing import FrontEndSettings
from coincide.errors import UserError
from coincide.fusion.alignment.state import StreamState
from coincide.fusion.towers.state import Signature


class Edits(NamedTuple):
    """Sensors whose readings have changed, though their shape may not have. A new shape shows by itself."""

    rewired: frozenset[str]
    """Other channels are chosen, so nothing that was learned or kept of the sensor holds."""
    refiltered: frozenset[str]
    """The tower can follow, if it no longer learns from the earlier readings."""


def signature_of(config: RigConfig) -> Signature:
    keys = set(FrontEndSettings.model_fields)
    sensors = {name: sensor.model_dump(mode="json", include=keys) for name, sensor in config.inputs.items()}
    return Signature(config.learning.dims, sensors)


def edits_between(old: Signature, new: Signature, streams: Mapping[str, StreamState]) -> Edits:
    rewired, refiltered = set(), set()
    for name in old.sensors.keys() & new.sensors.keys():
        was, now, shape = old.sensors[name], new.sensors[name], streams.get(name, StreamState()).shape
        every_channel = list(range(shape[-1])) if shape else None
        if (was["channels"] or every_channel) != (now["channels"] or every_channel):
            rewired.add(name)
        elif any(was[key] != now[key] for key in ("band_hz", "notch_hz")):
            refiltered.add(name)
    return Edits(frozenset(rewired), frozenset(refiltered))


def require_same_rig(old: Signature, new: Signature) -> None:
    """Raises UserError where carrying on would throw a whole model away, most likely by mistake."""
    if old.dims != new.dims:
        misfit = f"learning.dims is {new.dims}, but was {old.dims}"
    elif old.sensors.keys().isdisjoint(new.sensors):
        misfit = f"its sensors were {', '.join(old.sensors)}, and none of them is left"
    else:
        return
    remedy = "Restore those settings, or start afresh: with another state_dir, or without --model."
    raise UserError(f"The checkpoint does not fit this config: {misfit}. {remedy}")
