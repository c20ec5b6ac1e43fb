"""Tells a sender's saved-up messages from current ones, where they have no stamps. No sockets or clocks here.

After a silence, a backlog and a fast topic begin alike, with messages back to back. But a fast topic goes on at that
pace, and a backlog ends. So the messages are held until the pace has settled, and are then passed on in order, each
with its own time of receipt. One is current unless more have followed it than that pace can account for.
"""

from collections import deque
from collections.abc import Callable

from coincide.adapters.live.inbox import OVERHEAD_BYTES
from coincide.adapters.wire.limits import Message
from coincide.adapters.wire.mqtt_payloads import RECEIPT, Age
from coincide.config.memory import MIB
from coincide.fusion.values import NS_PER_S

SILENCE_NS = NS_PER_S
BURST_GAP_S = 0.005
"""A message that no other follows this soon begins no burst, and waits no longer."""
STEP_S = 0.05
"""The pace is counted in steps this long. After two, a tuple is still waiting for the samples."""
MAX_STEPS = 20
"""A burst that lasts so long is the topic's true pace."""
MAX_USUAL_HZ = 1000
"""A faster pace may be that of the wire, and is believed only once it has lasted."""
PACE_MARGIN = 2
"""Jitter may make a steady topic seem so many times as fast."""
MAX_HELD_BYTES = 4 * MIB


class BacklogMarker:
    """For one topic. `call_later` is that of an event loop."""

    def __init__(
        self,
        topic: bytes,
        put: Callable[[Message], None],
        has_stamp: Callable[[bytes], bool],
        call_later: Callable[[float, Callable[[], None]], object],
    ) -> None:
        self._topic = topic
        self._put = put
        self._has_stamp = has_stamp
        self._call_later = call_later
        self._first_ns = 0
        self._last_ns = 0
        self._count = 0
        """Of the messages since the last silence."""
        self._usual_hz: float = MAX_USUAL_HZ
        self._held: deque[tuple[bytes, int]] = deque()
        self._held_bytes = 0

    def add(self, payload: bytes, now_ns: int, *, is_retained: bool) -> None:
        if is_retained:
            self._pass_on(payload, now_ns, Age.RETAINED)
            return
        if self._held:
            self._hold(payload, now_ns)
        elif now_ns - self._last_ns > SILENCE_NS and not self._has_stamp(payload):
            self._end_silence(now_ns)
            self._hold(payload, now_ns)
        else:
            self._pass_on(payload, now_ns, Age.FRESH)
        self._last_ns = now_ns
        self._count += 1

    def release(self, pace_hz: float = 0) -> None:
        """Passes on all that is held, given the pace at which the topic goes on."""
        while self._held:
            payload, received_ns = self._held.popleft()
            since_s = (self._last_ns - received_ns) / NS_PER_S
            is_current = len(self._held) <= PACE_MARGIN * pace_hz * (since_s + STEP_S)
            self._pass_on(payload, received_ns, Age.FRESH if is_current else Age.BACKLOG)
        self._held_bytes = 0

    def _end_silence(self, now_ns: int) -> None:
        if self._count:
            lasted_s = (self._last_ns - self._first_ns) / NS_PER_S
            self._usual_hz = min(self._count / max(lasted_s, 1), MAX_USUAL_HZ)
        self._first_ns = now_ns
        self._count = 0
        self._call_later(BURST_GAP_S, self._look_for_burst)

    def _look_for_burst(self) -> None:
        if self._count == 1:
            self.release()
        else:
            self._call_later(STEP_S - BURST_GAP_S, lambda: self._take_step([]))

    def _take_step(self, counts: list[int]) -> None:
        """`counts` are the messages of each step so far. The pace has settled once two in a row look usual."""
        counts.append(self._count - sum(counts))
        has_settled = len(counts) > 1 and max(counts[-2:]) <= PACE_MARGIN * self._usual_hz * STEP_S + 1
        if has_settled or len(counts) == MAX_STEPS:
            self.release(min(counts[-2:]) / STEP_S)
        else:
            self._call_later(STEP_S, lambda: self._take_step(counts))

    def _hold(self, payload: bytes, now_ns: int) -> None:
        self._held_bytes += len(payload) + OVERHEAD_BYTES
        while self._held and self._held_bytes > MAX_HELD_BYTES:
            oldest, received_ns = self._held.popleft()
            self._held_bytes -= len(oldest) + OVERHEAD_BYTES
            self._pass_on(oldest, received_ns, Age.BACKLOG)
        self._held.append((payload, now_ns))

    def _pass_on(self, payload: bytes, received_ns: int, age: Age) -> None:
        self._put([self._topic, RECEIPT.pack(received_ns, age), payload])
