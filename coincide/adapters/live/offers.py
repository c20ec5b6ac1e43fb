"""What a server offers, and the settings that would read it."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from coincide.adapters import moments
from coincide.adapters.wire import arrays
from coincide.adapters.wire.limits import MAX_AXES, Rejected, quoted
from coincide.adapters.wire.stamps import unix_unit
from coincide.fusion.values import Tree

MAX_OFFERS = 4096

_TIME_NAME = re.compile(r"(t|ts|time|timestamp|stamp|datetime|date)(_?(s|ms|us|ns))?", re.IGNORECASE)
_NOT_TAGS = ("seq", "dtype", "shape", "block_rate_hz")


class Offer(NamedTuple):
    name: str
    """For its sensor, as the server spells it."""
    settings: Tree
    about: str
    """For a person: its type, rate, units or latest value."""
    is_usable: bool = True
    """Whether to make a sensor of it unasked."""


def offer_of_value(name: str, settings: Tree, value: object, remark: str = "") -> Offer:
    """Text is more often a status or a serial number than a class, so it is left to the user."""
    about = f"{quoted(value)} {remark}".strip()
    if arrays.is_text(value):
        return Offer(name, settings | {"role": "label"}, about, is_usable=False)
    return Offer(name, settings, about, _is_numeric(value))


def offers_of_message(name: str, settings: Tree, header: Any, *, each: bool) -> list[Offer]:
    """One offer with all of a message's numbers, or one for each of its fields."""
    if not isinstance(header, dict) or b"nd" in header:
        header = {"": header}
    fields = dict(_leaves(header))
    time_path = next((path for path in fields if _TIME_NAME.fullmatch(path.rpartition(".")[2])), None)
    clock = _clock(time_path, fields.pop(time_path)) if time_path else {}
    settings = clock | settings
    numbers = {path: value for path, value in fields.items() if _is_numeric(value)}
    if not numbers:
        path, value = next(iter(fields.items()), ("", header))
        return [offer_of_value(name, settings | _choosing([path]), value)]
    if not each:
        return [Offer(name, settings | _choosing(list(numbers)), quoted(numbers.get("", numbers)))]
    tags = []
    for path, value in numbers.items():
        tag = name if path in ("", "data") else path
        chosen = settings | _choosing([path])
        shape = arrays.from_value(value).shape
        if len(shape) == 1 and not (time_path and isinstance(header.get(time_path), list)):
            tags += [Offer(f"{tag}_{at}", chosen | {"channels": [at]}, "") for at in range(min(*shape, MAX_OFFERS))]
        else:
            tags.append(Offer(tag, chosen, quoted(value)))
    return tags[:MAX_OFFERS]


def _choosing(paths: list[str]) -> Tree:
    return {} if paths == [""] else {"value_fields": paths}


def _leaves(node: dict[Any, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        here = path + (key.decode(errors="replace") if isinstance(key, bytes) else str(key))
        if isinstance(value, dict) and not _is_numeric(value) and path.count(".") < MAX_AXES:
            yield from _leaves(value, f"{here}.")
        elif here not in _NOT_TAGS:
            yield here, value


def _is_numeric(value: object) -> bool:
    try:
        return bool(arrays.from_value(value).size)
    except Rejected:
        return False


def _clock(path: str, time: Any) -> Tree:
    """How to read that stamp. One whose unit or zone would be a guess is not used."""
    time = time[0] if isinstance(time, list) and time else time
    if isinstance(time, str):
        written = moments.read(time)
        is_clear = written and len(written.days) == 1 and written.offset_ns is not None
        return {"time_field": path} if is_clear else {"time_source": "arrival"}
    named = _TIME_NAME.fullmatch(path.rpartition(".")[2])
    unit = named[3].lower() if named and "_" in named[0] else None
    if type(time) in (int, float) and abs(time) < math.inf:
        unit = unit or unix_unit(time) or ("s" if path == "t" else None)
    if unit is None:
        return {"time_source": "arrival"}
    return {"time_field": path} | ({} if unit == "s" else {"time_unit": unit})
