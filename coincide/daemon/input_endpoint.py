"""One endpoint of the daemon: its socket, the sensors that share it, and their share of each drain."""

import logging
from collections.abc import Mapping
from selectors import BaseSelector

from coincide.adapters.wire.arrays import numeric_dtype
from coincide.adapters.wire.flow_control import MOST_BYTES, FlowControl
from coincide.adapters.wire.limits import Message, Rejected
from coincide.adapters.wire.link import Link, LinkPlan, PupilLink
from coincide.adapters.wire.security import CurveAuthenticator
from coincide.adapters.wire.sockets import Context
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config.memory import MIB
from coincide.config.rig import RigConfig
from coincide.errors import UserError
from coincide.fusion.values import Block, Reception, Tree

log = logging.getLogger(__name__)

KEPT_WHEN_OVERLOADED = 16
"""One message in so many."""
SURVEY_S = 2.0, 5.0
"""From when to when after connecting to listen to every topic, if a sensor has had nothing, so as to tell the user."""


def sensors_by_endpoint(config: RigConfig) -> dict[str, list[str]]:
    """Raises UserError unless every sensor can be received."""
    groups: dict[str, list[str]] = {}
    for name, sensor in config.sensors.items():
        if not (endpoint := sensor.connect or sensor.bind):
            raise UserError(f'sensors.{name} has no endpoint. Add connect = "tcp://127.0.0.1:5601", or bind')
        try:
            numeric_dtype(sensor.dtype or "float32")
        except Rejected as error:
            raise UserError(f"sensors.{name}.dtype = {sensor.dtype!r} is no NumPy number type, as int16 is") from error
        groups.setdefault(endpoint, []).append(name)
    for endpoint, names in groups.items():
        sensors = [config.sensors[name] for name in names]
        if len({(each.bind, each.socket_type, each.encrypt, each.sender == "pupil") for each in sensors}) > 1:
            raise UserError(
                f"sensors {', '.join(names)} share {endpoint!r}, so they share a socket."
                " Give them the same connect or bind, socket, encrypt and kind of sender"
            )
    return groups


class InputEndpoint:
    def __init__(
        self,
        names: list[str],
        config: RigConfig,
        reception: Mapping[str, Reception],
        network: tuple[Context, CurveAuthenticator, BaseSelector],
        queue_bytes: int,
    ) -> None:
        first = config.sensors[names[0]]
        self.endpoint, self.sensors = first.connect or first.bind or "", ",".join(names)
        self.router, self.pace = TopicRouter(names, config, reception), FlowControl()
        plan = LinkPlan(
            place=f"sensors.{names[0]}.{'bind' if first.bind else 'connect'}",
            endpoint=self.endpoint,
            binds=bool(first.bind),
            kind=first.socket_type,
            encrypt=first.encrypt,
            subscriptions=self.router.subscriptions,
            max_message_bytes=max(config.sensors[name].max_message_mib for name in names) * MIB,
            queue_bytes=queue_bytes,
        )
        self.link = (PupilLink if first.sender == "pupil" else Link)(plan, *network, self._on_cut)
        self._connected_s = 0.0
        self._surveying = False
        self._reported = dict.fromkeys(names, 0)

    def take(self, most_bytes: int) -> list[Message]:
        """This drain's messages."""
        link, pace = self.link, self.pace
        messages = link.receive(pace.quota, most_bytes)
        held_back = len(messages) == pace.quota < pace.capacity
        pace.set_full(link.pending and link.has_more() and not held_back)
        return self._shed(messages) if pace.full and pace.overloaded else messages

    def account(self, messages: list[Message], blocks: list[tuple[str, Block]]) -> None:
        self.pace.message_bytes = self.link.message_bytes
        if blocks:
            name, block = blocks[-1]
            self.pace.advance(name, int(block.t_ns[-1]), len(messages))

    def tend(self, elapsed_s: float, worked_s: float) -> None:
        self.pace.pass_time(elapsed_s, worked_s)
        self._connected_s = self._connected_s + elapsed_s if self.link.peers else 0.0
        surveying = bool(self.router.unheard) and SURVEY_S[0] < self._connected_s < SURVEY_S[1]
        if surveying != self._surveying:
            self.link.listen_to_all(surveying)
            self._surveying = surveying
        self.link.tend(elapsed_s)
        for name, decoder in self.router.decoders.items():
            if (rejected := decoder.reception.rejected.total()) > self._reported[name]:
                news, self._reported[name] = rejected - self._reported[name], rejected
                log.warning("Rejected %d messages of %s: %s", news, name, decoder.reception.last_problem)

    def status(self) -> Tree:
        return {
            "sensors": list(self.router.decoders),
            "peers": self.link.peers,
            "reopened": self.link.reopened,
            "queue_messages": self.link.depth,
            "overloaded": self.pace.overloaded,
        }

    def _shed(self, messages: list[Message]) -> list[Message]:
        """Reads further ahead, and keeps only the newest. Discarding costs far less than serving."""
        messages += self.link.receive(max(len(messages), KEPT_WHEN_OVERLOADED), MOST_BYTES)
        kept = max(len(messages) // KEPT_WHEN_OVERLOADED, 1)
        overload = Rejected("more arrives than the daemon can take. Send blocks, or fewer samples", "overload")
        self.router.reject(messages[:-kept], overload)
        return messages[-kept:]

    def _on_cut(self, after_handshake: bool) -> None:
        for decoder in self.router.decoders.values():
            if after_handshake:
                problem = "a frame over max_message_mib broke the connection. Raise that, or send less"
                decoder.reject(Rejected(problem, "too-large"))
            else:
                decoder.reception.last_problem = (
                    f"{self.endpoint} failed the handshake with a {self.link.plan.kind.upper()} socket."
                    " Check the port, the sensor's socket, and the keys on both sides"
                )
                log.warning("No link: %s", decoder.reception.last_problem)
