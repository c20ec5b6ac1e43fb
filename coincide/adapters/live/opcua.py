"""OPC UA: one subscription for all of a server's sensors.

It uses asyncua's services rather than its `Subscription`, which hides sequence numbers and keep-alives, and makes a
task for each value.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from coincide.adapters.live.clock import wall_ns
from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.namespace_pins import NamespacePin
from coincide.adapters.live.offers import Offer, offer_of_value
from coincide.adapters.live.opcua_nodes import Namespaces, variables_under
from coincide.adapters.live.opcua_session import Server, Session, is_good, ua, value_of
from coincide.adapters.moments import from_datetime
from coincide.adapters.wire.limits import Rejected
from coincide.config.live import NODE_ID
from coincide.config.rig import SensorConfig
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S

log = logging.getLogger(__name__)

INTERVAL_MS = 50.0
"""Of publishing, and of sampling unless `rate_hz` is set."""
SERVER_QUEUE = 1000
KEEPALIVE_INTERVALS = 20
LIFETIME_INTERVALS = 1200
SILENCE_S = 10.0
RETRY_NODES_S = 5.0
OLD_STAMP_NS = 60 * NS_PER_S
MAX_REVISION_RATIO = 1.05
"""Servers round an interval to their own tick, which is not worth a word."""

_OVERFLOW = 0x480  # The status has info bits, and among them the one for a full queue.


class Client:
    def __init__(self, endpoint: str, sensors: Mapping[str, SensorConfig], security: SecuritySettings) -> None:
        self._endpoint = endpoint
        self._sensors = sensors
        self._server = Server(endpoint, next(iter(sensors.values())), security)
        self._clocks = {name: sensor.time_field for name, sensor in sensors.items()}

    async def receive(self, inbox: Inbox) -> None:
        async with self._server.session() as session:
            items = [MonitoredItem(name, sensor, self._clocks, inbox) for name, sensor in self._sensors.items()]
            subscription = Subscription(self._endpoint, session, items, inbox)
            await subscription.create()
            inbox.connected = True
            while True:
                await subscription.monitor_missing()
                inbox.pins.save()
                await subscription.watch(RETRY_NODES_S)

    async def browse(self, topic: str | None, listen_s: float, *, each: bool) -> list[Offer]:
        if topic and not NODE_ID.fullmatch(topic):
            raise UserError(f"--topic {topic} is no node id. Write it like ns=2;s=Pump")
        async with self._server.session() as session:
            namespaces = Namespaces(await session.client.get_namespace_array())
            found = await variables_under(session.client, namespaces.node_of(topic or "i=85"))
            values = await session.read(list(found))
            units = await session.units_of(list(found))
        offers = []
        for (node, name), value, unit in zip(found.items(), values, units, strict=True):
            remark = unit if is_good(value.StatusCode) else value.StatusCode.name
            offers.append(offer_of_value(name, {"topic": namespaces.text_of(node)}, value_of(value), remark))
        return offers


@dataclass
class MonitoredItem:
    name: str
    sensor: SensorConfig
    clocks: dict[str, str | None]
    """By sensor. Chosen at its first good value, and kept over reconnections."""
    inbox: Inbox
    asked_s: float | None = None
    """When monitoring was asked for; None while the server lacks the node."""
    is_first: bool = True
    was_bad: bool = False
    last: tuple[int, object] | None = None
    has_warned: bool = False

    @property
    def topic(self) -> str:
        return self.sensor.topic or self.name

    @property
    def interval_ms(self) -> float:
        return 1000 / self.sensor.rate_hz if self.sensor.rate_hz else INTERVAL_MS

    def revision(self, granted: Any, publishing_ms: float) -> str | None:
        """What the server gives less of than was asked for, if that can cost samples."""
        sampling_ms = granted.RevisedSamplingInterval
        delivering_ms = publishing_ms / max(granted.RevisedQueueSize, 1)
        if max(sampling_ms, delivering_ms) <= self.interval_ms * MAX_REVISION_RATIO:
            return None
        asked = f"and not at the {1000 / self.interval_ms:.3g} Hz asked for"
        if sampling_ms >= delivering_ms:
            return f"the server samples it at {1000 / sampling_ms:.3g} Hz, {asked}"
        return f"the server's short queue passes it on at {1000 / delivering_ms:.3g} Hz, {asked}"

    def take(self, data_value: Any, published_ns: int) -> None:
        is_first = self.is_first
        self.is_first = False
        status = data_value.StatusCode
        was_bad = self.was_bad
        self.was_bad = not is_good(status)
        if status and status.value & _OVERFLOW == _OVERFLOW:
            self.inbox.lose([self.name], 1)  # At least. The server does not say how many.
        try:
            if self.was_bad:
                raise Rejected(f"the server gives its quality as {status.name}. Check the instrument", "bad-quality")
            value = value_of(data_value)
            t_ns = self._stamp(data_value)
            # A value that is good again may still have its old stamp, like the first of all.
            is_initial = is_first or (was_bad and (self.last is None or t_ns <= self.last[0]))
            if not is_initial:
                self._check_stamp(t_ns, value, published_ns)
        except Rejected as error:
            self.inbox.reject([self.name], error)
            return
        if is_initial:
            waited_s = time.monotonic() - (self.asked_s or 0) if is_first else 0
            self.inbox.initial(self.name, t_ns, published_ns - round(waited_s * NS_PER_S), value)
        else:
            self.inbox.sample(self.name, t_ns, value)
        self.last = t_ns, value

    def _stamp(self, data_value: Any) -> int:
        if self.sensor.time_source != "stamp":
            return wall_ns()
        stamps = {"source": _ns(data_value.SourceTimestamp), "server": _ns(data_value.ServerTimestamp)}
        clock = self.clocks[self.name]
        if clock is None:
            clock = self.clocks[self.name] = "source" if stamps["source"] else "server"
            if clock == "server":
                log.warning("%s has no source stamp, so the server's is used", self.name)
        t_ns = stamps[clock]
        if not t_ns:
            other = 'time_field = "server"' if clock == "source" else 'time_source = "arrival"'
            raise Rejected(f"a value has no {clock} stamp. Set {other}", "no-value")
        return t_ns

    def _check_stamp(self, t_ns: int, value: object, published_ns: int) -> None:
        if self.last and t_ns == self.last[0] and value != self.last[1]:
            raise Rejected('its value changes while its stamp stands still. Set time_field = "server"', "no-value")
        if abs(published_ns - t_ns) > OLD_STAMP_NS and self.sensor.role == "input" and not self.has_warned:
            remedy = f'Set its clock, or sensors.{self.name}.time_field = "server"'
            log.warning(
                "%s's stamps are %.0f s from the server's time. %s", self.name, (t_ns - published_ns) / 1e9, remedy
            )
            self.has_warned = True


class Subscription:
    def __init__(self, endpoint: str, session: Session, items: list[MonitoredItem], inbox: Inbox) -> None:
        self._endpoint = endpoint
        self._session = session
        self._items = items
        self._inbox = inbox
        self._sequence: int | None = None
        self._heard_s = time.monotonic()
        self._silence_s = SILENCE_S
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def create(self) -> None:
        request = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=INTERVAL_MS,
            RequestedLifetimeCount=LIFETIME_INTERVALS,
            RequestedMaxKeepAliveCount=KEEPALIVE_INTERVALS,
            MaxNotificationsPerPublish=SERVER_QUEUE,
            PublishingEnabled=True,
        )
        granted = await self._session.client.uaclient.create_subscription(request, self.on_publish)
        keepalive_s = granted.RevisedPublishingInterval * granted.RevisedMaxKeepAliveCount / 1000
        self._id = granted.SubscriptionId
        self._publishing_ms = granted.RevisedPublishingInterval
        self._silence_s = max(SILENCE_S, 3 * keepalive_s)
        self._inbox.lose([item.name for item in self._items], 0)

    async def monitor_missing(self) -> None:
        """A server may make its nodes some time after it has started."""
        missing = {handle: item for handle, item in enumerate(self._items, start=1) if item.asked_s is None}
        if not missing:
            return
        namespaces = Namespaces(await self._session.client.get_namespace_array())
        requests = []
        for handle, item in missing.items():
            what = ua.ReadValueId(self._node_of(item, namespaces), ua.AttributeIds.Value)
            how = ua.MonitoringParameters(handle, item.interval_ms, QueueSize=SERVER_QUEUE, DiscardOldest=True)
            requests.append(ua.MonitoredItemCreateRequest(what, ua.MonitoringMode.Reporting, how))
            item.asked_s = time.monotonic()
        results = await self._session.monitor(self._id, requests)
        monitored = {}
        revisions = {}
        for item, request, result in zip(missing.values(), requests, results, strict=True):
            if is_good(result.StatusCode):
                monitored[item.name] = request.ItemToMonitor.NodeId
                revisions[item.name] = item.revision(result, self._publishing_ms)
            else:
                item.asked_s = None
                self._inbox.link([item.name], self._problem(result.StatusCode.name, item))
        self._inbox.link(monitored, None)
        self._inbox.revise(revisions)
        with suppress(ua.UaStatusCodeError):  # Units are not worth a link.
            for name, unit in zip(monitored, await self._session.units_of(list(monitored.values())), strict=True):
                self._inbox.describe(name, (), [unit] if unit else ())

    def _node_of(self, item: MonitoredItem, namespaces: Namespaces) -> Any:
        """An index means the URI that it had on first use."""
        present_uri = namespaces.uri_of(item.topic)
        pinned_uri = self._inbox.pins.uri_of(item.name, item.topic)
        node = namespaces.node_of(item.topic, pinned_uri)
        if present_uri and not pinned_uri:
            self._inbox.pins.add(item.name, NamespacePin(item.topic, present_uri))
        elif pinned_uri != present_uri and not node.is_null():
            moved = f"{self._endpoint} has moved {item.topic} to ns={node.NamespaceIndex}"
            log.warning(
                "%s, and %s follows it. Its topic is best written %s", moved, item.name, namespaces.text_of(node)
            )
        return node

    def _problem(self, status: str, item: MonitoredItem) -> str:
        pinned_uri = self._inbox.pins.uri_of(item.name, item.topic)
        node = f"{item.topic} of {pinned_uri}" if pinned_uri else item.topic
        if status == "BadTooManyMonitoredItems":
            return f"the server monitors no more items, so not {node}. Raise its limit, or take fewer sensors from it"
        return f"the server answers {status} for {node}. `coincide inspect {self._endpoint}` lists its nodes"

    async def watch(self, seconds: float) -> None:
        """Waits, unless the subscription can no longer be trusted to tell of every change."""
        await asyncio.wait([self._ended], timeout=seconds)
        if time.monotonic() - self._heard_s > self._silence_s:
            self._end("it has gone silent")
        if self._ended.done():
            raise ConnectionError(self._ended.result())

    def on_publish(self, result: Any) -> None:
        self._heard_s = time.monotonic()
        message = result.NotificationMessage
        published_ns = _ns(message.PublishTime) or wall_ns()
        for notification in message.NotificationData or ():
            if isinstance(notification, ua.StatusChangeNotification):
                self._end(notification.Status.name)
                return
            for each in getattr(notification, "MonitoredItems", None) or ():
                if 0 < each.ClientHandle <= len(self._items):
                    self._items[each.ClientHandle - 1].take(each.Value, published_ns)
        if message.NotificationData:
            missed = 0 if self._sequence is None else message.SequenceNumber - self._sequence - 1
            if missed > 0:
                self._inbox.lose([item.name for item in self._items], missed)
                self._end(f"{missed} notifications were lost")
            self._sequence = message.SequenceNumber

    def _end(self, cause: str) -> None:
        if not self._ended.done():
            self._ended.set_result(cause)


def _ns(moment: datetime | None) -> int | None:
    """Servers write a missing time as the first or the last that there is."""
    return from_datetime(moment) if moment and 1970 <= moment.year < 2100 else None
