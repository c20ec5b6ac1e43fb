"""coincide's own recordings, which hold arrival times. They play with the live run's very pushes and steps."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from coincide.adapters.capture.reader import Capture
from coincide.adapters.recordings.recording import Recording, SegmentReceiver
from coincide.adapters.recordings.source import Source
from coincide.adapters.recordings.stream import Notes
from coincide.config import RigConfig
from coincide.fusion.alignment.playback import Result
from coincide.fusion.alignment.slices import SLICE_NS, Slice
from coincide.fusion.values import Block


class CapturedRecording(Recording):
    """Once transformed, it is paced by its stamps like any other recording."""

    def __init__(self, config: RigConfig, capture: Capture, paths: Iterable[Path]) -> None:
        self._capture = capture
        self._notes = Notes()
        sources = {name: Source(partial(self._read, name), 0, self._notes) for name in config.sensors}
        super().__init__(config, sources, paths)
        self.timeline_state = capture.timeline_state

    def slices(self, slice_ns: int = SLICE_NS, *, stamps_only: bool = False) -> Iterator[Slice]:
        """Each block at the moment when it arrived."""
        for now_ns, blocks in self._drains():
            yield from (Slice(now_ns, {name: block}) for name, block in blocks)

    def drive(
        self, timeline: SegmentReceiver, step: Callable[[int], Result], *, stamps_only: bool = False
    ) -> Iterator[Result]:
        for now_ns, blocks in self._drains(timeline):
            for name, block in blocks:
                timeline.push(name, block, now_ns)
            yield step(now_ns)

    def _read(self, sensor: str, _stamps_only: bool) -> Iterator[Block]:
        return (block for _, blocks in self._drains() for name, block in blocks if name == sensor)

    def _drains(self, timeline: SegmentReceiver | None = None) -> Iterator[tuple[int, list[tuple[str, Block]]]]:
        yield from self._capture.blocks(self.config, timeline.reception if timeline else None)
        if self._capture.notes:
            self._notes.remarks["damage"] = "; ".join(self._capture.notes)
