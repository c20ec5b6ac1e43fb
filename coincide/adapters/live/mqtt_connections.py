"""Learns how many connections an MQTT broker grants, and deals the topics to them. It outlives a reconnect.

No broker states its limit. It refuses one connection too many, leaves it waiting, or closes an older one. So a failure
just after we have opened another connection is taken for crowding, and the next try asks for fewer: first none for
floods, then one for all inputs, and then one for everything.
"""

import logging
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any

from coincide.adapters.live.broker import Broker
from coincide.adapters.live.mqtt_packets import OnMessage
from coincide.errors import UserError

log = logging.getLogger(__name__)

MAX_INPUT_CONNECTIONS = 16
MAX_REFERENCE_CONNECTIONS = 4
"""References and labels may come by the thousand from a laboratory's database, so they never share with an input."""
MAX_FLOOD_CONNECTIONS = 4
CROWDING_S = 0.5
"""A connection that is lost this soon after we have opened another was closed to make room for it."""
MAX_CROWDINGS = 2


class Connections:
    def __init__(self, endpoint: str, broker: Broker) -> None:
        self.endpoint = endpoint
        self.crowdings = 0
        self.known_floods: list[str] = []
        """The topics that have had to leave a shared connection."""
        self._broker = broker
        self._opened_another_s = -CROWDING_S
        self._has_opened_for_floods = False
        self._floods_have_crowded = False

    @property
    def has_only_one(self) -> bool:
        return self.crowdings >= MAX_CROWDINGS

    @property
    def has_room_for_floods(self) -> bool:
        return not (self.has_only_one or self._floods_have_crowded)

    def deal(self, inputs: Sequence[str], references: Sequence[str]) -> list[list[str]]:
        """The topics of each connection, while none of them floods."""
        if self.has_only_one:
            return [[*inputs, *references]]
        count = 1 if self.crowdings else MAX_INPUT_CONNECTIONS
        groups = [inputs[number::count] for number in range(count)]
        groups += [references[number::MAX_REFERENCE_CONNECTIONS] for number in range(MAX_REFERENCE_CONNECTIONS)]
        return [list(group) for group in groups if group]

    @asynccontextmanager
    async def first(self, on_message: OnMessage) -> AsyncIterator[Any]:
        """All others are opened within this one, so it sees their failures too."""
        self._opened_another_s = -CROWDING_S
        self._has_opened_for_floods = False
        try:
            async with self._broker.connection(on_message) as client:
                yield client
        except UserError:
            if not self.has_only_one:
                self._note_failure()
            raise

    @asynccontextmanager
    async def another(self, on_message: OnMessage | None = None, *, is_for_floods: bool = False) -> AsyncIterator[Any]:
        self._has_opened_for_floods |= is_for_floods
        async with AsyncExitStack() as stack:
            with self.risking_crowding():
                client = await stack.enter_async_context(self._broker.connection(on_message))
            yield client

    @contextmanager
    def risking_crowding(self) -> Iterator[None]:
        """A failure within this, or just after it, counts as crowding."""
        self._opened_another_s = time.monotonic()
        try:
            yield
        finally:  # A broker that is full may leave us waiting, and that counts as crowding too.
            self._opened_another_s = time.monotonic()

    def _note_failure(self) -> None:
        if time.monotonic() - self._opened_another_s >= CROWDING_S:
            self.crowdings = 0
            self._floods_have_crowded = False
        elif self._has_opened_for_floods:
            self._floods_have_crowded = True
            log.warning("%s has no connection to spare, so floods stay with other topics", self.endpoint)
        else:
            self.crowdings += 1
            if self.has_only_one:
                log.warning("%s allows this user only one connection, so all sensors share it", self.endpoint)
