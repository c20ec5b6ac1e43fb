"""Publishes a recording as its sensors would: at their endpoints, and at the pace of its own time."""

import contextlib
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from coincide.adapters.capture.reader import Capture
from coincide.adapters.recordings import Recording
from coincide.adapters.wire import native
from coincide.adapters.wire.limits import Message
from coincide.adapters.wire.sender_socket import Keys, SenderSocket
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config.live import ZEROMQ
from coincide.config.rig import RigConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Block, Reception

log = logging.getLogger(__name__)

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5601"
STRAGGLER_S = 3.0
"""Once one sensor has a receiver, the others get this long to find theirs."""

Due = Iterable[tuple[str, Message]]
"""Messages, each with a sensor on whose endpoint it goes out."""


class Destination(NamedTuple):
    endpoint: str
    binds: bool = True
    to: str = "sub"
    encrypt: bool = True


class PlaybackPlan(NamedTuple):
    """What to send where, and when."""

    destinations: dict[str, Destination]
    topics: dict[str, bytes]
    """Both by sensor."""
    cues: Callable[[], Iterator[tuple[int, Due]]]
    """One pass: times that never fall, each with what is then due."""


def from_samples(recording: Recording, endpoint: str | None, speed: float) -> PlaybackPlan:
    """Any recording, in our own format. `endpoint`, if given, replaces those of the config."""
    sensors = {name: recording.config.sensors[name] for name in recording.sources}
    for name, sensor in sensors.items():
        if endpoint is None and sensor.sender != "coincide":
            raise UserError(
                f"sensors.{name}.sender is {sensor.sender!r}, but a file's samples are sent in coincide's own format."
                " Give --endpoint, and a daemon that listens there"
            )
    destinations = {name: Destination(endpoint) if endpoint else _opposite(recording.config, name) for name in sensors}
    topics = {name: name if endpoint else (sensor.topic or name).removesuffix("*") for name, sensor in sensors.items()}
    slice_ns = NS_PER_S // (100 if speed <= 10 else 10)
    counters: dict[str, Iterator[int]] = {name: itertools.count() for name in sensors}

    def encoded(blocks: dict[str, Block]) -> Due:
        """Lazily, so that what is skipped takes no number from `seq`."""
        for name, block in blocks.items():
            yield name, native.encode(topics[name], block.data, t_ns=block.t_ns.tolist(), seq=next(counters[name]))

    def cues() -> Iterator[tuple[int, Due]]:
        return ((now_ns, encoded(blocks)) for now_ns, blocks in recording.slices(slice_ns))

    return PlaybackPlan(destinations, {name: topic.encode() for name, topic in topics.items()}, cues)


def from_capture(capture: Capture, config: RigConfig) -> PlaybackPlan:
    """The very messages that were recorded, in their senders' formats and at their arrival times."""
    topics = {}
    for name, sensor in config.sensors.items():
        if sensor.sender == "pupil":
            raise UserError(f"play cannot stand in for Pupil Remote, as sensors.{name} needs. Give --endpoint")
        (topics[name],) = TopicRouter([name], config, {name: Reception()}).subscriptions

    def cues() -> Iterator[tuple[int, Due]]:
        for now_ns, arrivals in capture.drains():
            due = [
                (name, message)
                for arrival in arrivals
                for name in [name for name in arrival.sensors.split(",") if name in topics][:1]
                for message in arrival.messages
            ]
            if due:
                yield now_ns, due

    return PlaybackPlan({name: _opposite(config, name) for name in topics}, topics, cues)


def play(
    plan: PlaybackPlan, keys: Keys, *, speed: float, span_s: tuple[float, float], loop: bool, allow_insecure: bool
) -> int:
    """Waits for receivers, then sends the span, given in seconds from the first message. Returns the count sent."""
    with contextlib.ExitStack() as stack:
        opened = {}
        for place in dict.fromkeys(plan.destinations.values()):
            opened[place] = SenderSocket(
                place.endpoint,
                "play",
                to=place.to,
                binds=place.binds,
                lossless=True,
                keys=keys if place.encrypt else (None, None),
                allow_insecure=allow_insecure,
            )
            stack.callback(opened[place].close, 0)
        senders = {name: opened[place] for name, place in plan.destinations.items()}
        next(_within(plan, span_s))  # A mistake should show before the wait, not after it.
        _await_receivers(plan, senders)
        sent = 0
        for _ in itertools.count() if loop else [0]:
            began = time.monotonic()
            for at_s, due in _within(plan, span_s):
                early_s = began + at_s / speed - time.monotonic()
                if early_s > 0:
                    time.sleep(early_s)
                for name, message in due:
                    senders[name].send(message)
                    sent += 1
        for sender_socket in opened.values():
            sender_socket.close(linger_s=30)
    return sent


def _opposite(config: RigConfig, name: str) -> Destination:
    sensor = config.sensors[name]
    if sensor.protocol != ZEROMQ:
        raise UserError(f"play speaks only ZeroMQ, and sensors.{name} is on {sensor.connect}. Give --endpoint")
    if sensor.bind:
        endpoint = sensor.bind.replace("//*:", "//127.0.0.1:").replace("//0.0.0.0:", "//127.0.0.1:")
        return Destination(endpoint, False, sensor.socket_type, sensor.encrypt)
    return Destination(sensor.connect or DEFAULT_ENDPOINT, True, sensor.socket_type, sensor.encrypt)


def _within(plan: PlaybackPlan, span_s: tuple[float, float]) -> Iterator[tuple[float, Due]]:
    """The cues of the span, each with its time from the span's start."""
    start_s, stop_s = span_s
    origin_ns = None
    at_s = 0.0
    is_empty = True
    for now_ns, due in plan.cues():
        origin_ns = now_ns if origin_ns is None else origin_ns
        at_s = (now_ns - origin_ns) / NS_PER_S
        if at_s >= stop_s:
            break
        if at_s >= start_s:
            is_empty = False
            yield at_s - start_s, due
    if is_empty:
        end = "the end" if math.isinf(stop_s) else f"{stop_s:g} s"
        raise UserError(f"nothing lies from {start_s:g} s to {end}, having read {at_s:g} s. Check --start and --stop")


def _await_receivers(plan: PlaybackPlan, senders: dict[str, SenderSocket]) -> None:
    for name, place in plan.destinations.items():
        log.info("%s: %s %s", name, "listening on" if place.binds else "connecting to", place.endpoint)
    log.info("Waiting for a receiver.")
    waiting = set(senders)
    deadline = math.inf
    while waiting and time.monotonic() < deadline:
        waiting = {name for name in waiting if not senders[name].wait(plan.topics[name], 0.01)}
        if len(waiting) < len(senders):
            deadline = min(deadline, time.monotonic() + STRAGGLER_S)
    if waiting:
        log.warning("Nobody takes %s. Playing all the same.", ", ".join(sorted(waiting)))
    log.info("Playing.")
