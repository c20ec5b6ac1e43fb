"""The live protocols beside ZeroMQ, and the settings for logging in to their servers."""

import re
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from coincide.config.base import OptionalPath, Settings

ZEROMQ = "zeromq"
PROTOCOLS = {"tcp": ZEROMQ, "ipc": ZEROMQ, "lsl": "lsl", "mqtt": "mqtt", "mqtts": "mqtt", "opc.tcp": "opcua"}
"""By an endpoint's scheme. Each but ZeroMQ is the name of a module in `adapters.live`, and of its extra."""

SPARKPLUG_NAMESPACE = "spBv1.0"
NODE_ID = re.compile(r"(ns=\d{1,5};|nsu=[^;]+;)?(i=\d{1,10}|[sgb]=.+)")

_WHERE_PASSWORDS_GO = "Set username, and password_file or password_env"


def protocol_of(endpoint: str) -> str:
    return PROTOCOLS.get(endpoint.partition("://")[0], ZEROMQ)


def checked_address(endpoint: str) -> str:
    scheme, separator, rest = endpoint.partition("://")
    if not separator or scheme not in PROTOCOLS:
        forms = "tcp://HOST:PORT or ipc://PATH for ZeroMQ, lsl://, mqtt://HOST:PORT or opc.tcp://HOST:PORT"
        raise ValueError(f"{endpoint!r} is no endpoint. Write {forms}")
    if scheme == "lsl" and rest:
        raise ValueError("write lsl:// alone, and the stream's name as the topic")
    if PROTOCOLS[scheme] in ("mqtt", "opcua"):
        address = urlsplit(endpoint)
        if not address.hostname or address.port == 0:
            raise ValueError(f"{endpoint!r} names no server. Write {scheme}://HOST:PORT")
        if scheme != "opc.tcp" and address.path.strip("/"):
            raise ValueError(f"write {scheme}://{address.netloc} alone, and the rest as the topic")
    return endpoint


class LoginSettings(Settings):
    """Who we are to an MQTT broker or an OPC UA server, and how we know it."""

    username: str | None = None
    """For MQTT and OPC UA. Default: anonymous."""
    password_file: OptionalPath = None
    """A file that holds the user's password. It is read at each connection."""
    password_env: str | None = None
    """The name of an environment variable that holds the password."""
    server_certificate: OptionalPath = None
    """What the server is verified with. For `mqtts://`, its CA (default: the system's); for OPC UA, its own."""
    certificate: OptionalPath = None
    """Our own certificate. OPC UA needs one to encrypt, and some brokers ask for one."""
    private_key: OptionalPath = None
    """The key of `certificate`, without a passphrase."""

    @model_validator(mode="before")
    @classmethod
    def _holds_no_secret(cls, keys: Any) -> Any:
        """Checked for the whole table, because the message about a single key would show its value."""
        if isinstance(keys, dict):
            scheme, _, rest = str(keys.get("connect")).partition("://")
            if "password" in keys or (scheme != "ipc" and "@" in rest):
                raise ValueError(f"a config is copied into captures, so it takes no password. {_WHERE_PASSWORDS_GO}")
        return keys

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if (self.password_file and self.password_env) or (self.has_password and not self.username):
            raise ValueError(f"a login has one user and one password. {_WHERE_PASSWORDS_GO}")
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("certificate and private_key go together. Set both")
        return self

    @property
    def has_password(self) -> bool:
        return bool(self.password_file or self.password_env)

    @property
    def login(self) -> tuple[object, ...]:
        return tuple(getattr(self, key) for key in LoginSettings.model_fields)

    def check_login(self, endpoint: str) -> None:
        """Refuses keys that would be ignored there, since the user would believe that they protect something."""
        scheme = endpoint.partition("://")[0]
        if any(self.login) and protocol_of(endpoint) not in ("mqtt", "opcua"):
            raise ValueError("a user and certificates apply to MQTT and OPC UA only. Remove them")
        if scheme == "mqtt" and (self.certificate or self.server_certificate):
            raise ValueError("certificates need TLS. Write mqtts:// in place of mqtt://")
        if scheme == "opc.tcp" and (self.certificate is None) != (self.server_certificate is None):
            raise ValueError("OPC UA encrypts with certificate and private_key, and verifies with server_certificate")
