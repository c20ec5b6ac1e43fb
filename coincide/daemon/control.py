"""The operator's socket in the state folder: one line of JSON each way, and only for the daemon's owner."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, chdir, suppress
from pathlib import Path

from coincide.errors import UserError
from coincide.fusion.values import Tree

VERSION = 1
SOCKET_NAME = "control.sock"
MAX_REQUEST_BYTES = 1 << 16

_MAX_ADDRESS_BYTES = 100
_REQUEST_WAIT_S = 5
_REPLY_WAIT_S = 120


@asynccontextmanager
async def control_server(folder: Path, obey: Callable[[Tree], Awaitable[Tree]]) -> AsyncIterator[None]:
    """Answers each request with `obey`. The caller holds the folder's lock, so a socket found there is a dead one's."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            try:
                reply = await obey(await _read_request(reader))
            except UserError as error:
                reply = {"error": str(error)}
            writer.write(json.dumps(reply).encode() + b"\n")
        finally:
            writer.close()

    path = folder / SOCKET_NAME
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            path.unlink(missing_ok=True)
            _reach(path, listener.bind)
            path.chmod(0o600)  # before it listens, so nobody else can have connected
        except OSError as error:
            raise UserError(f"{path} cannot be made: {error.strerror}. Put state_dir on a local disk.") from error
        server = await asyncio.start_unix_server(answer, sock=listener, limit=MAX_REQUEST_BYTES)
        try:
            yield
        finally:
            server.close()
            with suppress(OSError):
                path.unlink()


def ask(folder: Path, command: str, **arguments: object) -> Tree:
    """The reply of the daemon that runs on that state folder."""
    path = folder / SOCKET_NAME
    with socket.socket(socket.AF_UNIX) as daemon, daemon.makefile("rb") as replies:
        daemon.settimeout(_REPLY_WAIT_S)
        try:
            _reach(path, daemon.connect)
            daemon.sendall(json.dumps({"v": VERSION, "command": command, **arguments}).encode() + b"\n")
            reply = json.loads(replies.readline())
        except PermissionError:
            raise UserError(f"Only the daemon's owner may open {path}. Run this as that user.") from None
        except (FileNotFoundError, ConnectionRefusedError):
            raise UserError(f"No daemon is running on state_dir {folder}. Start one with `coincide run`.") from None
        except (OSError, ValueError) as error:
            raise UserError(f"The daemon at {path} gave no answer ({error}). Its log may say why.") from error
    if "error" in reply:
        raise UserError(reply["error"])
    return reply


async def _read_request(reader: asyncio.StreamReader) -> Tree:
    try:
        request = json.loads(await asyncio.wait_for(reader.readline(), _REQUEST_WAIT_S))
    except (ValueError, RecursionError, OSError) as error:
        raise UserError(f"A request is one line of JSON, of at most {MAX_REQUEST_BYTES} bytes.") from error
    if not isinstance(request, dict) or request.pop("v", None) != VERSION:
        raise UserError(f"This daemon takes requests of version {VERSION}. Use `coincide ctl` from its own release.")
    return request


def _reach(path: Path, bind_or_connect: Callable[[str], None]) -> None:
    """A socket's address is far shorter than a path may be, so a deep one is reached from inside its folder."""
    if len(bytes(path)) <= _MAX_ADDRESS_BYTES:
        bind_or_connect(str(path))
    else:
        with chdir(path.parent):
            bind_or_connect(path.name)
