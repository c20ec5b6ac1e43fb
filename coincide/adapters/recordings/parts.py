"""Finds the streams and channels that a sensor's `parts` name."""

from collections import Counter
from collections.abc import Sequence

from coincide.adapters.recordings.names import Fit, channels_named, closest_matches, sensor_name, unused
from coincide.adapters.recordings.source import Part
from coincide.adapters.recordings.stream import Stream
from coincide.config import SensorConfig
from coincide.config.text import suggestion
from coincide.errors import UserError


def named_streams(streams: Sequence[Stream]) -> dict[str, Stream]:
    """Each stream under its own name; with its file's or folder's before it, or a number after it, if names clash."""
    named: dict[str, Stream] = {}
    files = Counter(name for name, _ in {(sensor_name(stream.name), stream.path) for stream in streams})
    for stream in (stream for stream in streams if stream.length):
        name = sensor_name(stream.name)
        if files[name] > 1:
            place = stream.path.resolve().parent.name if stream.name == stream.path.stem else stream.path.stem
            name = sensor_name(f"{place}_{name}")
        named[unused(name, named)] = stream
    return named


def parts_named(name: str, settings: SensorConfig, streams: Sequence[Stream]) -> list[Part]:
    if not streams:
        raise UserError(f"Sensor {name} has no recording. Name a file, or set sensors.{name}.file.")
    if not settings.parts and settings.file and len(streams) == 1:
        return [Part(streams[0])]
    parts: list[Part] = []
    for wanted in settings.parts or (name,):
        part = _find(wanted, streams, name)
        if parts and parts[-1].stream is part.stream and parts[-1].channels and part.channels:
            part = Part(part.stream, parts.pop().channels + part.channels)
        parts.append(part)
    return parts


def _find(wanted: str, streams: Sequence[Stream], sensor: str) -> Part:
    """A part is a stream, a channel, or `STREAM:CHANNEL`."""
    found = _candidates(wanted, streams)
    if not found and ":" in wanted:
        outer, _, inner = wanted.rpartition(":")
        within = [stream for stream in streams if outer in (stream.path.name, stream.path.stem)]
        within = within or [part.stream for part in _candidates(outer, streams) if not part.channels]
        streams, wanted = (within, inner) if within else (streams, outer)
        found = _candidates(wanted, within)
    if len(found) == 1:
        return found[0]
    if found:
        each = [f"{s.name}:{channels[0] + 1}" if channels else f"{s.path.name}:{s.name}" for s, channels in found]
        raise UserError(f"Sensor {sensor}: {wanted!r} fits {len(found)} parts. Write one of: {', '.join(each)}.")
    files = ", ".join(dict.fromkeys(str(stream.path) for stream in streams))
    known = [stream.name for stream in streams if len(streams) > 1 or not stream.channels]
    known += [
        channel for stream in streams for channel in stream.channels if not channel.isdigit() or len(streams) == 1
    ]
    raise UserError(
        f"Sensor {sensor}: there is no stream or column {wanted!r} in {files}. {suggestion(wanted, known)} "
        f"Choose with --sensor {sensor}=PART; `coincide inspect` lists the parts."
    )


def _candidates(wanted: str, streams: Sequence[Stream]) -> list[Part]:
    """The parts that fit best. A stream wins over a channel that fits no better."""
    stream_fit, indices = closest_matches(wanted, [stream.name for stream in streams])
    channels = [(stream, index) for stream in streams for index in range(len(stream.channels))]
    channel_fit, places = closest_matches(wanted, [stream.channels[index] for stream, index in channels])
    if indices and stream_fit <= channel_fit:
        return [Part(streams[index]) for index in indices]
    if len(places) > 1 and channel_fit in (Fit.EXACT, Fit.ONE_LEVEL) and places[-1] - places[0] == len(places) - 1:
        stream = channels[places[0]][0]
        if channels[places[-1]][0] is stream:  # a name that spans or repeats over neighbouring columns
            return [Part(stream, tuple(channels[place][1] for place in places))]
    if places:
        return [Part(channels[place][0], (channels[place][1],)) for place in places]
    by_name = named_streams(streams)
    if wanted in by_name:
        return [Part(by_name[wanted])]
    groups = [(stream, channels_named(wanted, stream.channels)) for stream in streams]
    return [Part(stream, tuple(group)) for stream, group in groups if group]
