"""The sensors that files make by themselves: one of each stream, or of each channel."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from coincide.adapters.recordings.names import HEADER_ROW_JOINER, sensor_name, unused, without_unit
from coincide.adapters.recordings.parts import named_streams
from coincide.adapters.recordings.source import Part
from coincide.adapters.recordings.stream import Stream
from coincide.config import SensorConfig
from coincide.config.load import Draft


def whole_streams(streams: Sequence[Stream], draft: Draft) -> dict[str, Part]:
    """The sensors that the files make by themselves."""
    found: dict[str, Part] = {}
    for outer, stream in named_streams(streams).items():
        for name, part in groups_of(outer, stream, draft.for_sensor(outer)):
            name = channel_name(name) if part.channels else name
            found[unused(name, found)] = part
    return found


def groups_of(name: str, stream: Stream, settings: SensorConfig) -> list[tuple[str, Part]]:
    """The whole stream; or, where channels have stamps of their own, each group under its first channel's name."""
    groups = stream.signals(settings) if stream.signals and stream.channels else []
    return [(stream.channels[x[0]], Part(stream, x)) for x in groups] if len(groups) > 1 else [(name, Part(stream))]


def channel_name(channel: str) -> str:
    return sensor_name(without_unit(re.sub(r"\[(\d+)]", r"_\1", channel)).replace(HEADER_ROW_JOINER, "_"))


def _signals(part: Part, settings: SensorConfig) -> tuple[int, ...]:
    stream = part.stream
    every = sum(stream.signals(settings), ()) if stream.signals else tuple(range(len(stream.channels)))
    return part.channels or every


def without(part: Part, taken: Sequence[Part], settings: SensorConfig) -> Part | None:
    """What is left of a part when other sensors have taken theirs."""
    others = [other.channels for other in taken if other.stream is part.stream]
    if not others:
        return part
    left = tuple(index for index in _signals(part, settings) if not any(index in other for other in others))
    return Part(part.stream, left) if left and all(others) else None


def each_channel(wholes: Mapping[str, Part | None], draft: Draft) -> dict[str, Part | None]:
    """Every channel under its own name; with its stream's before it if names clash, or if it only has a number."""
    found: list[tuple[str, str, Part]] = []
    for outer, whole in wholes.items():
        if whole and whole.stream.channels:
            stream = whole.stream
            for index in _signals(whole, draft.for_sensor(outer)):
                found.append((outer, channel_name(stream.channels[index]), Part(stream, (index,))))
        elif whole:
            found.append(("", outer, whole))
    counts = Counter(name for _, name, _ in found)
    named: dict[str, Part | None] = {}
    for outer, name, part in found:
        if outer and (counts[name] > 1 or name.isdigit()):
            name = sensor_name(f"{outer if len(wholes) > 1 else 'channel'}_{name}")
        named[unused(name, named)] = part
    return named
