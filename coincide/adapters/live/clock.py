"""The host's time, for the daemon and its sources.

When the host wakes from suspension or its clock is set, stamps of arrival follow at once, as its senders' own stamps
do. The time that drives the daemon follows only forwards, because a deadline must never move away.
"""

import threading
import time
from collections import deque

from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import NS_PER_S

MIN_STEP_NS = 20_000_000
"""A smaller change is lost in the jitter of arrivals. Windows keeps its time only to 16 ms."""
MAX_WAITING_EVENTS = 16


class HostClock:
    """Counts on the monotonic clock, and watches the system's clock for steps. Any thread may read it."""

    def __init__(self) -> None:
        self._first_epoch_ns = time.time_ns() - time.monotonic_ns()
        self._epoch_ns = self._first_epoch_ns
        self._latest_epoch_ns = self._first_epoch_ns
        self._events: deque[Event] = deque(maxlen=MAX_WAITING_EVENTS)
        self._lock = threading.Lock()

    def wall_ns(self) -> int:
        """Unix time, to stamp what arrives."""
        monotonic_ns = self._monotonic_ns()
        return self._epoch_ns + monotonic_ns

    def unix_ns(self) -> int:
        """Unix time that never runs backwards, to drive the daemon."""
        monotonic_ns = self._monotonic_ns()
        return self._latest_epoch_ns + monotonic_ns

    def lead_ns(self) -> int:
        """How far `unix_ns` is ahead of `wall_ns`. It is 0 unless the system's clock has been set back."""
        return self._latest_epoch_ns - self._epoch_ns

    def stepped_ns(self) -> int:
        """The sum of all steps so far."""
        self._monotonic_ns()
        return self._epoch_ns - self._first_epoch_ns

    def take_events(self) -> list[Event]:
        """For the one thread that publishes events."""
        return [self._events.popleft() for _ in range(len(self._events))]

    def _monotonic_ns(self) -> int:
        now_ns = time.monotonic_ns()
        if abs(time.time_ns() - now_ns - self._epoch_ns) > MIN_STEP_NS:
            self._follow_step()
        return now_ns

    def _follow_step(self) -> None:
        with self._lock:
            before_ns = time.monotonic_ns()
            wall_ns = time.time_ns()
            was_interrupted = time.monotonic_ns() - before_ns > MIN_STEP_NS // 10
            step_ns = wall_ns - before_ns - self._epoch_ns
            if was_interrupted or abs(step_ns) <= MIN_STEP_NS:
                return
            self._epoch_ns += step_ns
            self._latest_epoch_ns = max(self._latest_epoch_ns, self._epoch_ns)
            cause = "was suspended, or its clock was set on," if step_ns > 0 else "had its clock set back"
            message = f"This machine {cause} by {abs(step_ns) / NS_PER_S:.3f} s. Stamps of arrival follow it."
            self._events.append(Event(wall_ns, EventKind.HOST_CLOCK, value=step_ns / NS_PER_S, message=message))


HOST = HostClock()
unix_ns = HOST.unix_ns
wall_ns = HOST.wall_ns
