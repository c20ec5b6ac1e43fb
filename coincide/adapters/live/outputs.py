"""Where results go beside ZeroMQ."""

from collections.abc import Iterator
from typing import Protocol

from coincide.config.rig import RigConfig
from coincide.errors import UserError
from coincide.fusion.values import Rows, Tree


class Output(Protocol):
    """It only queues, within a limit. A thread of its own does the sending."""

    def rows(self, rows: Rows) -> None: ...
    def event(self, event: Tree) -> None: ...
    def status(self, status: Tree) -> None: ...
    def close(self) -> None: ...


def open_outputs(config: RigConfig, stamp: Tree) -> Iterator[Output]:
    """`stamp` holds the fields that every message has. A protocol's library is imported only if it is used."""
    if config.output.mqtt.connect:
        from coincide.adapters.live.mqtt_output import MqttOutput

        yield MqttOutput(config.output.mqtt, config.security, stamp)
    if config.output.lsl:
        if not config.security.allow_insecure:
            remedy = "Accept that with security.allow_insecure = true"
            raise UserError(f"output.lsl: LSL has no keys, so anyone on the network could read the streams. {remedy}")
        from coincide.adapters.live.lsl_output import LslOutput

        yield LslOutput(config.output.lsl, config.memory.output_bytes, stamp)
