"""Fair queuing of the MQTT messages that have been read, but that the daemon cannot take yet.

Each topic or Sparkplug node has a lane. The lanes are served in turn, each in its own order, and only while the inbox
has room for their sensors. They share one limit, so a burst may use all that the quiet topics leave. At that limit the
largest lane loses its oldest messages, and they are counted.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from coincide.adapters.live.inbox import MAX_DEPTH, OVERHEAD_BYTES, Inbox
from coincide.adapters.wire.limits import Rejected
from coincide.config.memory import MIB

MAX_WAITING_BYTES = 32 * MIB
"""For all lanes together. That is over 100,000 short messages."""
MAX_BURST_S = 5.0
"""A lane that is busy for longer has a flood. It then keeps only `MAX_DEPTH` messages, so that they are not stale."""
MESSAGES_A_TURN = 32
"""Of each lane. The connections are read between turns, and short turns leave most of the time to that."""
SHED_FRACTION = 1 / 32
"""So much of a lane goes at once, because a notice for each message would be a flood of its own."""
RETRY_S = 0.002
_OVERLOAD = "more arrives on this topic than the daemon can take. Send fewer messages"


@dataclass(eq=False, slots=True)
class Lane:
    sensors: Sequence[str]
    pass_on: Callable[[Any], None]
    messages: deque[tuple[Any, int]] = field(default_factory=deque)
    size_bytes: int = 0
    busy_since_s: float = 0.0


class FairQueue:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._busy: dict[Lane, None] = {}
        """The lanes that hold messages. A dict keeps their order, which a set would not."""
        self._size_bytes = 0
        self._has_news = asyncio.Event()

    def add(self, lane: Lane, message: object, payload_bytes: int) -> None:
        size = payload_bytes + OVERHEAD_BYTES
        while self._busy and self._size_bytes + size > MAX_WAITING_BYTES:
            self._shed(max(self._busy, key=lambda each: each.size_bytes))
        if not lane.messages:
            lane.busy_since_s = time.monotonic()
        elif len(lane.messages) >= MAX_DEPTH and time.monotonic() - lane.busy_since_s >= MAX_BURST_S:
            self._shed(lane)
        lane.messages.append((message, size))
        lane.size_bytes += size
        self._size_bytes += size
        self._busy[lane] = None
        self._has_news.set()

    async def serve(self) -> None:
        """Passes messages on, for ever."""
        while True:
            await self._has_news.wait()
            passed = sum(map(self._take_turn, list(self._busy)))
            if self._busy:
                await asyncio.sleep(0 if passed else RETRY_S)
            else:
                self._has_news.clear()

    def release(self) -> None:
        """Passes on as much as the inbox could hold, without waiting for room."""
        for lane in list(self._busy):
            while len(lane.messages) > MAX_DEPTH:
                self._shed(lane)
            while lane.messages:
                lane.pass_on(self._pop(lane))

    def _take_turn(self, lane: Lane) -> int:
        passed = 0
        while passed < MESSAGES_A_TURN and lane.messages and self._inbox.has_room(lane.sensors):
            lane.pass_on(self._pop(lane))
            passed += 1
        return passed

    def _shed(self, lane: Lane) -> None:
        count = 1 + int(SHED_FRACTION * len(lane.messages))
        for _ in range(count):
            self._pop(lane)
        self._inbox.reject(lane.sensors, Rejected(_OVERLOAD, "overload"), count)

    def _pop(self, lane: Lane) -> object:
        message, size = lane.messages.popleft()
        lane.size_bytes -= size
        self._size_bytes -= size
        if not lane.messages:
            del self._busy[lane]
        return message
