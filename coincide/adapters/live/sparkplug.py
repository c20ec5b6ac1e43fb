"""Follows the sessions of Sparkplug B edge nodes. No sockets or clocks here.

- A birth gives each metric's name, alias, type and present value. An alias means nothing without the latest birth.
- A node numbers its own and its devices' messages together, from 0 to 255. After a gap any value may have changed.
- In both cases the node is asked for a new birth, which is the only thing that is ever sent to it.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.sparkplug_order import REORDER_TIMEOUT_NS, Reorderer, SequenceGap
from coincide.adapters.live.sparkplug_payloads import Metric, Payload, read_payload
from coincide.adapters.wire.limits import Rejected
from coincide.config.live import SPARKPLUG_NAMESPACE
from coincide.config.rig import SensorConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S

FIRST_REBIRTH_NS = 5 * NS_PER_S
LAST_REBIRTH_NS = 300 * NS_PER_S
"""The wait between two requests doubles from the first to the last while they go unanswered."""
BIRTH_WAIT_NS = 2 * NS_PER_S

DENIED = (
    "the broker closes the connection when we ask for one, so this user may not publish NCMD. "
    "Allow that, or set rebirth = false and restart the node"
)
_TURNED_OFF = "rebirth = false, so none is asked for. Restart the node, or have its primary host ask"
_UNANSWERED = "none came when asked for. Check the topic, that it is online, and that this user may publish NCMD"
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


class MetricAddress(NamedTuple):
    topic: Topic
    metric: str
    allows_rebirth: bool

    @classmethod
    def of(cls, name: str, sensor: SensorConfig) -> Self:
        topic = Topic.parse(sensor.topic or "")
        if topic is None:
            forms = f"{SPARKPLUG_NAMESPACE}/GROUP/NDATA/NODE or {SPARKPLUG_NAMESPACE}/GROUP/DDATA/NODE/DEVICE"
            raise UserError(f"sensors.{name}.topic = {sensor.topic!r} is no topic of Sparkplug data. Write {forms}")
        return cls(topic, sensor.metric or name, sensor.rebirth)


class Message(NamedTuple):
    topic: Topic
    payload: Payload
    digest: int
    sent_ns: int
    """By its own stamp, or else as it was received."""


class SparkplugHost:
    """The nodes that the sensors lie on, for the life of one connection to the broker."""

    def __init__(self, tags: Mapping[str, MetricAddress], inbox: Inbox) -> None:
        self._nodes: dict[tuple[str, str], EdgeNode] = {}
        for name, (topic, metric, allows_rebirth) in tags.items():
            node = self._nodes.setdefault((topic.group, topic.node), EdgeNode(topic.group, topic.node, inbox))
            node.devices.setdefault(topic.device, Device()).sensors.setdefault(metric, []).append(name)
            if not allows_rebirth:
                node.obstacle = _TURNED_OFF
        self.subscriptions = {
            str(Topic(group, "+", name, "#")): node.names for (group, name), node in self._nodes.items()
        }

    def hear(self, text: str, raw: bytes, now_ns: int, *, is_retained: bool, lead_ns: int = 0) -> None:
        """`now_ns` never runs backwards, and is `lead_ns` ahead of the stamp of a message that has none."""
        topic = Topic.parse(text)
        if topic and (topic.group, topic.node) in self._nodes:
            self._nodes[topic.group, topic.node].hear(topic, raw, now_ns, now_ns - lead_ns, is_retained=is_retained)

    def review(self, now_ns: int) -> list[Topic]:
        """Where to send a request for a birth."""
        return [Topic(group, "NCMD", name) for (group, name), node in self._nodes.items() if node.review(now_ns)]

    def note_denial(self, request: Topic) -> None:
        self._nodes[request.group, request.node].note_denial()


@dataclass
class Device:
    """Or the node itself."""

    sensors: dict[str, list[str]] = field(default_factory=dict)
    """By metric."""
    birth: dict[str | int | None, Metric] | None = None
    """By name and by alias."""
    heard: set[str] = field(default_factory=set)
    """The metrics whose present values are known."""

    @property
    def names(self) -> list[str]:
        return [name for names in self.sensors.values() for name in names]


class EdgeNode:
    def __init__(self, group: str, name: str, inbox: Inbox) -> None:
        self.devices: dict[str, Device] = {}
        self.obstacle: str | None = None
        """Why asking for a birth is of no use, with the remedy."""
        self._name = f"{group}/{name}"
        self._inbox = inbox
        self._session: object = None
        self._order = Reorderer[Message]()
        self._wants_birth = True
        self._ask_at_ns = 0
        self._patience_ns = FIRST_REBIRTH_NS
        self._births_due_ns: int | None = None

    @property
    def names(self) -> list[str]:
        return [name for device in self.devices.values() for name in device.names]

    def hear(self, topic: Topic, raw: bytes, now_ns: int, received_ns: int, *, is_retained: bool) -> None:
        try:
            if is_retained:
                raise Rejected("a retained Sparkplug message may be of any age", "old")
            payload = read_payload(raw)
            message = Message(topic, payload, hash(raw), payload.t_ns or received_ns)
            if topic.kind == "NDEATH":
                self._take_death(payload, now_ns)
            elif topic.kind == "NBIRTH":
                self._begin_session(message, now_ns)
            else:
                self._queue(message, now_ns)
        except Rejected as error:
            self._inbox.reject(self.devices.get(topic.device, Device()).names, error)
        self._take_due(now_ns)

    def review(self, now_ns: int) -> bool:
        """Gives up on what has not come in time, and says whether to ask for a birth now."""
        self._take_due(now_ns)
        if self._births_due_ns is not None and now_ns >= self._births_due_ns:
            self._births_due_ns = None
            self._report_unborn()
        if not self._wants_birth or now_ns < self._ask_at_ns:
            return False
        self._ask_at_ns = now_ns + self._patience_ns
        self._births_due_ns = now_ns + BIRTH_WAIT_NS
        self._patience_ns = min(2 * self._patience_ns, LAST_REBIRTH_NS)
        return self.obstacle != _TURNED_OFF

    def note_denial(self) -> None:
        """It is still asked now and then, in case the user's rights are mended."""
        self.obstacle = DENIED
        self._patience_ns = LAST_REBIRTH_NS
        self._report_unborn()

    def _report_unborn(self) -> None:
        for name, device in self.devices.items():
            if device.birth is None:
                unheard = [each for key, names in device.sensors.items() if key not in device.heard for each in names]
                who = f"{self._name}/{name}".rstrip("/")
                self._inbox.link(unheard, f"{who} has sent no birth, and {self.obstacle or _UNANSWERED}")

    def _queue(self, message: Message, now_ns: int) -> None:
        if message.payload.seq is None:
            self._take(message)
        else:
            self._order.add(message.payload.seq, message.digest, message, now_ns)

    def _begin_session(self, birth: Message, now_ns: int) -> None:
        """Of the messages that wait, those sent since this birth have merely overtaken it."""
        waiting = self._order.waiting()
        early = [message for message in waiting if message.sent_ns >= birth.sent_ns]
        if len(early) < len(waiting):
            early = []
            self._take_due(now_ns + REORDER_TIMEOUT_NS)
        for device in self.devices.values():
            device.birth = None
        self._session = _session_of(birth.payload)
        self._order = Reorderer()
        self._wants_birth = False
        self._patience_ns = FIRST_REBIRTH_NS
        self._births_due_ns = now_ns + BIRTH_WAIT_NS
        self._inbox.lose(self.names, 0)
        for message in (birth, *early):
            self._queue(message, now_ns)

    def _take_death(self, payload: Payload, now_ns: int) -> None:
        if self._session in (None, _session_of(payload)):  # The will of an earlier session may come late.
            self._take_due(now_ns + REORDER_TIMEOUT_NS)
            self._lapse(self.devices.values(), f"the node {self._name} has gone offline")

    def _take_due(self, now_ns: int) -> None:
        for item in self._order.due(now_ns):
            if isinstance(item, SequenceGap):
                self._take_gap(item)
            else:
                self._take(item)

    def _take_gap(self, gap: SequenceGap) -> None:
        """Where no new birth can be had, the old one's aliases serve on, unless a birth may be what was lost."""
        self._inbox.lose(self.names, gap.lost)
        problem = f"messages of {self._name} were lost, so its present values are unknown"
        self._lapse(self.devices.values(), problem, keeps_birth=bool(self.obstacle) and not gap.may_hide_birth)
        self._wants_birth = True

    def _take(self, message: Message) -> None:
        topic = message.topic
        device = self.devices.get(topic.device, Device())
        if topic.kind == "DDEATH":
            self._lapse([device], f"the device {topic.device!r} of {self._name} has gone offline")
        elif topic.kind.endswith("BIRTH"):
            self._take_birth(device, message)
        elif device.sensors:
            self._take_data(device, message)

    def _take_birth(self, device: Device, message: Message) -> None:
        named = {each.name: each for each in message.payload.metrics if each.name and not each.is_historical}
        aliased = {metric.alias: metric for metric in named.values() if metric.alias is not None}
        device.birth = {**named, **aliased}  # type: ignore[dict-item]
        device.heard = named.keys() & device.sensors.keys()
        for wanted, names in device.sensors.items():
            metric = named.get(wanted)
            if metric:
                self._inbox.link(names, None)
                for name in names if metric.unit else ():
                    self._inbox.describe(name, (), [metric.unit])
                self._deliver(names, metric, metric, message.sent_ns, is_birth=True)
            else:
                problem = f"{self._name} has no metric {wanted!r} there. {suggestion(wanted, named)}"
                self._inbox.link(names, problem.rstrip(". "))

    def _take_data(self, device: Device, message: Message) -> None:
        """A metric that states its own name and type needs no birth."""
        lacks_birth = False
        for metric in message.payload.metrics:
            described = metric if metric.name and metric.datatype else None
            born = (device.birth or {}).get(metric.name or metric.alias, described)
            if born is None:
                lacks_birth |= metric.name is None or metric.name in device.sensors
            elif born.name in device.sensors:
                names = device.sensors[born.name]
                if born.name not in device.heard:
                    device.heard.add(born.name)
                    self._inbox.link(names, None)
                self._deliver(names, metric, born, message.sent_ns, is_birth=False)
        if lacks_birth:
            self._wants_birth = True
            problem = f"data of {self._name} came without its birth, and {self.obstacle or 'one is asked for'}"
            self._inbox.reject(device.names, Rejected(problem, "incomplete"))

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

    def _lapse(self, devices: Iterable[Device], problem: str, *, keeps_birth: bool = False) -> None:
        for device in devices:
            device.birth = device.birth if keeps_birth else None
            device.heard.clear()
            self._inbox.link(device.names, problem)


def _session_of(payload: Payload) -> object:
    return next((metric.content[1] for metric in payload.metrics if metric.name == "bdSeq" and metric.content), None)
