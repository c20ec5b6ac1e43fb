"""Settings of the long-running service."""

from typing import Literal

from pydantic import Field, field_validator

from coincide.config.base import Seconds, Settings


class CheckpointSettings(Settings):
    """How state is saved."""

    every_s: Seconds | None = None
    """Time between checkpoints. Default: a minute, or at 1 Hz and slower what keeps them under 1 GiB a day."""
    keep: int = Field(default=3, ge=2, le=10_000)
    """How many checkpoints to keep. The older ones stand in for a damaged newer one."""


class HttpSettings(Settings):
    """The read-only web server."""

    listen: str = "127.0.0.1:9464"
    """The address of the page, `/metrics`, `/healthz`, `/readyz` and `/status`. Port 0 takes any free port."""

    @field_validator("listen")
    @classmethod
    def _is_host_and_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not host.strip("[]") or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise ValueError('write it as HOST:PORT, such as "127.0.0.1:9464" or "[::1]:9464"')
        return listen

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class LogSettings(Settings):
    """What the daemon writes to standard error."""

    format: Literal["text", "json"] = "text"
    """Lines for a person, or one JSON object a line."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages to write."""
