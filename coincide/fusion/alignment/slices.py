"""Cuts samples that are already at hand into the slices of time in which they would have arrived.

A slice ends at a multiple of its length. So a replay repeats itself exactly, however its input is cut into blocks, and
cutting off its future changes nothing that came before. A step of the timeline costs by the sensor, so the rows of a
slow table share one slice for as long as they are *steady*: complete and on time, so that none could be waited for.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from coincide.fusion.values import NS_PER_S, Array, Block, Stamps

SLICE_NS = NS_PER_S // 5
MAX_SLICE_BYTES = 1 << 24
"""Of one sensor. A larger slice comes in parts."""
MAX_STEADY_ROWS = 128

SteadyPeriod = Callable[[Mapping[str, int]], int]
"""Given the stamps of the next row by sensor: the rig's period if that row is steady, or else 0."""


class Paced(NamedTuple):
    arrival_ns: Stamps
    block: Block


class Slice(NamedTuple):
    now_ns: int
    blocks: dict[str, Block]


def slices(
    streams: Mapping[str, Iterator[Paced]], slice_ns: int, steady_period: SteadyPeriod = lambda _: 0
) -> Iterator[tuple[Slice, bool]]:
    """What arrives in each slice that is not empty, at the slice's end, and whether it is one of steady rows."""
    cursors = {name: _Cursor(stream) for name, stream in streams.items()}
    waiting = sorted((cursor.next_ns, name) for name, cursor in cursors.items() if cursor.next_ns is not None)
    while waiting:
        now_ns = end_of_slice(waiting[0][0], slice_ns)
        due = {}
        while waiting and waiting[0][0] <= now_ns:
            name = heapq.heappop(waiting)[1]
            due[name] = cursors[name]
        period_ns = steady_period({name: cursor.next_stamp_ns for name, cursor in due.items()})
        rows = 0
        if period_ns >= slice_ns:
            others_ns = waiting[0][0] - slice_ns if waiting else None
            # The last steady row gets a slice of its own, so that the timeline meets what follows as it would have.
            rows = min(cursor.steady_rows(period_ns, others_ns) for cursor in due.values()) - 1
        if rows > 1:
            now_ns = end_of_slice(max(cursor.arrival_ns(rows - 1) for cursor in due.values()), slice_ns)
        blocks = {name: due[name].take(now_ns) for name in sorted(due)}
        for name, cursor in due.items():
            if cursor.next_ns is not None:
                heapq.heappush(waiting, (cursor.next_ns, name))
        yield Slice(now_ns, blocks), rows > 1


def end_of_slice(t_ns: int, slice_ns: int = SLICE_NS) -> int:
    return -(-t_ns // slice_ns) * slice_ns


class _Cursor:
    """How far one sensor has been played."""

    def __init__(self, stream: Iterator[Paced]) -> None:
        self._stream = stream
        self._head = next(stream, None)
        self._start = 0

    @property
    def next_ns(self) -> int | None:
        return self._head.arrival_ns.item(self._start) if self._head else None

    @property
    def next_stamp_ns(self) -> int:
        assert self._head
        return self._head.block.t_ns.item(self._start)

    def arrival_ns(self, ahead: int) -> int:
        assert self._head
        return self._head.arrival_ns.item(self._start + ahead)

    def steady_rows(self, period_ns: int, before_ns: int | None) -> int:
        """How many of the next samples lie exactly a period apart, and arrive before that time."""
        assert self._head
        rows = slice(self._start, self._start + MAX_STEADY_ROWS)
        arrival_ns = self._head.arrival_ns[rows]
        t_ns = self._head.block.t_ns[rows]
        steps_ns = period_ns * np.arange(len(t_ns))
        is_steady = (arrival_ns - steps_ns == arrival_ns[0]) & (t_ns - steps_ns == t_ns[0])
        count = len(t_ns) if is_steady.all() else int(is_steady.argmin())
        return count if before_ns is None else min(count, int(arrival_ns.searchsorted(before_ns)))

    def take(self, now_ns: int) -> Block:
        """The samples of one shape that have arrived by then, up to a limit in bytes."""
        stamps: list[Stamps] = []
        data: list[Array] = []
        size = 0
        while self._head and self._head.arrival_ns.item(self._start) <= now_ns and size < MAX_SLICE_BYTES:
            arrival_ns, block = self._head
            if data and block.data.shape[1:] != data[0].shape[1:]:
                break
            end = int(arrival_ns.searchsorted(now_ns, "right"))
            stamps.append(block.t_ns[self._start : end])
            data.append(block.data[self._start : end])
            size += stamps[-1].nbytes + data[-1].nbytes
            self._start = end
            if end == len(arrival_ns):
                self._head = next(self._stream, None)
                self._start = 0
        return Block(np.concatenate(stamps), np.concatenate(data))
