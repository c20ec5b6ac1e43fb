"""The path from a sensor's socket to a subscriber's. Rows leave first; all else in a step comes after them."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from typing import Self

import zmq
from msgspec import to_builtins

from coincide.adapters.live.clock import HOST, unix_ns
from coincide.config import RigConfig
from coincide.daemon.input_poller import InputPoller
from coincide.daemon.logs import log_event
from coincide.daemon.output_publisher import OutputPublisher
from coincide.daemon.page.history import PageHistory
from coincide.daemon.stream_clock import StreamClock
from coincide.fusion.alignment.status import TimelineStatus
from coincide.fusion.core import Core
from coincide.fusion.events import Event
from coincide.fusion.values import NS_PER_S, Rows, Tree

LATEST_EVENTS = 50
SENSORS_AT_ONCE = 20


class Serving:
    """Drives the core from the event loop, whenever samples arrive or its deadline comes."""

    def __init__(self, config: RigConfig, core: Core, run: str, hear: Callable[[Event], None]) -> None:
        """`hear` is given every event, and must not wait."""
        self._config = config
        self._hear = hear
        self._core = core
        self._run = run
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_ns: float = math.inf
        self._steps = self._rows = 0
        self._embed_s = self._publish_s = self._digest_s = 0.0
        self.history = PageHistory(core)
        self.events: deque[Tree] = deque(maxlen=LATEST_EVENTS)
        self.latest_t_ns: int | None = None
        self.stream_clock = StreamClock()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            context = zmq.Context()
            context.linger = 0
            stack.callback(context.destroy)
            self.publisher = stack.enter_context(closing(OutputPublisher(self._config, context, self._run)))
            self._poller = InputPoller(self._config, context, self._core.timeline, unix_ns, self._step, owns_state=True)
            stack.callback(self._poller.close)
            self._sockets = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._sockets:
            if self._timer:
                self._timer.cancel()

    @property
    def is_behind(self) -> bool:
        return self._poller.is_behind

    def start(self) -> None:
        """Subscribes to the sensors, which tells their senders that the daemon is ready."""
        self._poller.start()

    def finish(self) -> None:
        """Stops taking input, and sends the rows that still wait."""
        self._poller.close()
        self._publish(self._core.score(self._core.timeline.finish()))
        self.tell(self._core.digest(unix_ns()))

    def tell(self, events: Iterable[Event]) -> None:
        for event in events:
            self.publisher.event(event)
            self.events.append(to_builtins(event))
            log_event(event)
            self._hear(event)

    def poll(self) -> None:
        """Steps now. What has arrived is read first, so that a pause of ours is never taken for a sensor's."""
        self._poller.poll()

    async def timeline_status(self) -> TimelineStatus:
        """Only the loop may read the timeline. So it copies a few sensors' counts at a time, and rows pass between."""
        sensors = []
        for sensor in self._core.timeline.sensor_statuses():
            sensors.append(sensor)
            if len(sensors) % SENSORS_AT_ONCE == 0:
                await asyncio.sleep(0)
        return self._core.timeline.status(sensors)

    def status(self) -> Tree:
        return {
            "steps": self._steps,
            "rows": self._rows,
            "busy_s": {"embed": self._embed_s, "publish": self._publish_s, "digest": self._digest_s},
            **self._poller.status(),
        }

    def _step(self, now_ns: int) -> None:
        began = time.perf_counter()
        batches = self._core.advance(now_ns)
        embedded = time.perf_counter()
        self._publish(batches)
        published = time.perf_counter()
        self.tell(HOST.take_events() + self._core.digest(now_ns))
        if self._core.log.length:
            self.stream_clock.note(self._core.log.newest_ns, now_ns)
        self._set_timer()
        self._steps += 1
        self._embed_s += embedded - began
        self._publish_s += published - embedded
        self._digest_s += time.perf_counter() - published

    def _publish(self, batches: Iterable[Rows]) -> None:
        for rows in batches:
            self.publisher.rows(rows)
            self.history.add(rows)
            self._rows += len(rows.t_ns)
            self.latest_t_ns = int(rows.t_ns[-1])

    def _set_timer(self) -> None:
        """Only ever brings the timer forward: an early step is harmless, and cheaper than a new timer each sample."""
        deadline_ns = self._core.timeline.deadline_ns
        if deadline_ns is not None and deadline_ns < self._timer_ns:
            if self._timer:
                self._timer.cancel()
            self._timer_ns = deadline_ns
            self._timer = self._loop.call_later((deadline_ns - unix_ns()) / NS_PER_S, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._timer_ns = math.inf
        self.poll()
