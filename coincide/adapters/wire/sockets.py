"""Opens ZeroMQ sockets with the options that a long-running service needs, and binds them with care."""

import contextlib
import ipaddress
import socket
from pathlib import Path

import zmq

from coincide.errors import UserError

Context = zmq.Context[zmq.Socket[bytes]]
Socket = zmq.Socket[bytes]

# Plain ints, because pyzmq's enums are slow to combine and convert.
MORE = int(zmq.SNDMORE)
NO_WAIT = int(zmq.DONTWAIT)
EVENTS = int(zmq.EVENTS)


def open_socket(context: Context, kind: int) -> Socket:
    opened = context.socket(kind)
    opened.linger = 0  # The default waits for ever at exit.
    # The kernel finds a peer that lost power, in about 11 s. ZeroMQ's own heartbeats can abort on a full queue.
    opened.tcp_keepalive = 1
    opened.tcp_keepalive_idle = 5
    opened.tcp_keepalive_intvl = 2
    opened.tcp_keepalive_cnt = 3
    return opened


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a host name, address or interface. Nothing is looked up."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "lo", "lo0")


def is_local(endpoint: str) -> bool:
    return not endpoint.startswith("tcp://") or is_loopback(endpoint.removeprefix("tcp://").rpartition(":")[0])


def connect(to: Socket, endpoint: str, place: str) -> None:
    _require_transport(endpoint, place)
    to.ipv6 = "[" in endpoint
    try:
        to.connect(endpoint)
    except zmq.ZMQError as error:
        remedy = "Write tcp://HOST:PORT or ipc://PATH"
        raise UserError(
            f"{place}: cannot connect to {endpoint!r}: {zmq.strerror(error.errno or 0)}. {remedy}"
        ) from error


def bind(to: Socket, endpoint: str, place: str, *, allow_insecure: bool) -> None:
    """Refuses to expose a socket without keys, and to take over what lies at an ipc path."""
    if not (is_local(endpoint) or allow_insecure or to.mechanism == zmq.CURVE):
        raise UserError(
            f"{place}: anyone on the network could use {endpoint!r}. Bind to 127.0.0.1, use keys from"
            " `coincide keygen`, or accept the risk with security.allow_insecure = true"
        )
    _require_transport(endpoint, place)
    occupant = endpoint.startswith("ipc://") and _occupant(Path(endpoint.removeprefix("ipc://")))
    if occupant:
        raise UserError(f"{place}: {endpoint!r} is {occupant}. Choose another path")
    to.ipv6 = "[" in endpoint
    try:
        to.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))  # ZeroMQ binds no host names.
    except zmq.ZMQError as error:
        busy = error.errno == zmq.EADDRINUSE
        remedy = "Stop what is using it, or choose another" if busy else "Check the address or the folder"
        raise UserError(f"{place}: cannot bind {endpoint!r}: {zmq.strerror(error.errno or 0)}. {remedy}") from error


def _require_transport(endpoint: str, place: str) -> None:
    if endpoint.startswith("ipc://") and not hasattr(socket, "AF_UNIX"):
        raise UserError(f"{place}: this system has no ipc sockets, so {endpoint!r} is none. Write tcp://127.0.0.1:PORT")


def _occupant(path: Path) -> str | None:
    """ZeroMQ deletes whatever lies at the path, be it a live socket or a file."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        if path.exists() and not path.is_socket():
            return "a file, not a socket"
        probe.settimeout(1)
        probe.connect(str(path))
        return "in use by a running program"
    return None
