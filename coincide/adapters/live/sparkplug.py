"""Follows the sessions of Sparkplug B edge nodes. No sockets or clocks here.

- A birth gives each metric's name, alias, type and present value. Data means nothing without the latest birth.
- A node numbers its own and its devices' messages together, from 0 to 255. After a gap any value may have changed.
- In both cases the node is asked for a new birth, which is the only thing that is ever sent to it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.offers import MAX_OFFERS, Offer, offer_of_value
from coincide.adapters.live.sparkplug_payloads import Metric, Payload, read_payload, rebirth_request
from coincide.adapters.wire.limits import Rejected
from coincide.config.live import SPARKPLUG_NAMESPACE
from coincide.config.rig import SensorConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S

FIRST_REBIRTH_NS, LAST_REBIRTH_NS = 5 * NS_PER_S, 300 * NS_PER_S
"""The wait between two requests, which doubles while they go unanswered."""
BIRTH_WAIT_NS = 2 * NS_PER_S

_KINDS = ("NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH")


class Topic(NamedTuple):
    group: str
    kind: str
    node: str
    device: str = ""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """None for commands, a host's state, and whatever else is not a node's own message."""
        parts = text.split("/")[1:]
        is_sound = len(parts) > 2 and parts[1] in _KINDS and len(parts) == 3 + parts[1].startswith("D") and all(parts)
        return cls(*parts) if is_sound else None

    def __str__(self) -> str:
        return "/".join(filter(None, (SPARKPLUG_NAMESPACE, *self)))


class Tag(NamedTuple):
    topic: Topic
    metric: str

    @classmethod
    def of(cls, name: str, sensor: SensorConfig) -> Self:
        if (topic := Topic.parse(sensor.topic or "")) is None:
            forms = f"{SPARKPLUG_NAMESPACE}/GROUP/NDATA/NODE or {SPARKPLUG_NAMESPACE}/GROUP/DDATA/NODE/DEVICE"
            raise UserError(f"sensors.{name}.topic = {sensor.topic!r} is no topic of Sparkplug data. Write {forms}")
        return cls(topic, sensor.metric or name)


class SparkplugHost:
    """The nodes that the sensors lie on, for the life of one connection to the broker."""

    def __init__(self, tags: Mapping[str, Tag], inbox: Inbox) -> None:
        self._nodes: dict[tuple[str, str], EdgeNode] = {}
        for name, (topic, metric) in tags.items():
            node = self._nodes.setdefault((topic.group, topic.node), EdgeNode(topic.group, topic.node, inbox))
            node.devices.setdefault(topic.device, Device()).sensors.setdefault(metric, []).append(name)
        self.subscriptions = {
            str(Topic(group, "+", name, "#")): node.names for (group, name), node in self._nodes.items()
        }

    def hear(self, text: str, raw: bytes, now_ns: int, *, is_retained: bool) -> None:
        if (topic := Topic.parse(text)) and (node := self._nodes.get((topic.group, topic.node))):
            node.hear(topic, raw, now_ns, is_retained=is_retained)

    def review(self, now_ns: int) -> list[tuple[str, bytes]]:
        """The requests to send."""
        return [_rebirth(*key, now_ns) for key, node in self._nodes.items() if node.review(now_ns)]


@dataclass
class Device:
    """Or the node itself."""

    sensors: dict[str, list[str]] = field(default_factory=dict)
    """By metric."""
    birth: dict[str | int | None, Metric] | None = None
    """By name and by alias."""

    @property
    def names(self) -> list[str]:
        return [name for names in self.sensors.values() for name in names]


class EdgeNode:
    def __init__(self, group: str, name: str, inbox: Inbox) -> None:
        self.devices: dict[str, Device] = {}
        self._name, self._inbox = f"{group}/{name}", inbox
        self._session: object = None
        self._seq: int | None = None
        self._digests: dict[int, int] = {}
        self._wants_birth, self._ask_at_ns, self._patience_ns = True, 0, FIRST_REBIRTH_NS
        self._births_due_ns: int | None = None

    @property
    def names(self) -> list[str]:
        return [name for device in self.devices.values() for name in device.names]

    def hear(self, topic: Topic, raw: bytes, now_ns: int, *, is_retained: bool) -> None:
        device = self.devices.get(topic.device, Device())
        try:
            if is_retained:
                raise Rejected("a retained Sparkplug message may be of any age", "old")
            payload = read_payload(raw)
            if topic.kind == "NDEATH":
                if self._session in (None, _session_of(payload)):  # The will of an earlier session may come late.
                    self._forget(self.devices.values(), f"the node {self._name} has gone offline")
                return
            self._follow(topic.kind, payload, hash(raw), now_ns)
            if topic.kind == "DDEATH":
                self._forget([device], f"the device {topic.device!r} of {self._name} has gone offline")
            elif topic.kind.endswith("BIRTH"):
                self._take_birth(device, payload, now_ns)
            elif device.sensors:
                self._take_data(device, payload, now_ns)
        except Rejected as error:
            self._inbox.reject(device.names, error)

    def review(self, now_ns: int) -> bool:
        """Reports what has not been born in time, and says whether to ask for a birth now."""
        if self._births_due_ns is not None and now_ns >= self._births_due_ns:
            self._births_due_ns = None
            for name, device in self.devices.items():
                if device.birth is None:
                    remedy = "Check the topic, that it is online, and that this user may publish NCMD"
                    self._inbox.link(device.names, f"{f'{self._name}/{name}'.rstrip('/')} has sent no birth. {remedy}")
        if not self._wants_birth or now_ns < self._ask_at_ns:
            return False
        self._ask_at_ns, self._births_due_ns = now_ns + self._patience_ns, now_ns + BIRTH_WAIT_NS
        self._patience_ns = min(2 * self._patience_ns, LAST_REBIRTH_NS)
        return True

    def _follow(self, kind: str, payload: Payload, digest: int, now_ns: int) -> None:
        if kind == "NBIRTH":
            for device in self.devices.values():
                device.birth = None
            self._session, self._seq, self._digests = _session_of(payload), None, {}
            self._wants_birth, self._patience_ns, self._births_due_ns = False, FIRST_REBIRTH_NS, now_ns + BIRTH_WAIT_NS
            self._inbox.lose(self.names, 0)
        if payload.seq is None:
            return
        missed = 0 if self._seq is None else (payload.seq - self._seq - 1) % 256
        if missed and self._digests.get(payload.seq) == digest:
            raise Rejected("a Sparkplug message was sent again", "old")
        self._seq, self._digests[payload.seq] = payload.seq, digest
        if missed:
            self._inbox.lose(self.names, missed)
            self._forget(self.devices.values(), f"messages of {self._name} were lost, so its birth is awaited")
            self._wants_birth = True

    def _take_birth(self, device: Device, payload: Payload, now_ns: int) -> None:
        named = {metric.name: metric for metric in payload.metrics if metric.name and not metric.is_historical}
        aliased = {metric.alias: metric for metric in named.values() if metric.alias is not None}
        device.birth = {**named, **aliased}  # type: ignore[dict-item]
        for wanted, names in device.sensors.items():
            if metric := named.get(wanted):
                self._inbox.link(names, None)
                for name in names if metric.unit else ():
                    self._inbox.describe(name, (), [metric.unit])
                self._deliver(names, metric, metric, payload.t_ns or now_ns, is_birth=True)
            else:
                self._inbox.link(
                    names, f"{self._name} has no metric {wanted!r} there. {suggestion(wanted, named)}".rstrip(". ")
                )

    def _take_data(self, device: Device, payload: Payload, now_ns: int) -> None:
        birth, is_known = device.birth or {}, True
        for metric in payload.metrics:
            if (born := birth.get(metric.name or metric.alias)) is None:
                is_known &= metric.name is not None and metric.name not in device.sensors  # then it is not ours
            elif names := device.sensors.get(born.name or ""):
                self._deliver(names, metric, born, payload.t_ns or now_ns, is_birth=False)
        if not is_known:
            self._wants_birth = True
            raise Rejected(f"data of {self._name} came without its birth, which has been asked for", "incomplete")

    def _deliver(self, names: list[str], metric: Metric, born: Metric, sent_ns: int, *, is_birth: bool) -> None:
        try:
            if metric.is_historical:
                raise Rejected("the node marks its value as historical", "old")
            if not metric.is_good:
                raise Rejected("the node marks its value as bad or stale. Check the instrument", "bad-quality")
            value = metric.value(born.datatype)
        except Rejected as error:
            self._inbox.reject(names, error)
            return
        for name in names:
            if is_birth:
                self._inbox.initial(name, metric.t_ns or sent_ns, sent_ns, value)
            else:
                self._inbox.sample(name, metric.t_ns or sent_ns, value)

    def _forget(self, devices: Iterable[Device], problem: str) -> None:
        for device in devices:
            device.birth = None
            self._inbox.link(device.names, problem)


class SparkplugSurvey:
    """Lists the metrics of the nodes that are heard, and asks each of them once for its birth."""

    def __init__(self) -> None:
        self._offers: dict[tuple[str, str], Offer] = {}
        self._asked: dict[tuple[str, str], bool] = {}

    @property
    def offers(self) -> list[Offer]:
        return list(self._offers.values())

    def hear(self, text: str, raw: bytes) -> None:
        if (topic := Topic.parse(text)) is None or len(self._asked) >= MAX_OFFERS:
            return
        self._asked.setdefault((topic.group, topic.node), topic.kind in ("NBIRTH", "NDEATH"))
        data_topic = str(topic._replace(kind=f"{topic.kind[0]}DATA"))
        with suppress(Rejected):
            for metric in read_payload(raw).metrics if topic.kind.endswith("BIRTH") else ():
                name = metric.name or ""
                if name not in ("", "bdSeq") and " Control/" not in name and len(self._offers) < MAX_OFFERS:
                    with suppress(Rejected):
                        settings, value = {"topic": data_topic, "metric": name}, metric.value(metric.datatype)
                        label = f"{topic.device or topic.node}/{name}"
                        self._offers[data_topic, name] = offer_of_value(label, settings, value, metric.unit)

    def review(self, now_ns: int) -> list[tuple[str, bytes]]:
        unasked = [key for key, is_asked in self._asked.items() if not is_asked]
        self._asked |= dict.fromkeys(unasked, True)
        return [_rebirth(*key, now_ns) for key in unasked]


def _session_of(payload: Payload) -> object:
    return next((metric.content[1] for metric in payload.metrics if metric.name == "bdSeq" and metric.content), None)


def _rebirth(group: str, node: str, now_ns: int) -> tuple[str, bytes]:
    return str(Topic(group, "NCMD", node)), rebirth_request(now_ns)
