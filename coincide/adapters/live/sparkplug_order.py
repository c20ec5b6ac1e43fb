"""Puts the messages of one Sparkplug B edge node back in the order of their `seq`. No sockets or clocks here.

A cluster of brokers may deliver them out of order. So, as the specification says, a message that comes early starts a
reorder timeout, and those before it count as lost only if that runs out.
"""

from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

from coincide.adapters.wire.limits import Rejected
from coincide.fusion.values import NS_PER_S

SEQ_COUNT = 256
REORDER_TIMEOUT_NS = 2 * NS_PER_S
MAX_WAITING = SEQ_COUNT // 2
"""With more, a number from the next round could be taken for a missing one."""

Item = TypeVar("Item")


class SequenceGap(NamedTuple):
    lost: int
    may_hide_birth: bool
    """It includes the number 0, which a node's birth has."""


class Reorderer(Generic[Item]):
    """For one session of the node."""

    def __init__(self) -> None:
        self._next: int | None = None
        self._waiting: dict[int, tuple[Item, int]] = {}
        """By number, each with the time at which it came."""
        self._digests: dict[int, int] = {}
        self._given_up: set[int] = set()

    def add(self, seq: int, digest: int, item: Item, now_ns: int) -> None:
        """`digest` tells a message that is sent again from one with the same number in the next round."""
        if self._next is None:
            self._next = seq
        if seq != self._next and self._digests.get(seq) == digest:
            raise Rejected("a Sparkplug message was sent again", "old")
        if seq in self._given_up and (self._next - seq) % SEQ_COUNT < MAX_WAITING and seq != self._next:
            self._given_up.remove(seq)
            raise Rejected("a Sparkplug message came after it had been counted as lost", "old")
        self._digests[seq] = digest
        self._waiting[seq] = item, now_ns

    def due(self, now_ns: int) -> Iterator[Item | SequenceGap]:
        """What is next in turn, and each gap that has been waited for long enough."""
        while self._waiting and self._next is not None:
            if self._next in self._waiting:
                item, _ = self._waiting.pop(self._next)
                self._given_up.discard(self._next)
                self._next = (self._next + 1) % SEQ_COUNT
                yield item
                continue
            waited_ns = now_ns - min(since_ns for _, since_ns in self._waiting.values())
            if waited_ns < REORDER_TIMEOUT_NS and len(self._waiting) < MAX_WAITING:
                return
            count = min((seq - self._next) % SEQ_COUNT for seq in self._waiting)
            missing = {(self._next + step) % SEQ_COUNT for step in range(count)}
            self._given_up |= missing
            self._next = (self._next + count) % SEQ_COUNT
            yield SequenceGap(count, 0 in missing)

    def waiting(self) -> list[Item]:
        return [item for item, _ in self._waiting.values()]
