"""Where results go beside ZeroMQ."""

from collections.abc import Iterator
from importlib import import_module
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
    """`stamp` holds the fields that every message has."""
    if config.output.mqtt.connect:
        yield import_module(f"{__package__}.mqtt_output").MqttOutput(config.output.mqtt, config.security, stamp)
    if config.output.lsl:
        if not config.security.allow_insecure:
            remedy = "Accept that with security.allow_insecure = true"
            raise UserError(f"output.lsl: LSL has no keys, so anyone on the network could read the streams. {remedy}")
        yield import_module(f"{__package__}.lsl_output").LslOutput(config.output.lsl, config.memory.output_bytes, stamp)
