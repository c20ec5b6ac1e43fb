"""Publishes events, the status and the latest row to a broker as JSON, at a rate that a dashboard can take."""

import asyncio
import logging
import math
import time
from collections import deque
from typing import Any

import msgspec
import numpy as np

from coincide.adapters.live.broker import Broker, pause
from coincide.adapters.live.reconnecting import Reconnecting
from coincide.config.wire import MqttOutputSettings, SecuritySettings
from coincide.fusion.values import Rows, Tree

log = logging.getLogger(__name__)

MAX_WAITING_EVENTS = 1024
TICK_S = 0.05
EVENTS_A_TICK = 5
GOODBYE_S = 2.0


class MqttOutput:
    def __init__(self, settings: MqttOutputSettings, security: SecuritySettings, stamp: Tree) -> None:
        endpoint = settings.connect or ""
        self._settings = settings
        self._stamp = stamp
        self._broker = Broker(endpoint, settings, security)
        self._events: deque[Tree] = deque(maxlen=MAX_WAITING_EVENTS)
        self._unconfirmed: Tree | None = None
        self._event_count = 0
        self._latest: dict[str, Rows | Tree] = {}
        self._problem: str | None = None
        self._connection = Reconnecting(endpoint, self._publish, self._on_failure)
        self._connection.start()

    def rows(self, rows: Rows) -> None:
        self._latest["readouts"] = rows

    def event(self, event: Tree) -> None:
        self._events.append(event | {"seq": self._event_count})
        self._event_count += 1

    def status(self, status: Tree) -> None:
        self._latest["status"] = status

    def close(self) -> None:
        self._connection.close()

    async def _publish(self) -> None:
        online = f"{self._settings.topic}/online"
        async with self._broker.connection(will=(online, b"false")) as client:
            await client.publish(online, b"true", qos=1, retain=True)
            self._problem = None
            sent_s = dict[str, float]()
            self._latest.clear()  # It may be as old as the outage.
            try:
                while True:
                    await self._send_events(client, EVENTS_A_TICK)
                    for kind in list(self._latest):
                        if time.monotonic() - sent_s.get(kind, -math.inf) >= self._settings.every_s:
                            sent_s[kind] = time.monotonic()
                            latest = self._latest.pop(kind)
                            await self._send(client, kind, _last_row(latest) if isinstance(latest, Rows) else latest, 0)
                    await pause(client, TICK_S)
            finally:  # A broker sends no will for a client that leaves in good order.
                async with asyncio.timeout(GOODBYE_S):
                    await client.publish(online, b"false", qos=1, retain=True)
                    await self._send_events(client, MAX_WAITING_EVENTS)

    async def _send_events(self, client: Any, most: int) -> None:
        for _ in range(most):
            if self._unconfirmed is None and not self._events:
                return
            self._unconfirmed = self._unconfirmed or self._events.popleft()
            await self._send(client, "event", self._unconfirmed, 1)
            self._unconfirmed = None

    async def _send(self, client: Any, kind: str, fields: Tree, qos: int) -> None:
        await client.publish(f"{self._settings.topic}/{kind}", _encode(fields | self._stamp), qos=qos)

    def _on_failure(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("No link for output.mqtt, and will keep trying: %s", problem)
        self._problem = problem


def _last_row(rows: Rows) -> Tree:
    def last(node: object) -> object:
        if isinstance(node, dict):
            return {key: last(inner) for key, inner in node.items()}
        return node[-1] if isinstance(node, np.ndarray) else node

    return {key: last(value) for key, value in rows.fields().items() if key != "sensors"}


_encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode
