"""Publishes rows, events and status. It never waits: a subscriber that falls behind loses messages, and only it."""

import zmq
from msgspec import to_builtins

from coincide.adapters.live.outputs import Output, open_outputs
from coincide.adapters.wire import sockets
from coincide.adapters.wire.security import CurveAuthenticator
from coincide.adapters.wire.trees import pack
from coincide.config.rig import RigConfig
from coincide.fusion.events import Event
from coincide.fusion.values import Rows, Tree

WIRE_VERSION = 1
MESSAGE_BYTES = 1 << 16
"""Longer runs of rows are split. ZeroMQ counts a queue in messages, so this is what bounds it in bytes."""


class OutputPublisher:
    def __init__(self, config: RigConfig, context: sockets.Context, run: str) -> None:
        self.sent = 0
        """Embedding messages so far, which is the next one's `seq`."""
        self._stamp = {"v": WIRE_VERSION, "run": run}
        self._others: list[Output] = []
        self._authenticator = CurveAuthenticator(context, config.security)
        self._socket = sockets.open_socket(context, zmq.PUB)
        self._socket.sndhwm = config.memory.output_bytes // MESSAGE_BYTES
        self._socket.maxmsgsize = 4096  # Only handshakes and subscriptions come in.
        self._authenticator.protect(self._socket)
        try:
            sockets.bind(
                self._socket, config.output.bind, "output.bind", allow_insecure=self._authenticator.allow_insecure
            )
            self._others.extend(open_outputs(config, self._stamp))
        except BaseException:
            self.close()
            raise

    def rows(self, rows: Rows) -> None:
        count = len(rows.t_ns)
        most = max(MESSAGE_BYTES // rows.row_bytes, 1)
        for start in range(0, count, most):
            self._send_rows(rows if count <= most else rows.part(slice(start, start + most)))
        for output in self._others:
            output.rows(rows)

    def event(self, event: Event) -> None:
        fields = to_builtins(event)
        self._send(b"event", fields)
        for output in self._others:
            output.event(fields)

    def status(self, status: Tree) -> None:
        self._send(b"status", status)
        for output in self._others:
            output.status(status)

    def close(self) -> None:
        self._socket.close(linger=500)  # Time for the last rows to leave, but no hostage to a stalled subscriber.
        self._authenticator.close()
        for output in self._others:
            output.close()

    def _send_rows(self, rows: Rows) -> None:
        self._send(b"embedding", rows.fields() | {"seq": self.sent})
        self.sent += 1

    def _send(self, topic: bytes, fields: Tree) -> None:
        body = pack(fields | self._stamp)
        # A send hears of subscribers' progress only once a millisecond, and would take a drained queue for a full one.
        self._socket.get(sockets.EVENTS)
        self._socket.send(topic, sockets.MORE)
        self._socket.send(body)
