"""A connection to an MQTT broker, for receiving or for publishing."""

import asyncio
import secrets
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from coincide.adapters.live.login import check_password, password_of, refusal
from coincide.adapters.live.mqtt_packets import OnMessage, read_in_bulk
from coincide.config.live import LoginSettings
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError, import_extra

aiomqtt = import_extra("aiomqtt", "mqtt", "MQTT")

KEEPALIVE_S = 10
"""Either side gives the other up after about twice as long."""
TIMEOUT_S = 5.0
DENIAL_S = 0.05
"""A broker may look up a user's rights while it answers the next request, so its verdict can take this much longer."""
_LOGIN_CODES = (0x86, 0x87)  # bad user name or password; not authorized


class Broker:
    def __init__(self, endpoint: str, login: LoginSettings, security: SecuritySettings) -> None:
        self._endpoint = endpoint
        self._login = login
        self._address = urlsplit(endpoint)
        self._has_tls = self._address.scheme == "mqtts"
        check_password(login, endpoint, security, unless=None if self._has_tls else "Write mqtts:// for TLS")
        self._tls()

    @asynccontextmanager
    async def connection(
        self, on_message: OnMessage | None = None, will: tuple[str, bytes] | None = None
    ) -> AsyncIterator[Any]:
        """Gives aiomqtt's client. The session is clean, so the broker saves up no backlog while we are away."""

        class Passing(asyncio.Queue[Any]):
            """Hands a message on at once, which keeps its time of receipt true and leaves no queue to bound."""

            def put_nowait(self, item: Any) -> None:
                if on_message:
                    on_message(item.topic.value, item.payload, item.retain)

        client = aiomqtt.Client(
            self._address.hostname,
            self._address.port or (8883 if self._has_tls else 1883),
            username=self._login.username,
            password=password_of(self._login),
            identifier=f"coincide{secrets.token_hex(6)}",
            queue_type=Passing,
            will=will and aiomqtt.Will(*will, qos=1, retain=True),
            timeout=TIMEOUT_S,
            keepalive=KEEPALIVE_S,
            tls_context=self._tls(),
        )
        if on_message:
            read_in_bulk(client._client, on_message)
        try:
            async with client:
                yield client
        except aiomqtt.MqttError as error:
            raise self._explained(error) from error

    def _tls(self) -> ssl.SSLContext | None:
        if not self._has_tls:
            return None
        login = self._login
        try:
            context = ssl.create_default_context(cafile=login.server_certificate)
            if login.certificate:
                context.load_cert_chain(login.certificate, login.private_key, password="")
        except OSError as error:
            files = ", ".join(
                str(path) for path in (login.server_certificate, login.certificate, login.private_key) if path
            )
            raise UserError(f"cannot load {files}: {error.strerror}. Give PEM files, with no passphrase") from error
        return context

    def _explained(self, error: Exception) -> UserError:
        if getattr(getattr(error, "rc", None), "value", None) in _LOGIN_CODES:
            return refusal(self._login, self._endpoint)
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = "Set server_certificate to its CA's file, and connect by a name that its certificate has"
            return UserError(f"{self._endpoint} cannot be verified ({error}). {remedy}")
        remedy = "Check that the broker runs there, and whether it wants mqtt:// or mqtts://"
        return UserError(f"no connection to {self._endpoint} ({error.__cause__ or error}). {remedy}")


async def pause(client: Any, seconds: float | None) -> None:
    """Sleeps, perhaps for ever, but raises as soon as the connection ends. Messages all go to `on_message`."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await anext(client.messages)


async def was_kept_open(client: Any) -> bool:
    """Whether the broker goes on after what was just published. MQTT 3.1.1 can deny that only by hanging up."""
    closing = asyncio.create_task(pause(client, None))
    answer = asyncio.create_task(client.unsubscribe("coincide"))  # Any request will do, and this one changes nothing.
    await asyncio.wait([closing, answer], return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait([closing], timeout=DENIAL_S)
    is_open = not closing.done()
    closing.cancel()
    answer.cancel()
    await asyncio.gather(closing, answer, return_exceptions=True)
    return is_open
