"""MQTT: a topic for each sensor, or the metrics of Sparkplug B. Plain payloads are passed on unread.

A broker has one queue for each connection. If a flood fills it, all topics on that connection come late or are dropped.
So that queue is kept empty: `mqtt_packets` reads far faster than the daemon decodes, each message gets its time of
receipt at once, and what must wait does so in `mqtt_queue`, where a flood holds up and costs only itself. Topics are
also spread over a few connections by `mqtt_connections`. A flood may outrun even the reading, so once its lane sheds,
`mqtt_subscriptions` moves it off the connection that it shares.

Requests for a Sparkplug birth have their own connection, because a broker may close one that publishes what it may not.
"""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from coincide.adapters.live.backlog import BacklogMarker
from coincide.adapters.live.broker import Broker, pause, subscribe, until_one_fails, was_kept_open
from coincide.adapters.live.clock import unix_ns, wall_ns
from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.mqtt_connections import MAX_CROWDINGS, Connections
from coincide.adapters.live.mqtt_queue import FairQueue, Lane
from coincide.adapters.live.mqtt_subscriptions import Subscriptions
from coincide.adapters.live.offers import MAX_OFFERS, Offer, offers_of_message
from coincide.adapters.live.sparkplug import MetricAddress, SparkplugHost, Topic
from coincide.adapters.live.sparkplug_payloads import rebirth_request
from coincide.adapters.live.sparkplug_survey import SparkplugSurvey
from coincide.adapters.wire.limits import Message, Rejected
from coincide.adapters.wire.mqtt_payloads import MqttReader, parse_text
from coincide.config.live import SPARKPLUG_NAMESPACE
from coincide.config.memory import MIB
from coincide.config.rig import SensorConfig
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError

REVIEW_S = 0.25

_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")


class Client:
    def __init__(self, endpoint: str, sensors: Mapping[str, SensorConfig], security: SecuritySettings) -> None:
        self._endpoint = endpoint
        self._sensors = sensors
        self._connections = Connections(endpoint, Broker(endpoint, next(iter(sensors.values())), security))
        self._tags = {name: MetricAddress.of(name, sensor) for name, sensor in sensors.items() if sensor.is_sparkplug}
        self._topics: dict[str, list[str]] = {}
        for name, sensor in sensors.items():
            if not sensor.is_sparkplug:
                self._topics.setdefault(sensor.topic or name, []).append(name)

    async def receive(self, inbox: Inbox) -> None:
        host = SparkplugHost(self._tags, inbox)
        references = [topic for topic, names in self._topics.items() if not any(map(self._is_input, names))]
        inputs = [topic for topic in self._topics | host.subscriptions if topic not in references]

        def on_flood(subscription: str) -> None:
            subscriptions.note_flood(subscription)

        def on_connected() -> None:
            inbox.connected = True

        async def ask_for_births(first: Any) -> None:
            await self._ask_for_births(first, host.review, host.note_denial)

        lanes = _Lanes(self._sensors, self._topics, host, inbox, on_flood)
        subscriptions = Subscriptions(self._connections, self._connections.deal(inputs, references), lanes)
        try:
            # A birth that came before the subscriptions would be missed.
            await until_one_fails(subscriptions.run(on_connected, when_subscribed=ask_for_births), lanes.serve())
        finally:
            lanes.release()

    async def browse(self, topic: str | None, listen_s: float, *, each: bool) -> list[Offer]:
        survey = SparkplugSurvey()
        offers: dict[str, list[Offer]] = {}

        def on_message(name: str, payload: bytes, is_retained: bool) -> None:
            if name.startswith(f"{SPARKPLUG_NAMESPACE}/"):
                survey.hear(name, payload)
            elif len(offers) < MAX_OFFERS and not any(offer.is_usable for offer in offers.get(name, ())):
                offers[name] = _offers(name, payload, is_retained=is_retained, each=each)

        def on_denial(request: Topic) -> None:
            about = "this user may not ask it for its birth, which lists its metrics. Restart it while we listen"
            offers[str(request)] = [Offer(f"{request.group}/{request.node}", {"topic": request.node}, about, False)]

        topic = topic or "#"
        if not _FILTER.fullmatch(topic):
            raise UserError(f"--topic {topic} is no MQTT filter. Write it like plant/+/flow or plant/#")
        may_ask = all(sensor.rebirth for sensor in self._sensors.values())

        async def listen() -> None:
            async with self._connections.first(on_message) as client:
                if not await subscribe(client, topic):
                    raise UserError(f"{self._endpoint} refuses the topic {topic!r}. Give another with --topic")
                asking = [self._ask_for_births(client, survey.review, on_denial)] if may_ask else []
                with suppress(TimeoutError):
                    await asyncio.wait_for(until_one_fails(pause(client, None), *asking), listen_s)

        try:
            await listen()
        except UserError:
            if not self._connections.crowdings:
                raise
            self._connections.crowdings = MAX_CROWDINGS
            survey = SparkplugSurvey()
            await listen()
        return [offer for name in sorted(offers) for offer in offers[name]] + survey.offers

    def _is_input(self, name: str) -> bool:
        return self._sensors[name].role == "input"

    async def _ask_for_births(
        self, first: Any, review: Callable[[int], list[Topic]], on_denial: Callable[[Topic], None]
    ) -> None:
        """Sends what `review` asks for, for ever."""
        while True:
            requests = review(unix_ns())
            while requests and self._connections.has_only_one:
                await first.publish(str(requests.pop()), rebirth_request(wall_ns()))
            while requests:
                await self._ask_until_denied(requests, on_denial)
            await asyncio.sleep(REVIEW_S)

    async def _ask_until_denied(self, requests: list[Topic], on_denial: Callable[[Topic], None]) -> None:
        """Takes those that it has sent from the list."""
        async with self._connections.another() as client:
            while requests:
                request = requests.pop()
                await client.publish(str(request), rebirth_request(wall_ns()))
                if not await was_kept_open(client):
                    on_denial(request)
                    return


