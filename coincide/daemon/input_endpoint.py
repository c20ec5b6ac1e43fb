"""One endpoint of the daemon: its source, the sensors that share it, and their share of each drain."""

import logging
from collections.abc import Mapping

from coincide.adapters.live.namespace_pins import NamespacePins
from coincide.adapters.live.source import LiveSource
from coincide.adapters.live.threaded import ThreadedSource
from coincide.adapters.live.zeromq import Network, link_for
from coincide.adapters.wire.arrays import numeric_dtype
from coincide.adapters.wire.flow_control import MAX_BYTES, FlowControl
from coincide.adapters.wire.limits import Message, Rejected
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config.live import ZEROMQ
from coincide.config.rig import RigConfig, SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import Block, Reception, Tree

log = logging.getLogger(__name__)

KEPT_WHEN_OVERLOADED = 16
"""One message in so many."""


def sensors_by_endpoint(config: RigConfig) -> dict[str, list[str]]:
    """Raises UserError unless every sensor can be received. A reference or a label may be only typed in."""
    groups: dict[str, list[str]] = {}
    for name, sensor in config.sensors.items():
        try:
            numeric_dtype(sensor.dtype or "float32")
        except Rejected as error:
            raise UserError(f"sensors.{name}.dtype = {sensor.dtype!r} is no NumPy number type, as int16 is") from error
        if sensor.endpoint:
            groups.setdefault(sensor.endpoint, []).append(name)
        elif sensor.role == "input":
            raise UserError(f'sensors.{name} has no endpoint. Add connect = "tcp://127.0.0.1:5601", or bind')
    for endpoint, names in groups.items():
        odd = [name for name in names if _link_of(config.sensors[name]) != _link_of(config.sensors[names[0]])]
        if odd:
            raise UserError(
                f"sensors {names[0]} and {odd[0]} share {endpoint!r}, so they share a socket."
                " Give them the same connect or bind, socket, encrypt, login and kind of sender"
            )
    return groups


def _link_of(sensor: SensorConfig) -> tuple[object, ...]:
    return sensor.bind, sensor.socket_type, sensor.encrypt, sensor.sender == "pupil", sensor.login


class InputEndpoint:
    def __init__(
        self,
        names: list[str],
        config: RigConfig,
        reception: Mapping[str, Reception],
        network: Network,
        queue_bytes: int,
        pins: NamespacePins,
    ) -> None:
        sensors = {name: config.sensors[name] for name in names}
        first = config.sensors[names[0]]
        self.address = first.endpoint
        self.sensors = ",".join(names)
        self.router = TopicRouter(names, config, reception)
        self.flow = FlowControl()
        self.source: LiveSource = (
            link_for(sensors, self.router, network, queue_bytes)
            if first.protocol == ZEROMQ
            else ThreadedSource(sensors, config.security, network.selector, queue_bytes, pins)
        )
        # A reference's stamps may be hours apart, which says nothing of the pace of the inputs beside it.
        self._pacers = sensors.keys() & config.inputs.keys() or sensors.keys()
        self._reported = dict.fromkeys(names, 0)

    def take(self, most_bytes: int) -> list[Message]:
        """This drain's messages."""
        source = self.source
        flow = self.flow
        messages = source.receive(flow.quota, most_bytes)
        held_back = len(messages) == flow.quota < flow.capacity
        flow.set_full(source.pending and source.has_more() and not held_back)
        return self._shed(messages) if flow.full and flow.overloaded and not source.sheds_itself else messages

    def account(self, messages: list[Message], blocks: list[tuple[str, Block]]) -> None:
        self.flow.message_bytes = self.source.message_bytes
        for name, block in [each for each in blocks if each[0] in self._pacers][-1:]:
            self.flow.advance(name, int(block.t_ns[-1]), len(messages))

    def tend(self, elapsed_s: float, worked_s: float) -> None:
        self.flow.pass_time(elapsed_s, worked_s)
        self.source.tend(elapsed_s)
        for name, decoder in self.router.decoders.items():
            rejected = decoder.reception.rejected.total()
            if rejected > self._reported[name]:
                news = rejected - self._reported[name]
                self._reported[name] = rejected
                log.warning("Rejected %d messages of %s: %s", news, name, decoder.reception.last_problem)

    def status(self) -> Tree:
        return {"sensors": list(self.router.decoders), **self.source.status(), "overloaded": self.flow.overloaded}

    def _shed(self, messages: list[Message]) -> list[Message]:
        """Reads further ahead, and keeps only the newest. Discarding costs far less than serving."""
        messages += self.source.receive(max(len(messages), KEPT_WHEN_OVERLOADED), MAX_BYTES)
        kept = max(len(messages) // KEPT_WHEN_OVERLOADED, 1)
        overload = Rejected("more arrives than the daemon can take. Send blocks, or fewer samples", "overload")
        self.router.reject(messages[:-kept], overload)
        return messages[-kept:]
