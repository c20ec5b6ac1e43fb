"""How much each socket may give in one drain, and when it is shed. No sockets or clocks here.

- A drain takes a limited number of messages and bytes from each socket, but at least one message. The bytes are
  fitted to how long drains take, so that the event loop gets its turn whatever a sample costs.
- In a backlog the sockets advance together in stream time. Equal counts would let a slow sensor run far ahead, and
  its tuples would stop waiting for their partners.
- However slow the pace, every socket gains `MIN_STRIDE_NS` in each drain, so a flood holds nobody else back.
- A socket that is still behind after `PATIENCE_S` of work is overloaded, and is shed until it catches up. So a backlog
  that takes less work comes through whole, even on a busy machine. Time spent keeping up earns the patience back.
"""

import math
from collections.abc import Sequence

MAX_MESSAGES = 4096
MIN_BYTES = 1 << 12
FIRST_BYTES = 1 << 18
MAX_BYTES = 1 << 22
LONG_DRAIN_S = 0.05
MIN_STRIDE_NS = 100_000_000
MAX_SPAN_NS = 100 * MIN_STRIDE_NS
"""A longer step between stamps is taken for a jump of the clock."""
PATIENCE_S = 10.0


class FlowControl:
    """One socket's progress through its stream."""

    def __init__(self) -> None:
        self.quota = self.capacity = MAX_MESSAGES
        """How many messages it may give in the next drain, and how many it could if it had to wait for nobody."""
        self.behind = False
        """Whether the latest drain left messages waiting."""
        self.full = False
        """Whether it did so although it had not had to wait for others."""
        self.lead_ns = 0
        """How far it has come beyond the slowest socket that is behind."""
        self.period_ns = 1
        """Stream time from one message to the next; 1 until it is known."""
        self.message_bytes = 1
        self._behind_for_s = 0.0
        self._was_full = False
        self._messages = 0
        self._latest: dict[str, tuple[int, int]] = {}
        """By sensor: its latest stamp, and the count of the socket's messages at that time."""

    @property
    def overloaded(self) -> bool:
        return self._behind_for_s > PATIENCE_S

    def set_full(self, full: bool) -> None:
        self.full = full
        self._was_full = full or self._was_full

    def advance(self, sensor: str, latest_ns: int, messages: int) -> None:
        """Notes that `messages` from the socket have brought one of its sensors up to that stamp."""
        self._messages += messages
        then_ns, then_messages = self._latest.get(sensor, (latest_ns, 0))
        self._latest[sensor] = latest_ns, self._messages
        period_ns = (latest_ns - then_ns) // (self._messages - then_messages)
        if 0 < period_ns <= MAX_SPAN_NS:
            self.period_ns = period_ns
        self.lead_ns += min(self.period_ns * messages, MAX_SPAN_NS)

    def pass_time(self, elapsed_s: float, worked_s: float) -> None:
        # On a starved machine a flood's queue runs dry now and then, which must not count for more than being behind.
        if self.full:
            change_s = worked_s
        elif self._was_full:
            change_s = -worked_s
        else:
            change_s = -elapsed_s
        self._behind_for_s = min(max(self._behind_for_s + change_s, 0), PATIENCE_S + 1)
        self._was_full = False


def refit(drain_bytes: int, took_s: float) -> int:
    """The bytes for the next drain of a backlog, given how long the last one took."""
    if took_s > LONG_DRAIN_S:
        return max(int(drain_bytes * LONG_DRAIN_S / took_s / 1.5), MIN_BYTES)
    return min(2 * drain_bytes, MAX_BYTES) if took_s < LONG_DRAIN_S / 2 else drain_bytes


def share_out(flows: Sequence[FlowControl], drain_bytes: int) -> None:
    """Sets the quotas for the next drain."""
    for flow in flows:
        flow.capacity = min(math.ceil(drain_bytes / flow.message_bytes), MAX_MESSAGES)
    stride_ns = max(min((flow.lead_ns for flow in flows if flow.behind), default=math.inf), MIN_STRIDE_NS)
    reach_ns = min((flow.capacity * flow.period_ns for flow in flows if flow.period_ns > 1), default=MAX_SPAN_NS)
    reach_ns = min(max(reach_ns, MIN_STRIDE_NS), MAX_SPAN_NS)
    for flow in flows:
        flow.lead_ns = 0 if math.isinf(stride_ns) else max(flow.lead_ns - int(stride_ns), -MAX_SPAN_NS)
        flow.quota = min(max(math.ceil((reach_ns - flow.lead_ns) / flow.period_ns), 0), flow.capacity)
