"""Finds a column, channel or stream by the name that a person would type."""

import re
from collections.abc import Callable, Collection, Sequence
from enum import IntEnum
from itertools import chain, count

HEADER_ROW_JOINER = " / "

_UNIT = re.compile(r"\s*(\[[^\]]*\]|\([^)]*\))")


class Fit(IntEnum):
    """How closely a name fits what was typed, the closest first."""

    EXACT = 0
    LOOSE = 1
    WITHOUT_UNIT = 2
    ONE_LEVEL = 3
    """One level of a path, or one row of a header."""
    AS_UNIT = 4
    """A row of names like A and V passes for units."""
    NONE = 5


def sensor_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text.strip().lstrip("/"))[:128] or "_"


def unused(name: str, taken: Collection[str]) -> str:
    """With a number after it, if it is taken."""
    candidates = chain([name], (f"{name[:120]}_{number}" for number in count(len(taken) + 1)))
    return next(candidate for candidate in candidates if candidate not in taken)


def without_unit(name: str) -> str:
    return _UNIT.sub("", name)


def unit_of(name: str) -> str:
    """What stands in the name's last brackets, unless it is an index or a note."""
    brackets = _UNIT.findall(name)
    unit = brackets[-1][1:-1].strip() if brackets else ""
    return "" if unit.isdigit() or ":" in unit else unit


def loose(name: str) -> str:
    """The name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def natural_order(name: str) -> list[object]:
    """frame2 comes before frame10, and 1.25 before 1.5."""
    return [float(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]


def closest_matches(wanted: str, names: Sequence[str]) -> tuple[Fit, list[int]]:
    """The closest fit that any of the names has, and the indices of those that have it."""
    key = loose(wanted)
    tests: dict[Fit, Callable[[str], bool]] = {
        Fit.EXACT: lambda name: name == wanted,
        Fit.LOOSE: lambda name: loose(name) == key,
        Fit.WITHOUT_UNIT: lambda name: loose(without_unit(name)) == key,
        Fit.ONE_LEVEL: lambda name: key in map(loose, re.split("[/:]", without_unit(name))),
        Fit.AS_UNIT: lambda name: name.endswith(f" [{wanted}]"),
    }
    for fit, fits in tests.items():
        found = [index for index, name in enumerate(names) if fits(name)]
        if found:
            return fit, found
    return Fit.NONE, []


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
