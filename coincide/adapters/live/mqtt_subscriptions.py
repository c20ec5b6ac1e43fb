"""Keeps each MQTT topic subscribed, and moves one that floods off the connection that it shares.

A Sparkplug node's subscription counts as one topic, because the node numbers all of its messages together.

- A topic has a home connection, and at any time at most one source: the connection whose messages are passed on.
- A move changes the source, then subscribes there, and only then unsubscribes at home. So nothing comes twice or out of
  order, and one connection or the other brings every message. What home still brings is counted as lost. That count
  is too high by what was published between the two requests, since MQTT gives no way to tell a copy from a repeat.
- The failure of a connection for floods ends no other. It is opened again, or else its topics go home.
"""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol

from coincide.adapters.live.broker import TIMEOUT_S, pause, subscribe, until_answered, until_one_fails
from coincide.adapters.live.mqtt_connections import MAX_FLOOD_CONNECTIONS, Connections
from coincide.adapters.live.mqtt_packets import OnMessage
from coincide.errors import UserError

log = logging.getLogger(__name__)

FIRST_ANSWER_S = TIMEOUT_S
"""A request that is unanswered for so long is sent again."""
REOPEN_S = 1.0
"""A connection for floods that had worked is opened again so long after its loss."""
REFUSED_S = 60.0
"""After one has been refused, no new one is asked for so long."""


class Receiver(Protocol):
    def subscription_of(self, topic: str) -> str:
        """The subscription that brings a message's topic."""

    def hear(self, subscription: str, topic: str, payload: bytes, *, is_retained: bool) -> None: ...

    def count_skipped(self, subscription: str, count: int) -> None: ...

    def note_gap(self, subscription: str) -> None:
        """What is heard next may not follow on from what was heard last."""

    def link(self, subscription: str, problem: str | None) -> None: ...


@dataclass(eq=False)
class _Connection:
    topics: list[str] = field(default_factory=list)
    """Those that are dealt to it now."""
    client: Any = None
    is_settled: asyncio.Event = field(default_factory=asyncio.Event)
    """Set while no topic waits for it to subscribe."""
    has_news: asyncio.Event = field(default_factory=asyncio.Event)