class _Lanes:
    """Takes what the subscriptions bring to the inbox, through a lane for each. `topics` has the plain ones."""

    def __init__(
        self,
        sensors: Mapping[str, SensorConfig],
        topics: Mapping[str, list[str]],
        host: SparkplugHost,
        inbox: Inbox,
        on_flood: Callable[[str], None],
    ) -> None:
        self._host = host
        self._inbox = inbox
        self._max_bytes = max(sensor.max_message_mib for sensor in sensors.values()) * MIB
        self._waiting = FairQueue(inbox)
        self._lanes: dict[str, Lane] = {}
        self._markers: dict[str, BacklogMarker] = {}
        for topic, names in topics.items():
            self._lanes[topic] = Lane(names, inbox.put, partial(on_flood, topic))
            self._markers[topic] = self._marker(topic, [sensors[name] for name in names])
        for node, names in host.subscriptions.items():
            self._lanes[node] = Lane(names, partial(self._hear_node, node), partial(on_flood, node))

    def subscription_of(self, topic: str) -> str:
        if topic in self._markers:
            return topic
        parsed = Topic.parse(topic)
        return str(Topic(parsed.group, "+", parsed.node, "#")) if parsed else ""

    def hear(self, subscription: str, topic: str, payload: bytes, *, is_retained: bool) -> None:
        if subscription not in self._markers:
            self._waiting.add(self._lanes[subscription], (topic, payload, is_retained, wall_ns()), len(payload))
        elif len(payload) > self._max_bytes:
            problem = f"a payload of {len(payload)} bytes passes max_message_mib. Raise it, or send less"
            self._inbox.reject(self._lanes[subscription].sensors, Rejected(problem, "too-large"))
        else:
            self._markers[subscription].add(payload, wall_ns(), is_retained=is_retained)

    def count_skipped(self, subscription: str, count: int) -> None:
        self._waiting.count_lost(self._lanes[subscription], count)

    def note_gap(self, subscription: str) -> None:
        """A node must learn of it in its turn, so None stands for it in the lane."""
        if subscription not in self._markers:
            self._waiting.add(self._lanes[subscription], None, 0)

    def link(self, subscription: str, problem: str | None) -> None:
        """Only its birth or its data can show that a node's metric is there."""
        if problem or subscription in self._markers:
            self._inbox.link(self._lanes[subscription].sensors, problem)

    async def serve(self) -> None:
        await self._waiting.serve()

    def release(self) -> None:
        for marker in self._markers.values():
            marker.release()
        self._waiting.release()

    def _hear_node(self, subscription: str, message: tuple[str, bytes, bool, int] | None) -> None:
        now_ns = unix_ns()
        if message is None:
            self._host.note_gap(subscription, now_ns)
            return
        topic, payload, is_retained, received_ns = message
        self._host.hear(topic, payload, now_ns, is_retained=is_retained, lead_ns=now_ns - received_ns)

    def _marker(self, topic: str, sensors: list[SensorConfig]) -> BacklogMarker:
        by_clock = {(sensor.sender, sensor.time_source, sensor.time_field): sensor for sensor in sensors}
        readers = [MqttReader(sensor, {}, None) for sensor in by_clock.values()]
        lane = self._lanes[topic]

        def put(message: Message) -> None:
            self._waiting.add(lane, message, len(message[-1]))

        def has_stamp(payload: bytes) -> bool:
            return all(reader.has_stamp(payload) for reader in readers)

        return BacklogMarker(topic.encode(), put, has_stamp, asyncio.get_running_loop().call_later)


def _offers(topic: str, payload: bytes, *, is_retained: bool, each: bool) -> list[Offer]:
    try:
        offers = offers_of_message(topic, {"topic": topic}, parse_text(payload), each=each)
    except Rejected as error:
        return [Offer(topic, {"topic": topic}, str(error), is_usable=False)]
    if is_retained:
        return [offer._replace(about=f"{offer.about}, only retained", is_usable=False) for offer in offers]
    return offers
