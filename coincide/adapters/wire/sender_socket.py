"""A sender's socket, which can tell when someone is there to receive."""

import time
from pathlib import Path

import zmq

from coincide.adapters.wire import sockets
from coincide.adapters.wire.limits import Message
from coincide.adapters.wire.security import present_keys

_OPPOSITES = {"sub": zmq.XPUB, "pull": zmq.PUSH, "rep": zmq.REQ}
_SUBSCRIBE = b"\1"
"""The first byte of a subscription, which its topic follows."""

Keys = tuple[str | Path | None, str | Path | None]
"""The sender's own .key_secret file, and the daemon's .key file."""


class SenderSocket:
    def __init__(
        self, endpoint: str, place: str, *, to: str, binds: bool, lossless: bool, keys: Keys, allow_insecure: bool
    ) -> None:
        """`to` is the receiver's kind of socket. Only a publisher can lose messages, and `lossless` makes it wait."""
        self._to = to
        self._sent = 0
        self._subscriptions: set[bytes] = set()
        self._context: sockets.Context = zmq.Context()  # Its own, so that it may be made after a fork.
        self._socket = sockets.open_socket(self._context, _OPPOSITES[to])
        try:
            if to == "sub":
                self._socket.xpub_nodrop = lossless
            else:
                self._socket.immediate = True
            present_keys(self._socket, *keys)
            if binds:
                sockets.bind(self._socket, endpoint, place, allow_insecure=allow_insecure)
            else:
                sockets.connect(self._socket, endpoint, place)
        except BaseException:
            self.close(0)
            raise

    def wait(self, topic: bytes, timeout_s: float | None) -> bool:
        """Waits until a message with that topic would reach someone, and says whether it would."""
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        if self._to != "sub":
            return bool(self._socket.poll(_milliseconds_until(deadline), zmq.POLLOUT))
        while True:
            heard = any(map(topic.startswith, self._subscriptions))
            if not self._socket.poll(0 if heard else _milliseconds_until(deadline)):
                return heard
            notice = self._socket.recv()
            if notice.startswith(_SUBSCRIBE):
                self._subscriptions.add(notice[1:])
            else:
                self._subscriptions.discard(notice[1:])

    def send(self, message: Message) -> None:
        for frame in message[:-1]:
            self._socket.send(frame, sockets.MORE)
        self._socket.send(message[-1])
        self._sent += 1
        if self._to == "rep":
            self._socket.recv_multipart()
        elif self._sent % 1024 == 0:
            self.wait(b"", 0)  # Unread subscriptions would pile up.

    def close(self, linger_s: float) -> None:
        self._context.destroy(round(1000 * linger_s))


def _milliseconds_until(deadline: float | None) -> int | None:
    return None if deadline is None else max(round(1000 * (deadline - time.monotonic())), 0)
