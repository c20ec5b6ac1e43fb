"""The bounded queue from a client's thread to the daemon.

Each address (a sensor, or an MQTT topic) has its own queue and its own turn in every drain. So a flood costs only its
own oldest messages, and those are counted.
"""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from coincide.adapters.live.namespace_pins import NamespacePins
from coincide.adapters.wire import arrays, native
from coincide.adapters.wire.limits import Message, Rejected
from coincide.adapters.wire.notices import InputNotice
from coincide.adapters.wire.topic_router import address_of
from coincide.config.rig import SensorConfig
from coincide.fusion.values import NS_PER_S

log = logging.getLogger(__name__)

MAX_DEPTH = 16_384
OVERHEAD_BYTES = 256
_OVERLOAD = "more arrives than the daemon can take. Send fewer samples, or raise memory.budget_mib"


@dataclass(slots=True)
class _Queue:
    messages: deque[tuple[Message, int]] = field(default_factory=deque)
    size_bytes: int = 0
    shed: int = 0


class Inbox:
    """Any thread may put; one takes. `wake` is called when it stops being empty."""

    def __init__(
        self,
        sensors: Mapping[str, SensorConfig],
        queue_bytes: int,
        wake: Callable[[], None],
        pins: NamespacePins | None = None,
    ) -> None:
        self.connected = False
        self.pins = pins or NamespacePins()
        """What the client has learned of its server, and must still know after a restart."""
        self.revisions: dict[str, str] = {}
        """By sensor, what its server gives in place of what was asked for. It is replaced, and never changed."""
        self._sensors = sensors
        self._wake = wake
        self._addresses = {name: address_of(name, sensor).encode() for name, sensor in sensors.items()}
        self._share_bytes = queue_bytes // len(set(self._addresses.values()))
        self._queues: dict[bytes, _Queue] = {}  # only those with messages, in the order of their turns
        self._problems: dict[str, str | None] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._queues)

    @property
    def problem(self) -> str | None:
        """Why the first sensor that has no link has none."""
        return next(filter(None, list(self._problems.values())), None)

    def has_room(self, names: Iterable[str]) -> bool:
        """Whether the queues of those sensors are far from their limits. A client that can wait then puts more."""
        for name in names:
            queue = self._queues.get(self._addresses[name])
            if queue and (2 * queue.size_bytes > self._share_bytes or 8 * len(queue.messages) > MAX_DEPTH):
                return False
        return True

    def put(self, message: Message) -> None:
        size = OVERHEAD_BYTES + sum(map(len, message))
        with self._lock:
            was_empty = not self._queues
            queue = self._queues.get(message[0])
            if queue is None:
                queue = self._queues[message[0]] = _Queue()
            messages = queue.messages
            while messages and (queue.size_bytes + size > self._share_bytes or len(messages) >= MAX_DEPTH):
                queue.size_bytes -= messages.popleft()[1]
                queue.shed += 1
            messages.append((message, size))
            queue.size_bytes += size
        if was_empty:
            self._wake()

    def sample(self, name: str, t_ns: int, value: object) -> None:
        """A number, text, or lists of either."""
        try:
            if value is None or (isinstance(value, float) and not math.isfinite(value)):
                raise Rejected(f"the server gives {'null' if value is None else value}, which is no value", "no-value")
            data = arrays.from_text(value) if arrays.is_text(value) else arrays.from_value(value)
        except Rejected as error:
            self.reject([name], error)
        else:
            self.put(native.encode(name, data, t_ns=t_ns))

    def initial(self, name: str, t_ns: int, as_of_ns: int, value: object) -> None:
        """What a server gives on connecting: a value that last changed at `t_ns`, and still stood at `as_of_ns`."""
        sensor = self._sensors[name]
        if sensor.role == "reference":
            # A lab's result belongs to its own time. If it was entered before a restart, the core knows it again.
            if sensor.time_source == "stamp" and t_ns < as_of_ns - NS_PER_S:
                self.sample(name, t_ns, value)
            else:
                self.reject([name], Rejected("its value from before we connected has no time of its own", "old"))
        elif sensor.hold:
            self.sample(name, max(t_ns, as_of_ns), value)
        else:
            problem = "only its value from before we connected has come. If it reports changes only, set hold = true"
            self.reject([name], Rejected(problem, "old"))

    def reject(self, names: Iterable[str], error: Rejected, count: int = 1) -> None:
        self._notify(names, InputNotice("rejected", str(error), error.reason, count))

    def lose(self, names: Iterable[str], count: int) -> None:
        """With a count of 0, it says that losses will be known."""
        self._notify(names, InputNotice("lost", count=count))

    def describe(self, name: str, channels: Sequence[str], units: Sequence[str]) -> None:
        """Either may be empty."""
        self._notify([name], InputNotice("channels", names=channels if any(channels) else (), units=units))

    def link(self, names: Iterable[str], problem: str | None) -> None:
        """Says that those sensors can be received, or why not. Only a change is passed on."""
        changed = [name for name in names if self._problems.get(name, "") != problem]
        if changed:
            was_down = any(self._problems.get(name) for name in changed)
            self._problems.update(dict.fromkeys(changed, problem))
            self._notify(changed, InputNotice("down", problem) if problem else InputNotice("up"))
            who = _first_of(changed)
            if problem:
                log.warning("No link for %s, and will keep trying: %s", who, problem)
            elif was_down:
                log.info("The link for %s is up", who)

    def revise(self, revisions: Mapping[str, str | None]) -> None:
        """None for a sensor that gets what was asked for. Only what is new is logged."""
        news = {name: text for name, text in revisions.items() if text and text != self.revisions.get(name)}
        self.revisions = {name: text for name, text in {**self.revisions, **revisions}.items() if text}
        for text in dict.fromkeys(news.values()):
            log.warning("For %s, %s", _first_of([name for name in news if news[name] == text]), text)

    def take(self, most: int, most_bytes: int) -> list[Message]:
        """Up to either limit, and evenly from all addresses. One with more left goes to the back of the line."""
        taken: list[Message] = []
        with self._lock:
            while self._queues and len(taken) < most and most_bytes > 0:
                turn = max((most - len(taken)) // len(self._queues), 1)
                address = next(iter(self._queues))
                queue = self._queues.pop(address)
                if queue.shed:
                    taken.append(InputNotice("rejected", _OVERLOAD, "overload", queue.shed).message(address))
                    queue.shed = 0
                while turn and queue.messages and most_bytes > 0:
                    message, size = queue.messages.popleft()
                    taken.append(message)
                    queue.size_bytes -= size
                    most_bytes -= size
                    turn -= 1
                if queue.messages:
                    self._queues[address] = queue
        return taken

    def _notify(self, names: Iterable[str], notice: InputNotice) -> None:
        for address in dict.fromkeys(self._addresses[name] for name in names):
            self.put(notice.message(address))


def _first_of(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else "")
