"""A recording's sensors, played in slices of the driver's time."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from coincide.adapters.recordings.pacing import Paced, Pacing, paced
from coincide.adapters.recordings.source import Source
from coincide.adapters.recordings.stream import BLOCK_BYTES
from coincide.config import RigConfig
from coincide.fusion.alignment import playback
from coincide.fusion.alignment.playback import SLICE_NS, Playback, Result, end_of_slice, slice_length_ns
from coincide.fusion.alignment.state import TimelineState
from coincide.fusion.values import Array, Block, Reception, Stamps, to_ns

__all__ = ["SLICE_NS", "Receiver", "Recording", "Result", "Slice"]


class Slice(NamedTuple):
    now_ns: int
    blocks: dict[str, Block]


class Receiver(playback.Receiver, Protocol):
    """What a recording needs of a timeline."""

    reception: dict[str, Reception]

    def end_segment(self) -> None: ...


class Recording:
    """Sensors that were recorded together, and their config."""

    def __init__(self, config: RigConfig, sources: Mapping[str, Source], paths: Iterable[Path] = ()) -> None:
        self.config = config
        self.paths = tuple(paths)
        self.sources = dict(sorted(sources.items()))
        self.progress: float | None = None
        """The share that has been played, where that is known."""
        self.timeline_state: TimelineState | None = None
        """What the live timeline knew when the recording began."""

    @classmethod
    def of(cls, config: RigConfig, blocks: Mapping[str, Block]) -> Self:
        """A recording of samples that are in memory."""

        def source(block: Block) -> Source:
            return Source(lambda _stamps_only: iter([block]), len(block.t_ns))

        return cls(config, {name: source(block) for name, block in blocks.items()})

    def transformed(self, name: str, transform: Callable[[Iterator[Block]], Iterator[Block]]) -> "Recording":
        """The same recording, with one sensor's blocks passed through a function."""
        source = self.sources[name]
        changed = replace(source, read=lambda stamps_only: transform(source.blocks(stamps_only)))
        recording = Recording(self.config, self.sources | {name: changed}, self.paths)
        recording.timeline_state = self.timeline_state
        return recording

    def offset_ns(self, name: str) -> int:
        """The sensor's fixed offset; 0 if it is to be found."""
        offset_s = self.config.sensors[name].offset_s
        return 0 if isinstance(offset_s, str) else to_ns(offset_s)

    def start_ns(self) -> int:
        """The earliest of the sensors' first stamps, offsets applied."""
        firsts = {name: next(source.blocks(stamps_only=True), None) for name, source in self.sources.items()}
        return min((int(block.t_ns[0]) + self.offset_ns(name) for name, block in firsts.items() if block), default=0)

    def slices(self, slice_ns: int = SLICE_NS, *, stamps_only: bool = False) -> Iterator[Slice]:
        """What arrives in each slice, at the slice's end. Empty slices are left out, and a huge one comes in parts."""
        yield from self._slices(self._paced(stamps_only), slice_ns)

    def drive(
        self, timeline: Receiver, step: Callable[[int], Result], *, stamps_only: bool = False
    ) -> Iterator[Result]:
        """Pushes each slice into the timeline, then yields what `step` makes of it. Deadlines get their steps too."""
        pacing = self._paced(stamps_only)
        slice_ns = slice_length_ns(len(pacing.streams), pacing.period_ns, stamps_only=stamps_only)
        player = Playback(timeline, step, slice_ns)
        for end_ns, blocks in self._slices(pacing, slice_ns):
            yield from player.play(end_ns, blocks)

    def _paced(self, stamps_only: bool) -> Pacing:
        blocks = {name: source.blocks(stamps_only) for name, source in self.sources.items()}
        regular = {name for name, sensor in self.config.inputs.items() if not sensor.hold}
        return paced(blocks, {name: self.offset_ns(name) for name in self.sources}, regular)

    def _slices(self, pacing: Pacing, slice_ns: int) -> Iterator[Slice]:
        cursors = {name: _Cursor(stream) for name, stream in pacing.streams.items()}
        waiting = sorted((cursor.next_ns, name) for name, cursor in cursors.items() if cursor.next_ns is not None)
        played, total = 0, sum(source.length for source in self.sources.values())
        while waiting:
            now_ns, names = end_of_slice(waiting[0][0], slice_ns), []
            while waiting and waiting[0][0] <= now_ns:
                names.append(heapq.heappop(waiting)[1])
            arrived = {name: cursors[name].take(now_ns) for name in sorted(names)}
            for name, block in arrived.items():
                played += len(block.t_ns)
                if (next_ns := cursors[name].next_ns) is not None:
                    heapq.heappush(waiting, (next_ns, name))
            self.progress = min(played / total, 1.0) if total else None
            yield Slice(now_ns, arrived)


class _Cursor:
    """How far one sensor has been played."""

    def __init__(self, stream: Iterator[Paced]) -> None:
        self._stream = stream
        self._head = next(stream, None)
        self._start = 0

    @property
    def next_ns(self) -> int | None:
        return self._head.arrival_ns.item(self._start) if self._head else None

    def take(self, now_ns: int) -> Block:
        """The samples of one shape that have arrived by then, up to a limit in bytes."""
        stamps: list[Stamps] = []
        data: list[Array] = []
        size = 0
        while self._head and self._head.arrival_ns.item(self._start) <= now_ns and size < 4 * BLOCK_BYTES:
            arrival_ns, block = self._head
            if data and block.data.shape[1:] != data[0].shape[1:]:
                break
            end = int(arrival_ns.searchsorted(now_ns, "right"))
            stamps.append(block.t_ns[self._start : end])
            data.append(block.data[self._start : end])
            size += stamps[-1].nbytes + data[-1].nbytes
            self._head, self._start = (self._head, end) if end < len(arrival_ns) else (next(self._stream, None), 0)
        return Block(np.concatenate(stamps), np.concatenate(data))
