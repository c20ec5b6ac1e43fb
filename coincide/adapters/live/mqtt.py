"""MQTT: a topic for each sensor, or the metrics of Sparkplug B. Plain payloads are passed on unread.

A broker has one queue for each connection. If a flood fills it, all topics on that connection come late or are dropped.
So that queue is kept empty: `mqtt_packets` reads far faster than the daemon decodes, each message gets its time of
receipt at once, and what must wait does so in `mqtt_queue`, where a flood holds up and costs only itself. Topics are
also spread over a few connections, which shields most of them from a flood that outruns even the reading.

Requests for a Sparkplug birth have their own connection, because a broker may close one that publishes what it may not.
"""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from coincide.adapters import event_loop
from coincide.adapters.live.backlog import BacklogMarker
from coincide.adapters.live.broker import Broker, pause, was_kept_open
from coincide.adapters.live.clock import unix_ns, wall_ns
from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.mqtt_packets import OnMessage
from coincide.adapters.live.mqtt_queue import FairQueue, Lane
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

log = logging.getLogger(__name__)

REVIEW_S = 0.25
MAX_INPUT_CONNECTIONS = 16
MAX_REFERENCE_CONNECTIONS = 4
"""References and labels may come by the thousand from a laboratory's database, so they never share with an input."""
CROWDING_S = 0.5
"""A connection that is lost this soon after we have opened another was closed to make room for it."""
MAX_CROWDINGS = 2
CANCEL_AGAIN_S = 0.1

_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")


