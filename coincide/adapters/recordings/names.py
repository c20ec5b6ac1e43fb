"""Finds a column, channel or stream by the name that a person would type."""

import re
from collections.abc import Callable, Collection, Sequence

HEADER_ROW_JOINER = " / "

_UNIT = re.compile(r"\s*(\[[^\]]*\]|\([^)]*\))")


def sensor_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text.strip().lstrip("/"))[:128] or "_"


def unused(name: str, taken: Collection[str]) -> str:
    """With a number after it, if it is taken."""
    return unused(f"{name}_{len(taken) + 1}", taken) if name in taken else name


def without_unit(name: str) -> str:
    return _UNIT.sub("", name)


def unit_of(name: str) -> str:
    """What stands in the name's last brackets, unless it is an index or a note."""
    unit = ["", *_UNIT.findall(name)][-1][1:-1].strip()
    return "" if unit.isdigit() or ":" in unit else unit


def loose(name: str) -> str:
    """The name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def natural_order(name: str) -> list[object]:
    """frame2 comes before frame10, and 1.25 before 1.5."""
    return [float(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]


def closest_matches(wanted: str, names: Sequence[str]) -> tuple[int, list[int]]:
    """How loose a reading it took, from 0 for the exact name, and the indices of the names that fit it."""
    key = loose(wanted)
    readings: list[Callable[[str], bool]] = [
        lambda name: name == wanted,
        lambda name: loose(name) == key,
        lambda name: loose(without_unit(name)) == key,
        lambda name: key in map(loose, re.split("[/:]", without_unit(name))),
        lambda name: name.endswith(f" [{wanted}]"),  # a row of names like A and V passes for units
    ]
    for looseness, fits in enumerate(readings):
        found = [index for index, name in enumerate(names) if fits(name)]
        if found:
            return looseness, found
    return len(readings), []


def channels_named(wanted: str, channels: Sequence[str]) -> list[int]:
    """The channels in a group of nested fields, or at a number or range of numbers that count from 1."""
    fields = [index for index, name in enumerate(channels) if name.startswith(f"{wanted}.")]
    if fields:
        return fields
    numbers = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", wanted)
    if numbers:
        first = int(numbers[1])
        last = int(numbers[2] or numbers[1])
        return list(range(first - 1, last)) if first >= 1 and last <= len(channels) else []
    return []
