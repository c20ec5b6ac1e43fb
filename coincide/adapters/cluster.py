"""The connection to a Dask cluster, which replays a fleet or trains for a daemon.

Dask runs whatever its peers send, in both directions. So a scheduler on another machine must prove who it is with TLS.
The certificates are in Dask's own settings, where its scheduler and workers find theirs too.
"""

from typing import Any
from urllib.parse import urlsplit

from coincide.adapters.wire.sockets import is_loopback
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError, import_extra

_TLS_SETTINGS = ("ca-file", "client.cert", "client.key")


class Unreachable(UserError):
    """The cluster cannot do the work now. It may later, with no change on this machine."""


def connect(address: str, security: SecuritySettings, place: str) -> Any:
    """A `distributed.Client`. `place` is the key or flag that gave the address."""
    is_tls = _checked_scheme(address, security, place) == "tls"
    distributed = import_extra("distributed", "cluster", place)
    try:
        credentials = distributed.Security(require_encryption=is_tls or None)
        if is_tls and not (credentials.tls_ca_file and credentials.tls_client_cert):
            keys = ", ".join(f"distributed.comm.tls.{key}" for key in _TLS_SETTINGS)
            raise UserError(f"{place}: {address} needs certificates. Name them in Dask's settings {keys}.")
        credentials.get_connection_args("client")  # This reads the files.
    except OSError as error:
        raise UserError(f"{place}: Dask's certificates cannot be read ({error}). Check their paths.") from error
    try:
        # All traffic goes through the scheduler, so that its port is the only one that a firewall has to open.
        return distributed.Client(address, security=credentials, direct_to_workers=False)
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        remedy = "Check that it runs, and that its address and certificates are right."
        raise Unreachable(f"The scheduler at {address} cannot be reached ({cause}). {remedy}") from error


def _checked_scheme(address: str, security: SecuritySettings, place: str) -> str:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        is_sound = parts.scheme in ("tcp", "tls") and parts.port and "@" not in address
    except ValueError:
        is_sound = False
    if not is_sound or not parts.hostname:
        raise UserError(
            f"{place}: {address!r} is no scheduler's address. Write tls://HOST:8786 or tcp://127.0.0.1:8786"
        )
    if parts.scheme != "tls" and not is_loopback(parts.hostname) and not security.allow_insecure:
        raise UserError(
            f"{place}: without TLS, anyone on the network could run programs on {address} and on this machine. "
            "Use tls://, or accept the risk with security.allow_insecure = true"
        )
    return parts.scheme
