"""Holds scored tuples back until the alarm has had time to object to them."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from coincide.fusion import runs
from coincide.fusion.values import Tuples


@dataclass
class _Held:
    tuples: Tuples
    blamed: frozenset[str] = frozenset()


class Quarantine:
    def __init__(self, limit_bytes: int) -> None:
        self._held: deque[_Held] = deque()
        self._limit_bytes = limit_bytes
        self._size_bytes = 0

    @property
    def span_ns(self) -> int:
        return sum(runs.span_ns(held.tuples) for held in self._held)

    @property
    def is_full(self) -> bool:
        return self._size_bytes > self._limit_bytes

    def add(self, tuples: Tuples) -> None:
        self._held.append(_Held(tuples))
        self._size_bytes += runs.size_bytes(tuples)

    def blame(self, sensors: frozenset[str], since_ns: int) -> None:
        """Marks those sensors' readings from then on as not to be learned from."""
        for held in self._since(since_ns):
            held.blamed |= sensors

    def clear(self) -> None:
        self._held.clear()
        self._size_bytes = 0

    def release(self, hold_ns: int) -> list[tuple[Tuples, frozenset[str]]]:
        """All but the last `hold_ns`, or more if memory is short, in runs with who is blamed in each."""
        if not self._held:
            return []
        newest_ns = self._held[-1].tuples.t_ns.item(-1)
        staying = sum(1 for _ in self._since(newest_ns - hold_ns + 1))
        leaving = []
        while len(self._held) > staying or self._size_bytes > self._limit_bytes // 2:
            leaving.append(self._held.popleft())
            self._size_bytes -= runs.size_bytes(leaving[-1].tuples)
        groups = groupby(leaving, lambda held: (held.tuples.segment, held.blamed))
        return [(runs.join([held.tuples for held in group]), blamed) for (_, blamed), group in groups]

    def unseen(self) -> Tuples | None:
        """What is still held and not blamed."""
        return runs.join([runs.without(held.tuples, held.blamed) for held in self._held]) if self._held else None

    def _since(self, t_ns: int) -> Iterator[_Held]:
        """Newest first, within the latest segment."""
        for held in reversed(self._held):
            if held.tuples.segment != self._held[-1].tuples.segment or held.tuples.t_ns[-1] < t_ns:
                return
            yield held
