"""Joints go by name. A JointState may list them in any order, and several nodes may each publish some on one topic."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from coincide.adapters.recordings.ros.messages import numeric_fields

MAX_JOINTS = 1024
MAX_CHANNELS = 8 * MAX_JOINTS
"""A topic with more makes its names up as it goes."""


def names_in(message: Any) -> Sequence[str] | None:
    """None for a message that is not about named joints."""
    names = getattr(message, "joint_names", getattr(message, "name", None))
    return names[:MAX_JOINTS] if isinstance(names, list) and all(isinstance(name, str) for name in names) else None


def readings_in(message: Any) -> dict[str, float]:
    """Under names like `position.elbow`, for each array that has a value for every joint."""
    names = names_in(message) or ()
    arrays = {field: attrgetter(field)(message) for field in numeric_fields(message)}
    by_joint = {field: values for field, values in arrays.items() if np.shape(values) == (len(names),)}
    return {f"{field}.{name}": x for field, values in by_joint.items() for name, x in zip(names, values, strict=True)}


def channels_of(messages: Iterable[Any]) -> list[str]:
    """All that any of them has, those of one field together. It stops reading at `MAX_CHANNELS`."""
    channels: dict[str, float] = {}
    for message in messages:
        channels |= readings_in(message)
        if len(channels) >= MAX_CHANNELS:
            break
    fields = list(dict.fromkeys(channel.rpartition(".")[0] for channel in channels))
    return sorted(channels, key=lambda channel: fields.index(channel.rpartition(".")[0]))
