"""The operator's way in: one line of JSON each way, on a loopback port, and only for the daemon's owner.

Any user of the machine can reach the port. So a request must quote a secret, which is new at each start and lies with
the port's number in a folder that only the owner can read. Jupyter and Tor guard their ports in the same way.
"""

import asyncio
import json
import secrets
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path

import msgspec

from coincide.errors import UserError
from coincide.fusion.values import Tree

VERSION = 2
ADDRESS_FILE = Path("control", "address.json")
"""Within the state folder."""
HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 1 << 16
MAX_UNHEARD_CONNECTIONS = 32

_REQUEST_WAIT_S = 5
_REPLY_WAIT_S = 120


class Address(msgspec.Struct):
    port: int
    secret: str


@asynccontextmanager
async def control_server(folder: Path, obey: Callable[[Tree], Awaitable[Tree]]) -> AsyncIterator[None]:
    """Answers each request with `obey`. The caller holds the folder's lock, so any address there is a dead one's."""
    secret = secrets.token_hex()
    unheard: list[asyncio.StreamWriter] = []

    async def hear(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Tree:
        unheard.append(writer)
        for oldest in unheard[:-MAX_UNHEARD_CONNECTIONS]:  # Idle connections must not lock the owner out.
            oldest.close()
        try:
            return await _read_request(reader, secret)
        finally:
            unheard.remove(writer)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            try:
                reply = await obey(await hear(reader, writer))
            except UserError as error:
                reply = {"error": str(error)}
            writer.write(json.dumps(reply).encode() + b"\n")

    path = folder / ADDRESS_FILE
    with closing(await asyncio.start_server(answer, HOST, 0, limit=MAX_REQUEST_BYTES)) as server:
        _write_for_the_owner(path, Address(server.sockets[0].getsockname()[1], secret))
        try:
            yield
        finally:
            shutil.rmtree(path.parent, ignore_errors=True)


def ask(folder: Path, command: str, **arguments: object) -> Tree:
    """The reply of the daemon that runs on that state folder."""
    path = folder / ADDRESS_FILE
    try:
        address = msgspec.json.decode(path.read_bytes(), type=Address)
        request = {"v": VERSION, "secret": address.secret, "command": command, **arguments}
        with socket.create_connection((HOST, address.port), _REPLY_WAIT_S) as daemon, daemon.makefile("rb") as replies:
            daemon.sendall(json.dumps(request).encode() + b"\n")
            reply = json.loads(replies.readline())
    except PermissionError:
        raise UserError(f"Only the daemon's owner may open {path}. Run this as that user.") from None
    except (FileNotFoundError, ConnectionRefusedError):
        raise UserError(f"No daemon is running on state_dir {folder}. Start one with `coincide run`.") from None
    except (OSError, ValueError) as error:
        raise UserError(f"The daemon on state_dir {folder} gave no answer ({error}). Its log may say why.") from error
    if "error" in reply:
        raise UserError(reply["error"])
    return reply


def _write_for_the_owner(path: Path, address: Address) -> None:
    """Windows has no mode for a file. But Python gives a new folder of mode 700 an access list to that effect."""
    ignores_mode = sys.version_info < (3, 11, 10) or (3, 12) <= sys.version_info < (3, 12, 4)
    if sys.platform == "win32" and ignores_mode:
        raise UserError("This Python cannot keep other users of Windows from steering the daemon. Use 3.12.4 or later.")
    try:
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir(mode=0o700)
        path.write_bytes(msgspec.json.encode(address))
    except OSError as error:
        raise UserError(f"{path} cannot be made: {error.strerror}. Name a state_dir that you can write.") from error


async def _read_request(reader: asyncio.StreamReader, secret: str) -> Tree:
    try:
        request = json.loads(await asyncio.wait_for(reader.readline(), _REQUEST_WAIT_S))
    except (ValueError, RecursionError, OSError) as error:
        raise UserError(f"A request is one line of JSON, of at most {MAX_REQUEST_BYTES} bytes.") from error
    if not isinstance(request, dict) or request.pop("v", None) != VERSION:
        raise UserError(f"This daemon takes requests of version {VERSION}. Use `coincide ctl` from its own release.")
    if not secrets.compare_digest(ascii(request.pop("secret", None)), ascii(secret)):
        raise UserError("That state_dir is not this daemon's, whose owner alone may steer it. Is your daemon running?")
    return request