class Subscriptions:
    """For the life of the first connection. `groups` has the topics of each home connection."""

    def __init__(self, connections: Connections, groups: list[list[str]], receiver: Receiver) -> None:
        self._connections = connections
        self._receiver = receiver
        self._homes = [_Connection(list(group)) for group in groups]
        self._home_of = {topic: home for home in self._homes for topic in home.topics}
        self._homes_are_open = asyncio.Event()
        self._for_floods = [_Connection() for _ in range(MAX_FLOOD_CONNECTIONS)]
        self._sources: dict[str, _Connection] = {}
        self._resubscribed: set[str] = set()
        self._skipped = Counter[str]()
        self._may_open_at_s = -math.inf
        for connection in self._for_floods:
            connection.is_settled.set()
        for topic in connections.known_floods:
            self.note_flood(topic)

    async def run(
        self, on_connected: Callable[[], None], when_subscribed: Callable[[Any], Coroutine[Any, Any, None]]
    ) -> None:
        """Until a home connection fails. `when_subscribed` is given the first connection's client."""
        first, *others = self._homes

        async def follow_up() -> None:
            for connection in (*self._homes, *self._for_floods):
                await connection.is_settled.wait()
            await when_subscribed(first.client)

        async with self._connections.first(self._reader(first)) as client:
            on_connected()
            keepers = [*map(self._open_home, others), *map(self._keep_for_floods, self._for_floods)]
            await until_one_fails(self._keep_home(first, client), follow_up(), *keepers)

    def note_flood(self, topic: str) -> None:
        """Deals the topic to a connection for floods, if it shares its home and the broker may grant one."""
        home = self._home_of[topic]
        if len(home.topics) < 2 or topic not in home.topics or not self._connections.has_room_for_floods:
            return
        may_open = time.monotonic() >= self._may_open_at_s
        choices = [each for each in self._for_floods if each.topics or may_open]
        if not choices:
            return
        chosen = min(choices, key=lambda each: len(each.topics))
        home.topics.remove(topic)
        chosen.topics.append(topic)
        chosen.is_settled.clear()
        chosen.has_news.set()
        if topic not in self._connections.known_floods:
            self._connections.known_floods.append(topic)
            log.warning("%r floods %s, so it is kept apart from other topics", topic, self._connections.endpoint)

    def _reader(self, connection: _Connection) -> OnMessage:
        def on_message(topic: str, payload: bytes, is_retained: bool) -> None:
            subscription = self._receiver.subscription_of(topic)
            source = self._sources.get(subscription)
            if source is None or (is_retained and subscription in self._resubscribed):
                return
            if source is connection:
                self._receiver.hear(subscription, topic, payload, is_retained=is_retained)
                return
            if not self._skipped:  # They are counted together, since a notice for each would be a flood of its own.
                asyncio.get_running_loop().call_soon(self._count_skipped)
            self._skipped[subscription] += 1

        return on_message

    def _count_skipped(self) -> None:
        for topic, count in self._skipped.items():
            self._receiver.count_skipped(topic, count)
        self._skipped.clear()

    async def _open_home(self, home: _Connection) -> None:
        async with self._connections.another(self._reader(home)) as client:
            await self._keep_home(home, client)

    async def _keep_home(self, home: _Connection, client: Any) -> None:
        async def settle() -> None:
            for topic in list(home.topics):
                self._change_source(topic, home)
                if not await subscribe(client, topic):
                    self._receiver.link(topic, self._refusal(topic))
            home.is_settled.set()

        home.client = client
        if all(each.client for each in self._homes):
            self._homes_are_open.set()
        await until_one_fails(pause(client, None), settle())

    async def _keep_for_floods(self, connection: _Connection) -> None:
        await self._homes_are_open.wait()  # If the broker has a limit, the homes come first.
        while True:
            await connection.has_news.wait()
            try:
                async with self._connections.another(self._reader(connection), is_for_floods=True) as connection.client:
                    await until_one_fails(pause(connection.client, None), self._take_floods(connection))
            except UserError as error:
                if connection.is_settled.is_set():
                    for topic in connection.topics:
                        self._receiver.link(topic, str(error))
                    connection.is_settled.clear()
                    connection.has_news.set()
                    await asyncio.sleep(REOPEN_S)
                else:
                    log.warning("A flood has no connection of its own, and may hold up other topics: %s", error)
                    await self._send_home(connection)

    async def _take_floods(self, connection: _Connection) -> None:
        """Moves each topic that is dealt to a newly opened connection, for ever."""
        taken = 0
        while True:
            while taken < len(connection.topics):
                await self._move(connection.topics[taken], connection)
                taken += 1
            connection.has_news.clear()
            connection.is_settled.set()
            await connection.has_news.wait()

    async def _move(self, topic: str, connection: _Connection) -> None:
        home = self._home_of[topic]
        is_at_home = self._sources.get(topic) is home
        # If the broker has closed home to make room, we learn that only after all that was queued there.
        with self._connections.risking_crowding():
            if not await self._subscribe(connection, topic):
                raise UserError(self._refusal(topic))
            if is_at_home:
                await self._unsubscribe(home, topic)

    async def _send_home(self, connection: _Connection) -> None:
        self._may_open_at_s = time.monotonic() + REFUSED_S
        while connection.topics:
            topic = connection.topics[0]
            home = self._home_of[topic]
            if self._sources.get(topic) is not home:
                # After a move that broke off, home may still hold copies of what has been passed on.
                await self._unsubscribe(home, topic)
                await self._subscribe(home, topic)
            connection.topics.remove(topic)
            home.topics.append(topic)
        connection.has_news.clear()
        connection.is_settled.set()

    def _change_source(self, topic: str, connection: _Connection) -> None:
        if topic in self._sources:
            self._resubscribed.add(topic)  # The broker will send its retained message again, which is no news.
            self._receiver.note_gap(topic)
        self._sources[topic] = connection
        self._receiver.link(topic, None)

    async def _subscribe(self, connection: _Connection, topic: str) -> bool:
        """Makes that connection the source of a flood, and says whether the broker agrees."""
        self._change_source(topic, connection)
        is_granted = await until_answered(lambda: subscribe(connection.client, topic, math.inf), FIRST_ANSWER_S)
        if not is_granted:
            self._receiver.link(topic, self._refusal(topic))
        return is_granted

    def _refusal(self, topic: str) -> str:
        return f"{self._connections.endpoint} refuses the topic {topic!r}. Check the user's rights"

    async def _unsubscribe(self, connection: _Connection, topic: str) -> None:
        await until_answered(lambda: connection.client.unsubscribe(topic, timeout=math.inf), FIRST_ANSWER_S)
