"""Drives a timeline with samples that are already at hand, as a live driver would have."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, Protocol, TypeVar

from coincide.fusion.alignment.slices import SLICE_NS, Paced, Slice, end_of_slice, slices
from coincide.fusion.values import NS_PER_S, Block

STAMPS_ONLY_SLICE_NS = 2 * NS_PER_S
"""Nothing is learned from stamps alone, so slices need only be no longer than a sensor takes to go stale."""

MANY_SENSORS = 64
SENSORS_PER_ROW = 8
MAX_SLICE_ROWS = 64

Result = TypeVar("Result")


class Receiver(Protocol):
    """What playback needs of a timeline."""

    @property
    def deadline_ns(self) -> int | None: ...

    def push(self, sensor: str, block: Block, now_ns: int) -> None: ...

    def steady_period_ns(self, stamps_ns: Mapping[str, int]) -> int: ...


class Playback(Generic[Result]):
    def __init__(self, timeline: Receiver, step: Callable[[int], Result], slice_ns: int = SLICE_NS) -> None:
        self._timeline = timeline
        self._step = step
        self._slice_ns = slice_ns
        self.now_ns: int | None = None
        self.samples = 0
        """How many have been played."""

    def play_all(self, streams: Mapping[str, Iterator[Paced]]) -> Iterator[Result]:
        for arrivals, is_steady in slices(streams, self._slice_ns, self._timeline.steady_period_ns):
            yield from self.play(arrivals, is_steady=is_steady)

    def play(self, arrivals: Slice, *, is_steady: bool = False) -> Iterator[Result]:
        """Steps at each deadline before the slice's end, then pushes its blocks and steps once more."""
        if not is_steady:
            yield from self._wait_until(arrivals.now_ns)
        self.now_ns = arrivals.now_ns
        for name, block in arrivals.blocks.items():
            self._timeline.push(name, block, arrivals.now_ns)
            self.samples += len(block.t_ns)
        yield self._step(arrivals.now_ns)

    def _wait_until(self, end_ns: int) -> Iterator[Result]:
        """Pauses that double keep a timeline that always has a deadline from crawling through years of silence."""
        now_ns = self.now_ns
        pause_ns = self._slice_ns
        while now_ns is not None and self._timeline.deadline_ns is not None:
            now_ns = max(end_of_slice(self._timeline.deadline_ns, self._slice_ns), now_ns + pause_ns)
            if now_ns >= end_ns:
                return
            yield self._step(now_ns)
            pause_ns *= 2


def slice_length_ns(sensors: int, period_ns: int, *, stamps_only: bool) -> int:
    """A step costs by the sensor, so among many a slice spans several rows: one for every few sensors."""
    rows = min(sensors // SENSORS_PER_ROW, MAX_SLICE_ROWS) if sensors > MANY_SENSORS else 0
    return end_of_slice(max(rows * period_ns, STAMPS_ONLY_SLICE_NS if stamps_only else SLICE_NS))
