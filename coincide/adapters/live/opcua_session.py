"""A session with an OPC UA server, and what is read once in it. Nothing here or in `opcua` calls a writing service."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from coincide.adapters.live.login import check_password, password_of, refusal
from coincide.adapters.secret_files import read_file
from coincide.config.live import LoginSettings
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError, import_extra

asyncua = import_extra("asyncua", "opcua", "OPC UA")
ua = asyncua.ua
x509 = import_extra("cryptography.x509", "opcua", "OPC UA")
_policies = import_extra("asyncua.crypto.security_policies", "opcua", "OPC UA")
_CertProperties = import_extra("asyncua.crypto.uacrypto", "opcua", "OPC UA").CertProperties

# It logs a traceback for each lost link. We say what happened ourselves, once.
logging.getLogger("asyncua").setLevel(logging.CRITICAL)

TIMEOUT_S = 5.0
SESSION_TIMEOUT_MS = 30_000
"""A controller has only a few sessions, and one that we lost takes a place for this long."""
MAX_BATCH = 100
"""Nodes in one request, unless the server states a lower limit."""

_POLICIES = ("Aes256Sha256RsaPss", "Basic256Sha256", "Aes128Sha256RsaOaep")
_LOGIN_ERRORS = ("BadUserAccessDenied", "BadIdentityTokenInvalid", "BadIdentityTokenRejected")
_ENCRYPT = "Set certificate, private_key and server_certificate"


class Server:
    def __init__(self, endpoint: str, login: LoginSettings, security: SecuritySettings) -> None:
        address = urlsplit(endpoint)
        self._url = endpoint if address.port else address._replace(netloc=f"{address.netloc}:4840").geturl()
        self._endpoint = endpoint
        self._login = login
        check_password(login, endpoint, security, unless=None if login.certificate else _ENCRYPT)
        for key in ("certificate", "server_certificate") if login.certificate else ():
            _certificate(getattr(login, key), key)

    @asynccontextmanager
    async def session(self) -> AsyncIterator["Session"]:
        client = asyncua.Client(self._url, timeout=TIMEOUT_S, watchdog_intervall=TIMEOUT_S)
        client.name = client.description = "coincide"
        client.session_timeout = SESSION_TIMEOUT_MS
        if self._login.username:
            client.set_user(self._login.username)
            client.set_password(password_of(self._login) or "")
        try:
            await self._secure(client, await client.connect_and_get_server_endpoints())
        except (OSError, ua.UaError) as error:
            remedy = "Check that an OPC UA server runs there"
            raise UserError(f"no connection to {self._endpoint} ({_cause(error)}). {remedy}") from error
        try:
            await client.connect()
        except (OSError, ua.UaError, AssertionError) as error:  # asyncua asserts that a secure channel was granted.
            raise self._refusal(error) from error
        try:
            yield Session(client)
        except (OSError, ua.UaError) as error:
            raise UserError(f"the link to {self._endpoint} was lost ({_cause(error)}). Check the server") from error
        finally:
            await client.disconnect()

    async def _secure(self, client: Any, endpoints: list[Any]) -> None:
        """The server's list only chooses among sound policies. It can never talk us out of encrypting."""
        login = self._login
        if not (login.certificate and login.private_key and login.server_certificate):
            if all(each.SecurityMode != ua.MessageSecurityMode.None_ for each in endpoints):
                raise UserError(f"{self._endpoint} takes only secured connections. {_ENCRYPT}")
            return
        encrypting = [each for each in endpoints if each.SecurityMode == ua.MessageSecurityMode.SignAndEncrypt]
        policies = [getattr(_policies, f"SecurityPolicy{name}") for name in _POLICIES]
        offered = [(policy, each) for policy in policies for each in encrypting if each.SecurityPolicyUri == policy.URI]
        if not offered:
            raise UserError(f"{self._endpoint} encrypts with none of {', '.join(_POLICIES)}. Turn one on there")
        policy, endpoint = offered[0]
        theirs = _certificate(login.server_certificate, "server_certificate")
        if not (endpoint.ServerCertificate or b"").startswith(asyncua.crypto.uacrypto.der_from_x509(theirs)):
            remedy = "If it has been renewed, get the new one from the server's operator"
            raise UserError(f"{self._endpoint} shows another certificate than server_certificate. {remedy}")
        if not theirs.not_valid_before_utc <= datetime.now(UTC) <= theirs.not_valid_after_utc:
            raise UserError(f"server_certificate ends on {theirs.not_valid_after_utc:%F}, or has not begun. Renew it")
        client.application_uri = _application_uri(login.certificate)
        ours, key, pinned = (
            _pem_or_der(path) for path in (login.certificate, login.private_key, login.server_certificate)
        )
        try:
            await client.set_security(policy, ours, key, server_certificate=pinned)
        except (ValueError, TypeError) as error:
            raise UserError(
                f"private_key: {login.private_key} is no key without a passphrase, as PEM or DER"
            ) from error

    def _refusal(self, error: Exception) -> UserError:
        if type(error).__name__ in _LOGIN_ERRORS:
            return refusal(self._login, self._endpoint)
        trust = f"Have its operator add our certificate, {self._login.certificate}, to those that it trusts"
        cause = "it refuses a secure channel" if isinstance(error, AssertionError) else _cause(error)
        remedy = trust if self._login.certificate else "Check the server's log"
        return UserError(f"{self._endpoint} gives us no session ({cause}). {remedy}")


