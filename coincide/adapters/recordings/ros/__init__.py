"""ROS 1 and 2 bags and MCAP. Each topic is a stream: of its pictures, its joints, or else its numeric fields.

Time is the header's stamp where one was set, unless `time_column` is `log`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.recordings.ros import images, joints, messages
from coincide.adapters.recordings.ros.containers import Bag, Container, Mcap
from coincide.adapters.recordings.stream import NO_VALUE, Request, Stream, block_length
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import Array, Block

_MESSAGES_CHECKED = 200
"""So many of a topic's first messages decide whether it has stamps."""


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    container = Mcap(path) if path.suffix.lower() == ".mcap" else Bag(path)
    return [_stream(path, container, topic) for topic in container.counts]


def _stream(path: Path, container: Container, topic: str) -> Stream:
    joint_channels = joints.channels_of(_joint_messages(container, topic))
    read = partial(_read, path, container, topic, joint_channels)
    return Stream(path, topic, tuple(joint_channels) or _fields(container, topic), container.counts[topic], read)


def _fields(container: Container, topic: str) -> tuple[str, ...]:
    try:
        first = next(container.messages(topic), None)
    except Exception:  # one topic that cannot be decoded must not hide the others; reading it will say why
        return ()
    if not first or images.is_picture(first.message):
        return ()
    return tuple(messages.numeric_fields(first.message))


def _joint_messages(container: Container, topic: str) -> Iterator[Any]:
    """All of a topic that is about joints, since a gripper's node may start at any time. None of any other topic."""
    with suppress(Exception):  # Reading the topic will say why it cannot be decoded.
        for number, (_, message) in enumerate(container.messages(topic)):
            if number == 0 and joints.names_in(message) is None:
                return
            yield message


def _read(path: Path, container: Container, topic: str, joint_channels: list[str], request: Request) -> Iterator[Block]:
    uses_header = False
    sample_of: Callable[[Any], Array | None] | None = None
    stamps: list[int] = []
    samples: list[Array] = []
    for log_ns, message in container.messages(topic):
        header_ns = messages.stamp_ns(message)
        if sample_of is None:
            uses_header = _uses_header(container, topic, header_ns, request, path)
            place = f"{path}: {topic}"
            sample_of = _joint_sampler(joint_channels, request, place) if joint_channels else _sampler(message, request)
        sample = sample_of(message)
        if sample is None:
            request.notes.skipped[NO_VALUE] += 1
            continue
        if samples and (sample.shape != samples[0].shape or len(samples) == block_length(sample.nbytes)):
            yield Block(np.array(stamps, np.int64), np.stack(samples))
            stamps = []
            samples = []
        stamps.append(header_ns if uses_header and header_ns is not None else log_ns)
        samples.append(sample)
    if samples:
        yield Block(np.array(stamps, np.int64), np.stack(samples))
    if container.is_cut_short:
        request.notes.remarks["damage"] = "the file is cut short, and was read as far as it goes"


def _uses_header(container: Container, topic: str, first_header_ns: int | None, request: Request, path: Path) -> bool:
    """Whether time is the header's stamp, and not the log's. The choice goes into the remarks."""
    settings = request.settings
    wanted = settings.time_column or ("log" if settings.time_source == "arrival" else None)
    if wanted not in (None, "header", "log"):
        raise UserError(f"{path}: time_column = {wanted!r} does not fit a bag. Use header or log.")
    if wanted == "header" and first_header_ns is None:
        raise UserError(f"{path}: {topic} has no header stamp. Use log time: --time-column log.")
    if not wanted and first_header_ns == 0 and _has_no_stamps(container, topic):
        request.notes.remarks["time"] = "log time, since the header stamps are zero"
        return False
    uses_header = wanted != "log" and first_header_ns is not None
    request.notes.remarks["time"] = "header stamps" if uses_header else "log time"
    return uses_header


def _has_no_stamps(container: Container, topic: str) -> bool:
    """A simulation's clock may begin at zero too, but it does not stay there."""
    return not any(messages.stamp_ns(each.message) for each in islice(container.messages(topic), _MESSAGES_CHECKED))


def _joint_sampler(channels: list[str], request: Request, place: str) -> Callable[[Any], Array | None]:
    """It gives None for a message that is only about other joints."""
    chosen = [channels[index] for index in request.channels] or channels
    known = set(channels)
    request.notes.remarks["fields"] = ", ".join(chosen)

    def sample_of(message: Any) -> Array | None:
        readings = joints.readings_in(message)
        if not readings.keys() <= known:
            raise UserError(f"{place} names over {joints.MAX_CHANNELS:,} channels. Choose other topics with --sensor.")
        if readings.keys().isdisjoint(chosen):
            return None
        return np.array([readings.get(channel, np.nan) for channel in chosen], float)

    return sample_of


def _sampler(first: Any, request: Request) -> Callable[[Any], Array]:
    if images.is_picture(first):
        return (lambda _: np.empty(0)) if request.stamps_only else images.picture
    fields = list(messages.numeric_fields(first))
    chosen = [fields[index] for index in request.channels] or [name for name in fields if "covariance" not in name]
    if not chosen:
        return lambda message: np.array(str(getattr(message, "data", ""))[:256])
    request.notes.remarks["fields"] = ", ".join(chosen)
    if not request.channels:
        request.notes.channels = tuple(chosen)
    getters = [attrgetter(name) for name in chosen]
    if all(np.ndim(get(first)) == 0 for get in getters):
        return lambda message: np.array([get(message) for get in getters], float)
    return lambda message: np.concatenate([np.asarray(get(message), float).ravel() for get in getters])
