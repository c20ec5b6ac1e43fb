"""One sensor's samples, drawn from one or more streams."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coincide.adapters import moments
from coincide.adapters.recordings.formats import blaming
from coincide.adapters.recordings.names import unit_of
from coincide.adapters.recordings.stream import Notes, Request, Stream, counted_stamps
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array, Block


@dataclass(frozen=True)
class Source:
    """A sensor in a recording. It can be read any number of times."""

    read: Callable[[bool], Iterator[Block]]
    length: int
    """The number of samples, or an estimate."""
    notes: Notes = field(default_factory=Notes)
    """Of the latest reading."""
    path: Path | None = None
    """The file that holds it, or its first part."""

    @property
    def channels(self) -> tuple[str, ...]:
        """Names for a sample's values, once it has been read. A field that is an array has one name for all."""
        return self.notes.channels

    @property
    def units(self) -> tuple[str, ...]:
        """One for each of `channels`, and empty where the file gives none."""
        return self.notes.units or tuple(map(unit_of, self.channels))

    def blocks(self, stamps_only: bool = False) -> Iterator[Block]:
        """In file order, and none empty. With `stamps_only`, the data are placeholders or text."""
        return (block for block in self.read(stamps_only) if len(block.t_ns))


class Part(NamedTuple):
    stream: Stream
    channels: tuple[int, ...] = ()
    """Empty for the whole stream."""

    @property
    def names(self) -> tuple[str, ...]:
        stream = self.stream
        return tuple(stream.channels[index] for index in self.channels) or stream.channels or (stream.name,)

    @property
    def units(self) -> tuple[str, ...]:
        units = self.stream.units
        return (tuple(units[index] for index in self.channels) or units) if units else tuple(map(unit_of, self.names))


def source_of(name: str, parts: Sequence[Part], settings: SensorConfig) -> Source:
    channels, units = zip(*(pair for part in parts for pair in zip(part.names, part.units, strict=True)), strict=True)
    notes = Notes(channels=channels, units=units if any(part.stream.units for part in parts) else ())

    def read(stamps_only: bool) -> Iterator[Block]:
        notes.skipped.clear()
        readers = [_read(part, Request(settings, notes, part.channels, stamps_only)) for part in parts]
        return readers[0] if len(parts) == 1 else _side_by_side(name, parts, readers)

    return Source(read, parts[0].stream.length, notes, parts[0].stream.path)


def _read(part: Part, request: Request) -> Iterator[Block]:
    stream = part.stream
    settings = request.settings
    count = 0
    with blaming(stream.path):
        for block in stream.read(request):
            if settings.time_source == "counter" and settings.rate_hz and not stream.counts_rows:
                request.notes.remarks["time"] = f"the sample number, at {settings.rate_hz:g} Hz"
                block = block._replace(t_ns=counted_stamps(count, len(block.t_ns), settings.rate_hz))
            if not len(block.t_ns):
                continue
            is_text = block.data.dtype.kind not in "biufc"
            if is_text and settings.known_at_last:
                block = block._replace(data=_with_seconds(block.data, settings))
            elif is_text and not (request.stamps_only or settings.role == "label" or request.notes.has_limits):
                raise UserError(
                    f"{stream.path}: {stream.name} holds text, like {str(block.data.flat[0])[:40]!r}, which can be "
                    "aligned and inspected but not learned from. Choose numbers with --sensor NAME=PART. If the text "
                    "names classes, give its sensor role = label."
                )
            count += len(block.t_ns)
            # One channel is a number, as its live sender would send it.
            yield block._replace(data=block.data[:, 0]) if block.data.shape[1:] == (1,) else block


def _with_seconds(cells: Array, settings: SensorConfig) -> Array:
    """The dates in the last column, as Unix time. The core reads no dates."""
    rows = cells.reshape(len(cells), -1).tolist()
    for row in rows:
        if moments.read(row[-1]) and not row[-1].replace(".", "", 1).isdigit():
            row[-1] = str(moments.stamp_of(row[-1], settings.time_zone, settings.date_order) / NS_PER_S)
    return np.array(rows)


def _side_by_side(name: str, parts: Sequence[Part], readers: list[Iterator[Block]]) -> Iterator[Block]:
    """Joins streams that have the same stamps, however each is cut into blocks."""
    heads = [next(reader, None) for reader in readers]
    while blocks := [head for head in heads if head is not None]:
        count = min(len(block.t_ns) for block in blocks)
        t_ns = blocks[0].t_ns[:count]
        if len(blocks) < len(parts) or any((block.t_ns[:count] != t_ns).any() for block in blocks):
            names = ", ".join(part.stream.name for part in parts)
            raise UserError(f"Sensor {name}: {names} are not sampled at the same times. Make each its own sensor.")
        yield Block(t_ns, np.hstack([block.data[:count].reshape(count, -1) for block in blocks]))
        heads = [
            Block(block.t_ns[count:], block.data[count:]) if count < len(block.t_ns) else next(reader, None)
            for block, reader in zip(blocks, readers, strict=True)
        ]
