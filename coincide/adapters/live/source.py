"""The seam between the daemon and the live protocols.

The daemon drains a `LiveSource`. For any protocol, that gives messages of byte frames, which are recorded as they are
and decoded by a `TopicRouter`, so a capture replays without the protocol's library. ZeroMQ is a source of its own. Any
other protocol only writes a `Client`, which `ThreadedSource` keeps connected.
"""

from collections.abc import Mapping
from importlib import import_module
from typing import Protocol

from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.offers import Offer
from coincide.adapters.wire.limits import Message
from coincide.config.rig import SensorConfig
from coincide.config.wire import SecuritySettings
from coincide.fusion.values import Tree


class LiveSource(Protocol):
    """One endpoint's messages. No method waits for the network, but for `wait`."""

    pending: bool
    """Whether messages may be waiting. The source's key in the poller's selector sets it."""
    message_bytes: int
    """The mean size of those received last."""
    sheds_itself: bool
    """Whether its queue drops the oldest messages. If not, the daemon must read a flood away."""

    def open(self) -> None: ...
    def close(self) -> None: ...
    def receive(self, most: int, most_bytes: int) -> list[Message]: ...
    def has_more(self) -> bool: ...
    def wait(self, timeout_s: float) -> None: ...
    def tend(self, elapsed_s: float) -> None: ...
    def status(self) -> Tree: ...


class Client(Protocol):
    """One protocol, for the sensors of one endpoint. Making it raises UserError if their settings cannot work."""

    def __init__(self, endpoint: str, sensors: Mapping[str, SensorConfig], security: SecuritySettings) -> None: ...

    async def receive(self, inbox: Inbox) -> None:
        """Connects, and fills the inbox until the link fails. Raises UserError with the cause and the remedy."""

    async def browse(self, topic: str | None, listen_s: float, *, each: bool) -> list[Offer]:
        """What the server has under that topic. With `each`, every field or channel is offered by itself."""


def client_for(sensors: Mapping[str, SensorConfig], security: SecuritySettings) -> Client:
    """The sensors share their endpoint and login."""
    first = next(iter(sensors.values()))
    return import_module(f"{__package__}.{first.protocol}").Client(first.connect, sensors, security)