class Client:
    def __init__(self, endpoint: str, sensors: Mapping[str, SensorConfig], security: SecuritySettings) -> None:
        self._endpoint = endpoint
        self._sensors = sensors
        self._broker = Broker(endpoint, next(iter(sensors.values())), security)
        self._max_bytes = max(sensor.max_message_mib for sensor in sensors.values()) * MIB
        self._tags = {name: MetricAddress.of(name, sensor) for name, sensor in sensors.items() if sensor.is_sparkplug}
        self._topics: dict[str, list[str]] = {}
        for name, sensor in sensors.items():
            if not sensor.is_sparkplug:
                self._topics.setdefault(sensor.topic or name, []).append(name)
        self._opened_another_s = -CROWDING_S
        self._crowdings = 0

    async def receive(self, inbox: Inbox) -> None:
        host = SparkplugHost(self._tags, inbox)
        waiting = FairQueue(inbox)
        markers = {topic: self._marker(topic, inbox, waiting) for topic in self._topics}
        takers = self._topics | host.subscriptions
        own_topics, *others = self._topics_by_connection(takers)
        subscribed = asyncio.Barrier(1 + len(others))

        def hear_node(message: tuple[str, bytes, bool, int]) -> None:
            topic, payload, is_retained, received_ns = message
            now_ns = unix_ns()
            host.hear(topic, payload, now_ns, is_retained=is_retained, lead_ns=now_ns - received_ns)

        nodes = {subscription: Lane(names, hear_node) for subscription, names in host.subscriptions.items()}

        def on_message(topic: str, payload: bytes, is_retained: bool) -> None:
            if topic not in markers:
                lane = nodes.get(_subscription_of_node(topic))
                if lane:
                    waiting.add(lane, (topic, payload, is_retained, wall_ns()), len(payload))
            elif len(payload) > self._max_bytes:
                problem = f"a payload of {len(payload)} bytes passes max_message_mib. Raise it, or send less"
                inbox.reject(self._topics[topic], Rejected(problem, "too-large"))
            else:
                markers[topic].add(payload, wall_ns(), is_retained=is_retained)

        async def subscribe(client: Any, topics: list[str]) -> None:
            inbox.link([name for topic in topics for name in self._topics.get(topic, ())], None)
            for topic in await _subscribe(client, topics):
                inbox.link(takers[topic], f"{self._endpoint} refuses the topic {topic!r}. Check the user's rights")

        async def listen_apart(topics: list[str]) -> None:
            async with self._another_connection(on_message) as client:
                await subscribe(client, topics)
                await subscribed.wait()
                await pause(client, None)

        async def ask_for_births(first: Any) -> None:
            await subscribed.wait()  # A birth that came sooner would be missed.
            await self._ask_for_births(first, host.review, host.note_denial)

        async def listen() -> None:
            async with self._first_connection(on_message) as client:
                inbox.connected = True
                await subscribe(client, own_topics)
                await _until_one_fails(pause(client, None), ask_for_births(client), *map(listen_apart, others))

        try:
            await _until_one_fails(listen(), waiting.serve())
        finally:
            for marker in markers.values():
                marker.release()
            waiting.release()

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
            async with self._first_connection(on_message) as client:
                if await _subscribe(client, [topic]):
                    raise UserError(f"{self._endpoint} refuses the topic {topic!r}. Give another with --topic")
                asking = [self._ask_for_births(client, survey.review, on_denial)] if may_ask else []
                with suppress(TimeoutError):
                    await asyncio.wait_for(_until_one_fails(pause(client, None), *asking), listen_s)

        try:
            await listen()
        except UserError:
            if not self._crowdings:
                raise
            self._crowdings = MAX_CROWDINGS
            survey = SparkplugSurvey()
            await listen()
        return [offer for name in sorted(offers) for offer in offers[name]] + survey.offers

    @property
    def _has_one_connection(self) -> bool:
        return self._crowdings >= MAX_CROWDINGS

    def _marker(self, topic: str, inbox: Inbox, waiting: FairQueue) -> BacklogMarker:
        sensors = [self._sensors[name] for name in self._topics[topic]]
        by_clock = {(sensor.sender, sensor.time_source, sensor.time_field): sensor for sensor in sensors}
        readers = [MqttReader(sensor, {}, None) for sensor in by_clock.values()]
        lane = Lane(self._topics[topic], inbox.put)

        def put(message: Message) -> None:
            waiting.add(lane, message, len(message[-1]))

        def has_stamp(payload: bytes) -> bool:
            return all(reader.has_stamp(payload) for reader in readers)

        return BacklogMarker(topic.encode(), put, has_stamp, asyncio.get_running_loop().call_later)

    def _topics_by_connection(self, takers: Mapping[str, list[str]]) -> list[list[str]]:
        """The topics of each connection. A Sparkplug node numbers all of its messages together, so it is not split."""
        if self._has_one_connection:
            return [list(takers)]
        apart = [topic for topic, names in self._topics.items() if all(self._sensors[x].role != "input" for x in names)]
        inputs = [topic for topic in takers if topic not in apart]
        count = 1 if self._crowdings else MAX_INPUT_CONNECTIONS
        groups = [inputs[number::count] for number in range(count)]
        groups += [apart[number::MAX_REFERENCE_CONNECTIONS] for number in range(MAX_REFERENCE_CONNECTIONS)]
        return list(filter(None, groups))

    @asynccontextmanager
    async def _first_connection(self, on_message: OnMessage) -> AsyncIterator[Any]:
        """Brokers may limit connections. If another fails or costs us the first, the inputs share one, and then all."""
        self._opened_another_s = -CROWDING_S
        try:
            async with self._broker.connection(on_message) as client:
                yield client
        except UserError:
            if not self._has_one_connection:
                is_crowded = time.monotonic() - self._opened_another_s < CROWDING_S
                self._crowdings = self._crowdings + 1 if is_crowded else 0
                if self._has_one_connection:
                    log.warning("%s allows this user only one connection, so all sensors share it", self._endpoint)
            raise

    @asynccontextmanager
    async def _another_connection(self, on_message: OnMessage | None = None) -> AsyncIterator[Any]:
        self._opened_another_s = time.monotonic()
        async with AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(self._broker.connection(on_message))
            finally:  # A broker that is full may leave us waiting, and that counts as crowding too.
                self._opened_another_s = time.monotonic()
            yield client

    async def _ask_for_births(
        self, first: Any, review: Callable[[int], list[Topic]], on_denial: Callable[[Topic], None]
    ) -> None:
        """Sends what `review` asks for, for ever."""
        while True:
            requests = review(unix_ns())
            while requests and self._has_one_connection:
                await first.publish(str(requests.pop()), rebirth_request(wall_ns()))
            while requests:
                await self._ask_until_denied(requests, on_denial)
            await asyncio.sleep(REVIEW_S)

    async def _ask_until_denied(self, requests: list[Topic], on_denial: Callable[[Topic], None]) -> None:
        """Takes those that it has sent from the list."""
        async with self._another_connection() as client:
            while requests:
                request = requests.pop()
                await client.publish(str(request), rebirth_request(wall_ns()))
                if not await was_kept_open(client):
                    on_denial(request)
                    return


def _subscription_of_node(text: str) -> str:
    """That of the Sparkplug node which a topic belongs to. It is empty for any other topic."""
    topic = Topic.parse(text)
    return str(Topic(topic.group, "+", topic.node, "#")) if topic else ""


async def _subscribe(client: Any, topics: Iterable[str]) -> list[str]:
    """Returns those that are refused. One at a time, since brokers limit how many a request may hold.

    In a clean session QoS 1 would bring nothing again. It would only make the broker wait for our answers, and drop
    what piles up meanwhile.
    """
    return [topic for topic in topics if (await client.subscribe(topic, qos=0))[0].is_failure]


async def _until_one_fails(*jobs: Coroutine[Any, Any, None]) -> None:
    """Runs the jobs until one fails, then ends the others and raises its error.

    A `TaskGroup` cancels only once, and a job that missed it would keep the lost connection from being opened again.
    """
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        await event_loop.cancel(tasks, again_s=CANCEL_AGAIN_S)


def _offers(topic: str, payload: bytes, *, is_retained: bool, each: bool) -> list[Offer]:
    try:
        offers = offers_of_message(topic, {"topic": topic}, parse_text(payload), each=each)
    except Rejected as error:
        return [Offer(topic, {"topic": topic}, str(error), is_usable=False)]
    if is_retained:
        return [offer._replace(about=f"{offer.about}, only retained", is_usable=False) for offer in offers]
    return offers
