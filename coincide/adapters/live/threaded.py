"""Makes a source of a protocol's client."""

import asyncio
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from selectors import EVENT_READ, BaseSelector

from coincide.adapters.live.inbox import MAX_DEPTH, Inbox
from coincide.adapters.live.namespace_pins import NamespacePins
from coincide.adapters.live.reconnecting import Reconnecting
from coincide.adapters.live.source import client_for
from coincide.adapters.wire.limits import Message
from coincide.config.rig import SensorConfig
from coincide.config.wire import SecuritySettings
from coincide.fusion.values import Tree

WAKE_EVERY_S = 0.005
"""At most. A step for each message of a busy source would cost more than receiving it."""


class ThreadedSource:
    sheds_itself = True

    def __init__(
        self,
        sensors: Mapping[str, SensorConfig],
        security: SecuritySettings,
        selector: BaseSelector,
        queue_bytes: int,
        pins: NamespacePins,
    ) -> None:
        self.pending = False
        self.message_bytes = 1
        self._names = list(sensors)
        self._selector = selector
        self._inbox = Inbox(sensors, queue_bytes, self._wake, pins)
        client = client_for(sensors, security)
        endpoint = sensors[self._names[0]].endpoint
        self._connection = Reconnecting(endpoint, lambda: client.receive(self._inbox), self._on_failure)
        self._wakeup: tuple[socket.socket, ...] = ()
        self._woken_s = 0.0

    def open(self) -> None:
        self._wakeup = socket.socketpair()
        for end in self._wakeup:
            end.setblocking(False)
        self._selector.register(self._wakeup[0], EVENT_READ, self._on_wakeup)
        self._connection.start()

    def close(self) -> None:
        self._connection.close()
        if self._wakeup:
            self._selector.unregister(self._wakeup[0])
        for end in self._wakeup:
            end.close()
        self._wakeup = ()
        self.pending = False

    def receive(self, most: int, most_bytes: int) -> list[Message]:
        messages = self._inbox.take(most, most_bytes)
        if messages:
            self.message_bytes = sum(map(len, messages[-1]))
        self.has_more()
        return messages

    def has_more(self) -> bool:
        self.pending = bool(self._inbox)
        return self.pending

    def wait(self, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while self._inbox.connected and not self.has_more() and time.monotonic() < deadline_s:
            time.sleep(WAKE_EVERY_S)

    def tend(self, elapsed_s: float) -> None:
        self.has_more()  # A connection that ends may take a delayed wake-up with it.

    def status(self) -> Tree:
        link = {"peers": int(self._inbox.connected), "reopened": self._connection.failures}
        return link | {"queue_messages": MAX_DEPTH, "problem": self._inbox.problem, "revised": self._inbox.revisions}

    def _wake(self) -> None:
        early_s = self._woken_s + WAKE_EVERY_S - time.monotonic()
        if early_s > 0:
            with suppress(RuntimeError):  # This thread has no event loop.
                asyncio.get_running_loop().call_later(early_s, self._wake)
                return
        self._woken_s = time.monotonic()
        with suppress(OSError, IndexError):  # It is awake already, or closed.
            self._wakeup[1].send(b"\0")

    def _on_wakeup(self) -> None:
        self._wakeup[0].recv(4096)
        self.pending = True

    def _on_failure(self, problem: str) -> None:
        self._inbox.connected = False
        self._inbox.link(self._names, problem)