class Session:
    """Asks about any number of nodes, in requests of a size that the server takes."""

    def __init__(self, client: Any) -> None:
        self.client = client
        """asyncua's."""
        self._limits: dict[str, int] = {}

    async def read(self, nodes: Sequence[Any]) -> list[Any]:
        """Each node's value with its status."""

        def request(batch: list[Any]) -> Awaitable[list[Any]]:
            return self.client.uaclient.read_attributes(batch, ua.AttributeIds.Value)

        return await self._in_batches("MaxNodesPerRead", request, nodes)

    async def monitor(self, subscription_id: int, items: Sequence[Any]) -> list[Any]:
        """The server's answer to each request for a monitored item."""

        def request(batch: list[Any]) -> Awaitable[list[Any]]:
            parameters = ua.CreateMonitoredItemsParameters(subscription_id, ua.TimestampsToReturn.Both, batch)
            return self.client.uaclient.create_monitored_items(parameters)

        return await self._in_batches("MaxMonitoredItemsPerCall", request, items)

    async def units_of(self, nodes: Sequence[Any]) -> list[str]:
        """Each node's engineering unit, or ""."""
        paths = [ua.BrowsePath(node, ua.RelativePath.from_string(".EngineeringUnits")) for node in nodes]
        request = self.client.uaclient.translate_browsepaths_to_nodeids
        results = await self._in_batches("MaxNodesPerTranslateBrowsePathsToNodeIds", request, paths)
        found = {node: each.Targets[0].TargetId for node, each in zip(nodes, results, strict=True) if each.Targets}
        values = dict(zip(found, map(value_of, await self.read(list(found.values()))), strict=True))
        names = (getattr(values.get(node), "DisplayName", None) for node in nodes)
        return [str(getattr(name, "Text", None) or "")[:64] for name in names]

    async def _in_batches(
        self, limit: str, request: Callable[[list[Any]], Awaitable[list[Any]]], items: Sequence[Any]
    ) -> list[Any]:
        """A server need not state its limits, so a request that it finds too large is halved."""
        if items and limit not in self._limits:
            self._limits[limit] = await self._stated(limit)
        results: list[Any] = []
        while len(results) < len(items):
            batch = list(items[len(results) : len(results) + self._limits[limit]])
            try:
                answers = await request(batch)
            except ua.uaerrors.BadTooManyOperations:
                if len(batch) == 1:
                    raise
                self._limits[limit] = len(batch) // 2
                continue
            if len(answers) != len(batch):
                raise ua.UaError(f"{len(answers)} answers came for {len(batch)} nodes")
            results += answers
        return results

    async def _stated(self, limit: str) -> int:
        node = ua.NodeId(getattr(ua.ObjectIds, f"Server_ServerCapabilities_OperationLimits_{limit}"))
        stated = value_of(await self.client.get_node(node).read_data_value(raise_on_bad_status=False))
        return min(stated, MAX_BATCH) if isinstance(stated, int) and stated > 0 else MAX_BATCH


def value_of(data_value: Any) -> object:
    value = data_value.Value.Value if data_value.Value else None
    return value.Text if isinstance(value, ua.LocalizedText) else value


def is_good(status: Any) -> bool:
    """Only the two highest bits tell. Good has subcodes and flags too."""
    return status is None or not status.value >> 30


def _cause(error: Exception) -> str:
    return type(error).__name__ if isinstance(error, ua.UaStatusCodeError) or not str(error) else str(error)[:200]


def _pem_or_der(path: Path) -> Any:
    content = read_file(path, "private_key")
    return _CertProperties(content, "pem" if b"-----BEGIN" in content else "der")


def _certificate(path: Path, key: str) -> Any:
    content = read_file(path, key)
    try:
        return (x509.load_pem_x509_certificate if b"-----BEGIN" in content else x509.load_der_x509_certificate)(content)
    except ValueError as error:
        raise UserError(f"{key}: {path} is no certificate. Give one as PEM or DER") from error


def _application_uri(path: Path) -> str:
    """Servers compare the client's with the one in its certificate."""
    for extension in _certificate(path, "certificate").extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    raise UserError(f"certificate: {path} has no URI among its alternative names. Make one with URI:urn:coincide")
