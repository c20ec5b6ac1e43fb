"""One receiving socket, kept alive and bounded.

What libzmq 4.3 does, and what follows from it:

- Its file descriptor signals a change, not a state. A link stays `pending` until a receive has found nothing, and
  becomes so again after any other use of the socket, which may have swallowed the signal.
- After an oversized frame or a failed handshake, a connecting socket never tries again. The monitor shows this as a
  disconnection with no retry, and the socket is replaced.
- Its queue is counted in messages, so the depth must be fitted to their size. Lowering it on a live socket is safe only
  at the first message (later the pipe can stall for good) and before any disconnection (the command can reach a freed
  pipe, and crash the process). At any other time the socket is replaced by one with the right depth.
- Closing a socket discards its queue, so that is emptied first.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from selectors import EVENT_READ, BaseSelector

import zmq
from zmq.utils.monitor import parse_monitor_message

from coincide.adapters.wire import sockets
from coincide.adapters.wire.limits import Message
from coincide.adapters.wire.security import CurveAuthenticator
from coincide.adapters.wire.sockets import NO_WAIT, Context, Socket
from coincide.errors import UserError
from coincide.fusion.values import Tree

log = logging.getLogger(__name__)

MIN_DEPTH = 4
MAX_DEPTH = 4096
MESSAGE_OVERHEAD_BYTES = 512
FIRST_SILENCE_S = 30.0
LAST_SILENCE_S = 600.0
RETRY_S = 1.0
SURVEY_S = 2.0, 5.0
"""From when to when after connecting to listen to every topic, if a sensor has had nothing, so as to tell the user."""
OUTGROWN_CHECKS = 3
"""In a row, so that one huge message changes nothing."""

_KINDS = {"sub": zmq.SUB, "pull": zmq.PULL, "rep": zmq.REP}
_READABLE = int(zmq.POLLIN)
_OPENED = zmq.EVENT_CONNECTED | zmq.EVENT_ACCEPTED
_EVENTS = _OPENED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED


@dataclass(frozen=True)
class LinkPlan:
    place: str
    """The config key, for messages to the user."""
    endpoint: str
    binds: bool
    kind: str
    encrypt: bool
    subscriptions: Iterable[bytes]
    unheard: Set[str]
    """The sensors that have had no message so far."""
    max_message_bytes: int
    queue_bytes: int


class Link:
    sheds_itself = False

    def __init__(
        self,
        plan: LinkPlan,
        context: Context,
        authenticator: CurveAuthenticator,
        selector: BaseSelector,
        on_cut: Callable[[bool], None],
    ) -> None:
        """Each key that goes into `selector` has, as data, what to call when it is ready.

        `on_cut` is told of each connection that ZeroMQ gave up, and whether its handshake had succeeded.
        """
        self.plan = plan
        self._context = context
        self._authenticator = authenticator
        self._selector = selector
        self._on_cut = on_cut
        self.socket: Socket | None = None
        self.pending = False
        self.peers = self.reopened = 0
        self.depth = MAX_DEPTH
        self.message_bytes = 1
        """The mean size of those received last."""
        self._watched: list[tuple[int, Socket]] = []
        self._salvaged: deque[list[zmq.Frame]] = deque()
        """What was queued in a socket that has been replaced. It is received before anything else."""
        self._silence_s = FIRST_SILENCE_S
        self._replies = plan.kind == "rep"
        self._connected_s = 0.0
        self._surveying = False

    def open(self, depth: int = MAX_DEPTH) -> None:
        plan = self.plan
        # A REQ sender has only one message under way, so its queue needs no fitting.
        self.depth = self._first_depth = MIN_DEPTH if self._replies else depth
        self._fitted = False
        """Whether the depth has been fitted to the first message."""
        self._greeted = False
        """Whether the latest connection's handshake has succeeded."""
        self._lost_pipe = False
        """Whether a peer has left a bound socket."""
        self._cut_s: float | None = None
        """The time since a connecting socket lost its peer, while it shows no sign of trying again."""
        self._outgrown = 0
        """How many calls of `tend` in a row have found the queue too deep for its messages."""
        self._messages = 0
        self._bytes = 0
        self._age_s = 0.0
        self._quiet_s = 0.0
        self.socket = socket = sockets.open_socket(self._context, _KINDS[plan.kind])
        self._monitor = socket.get_monitor_socket(_EVENTS, f"inproc://monitor-{id(self)}-{self.reopened}")
        self._watch(socket, self._wake)
        self._watch(self._monitor, self._read_monitor)
        socket.rcvhwm = self.depth
        # Cutting the link beats waiting for a huge frame, but a bound socket cannot tell that from a sender leaving.
        # So there a frame somewhat over the limit is let in, to be counted.
        socket.maxmsgsize = plan.max_message_bytes * (2 if plan.binds else 1) + MESSAGE_OVERHEAD_BYTES
        for topic in plan.subscriptions if plan.kind == "sub" else ():
            socket.subscribe(topic)
        if plan.encrypt:
            self._authenticator.protect(socket)
        self._attach(socket)
        self._read_monitor()

    def close(self) -> None:
        if self.socket:
            self.socket.disable_monitor()
        for descriptor, socket in self._watched:
            self._selector.unregister(descriptor)
            socket.close(0)
        self.socket = None
        self._watched = []
        self.pending = bool(self._salvaged)
        self.peers = 0

    def receive(self, most: int, most_bytes: int) -> list[Message]:
        """Waiting messages, up to either limit. `pending` then says whether more may wait."""
        most_bytes = min(most_bytes, self.plan.queue_bytes // 8)
        if self._salvaged:
            return self._receive_salvaged(most, most_bytes)
        messages: list[Message] = []
        if self.socket is None:
            self.pending = False
            return messages
        # Frames carry `more` themselves, which is several times faster than asking the socket.
        receive = self.socket.recv
        size = 0
        try:
            for index in range(most if self._fitted else min(most, 1)):
                message = []
                more = True
                while more:
                    frame = receive(NO_WAIT, False)
                    content = frame.bytes
                    message.append(content)
                    size += len(content)
                    more = frame.more
                messages.append(message)
                if self._replies:
                    self.socket.send(b"OK", NO_WAIT)
                # Most messages come alone, and asking is quicker than a receive that raises.
                if index == 0 and not self.has_more():
                    break
                if size >= most_bytes:
                    break
        except zmq.Again:
            self.pending = False
        if not messages:
            return messages
        self._messages += len(messages)
        self._bytes += size
        self.message_bytes = size // len(messages) or 1
        if not self._fitted:
            self._fit(self._depth_for(size))
            messages += self.receive(most - 1, most_bytes - size) if size < most_bytes else []
        return messages

    def has_more(self) -> bool:
        is_readable = self.socket is not None and bool(int(self.socket.get(sockets.EVENTS)) & _READABLE)
        self.pending = is_readable or bool(self._salvaged)
        return self.pending

    def wait(self, timeout_s: float) -> None:
        """Blocks until a message waits, unless nobody is connected who could send one."""
        if self.socket and self.peers:
            self.socket.poll(round(1000 * timeout_s))
            self.pending = True

    def status(self) -> Tree:
        return {"peers": self.peers, "reopened": self.reopened, "queue_messages": self.depth}

    def tend(self, elapsed_s: float) -> None:
        """Replaces the socket if it is dead, silent or too deep. Call it several times a second, after receiving."""
        self._survey(elapsed_s)
        self._age_s += elapsed_s
        self._quiet_s = 0 if self._messages or not self.peers else self._quiet_s + elapsed_s
        if self._messages:
            self._wanted_depth = self._depth_for(self._bytes // self._messages)
            self._outgrown = self._outgrown + 1 if 2 * self._wanted_depth <= self.depth else 0
            self._messages = self._bytes = 0
        if self.socket is None:
            self._reopen(self.depth)
        elif self._outgrown >= OUTGROWN_CHECKS:
            log.warning("%s: messages are large, so the socket is reopened with a shorter queue", self.plan.place)
            self._salvage(self.socket)
            self._reopen(self._wanted_depth)
        elif self._cut_s is not None:
            # The retry is reported a moment after the disconnection, and what had arrived is still to be read.
            was_s = self._cut_s
            self._cut_s += elapsed_s
            if was_s > (0 if self._greeted else RETRY_S) and not self.pending:
                self._on_cut(self._greeted)
                self._reopen()
        elif self._quiet_s > self._silence_s:
            self._silence_s = min(2 * self._silence_s, LAST_SILENCE_S)
            self._reopen()

    def _salvage(self, socket: Socket) -> None:
        """Takes over the queue without copying it. A flood refills it, so no more is taken than it can have held."""
        with suppress(zmq.Again):
            for _ in range(self.depth * max(self.peers, 1)):
                self._salvaged.append(socket.recv_multipart(NO_WAIT, copy=False))

    def _receive_salvaged(self, most: int, most_bytes: int) -> list[Message]:
        messages: list[Message] = []
        while self._salvaged and len(messages) < most and (most_bytes > 0 or not messages):
            messages.append([frame.bytes for frame in self._salvaged.popleft()])
            most_bytes -= sum(map(len, messages[-1]))
        return messages

    def _survey(self, elapsed_s: float) -> None:
        self._connected_s = self._connected_s + elapsed_s if self.peers else 0.0
        surveying = bool(self.plan.unheard) and SURVEY_S[0] < self._connected_s < SURVEY_S[1]
        if surveying != self._surveying and self.socket and self.plan.kind == "sub":
            self.socket.set(zmq.SUBSCRIBE if surveying else zmq.UNSUBSCRIBE, b"")
            self.pending = True
        self._surveying = surveying

    def _attach(self, socket: Socket) -> None:
        if self.plan.binds:
            sockets.bind(socket, self.plan.endpoint, self.plan.place, allow_insecure=self._authenticator.allow_insecure)
        else:
            sockets.connect(socket, self.plan.endpoint, self.plan.place)

    def _reopen(self, depth: int = MAX_DEPTH) -> None:
        is_retry = self.socket is None
        self.close()
        self.reopened += 1
        try:
            self.open(depth)
        except (UserError, zmq.ZMQError) as error:
            self.close()
            if is_retry:  # A first failure is usual: ZeroMQ frees the old address in the background.
                log.warning("Cannot reopen a socket, and will keep trying: %s", error)

    def _fit(self, depth: int) -> None:
        assert self.socket
        self._fitted = True
        self._read_monitor()  # A pipe is freed only after its disconnection shows here, and after we use the socket.
        if depth < self.depth and not self._lost_pipe and self._cut_s is None:
            self.socket.rcvhwm = self.depth = depth

    def _depth_for(self, message_bytes: int) -> int:
        return min(max(self.plan.queue_bytes // (message_bytes + MESSAGE_OVERHEAD_BYTES), MIN_DEPTH), MAX_DEPTH)

    def _watch(self, socket: Socket, on_ready: Callable[[], None]) -> None:
        self._watched.append((socket.fileno(), socket))
        self._selector.register(socket.fileno(), EVENT_READ, on_ready)

    def _wake(self) -> None:
        self.pending = True

    def _read_monitor(self) -> None:
        self.pending = True
        while self._monitor.poll(0):
            event = parse_monitor_message(self._monitor.recv_multipart())["event"]
            if event & _OPENED:
                self.peers += 1
                self._greeted = False
            elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._greeted = True
                if self.plan.binds:
                    self.depth = self._first_depth  # A new peer gets the depth as it was at the bind.
            elif event == zmq.EVENT_DISCONNECTED:
                self.peers -= 1
                self._lost_pipe = self.plan.binds
                self._cut_s = None if self.plan.binds else 0.0
            else:
                self._cut_s = None


class PupilLink(Link):
    """Pupil Core publishes on a port that changes at each start, and tells it to whoever asks Pupil Remote."""

    _remote: Socket | None = None

    def tend(self, elapsed_s: float) -> None:
        super().tend(elapsed_s)
        if not self.peers and not self.pending and self._age_s > 2 * RETRY_S:
            self._reopen()

    def _attach(self, socket: Socket) -> None:
        self._remote = sockets.open_socket(self._context, zmq.REQ)
        self._remote.maxmsgsize = 4096
        self._watch(self._remote, self._read_port)
        sockets.connect(self._remote, self.plan.endpoint, self.plan.place)
        self._remote.send(b"SUB_PORT", NO_WAIT)
        self._read_port()

    def _read_port(self) -> None:
        assert self._remote
        assert self.socket
        while self._remote.poll(0):
            port = self._remote.recv_multipart()[0]
            if port.isdigit() and 0 < int(port) < 1 << 16:
                host = self.plan.endpoint.rpartition(":")[0]
                sockets.connect(self.socket, f"{host}:{int(port)}", self.plan.place)
                self.pending = True
