"""What a decoded message holds: its stamp and its numeric fields."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from coincide.fusion.values import NS_PER_S

MAX_DEPTH = 8


def stamp_ns(message: Any) -> int | None:
    """From a ROS header, or from the `timestamp` of a Foxglove message."""
    stamp = (
        getattr(message.header, "stamp", None) if hasattr(message, "header") else getattr(message, "timestamp", None)
    )
    if stamp is None or not hasattr(stamp, "sec"):
        return None
    return stamp.sec * NS_PER_S + getattr(stamp, "nanosec", getattr(stamp, "nsec", 0))


def numeric_fields(message: Any, depth: int = 0) -> Iterator[str]:
    """Dotted paths to numbers and arrays of numbers. Lists of messages, whose members change, are left out."""
    for name in getattr(message, "__dataclass_fields__", None) or getattr(message, "__dict__", ()):
        value = getattr(message, name)
        is_constant = name.isupper() and hasattr(type(message), name)
        if name == "header" or name.startswith("__") or is_constant or (name == "timestamp" and hasattr(value, "sec")):
            continue
        if isinstance(value, int | float | np.ndarray | list):
            if np.size(value) and np.asarray(value).dtype.kind in "biuf":
                yield name
        elif depth < MAX_DEPTH:
            yield from (f"{name}.{inner}" for inner in numeric_fields(value, depth + 1))
