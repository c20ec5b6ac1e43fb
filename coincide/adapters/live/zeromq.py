"""The source for sensors on a ZeroMQ socket."""

import logging
from selectors import BaseSelector
from typing import NamedTuple

from coincide.adapters.wire.limits import Rejected
from coincide.adapters.wire.link import Link, LinkPlan, PupilLink
from coincide.adapters.wire.security import CurveAuthenticator
from coincide.adapters.wire.sockets import Context
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config.memory import MIB
from coincide.config.rig import SensorConfig

log = logging.getLogger(__name__)


class Network(NamedTuple):
    """What all of a daemon's sources share."""

    context: Context
    authenticator: CurveAuthenticator
    selector: BaseSelector


def link_for(sensors: dict[str, SensorConfig], router: TopicRouter, network: Network, queue_bytes: int) -> Link:
    name, first = next(iter(sensors.items()))
    plan = LinkPlan(
        place=f"sensors.{name}.{'bind' if first.bind else 'connect'}",
        endpoint=first.endpoint,
        binds=bool(first.bind),
        kind=first.socket_type,
        encrypt=first.encrypt,
        subscriptions=router.subscriptions,
        unheard=router.unheard,
        max_message_bytes=max(sensor.max_message_mib for sensor in sensors.values()) * MIB,
        queue_bytes=queue_bytes,
    )

    def on_cut(after_handshake: bool) -> None:
        for decoder in router.decoders.values():
            if after_handshake:
                problem = "a frame over max_message_mib broke the connection. Raise that, or send less"
                decoder.reject(Rejected(problem, "too-large"))
            else:
                decoder.reception.last_problem = (
                    f"{plan.endpoint} failed the handshake with a {plan.kind.upper()} socket."
                    " Check the port, the sensor's socket, and the keys on both sides"
                )
                log.warning("No link: %s", decoder.reception.last_problem)

    return (PupilLink if first.sender == "pupil" else Link)(plan, *network, on_cut)
