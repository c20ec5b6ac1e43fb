"""A recording's sensors, played in fixed slices of the driver's time.

Slices end at multiples of their length, whatever the files hold later and however they are cut into blocks. So a
replay repeats itself exactly, and cutting off its future changes nothing that came before.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from coincide.adapters.recordings.pacing import Paced, paced
from coincide.adapters.recordings.source import Source
from coincide.adapters.recordings.stream import BLOCK_BYTES
from coincide.config import RigConfig
from coincide.fusion.alignment.state import TimelineState
from coincide.fusion.values import NS_PER_S, Array, Block, Reception, Stamps, to_ns

SLICE_NS = NS_PER_S // 5

Result = TypeVar("Result")


class Slice(NamedTuple):
    now_ns: int
    blocks: dict[str, Block]


class Receiver(Protocol):
    """What a recording needs of a timeline."""

    deadline_ns: int | None
    reception: dict[str, Reception]

    def push(self, sensor: str, block: Block, now_ns: int) -> None: ...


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
        return Recording(self.config, self.sources | {name: changed}, self.paths)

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
        offsets_ns = {name: self.offset_ns(name) for name in self.sources}
        blocks = {name: source.blocks(stamps_only) for name, source in self.sources.items()}
        cursors = {name: _Cursor(stream) for name, stream in paced(blocks, offsets_ns).items()}
        played, total = 0, sum(source.length for source in self.sources.values())
        while waiting := {name: cursor.next_ns for name, cursor in cursors.items() if cursor.next_ns is not None}:
            now_ns = _end_of_slice(min(waiting.values()), slice_ns)
            arrived = {name: cursors[name].take(now_ns) for name, next_ns in waiting.items() if next_ns <= now_ns}
            played += sum(len(block.t_ns) for block in arrived.values())
            self.progress = min(played / total, 1.0) if total else None
            yield Slice(now_ns, arrived)

    def drive(
        self, timeline: Receiver, step: Callable[[int], Result], *, stamps_only: bool = False
    ) -> Iterator[Result]:
        """Pushes each slice into the timeline, then yields what `step` makes of it. Deadlines get their steps too."""
        now_ns = None
        for end_ns, blocks in self.slices(stamps_only=stamps_only):
            # Pauses that double keep a timeline that always has a deadline from crawling through years of silence.
            pause_ns = SLICE_NS
            while now_ns is not None and (deadline_ns := timeline.deadline_ns) is not None:
                now_ns = max(_end_of_slice(deadline_ns, SLICE_NS), now_ns + pause_ns)
                if now_ns >= end_ns:
                    break
                yield step(now_ns)
                pause_ns *= 2
            now_ns = end_ns
            for name, block in blocks.items():
                timeline.push(name, block, now_ns)
            yield step(now_ns)


def _end_of_slice(t_ns: int, slice_ns: int) -> int:
    return -(-t_ns // slice_ns) * slice_ns


class _Cursor:
    """How far one sensor has been played."""

    def __init__(self, stream: Iterator[Paced]) -> None:
        self._stream = stream
        self._head = next(stream, None)
        self._start = 0

    @property
    def next_ns(self) -> int | None:
        return int(self._head.arrival_ns[self._start]) if self._head else None

    def take(self, now_ns: int) -> Block:
        """The samples of one shape that have arrived by then, up to a limit in bytes."""
        stamps: list[Stamps] = []
        data: list[Array] = []
        size = 0
        while self._head and self._head.arrival_ns[self._start] <= now_ns and size < 4 * BLOCK_BYTES:
            arrival_ns, block = self._head
            if data and block.data.shape[1:] != data[0].shape[1:]:
                break
            end = int(arrival_ns.searchsorted(now_ns, "right"))
            stamps.append(block.t_ns[self._start : end])
            data.append(block.data[self._start : end])
            size += stamps[-1].nbytes + data[-1].nbytes
            self._head, self._start = (self._head, end) if end < len(arrival_ns) else (next(self._stream, None), 0)
        return Block(np.concatenate(stamps), np.concatenate(data))
