"""A recording's sensors, played in slices of the driver's time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self

from coincide.adapters.recordings.pacing import Pacing, paced
from coincide.adapters.recordings.source import Source
from coincide.adapters.recordings.stream import Notes
from coincide.config import RigConfig
from coincide.fusion.alignment import playback
from coincide.fusion.alignment.playback import Playback, Result, slice_length_ns
from coincide.fusion.alignment.slices import SLICE_NS, Slice, slices
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import Block, Reception, to_ns


class SegmentReceiver(playback.Receiver, Protocol):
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

    @property
    def first_notes(self) -> Notes:
        """Of the first input, in whose file's zone times are shown."""
        return self.sources[min(self.config.inputs)].notes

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
        samples = 0
        for arrivals, _ in slices(self._paced(stamps_only).streams, slice_ns):
            samples += sum(len(block.t_ns) for block in arrivals.blocks.values())
            self._note_progress(samples)
            yield arrivals

    def drive(
        self, timeline: SegmentReceiver, step: Callable[[int], Result], *, stamps_only: bool = False
    ) -> Iterator[Result]:
        """Pushes each slice into the timeline, then yields what `step` makes of it. Deadlines get their steps too."""
        pacing = self._paced(stamps_only)
        slice_ns = slice_length_ns(len(pacing.streams), pacing.period_ns, stamps_only=stamps_only)
        player = Playback(timeline, step, slice_ns)
        for result in player.play_all(pacing.streams):
            self._note_progress(player.samples)
            yield result

    def _paced(self, stamps_only: bool) -> Pacing:
        blocks = {name: source.blocks(stamps_only) for name, source in self.sources.items()}
        regular = {name for name, sensor in self.config.inputs.items() if not sensor.hold}
        return paced(blocks, {name: self.offset_ns(name) for name in self.sources}, regular)

    def _note_progress(self, samples: int) -> None:
        total = sum(source.length for source in self.sources.values())
        self.progress = min(samples / total, 1.0) if total else None
