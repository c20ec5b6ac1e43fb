"""Drains the sensors' sources into the timeline.

- Every step of the timeline follows a drain, so a deadline never passes over a message that had arrived, and a
  recording of drains holds all that decided the tuples.
- A drain is bounded, and if it leaves anything it books the next behind whatever else the event loop has to do.
- Nothing that can wait is done between a message's arrival and the step.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Protocol

from coincide.adapters.capture.recorder import Arrival, Recorder
from coincide.adapters.event_loop import WakingSelector
from coincide.adapters.live.clock import HOST
from coincide.adapters.live.namespace_pins import NamespacePins
from coincide.adapters.live.zeromq import Network
from coincide.adapters.wire.flow_control import FIRST_BYTES, LONG_DRAIN_S, refit, share_out
from coincide.adapters.wire.security import CurveAuthenticator
from coincide.adapters.wire.sockets import Context
from coincide.config.rig import RigConfig
from coincide.daemon.input_endpoint import InputEndpoint, sensors_by_endpoint
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import NS_PER_S, Block, Reception, Tree

TEND_S = 0.1
PAUSE_NS = 300_000_000
"""So long without a drain means that the process was held up."""
CATCH_UP_S = 0.1
BREATH_S = 0.001
"""After a long drain. An HTTP answer takes several turns of the event loop, and would wait a drain for each."""


class Sink(Protocol):
    """What the poller needs of a timeline."""

    @property
    def reception(self) -> Mapping[str, Reception]: ...
    def push(self, sensor: str, block: Block, now_ns: int) -> None: ...
    def state(self) -> TimelineState: ...


class InputPoller:
    def __init__(
        self,
        config: RigConfig,
        context: Context,
        timeline: Sink,
        now_ns: Callable[[], int],
        step: Callable[[int], None],
        *,
        owns_state: bool = False,
    ) -> None:
        self._config = config
        self._timeline = timeline
        self._now_ns = now_ns
        self._step = step
        groups = sensors_by_endpoint(config)
        self._recorder_bytes = config.memory.intake_bytes // 4 if config.record.folder else 0
        queue_bytes = (config.memory.intake_bytes - self._recorder_bytes) // max(len(groups), 1)
        # A selector of our own tells in one system call which sockets have news, so one drain serves them all.
        self._selector = WakingSelector(self._on_readable)
        self._authenticator = CurveAuthenticator(context, config.security)
        network = Network(context, self._authenticator, self._selector)
        pins = NamespacePins.of(config, saves=owns_state)
        self._endpoints = [
            InputEndpoint(names, config, timeline.reception, network, queue_bytes, pins) for names in groups.values()
        ]
        self._flows = [endpoint.flow for endpoint in self._endpoints]
        self._recorder: Recorder | None = None
        self._next_drain: asyncio.Handle | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._drained_ns = self._tended_ns = 0
        self._drain_bytes = FIRST_BYTES
        self._step_owed = self._is_closed = False

    @property
    def is_behind(self) -> bool:
        """Whether the latest drain left messages waiting."""
        return self._next_drain is not None

    def start(self) -> None:
        """Opens the sockets and subscribes. Call it in the event loop, when ready to serve."""
        self._loop = asyncio.get_running_loop()
        self._drained_ns = self._tended_ns = self._now_ns()
        self._tended_cpu_s = time.thread_time()
        try:
            for endpoint in self._endpoints:
                endpoint.source.open()
            if self._recorder_bytes:
                self._recorder = Recorder(self._config, self._timeline.state(), self._drained_ns, self._recorder_bytes)
        except BaseException:
            self.close()
            raise
        self._timer = self._loop.call_later(0, self._tend)

    def poll(self) -> None:
        """Drains, then steps even if nothing came. In a backlog, that is left to the drain that comes next."""
        self._step_owed = True
        self._drain_unless_booked()

    def status(self) -> Tree:
        endpoints = {endpoint.address: endpoint.status() for endpoint in self._endpoints}
        return {"endpoints": endpoints, "recording": self._recorder.status() if self._recorder else None}

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        if self._timer:
            self._timer.cancel()
        if self._next_drain:
            self._next_drain.cancel()
        self._timer = self._next_drain = None
        for endpoint in self._endpoints:
            endpoint.source.close()
        self._selector.close()
        self._authenticator.close()
        if self._recorder:
            self._recorder.close()

    def _on_readable(self) -> None:
        if self._selector.ready():  # Of sockets that wake the loop together, the first has its drain serve them all.
            self._drain_unless_booked()

    def _drain_unless_booked(self) -> None:
        if self._timer and self._next_drain is None:
            try:
                self._drain()
            finally:
                self._plan_next(0)

    def _work_off_backlog(self) -> None:
        # CPU time: a busy machine is no reason for small batches.
        self._next_drain = None
        began_s = time.thread_time()
        try:
            self._drain()
        finally:
            took_s = time.thread_time() - began_s
            self._drain_bytes = refit(self._drain_bytes, took_s)
            self._plan_next(BREATH_S if took_s > LONG_DRAIN_S / 4 else 0)

    def _drain(self) -> None:
        now_ns = self._now_ns()
        if now_ns - self._drained_ns > PAUSE_NS:
            self._catch_up()
            now_ns = self._now_ns()
        self._drained_ns = now_ns
        for key, _ in self._selector.ready():
            key.data()
        taken = []
        lead_ns = HOST.lead_ns()
        for endpoint in self._endpoints:
            messages = endpoint.take(self._drain_bytes) if endpoint.source.pending else []
            if messages:
                blocks = endpoint.router.decode(messages, now_ns - lead_ns)
                taken.append((endpoint, messages, blocks))
                for name, block in blocks:
                    self._timeline.push(name, block, now_ns)
        if not (taken or self._step_owed):
            return
        self._step_owed = False
        try:
            self._step(now_ns)
        finally:
            if self._recorder:
                arrivals = [Arrival(at.address, at.sensors, messages, lead_ns) for at, messages, _ in taken]
                self._recorder.note(now_ns, arrivals)
            for endpoint, messages, blocks in taken:
                endpoint.account(messages, blocks)

    def _plan_next(self, delay_s: float) -> None:
        backlog = False
        for endpoint in self._endpoints:
            endpoint.flow.behind = endpoint.source.pending
            backlog |= endpoint.source.pending
        if not backlog:
            self._drain_bytes = min(self._drain_bytes, FIRST_BYTES)
        share_out(self._flows, self._drain_bytes)
        if backlog and self._timer and self._next_drain is None:
            self._next_drain = self._loop.call_later(delay_s, self._work_off_backlog)

    def _catch_up(self) -> None:
        """The sources' threads were held up too, and need a moment to fetch what the kernel has kept meanwhile."""
        deadline = time.monotonic() + CATCH_UP_S
        for endpoint in self._endpoints:
            endpoint.source.wait(max(deadline - time.monotonic(), 0))

    def _tend(self) -> None:
        self._timer = self._loop.call_later(TEND_S, self._tend)
        self._drain_unless_booked()
        now_ns = self._now_ns()
        elapsed_s = min((now_ns - self._tended_ns) / NS_PER_S, 5 * TEND_S)  # Our pause is not a sender's silence.
        worked_s = time.thread_time() - self._tended_cpu_s
        self._tended_ns = now_ns
        self._tended_cpu_s += worked_s
        if self._timer:
            for endpoint in self._endpoints:
                endpoint.tend(elapsed_s, worked_s)
            self._drain_unless_booked()  # Tending may have swallowed a socket's signal.
