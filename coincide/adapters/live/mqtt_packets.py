"""Reads an MQTT connection in large pieces, so that it keeps up with the broker.

The library paho makes three system calls and several objects for each message, which limits it to about 10,000 a
second. Here the stream is cut into packets, as section 2.2 of MQTT 3.1.1 lays them out. Messages of QoS 0 need no
answer and are handed on at once. All other packets are left to paho, which does the login, TLS and keep-alive.
"""

import time
from collections.abc import Callable
from typing import Any

OnMessage = Callable[[str, bytes, bool], None]
"""Takes the topic, the payload, and whether the message was retained."""

CHUNK_BYTES = 64 * 1024
TURN_S = 0.01
"""A connection that always has more is read for so long, and then the others have their turn."""
_PUBLISH = 0x30
_RETAIN = 0x01
_MAX_LENGTH_BYTES = 4


class PacketSplitter:
    """Holds at most one unfinished packet, and the other packets of one chunk. No sockets or clocks here."""

    def __init__(self, on_message: OnMessage) -> None:
        self.others = bytearray()
        """The whole packets that are not messages of QoS 0. Whoever reads them removes them."""
        self._on_message = on_message
        self._unread = bytearray()

    def feed(self, chunk: bytes) -> None:
        unread = self._unread
        unread += chunk
        start = 0
        while bounds := _body_bounds(unread, start):
            body, end = bounds
            kind = unread[start]
            if kind & ~_RETAIN == _PUBLISH:
                payload = body + 2 + int.from_bytes(unread[body : body + 2])
                if payload > end:
                    raise ConnectionError("a topic is longer than its packet")
                topic = unread[body + 2 : payload].decode(errors="replace")
                self._on_message(topic, bytes(unread[payload:end]), kind != _PUBLISH)
            else:
                self.others += unread[start:end]
            start = end
        del unread[:start]


def _body_bounds(stream: bytearray, start: int) -> tuple[int, int] | None:
    """Where the body of the packet at `start` begins and ends, or None if some of it has yet to come."""
    length = 0
    for place in range(_MAX_LENGTH_BYTES):
        body = start + place + 2
        if body > len(stream):
            return None
        digit = stream[body - 1]
        length |= (digit & 0x7F) << 7 * place
        if digit < 0x80:
            return (body, body + length) if body + length <= len(stream) else None
    raise ConnectionError("a packet has no valid length")


def read_in_bulk(paho: Any, on_message: OnMessage) -> None:
    """Steps between a client that has not yet connected and its socket, for which paho has no public way."""
    splitter = PacketSplitter(on_message)
    receive = paho._sock_recv
    read_packet = paho.loop_read

    def receive_others(most_bytes: int) -> bytes:
        deadline_s = time.monotonic() + TURN_S
        while not splitter.others:
            if time.monotonic() > deadline_s:
                raise BlockingIOError
            chunk = receive(CHUNK_BYTES)
            if not chunk:
                return b""
            paho._last_bytes_received = time.monotonic()  # A broker that sends is alive, even if a ping is overdue.
            splitter.feed(chunk)
        taken = bytes(splitter.others[:most_bytes])
        del splitter.others[:most_bytes]
        return taken

    def read_packets() -> int:
        """The socket will not signal again for packets that have already been taken from it."""
        error_code: int = read_packet()
        while splitter.others and not error_code:
            error_code = read_packet()
        return error_code

    paho._sock_recv = receive_others
    paho.loop_read = read_packets
