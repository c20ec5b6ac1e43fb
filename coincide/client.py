"""Send samples to a daemon, and receive its output. Importing this does not import torch.

Each object owns its socket: use it from one thread, and make it after any fork.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import zmq
from numpy.typing import ArrayLike

from coincide.adapters.wire import native, sockets
from coincide.adapters.wire.security import present_keys
from coincide.adapters.wire.sender_socket import SenderSocket
from coincide.adapters.wire.trees import unpack
from coincide.errors import UserError

__all__ = ["Publisher", "Subscriber"]

_TOPICS = ("embedding", "event", "status")


class Publisher:
    """Publishes one or more sensors on an endpoint.

        with Publisher("tcp://127.0.0.1:5601") as publisher:
            while True:
                publisher.send("ecg", read_voltage())

    ZeroMQ discards what nobody has subscribed to yet, so each sensor's first `send` waits for the daemon: for ever,
    or for `wait_s`, after which it carries on without. Later ones never wait, and what the daemon misses shows in its
    count of lost messages; with `lossless` they wait for a daemon that is behind. `close` allows 5 s for the rest to
    leave.

    It binds, to suit a sensor's `connect`; pass `bind=False` to suit a sensor's `bind`. For CURVE, `key` is this
    sender's .key_secret file and `server_key` is the daemon's .key file.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        bind: bool = True,
        wait_s: float | None = None,
        lossless: bool = False,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
        allow_insecure: bool = False,
    ) -> None:
        self._sender_socket = SenderSocket(
            endpoint,
            "Publisher",
            to="sub",
            binds=bind,
            lossless=lossless,
            keys=(key, server_key),
            allow_insecure=allow_insecure,
        )
        self._wait_s = wait_s
        self._sent: Counter[str] = Counter()

    def send(
        self, sensor: str, data: ArrayLike, t_ns: ArrayLike | None = None, *, rate_hz: float | None = None
    ) -> None:
        """Sends a sample, stamped with `t_ns` or else the present time.

        The sample of a label may be text.

        It is a block, with samples along the first axis, if `t_ns` has a stamp for each or if `rate_hz` is given.
        Then a single `t_ns` is the first sample's, and without one the last sample is taken to be from now.
        """
        array = np.asarray(data)
        if t_ns is None:
            t_ns = time.time_ns() - (round((len(array) - 1) * 1e9 / rate_hz) if rate_hz else 0)
        stamps = np.asarray(t_ns)
        if stamps.dtype.kind not in "iu" or stamps.shape not in ((), array.shape[:1]):
            raise UserError(
                f"t_ns is {stamps.dtype} of shape {stamps.shape}, for data of shape {array.shape}."
                " Give whole nanoseconds: one stamp, or one for each entry of the first axis"
            )
        seq = self._sent[sensor]
        fields = {"t_ns": stamps.tolist(), "seq": seq} | ({"block_rate_hz": float(rate_hz)} if rate_hz else {})
        message = native.encode(sensor, array, **fields)
        if seq == 0:
            self.wait(sensor, self._wait_s)
        self._sender_socket.send(message)
        self._sent[sensor] += 1

    def wait(self, sensor: str, timeout_s: float | None = None) -> bool:
        """Waits until someone has subscribed to the sensor, and says whether they have."""
        return self._sender_socket.wait(sensor.encode(), timeout_s)

    def close(self) -> None:
        self._sender_socket.close(linger_s=5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscriber:
    """Receives a daemon's messages as dicts, with NumPy arrays in them and their `topic` added.

        with Subscriber("tcp://127.0.0.1:5700") as subscriber:
            for rows in subscriber:
                print(rows["t_ns"], rows["z"])

    A label's read-out, `rows["readout"][NAME]`, is a list of text.

    `topics` are any of "embedding", "event" and "status". It may start before the daemon, and outlasts its restarts.
    For CURVE, `key` is this subscriber's .key_secret file and `server_key` is the daemon's .key file.
    """

    def __init__(
        self,
        endpoint: str = "tcp://127.0.0.1:5700",
        topics: str | Iterable[str] = "embedding",
        *,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
    ) -> None:
        self._context: sockets.Context = zmq.Context()
        self._socket = sockets.open_socket(self._context, zmq.SUB)
        try:
            for topic in [topics] if isinstance(topics, str) else topics:
                if topic not in _TOPICS:
                    raise UserError(f"{topic!r} is no topic. Use any of: {', '.join(_TOPICS)}")
                self._socket.subscribe(topic)
            present_keys(self._socket, key, server_key)
            sockets.connect(self._socket, endpoint, "Subscriber")
        except BaseException:
            self.close()
            raise

    def receive(self, timeout_s: float | None = None) -> dict[str, Any] | None:
        """The next message, or None if none came in time."""
        if not self._socket.poll(None if timeout_s is None else round(1000 * timeout_s)):
            return None
        topic, *frames = self._socket.recv_multipart()
        try:
            return {"topic": topic.decode(), **unpack(frames[0])}
        except (ValueError, IndexError) as error:
            raise UserError(f"this is not a daemon's output ({error}). Connect to its output.bind") from error

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.receive, None)

    def close(self) -> None:
        self._context.destroy(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
