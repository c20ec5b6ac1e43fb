"""The replay buffer: contiguous chunks of tuples, within a limit in bytes.

Chunks are evicted whole. The newest, up to a quarter of the limit, are never touched. Of the rest, the one that leaves
the smallest hole in history goes first, so what remains is spread evenly over all the time that has passed.
"""

import heapq
from collections.abc import Collection, Mapping
from itertools import pairwise

import numpy as np

from coincide.fusion import runs
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Tuples

MAX_CHUNKS = 4096
"""Every cost that grows with the age of the buffer stops growing here."""

_MIN_CHUNKS = 16  # in a full buffer
_MAX_TUPLES_PER_LEAST_LAG = 256  # denser tuples repeat each other, and training could not use them all


class ReplayBuffer:
    def __init__(self, limit_bytes: int, chunks: Mapping[int, Tuples] | None = None) -> None:
        self.limit_bytes = limit_bytes
        self.chunks = dict(chunks or {})
        """By a number that rises with time. Only the last one still grows."""
        self._sizes = {number: runs.size_bytes(chunk) for number, chunk in self.chunks.items()}

    @property
    def size_bytes(self) -> int:
        return sum(self._sizes.values())

    def stride(self, tuples: Tuples, time_scale: TimeScale) -> int:
        """Keep one tuple in this many, so that a chunk can outlast the greatest lag and many chunks fit."""
        # Thinning saves nothing on overlapping windows, so only single samples count.
        single = sum(batch.samples[:1].nbytes for batch in tuples.sensors.values() if not batch.spec.points)
        chunk_bytes = single * time_scale.chunk_ns / tuples.period_ns
        per_least_lag = time_scale.least_ns / tuples.period_ns
        for_room = min(chunk_bytes * _MIN_CHUNKS / self.limit_bytes, per_least_lag / 2)
        return max(1, round(for_room), int(per_least_lag / _MAX_TUPLES_PER_LEAST_LAG))

    def add(self, tuples: Tuples, time_scale: TimeScale) -> int:
        """Stores them at the end of the last chunk or in a new one, and returns its number."""
        number = next(reversed(self.chunks), 0)
        if number and self._continues(number, tuples, time_scale):
            tuples = runs.join([self.chunks[number], tuples])
        else:
            number += 1
        self.chunks[number] = tuples
        self._sizes[number] = runs.size_bytes(tuples)
        return number

    def _continues(self, number: int, tuples: Tuples, time_scale: TimeScale) -> bool:
        chunk = self.chunks[number]
        return (
            runs.joinable(chunk, tuples)
            and 0 < tuples.t_ns[0] - chunk.t_ns[-1] < time_scale.greatest_ns
            and runs.span_ns(chunk) < time_scale.chunk_ns
            and self._sizes[number] < self.limit_bytes // 4
        )

    def evict(self) -> list[int]:
        """Comes back within the limit, and returns the numbers of the chunks that went."""
        evicted = self._surplus(self.limit_bytes)
        for number in evicted:
            del self.chunks[number], self._sizes[number]
        return evicted

    def sample(self, limit_bytes: int) -> dict[int, Tuples]:
        """The chunks that a smaller buffer would have kept."""
        left_out = set(self._surplus(limit_bytes))
        return {number: chunk for number, chunk in self.chunks.items() if number not in left_out}

    def _surplus(self, limit_bytes: int) -> list[int]:
        least_bytes = self.limit_bytes // MAX_CHUNKS
        return surplus({number: max(size, least_bytes) for number, size in self._sizes.items()}, limit_bytes)

    def without(self, sensors: Collection[str]) -> "ReplayBuffer":
        """The same history less those sensors, and less the chunks in which no pair is then left."""
        chunks = {number: runs.without(chunk, sensors) for number, chunk in self.chunks.items()}
        return ReplayBuffer(self.limit_bytes, {n: chunk for n, chunk in chunks.items() if len(chunk.sensors) > 1})


def surplus(sizes: Mapping[int, int], limit: int) -> list[int]:
    """Which chunks must go, given their sizes by number, for the rest to fit the limit."""
    numbers = list(sizes)
    excess = sum(sizes.values()) - limit
    if excess <= 0:
        return []
    size_of_newest = np.cumsum(list(sizes.values())[::-1])
    newest = max(1, int(size_of_newest.searchsorted(limit // 4, "right")))
    before = dict(zip(numbers[1:], numbers, strict=False))
    after = dict(pairwise(numbers))
    holes = [(after[number] - before[number], number) for number in numbers[1:-newest]]
    heapq.heapify(holes)
    gone = []
    while excess > 0 and holes:
        hole, number = heapq.heappop(holes)
        if hole < after[number] - before[number]:  # a neighbour has gone since
            heapq.heappush(holes, (after[number] - before[number], number))
            continue
        before[after[number]] = before[number]
        after[before[number]] = after[number]
        gone.append(number)
        excess -= sizes[number]
    # The oldest chunk and the newest go only if nothing else is left.
    for number in dict.fromkeys([numbers[0], *numbers[-newest:]]):
        if excess > 0:
            gone.append(number)
            excess -= sizes[number]
    return gone
