"""CURVE keys and the allow-list.

The daemon is the CURVE server on every socket, whichever side binds, so one list decides who may send and who may
listen. A CURVE server admits everyone unless an authenticator is running: start that first, and close it last.
"""

import logging
import os
from pathlib import Path
from typing import ClassVar

import zmq
from zmq.auth import load_certificate
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils import z85

from coincide.adapters.wire.sockets import Context, Socket
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError

log = logging.getLogger(__name__)


def write_keys(stem: Path) -> tuple[Path, Path]:
    """Makes STEM.key and STEM.key_secret, in ZeroMQ's certificate format. The secret is never readable by others."""
    public_path = Path(f"{stem}.key")
    secret_path = Path(f"{stem}.key_secret")
    taken = [path for path in (public_path, secret_path) if path.exists()]
    if taken:
        raise UserError(f"{taken[0]} exists, and a key is never overwritten. Choose another name, or delete it")
    public, secret = zmq.curve_keypair()
    text = f'curve\n    public-key = "{public.decode()}"\n'
    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
        with os.fdopen(os.open(secret_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f'{text}    secret-key = "{secret.decode()}"\n')
        public_path.write_text(text)
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}. Choose another folder") from error
    return public_path, secret_path


def read_key(path: str | Path, *, secret: bool = False) -> bytes:
    try:
        key = load_certificate(path)[secret] or b""
        if len(key) == 40 and len(z85.decode(key)) == 32:
            return key
    except OSError as error:
        raise UserError(f"cannot read the key {path}: {error}. `coincide keygen` makes one") from error
    except Exception:  # pyzmq's parser lets each kind of damage raise what it will.
        pass
    kind = "secret key. Give the .key_secret" if secret else "public key. Give the .key"
    raise UserError(f"{path} holds no {kind} file from `coincide keygen`")


def present_keys(socket: Socket, key: str | Path | None, server_key: str | Path | None) -> None:
    """Makes a sender's or a subscriber's socket a CURVE client, if it has keys."""
    if key is None and server_key is None:
        return
    if key is None or server_key is None:
        raise UserError("give both keys: your own .key_secret file, and the daemon's .key file")
    secret = read_key(key, secret=True)
    socket.curve_secretkey = secret
    socket.curve_publickey = zmq.curve_public(secret)
    socket.curve_serverkey = read_key(server_key)


class CurveAuthenticator:
    """Holds the allow-list for a context's sockets. A context has only one authenticator, so instances share it."""

    _running: ClassVar[dict[Context, tuple[ThreadAuthenticator, list["CurveAuthenticator"]]]] = {}

    def __init__(self, context: Context, settings: SecuritySettings) -> None:
        self.allow_insecure = settings.allow_insecure
        self._context = context
        self._clients = settings.clients
        self._secret = read_key(settings.key, secret=True) if settings.key else None
        if self._clients is None:
            return
        if not self._clients.is_dir():
            raise UserError(f"security.clients: {self._clients} is no folder. Make it, and put clients' .key files in")
        if context not in self._running:
            authenticator = ThreadAuthenticator(context)
            authenticator.start()
            authenticator.configure_curve_callback("*", self)
            self._running[context] = authenticator, []
        self._running[context][1].append(self)

    def protect(self, socket: Socket) -> None:
        if self._secret:
            socket.curve_secretkey = self._secret
            socket.curve_server = True
            socket.zap_domain = b"*"

    def callback(self, domain: str, key: bytes) -> bool:
        """Whether to admit a client. The authenticator calls this by name, on its own thread."""
        for path in self._clients.glob("*.key") if self._clients else ():
            try:
                if read_key(path) == key:
                    return True
            except UserError as error:
                log.warning("Skipped in the allow-list: %s", error)
        log.warning("Turned away the key %s. To admit it, put its .key file in %s", key.decode(), self._clients)
        return False

    def close(self) -> None:
        authenticator, users = self._running.get(self._context, (None, []))
        if authenticator and self in users:
            users.remove(self)
            if not users:
                del self._running[self._context]
                authenticator.stop()
