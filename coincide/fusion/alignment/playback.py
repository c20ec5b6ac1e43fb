"""Drives a timeline with samples that are already at hand, as a live driver would have.

Time moves in slices that end at multiples of their length. So a replay repeats itself exactly, however its input is
cut into blocks, and cutting off its future changes nothing that came before.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, Protocol, TypeVar

from coincide.fusion.values import NS_PER_S, Block

SLICE_NS = NS_PER_S // 5

STAMPS_ONLY_SLICE_NS = 2 * NS_PER_S
"""Nothing is learned from stamps alone, so slices need only be no longer than a sensor takes to go stale."""

MANY_SENSORS, SENSORS_PER_ROW, MOST_ROWS = 64, 8, 64

Result = TypeVar("Result")


class Receiver(Protocol):
    """What playback needs of a timeline."""

    @property
    def deadline_ns(self) -> int | None: ...

    def push(self, sensor: str, block: Block, now_ns: int) -> None: ...


class Playback(Generic[Result]):
    def __init__(self, timeline: Receiver, step: Callable[[int], Result], slice_ns: int = SLICE_NS) -> None:
        self._timeline, self._step, self._slice_ns = timeline, step, slice_ns
        self._now_ns: int | None = None

    def play(self, end_ns: int, blocks: Mapping[str, Block]) -> Iterator[Result]:
        """Steps at each deadline before `end_ns`, then pushes the blocks and steps once more."""
        # Pauses that double keep a timeline that always has a deadline from crawling through years of silence.
        now_ns, pause_ns = self._now_ns, self._slice_ns
        while now_ns is not None and (deadline_ns := self._timeline.deadline_ns) is not None:
            now_ns = max(end_of_slice(deadline_ns, self._slice_ns), now_ns + pause_ns)
            if now_ns >= end_ns:
                break
            yield self._step(now_ns)
            pause_ns *= 2
        self._now_ns = end_ns
        for name, block in blocks.items():
            self._timeline.push(name, block, end_ns)
        yield self._step(end_ns)


def slice_length_ns(sensors: int, period_ns: int, *, stamps_only: bool) -> int:
    """A step costs by the sensor, so among many a slice spans several rows: one for every few sensors."""
    rows = min(sensors // SENSORS_PER_ROW, MOST_ROWS) if sensors > MANY_SENSORS else 0
    return end_of_slice(max(rows * period_ns, STAMPS_ONLY_SLICE_NS if stamps_only else SLICE_NS))


def end_of_slice(t_ns: int, slice_ns: int = SLICE_NS) -> int:
    return -(-t_ns // slice_ns) * slice_ns
