"""Settings of the long-running service."""

from typing import Literal

from pydantic import Field, SecretStr, field_validator

from coincide.config.base import OptionalPath, Seconds, Settings


class CheckpointSettings(Settings):
    """How state is saved."""

    every_s: Seconds | None = None
    """Time between checkpoints. Default: a minute, or at 1 Hz and slower what keeps them under 1 GiB a day."""
    keep: int = Field(default=3, ge=2, le=10_000)
    """How many checkpoints to keep. The older ones stand in for a damaged newer one."""


class HttpSettings(Settings):
    """The web server."""

    listen: str = "127.0.0.1:9464"
    """The address of the page, `/metrics`, `/healthz`, `/readyz` and `/status`. Port 0 takes any free port."""
    hosts: tuple[str, ...] = ()
    """The full host names by which it is reached, as in `["rig.example.org"]`. Addresses and local names need none."""
    token: SecretStr | None = Field(default=None, exclude=True)
    """With this secret of 16 characters or more, the page takes values and an operator's orders. Default: read-only."""
    token_file: OptionalPath = None
    """A file that holds the token, in place of `token`."""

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


class JournalSettings(Settings):
    """The file in `state_dir` that holds the rig's history."""

    max_mib: int = Field(default=512, ge=8, le=1 << 20)
    """Old trends and events are thinned to keep it within this size. Episodes, values and commands never are."""


class NotifySettings(Settings):
    """Who is told of an episode. This needs the extra `notify`."""

    url: SecretStr | None = Field(default=None, exclude=True)
    """An Apprise URL for mail, chat or a webhook, or several with spaces between them. Default: nobody is told."""
    url_file: OptionalPath = None
    """A file that holds those URLs, in place of `url`."""
    rig: str | None = Field(default=None, max_length=100)
    """What a notice calls this rig. Default: the config file's name, and this machine's."""


class LogSettings(Settings):
    """What the daemon writes to standard error."""

    format: Literal["text", "json"] = "text"
    """Lines for a person, or one JSON object a line."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages to write."""
