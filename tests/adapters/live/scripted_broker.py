"""An MQTT broker on the test's own event loop, whose overflows and limits happen exactly when a test says."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from paho.mqtt.client import topic_matches_sub

CONNECT, PUBLISH, SUBSCRIBE, UNSUBSCRIBE, PING = 1, 3, 8, 10, 12


@dataclass(eq=False)
class Peer:
    writer: asyncio.StreamWriter
    filters: set[str] = field(default_factory=set)

    def takes(self, topic):
        return any(topic_matches_sub(each, topic) for each in self.filters)

    def send(self, kind, *bodies):
        """In one write, so that a burst is read as one."""
        assert all(len(body) < 128 for body in bodies)
        if not self.writer.is_closing():
            self.writer.write(b"".join(bytes([kind, len(body)]) + body for body in bodies))

    def deliver(self, topic, payloads, *, is_retained=False):
        self.send(0x30 | is_retained, *(len(topic).to_bytes(2) + topic.encode() + each for each in payloads))


class ScriptedBroker:
    def __init__(self):
        self.endpoint = ""
        self.peers = []
        self.logins = 0
        self.limit = 100
        self.evicts = False
        """At the limit it closes the oldest connection, and does not refuse the new one."""
        self.overflowing = None
        """A topic that fills the queue of any connection that takes it, so that other topics are dropped there."""
        self.retained = {}
        self.published = []
        self.requests = []
        self.before_request = lambda kind, topic: None
        self.unanswered = 0
        """So many answers to UNSUBSCRIBE are dropped, as from a full queue."""

    def publish(self, topic, payloads):
        for peer in self.takers(topic):
            if self.overflowing in (None, topic) or not peer.takes(self.overflowing):
                peer.deliver(topic, payloads)

    def takers(self, topic):
        return [peer for peer in self.peers if peer.takes(topic)]

    def is_apart(self, topic):
        return [len(peer.filters) for peer in self.takers(topic)] == [1]

    def hang_up(self, peers):
        for peer in list(peers):
            self.peers.remove(peer)
            peer.writer.close()

    async def serve(self, reader, writer):
        peer = Peer(writer)
        endings = asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError
        with contextlib.suppress(*endings), contextlib.closing(writer):
            while True:
                kind, length = await reader.readexactly(2)
                assert length < 128
                self._answer(peer, kind >> 4, await reader.readexactly(length))
        if peer in self.peers:
            self.peers.remove(peer)

    def _answer(self, peer, kind, body):
        if kind == CONNECT:
            self._admit(peer)
        elif kind == PING:
            peer.send(0xD0, b"")
        elif kind == PUBLISH:
            self.published.append(_text(body))
        elif kind in (SUBSCRIBE, UNSUBSCRIBE):
            topic = _text(body[2:])
            self.before_request(kind, topic)
            self.requests.append((kind, topic))
            change = self._subscribe if kind == SUBSCRIBE else self._unsubscribe
            change(peer, topic, body[:2])

    def _admit(self, peer):
        self.logins += 1
        if len(self.peers) >= self.limit:
            if not self.evicts:
                peer.send(0x20, b"\x00\x03")
                return
            self.hang_up(self.peers[:1])
        self.peers.append(peer)
        peer.send(0x20, b"\x00\x00")

    def _subscribe(self, peer, topic, number):
        peer.filters.add(topic)
        peer.send(0x90, number + b"\x00")
        if topic in self.retained:
            peer.deliver(topic, [self.retained[topic]], is_retained=True)

    def _unsubscribe(self, peer, topic, number):
        peer.filters.discard(topic)
        if self.unanswered:
            self.unanswered -= 1
        else:
            peer.send(0xB0, number)


def _text(body):
    return body[2 : 2 + int.from_bytes(body[:2])].decode()


@contextlib.asynccontextmanager
async def scripted_broker():
    broker = ScriptedBroker()
    async with await asyncio.start_server(broker.serve, "127.0.0.1", 0) as server:
        broker.endpoint = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield broker
        finally:
            broker.hang_up(broker.peers)
