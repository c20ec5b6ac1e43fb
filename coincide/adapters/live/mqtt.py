"""MQTT: a topic for each sensor, or the metrics of Sparkplug B. Plain payloads are passed on unread."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from coincide.adapters.live.broker import Broker, pause
from coincide.adapters.live.clock import unix_ns
from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.offers import MAX_OFFERS, Offer, offers_of_message
from coincide.adapters.live.sparkplug import SparkplugHost, SparkplugSurvey, Tag
from coincide.adapters.wire.limits import Message, Rejected
from coincide.adapters.wire.mqtt_payloads import RECEIPT, Age, parse_text
from coincide.config.live import SPARKPLUG_NAMESPACE
from coincide.config.memory import MIB
from coincide.config.rig import SensorConfig
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S

QUIET_NS = NS_PER_S
BURST_GAP_S = 0.005
LONGEST_BURST_NS = NS_PER_S
REVIEW_S = 0.25

_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")


class Client:
    def __init__(self, endpoint: str, sensors: Mapping[str, SensorConfig], security: SecuritySettings) -> None:
        self._endpoint, self._broker = endpoint, Broker(endpoint, next(iter(sensors.values())), security)
        self._max_bytes = max(sensor.max_message_mib for sensor in sensors.values()) * MIB
        self._tags = {name: Tag.of(name, sensor) for name, sensor in sensors.items() if sensor.is_sparkplug}
        self._topics: dict[str, list[str]] = {}
        for name, sensor in sensors.items():
            if not sensor.is_sparkplug:
                self._topics.setdefault(sensor.topic or name, []).append(name)

    async def receive(self, inbox: Inbox) -> None:
        host = SparkplugHost(self._tags, inbox)
        markers = {topic: BacklogMarker(topic.encode(), inbox.put) for topic in self._topics}

        def on_message(message: Any) -> None:
            topic, payload = message.topic.value, message.payload
            if (marker := markers.get(topic)) is None:
                host.hear(topic, payload, unix_ns(), is_retained=message.retain)
            elif len(payload) > self._max_bytes:
                problem = f"a payload of {len(payload)} bytes passes max_message_mib. Raise it, or send less"
                inbox.reject(self._topics[topic], Rejected(problem, "too-large"))
            else:
                marker.add(payload, unix_ns(), is_retained=message.retain)

        try:
            async with self._broker.connection(on_message) as client:
                inbox.connected = True
                inbox.link([name for names in self._topics.values() for name in names], None)
                takers = self._topics | host.subscriptions
                for topic in await _subscribe(client, takers):
                    inbox.link(takers[topic], f"{self._endpoint} refuses the topic {topic!r}. Check the user's rights")
                await _serve(client, host.review)
        finally:
            for marker in markers.values():
                marker.release()

    async def browse(self, topic: str | None, listen_s: float, *, each: bool) -> list[Offer]:
        survey, offers = SparkplugSurvey(), dict[str, list[Offer]]()

        def on_message(message: Any) -> None:
            name = message.topic.value
            if name.startswith(f"{SPARKPLUG_NAMESPACE}/"):
                survey.hear(name, message.payload)
            elif len(offers) < MAX_OFFERS and not any(offer.is_usable for offer in offers.get(name, ())):
                offers[name] = _offers(name, message.payload, is_retained=message.retain, each=each)

        if not _FILTER.fullmatch(topic := topic or "#"):
            raise UserError(f"--topic {topic} is no MQTT filter. Write it like plant/+/flow or plant/#")
        async with self._broker.connection(on_message) as client:
            if await _subscribe(client, [topic]):
                raise UserError(f"{self._endpoint} refuses the topic {topic!r}. Give another with --topic")
            with suppress(TimeoutError):
                await asyncio.wait_for(_serve(client, survey.review), listen_s)
        return [offer for name in sorted(offers) for offer in offers[name]] + survey.offers


@dataclass
class BacklogMarker:
    """Tells a sender's saved-up messages from current ones: after a silence they come back to back.

    So a message that ends a silence waits a moment, to see whether another overtakes it. A burst that goes on is the
    topic's true pace.
    """

    topic: bytes
    put: Callable[[Message], None]
    _last_ns: int = 0
    _burst_ends_ns: int = 0
    _held: tuple[bytes, asyncio.TimerHandle] | None = None

    def add(self, payload: bytes, now_ns: int, *, is_retained: bool) -> None:
        if is_retained:
            self.put([self.topic, RECEIPT.pack(now_ns, Age.RETAINED), payload])
            return
        if self._held:
            self.release(Age.BACKLOG)
        elif now_ns - self._last_ns > QUIET_NS:
            self._burst_ends_ns = now_ns + LONGEST_BURST_NS
        else:
            self._burst_ends_ns = 0
        self._last_ns = now_ns
        if now_ns < self._burst_ends_ns:
            self._held = payload, asyncio.get_running_loop().call_later(BURST_GAP_S, self.release)
        else:
            self.put([self.topic, RECEIPT.pack(now_ns, Age.FRESH), payload])

    def release(self, age: Age = Age.FRESH) -> None:
        if self._held:
            (payload, timer), self._held = self._held, None
            timer.cancel()
            self.put([self.topic, RECEIPT.pack(self._last_ns, age), payload])


async def _subscribe(client: Any, topics: Iterable[str]) -> list[str]:
    """Returns those that are refused. One at a time, since brokers limit how many a request may hold."""
    return [topic for topic in topics if (await client.subscribe(topic, qos=1))[0].is_failure]


async def _serve(client: Any, review: Callable[[int], list[tuple[str, bytes]]]) -> None:
    """Sends what `review` asks for, until the connection is lost."""
    while True:
        for topic, payload in review(unix_ns()):
            await client.publish(topic, payload)
        await pause(client, REVIEW_S)


def _offers(topic: str, payload: bytes, *, is_retained: bool, each: bool) -> list[Offer]:
    try:
        offers = offers_of_message(topic, {"topic": topic}, parse_text(payload), each=each)
    except Rejected as error:
        return [Offer(topic, {"topic": topic}, str(error), is_usable=False)]
    if is_retained:
        return [offer._replace(about=f"{offer.about}, only retained", is_usable=False) for offer in offers]
    return offers
