"""The files that hold ROS messages: bags through rosbags, and MCAP through its own library."""

import json
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel, Schema

from coincide.errors import UserError, import_extra

_PURPOSE = "Reading ROS messages"


class Logged(NamedTuple):
    log_ns: int
    message: Any


class Container(Protocol):
    counts: dict[str, int]
    """Messages, by topic."""
    is_cut_short: bool

    def messages(self, topic: str) -> Iterator[Logged]: ...


class Bag:
    """A ROS 1 bag, or a ROS 2 bag's folder or database."""

    is_cut_short = False

    def __init__(self, path: Path) -> None:
        self._path = path
        reader = import_extra("rosbags.highlevel", "ros", _PURPOSE).AnyReader
        self._open = partial(reader, [path], default_typestore=_humble_types(path if path.is_dir() else path.parent))
        with self._open() as bag:
            self.counts = {topic: info.msgcount for topic, info in bag.topics.items()}

    def messages(self, topic: str) -> Iterator[Logged]:
        with self._open() as bag:
            for connection, log_ns, raw in bag.messages([each for each in bag.connections if each.topic == topic]):
                _require_definition(bag.typestore, connection.msgtype, f"{self._path}: {topic}")
                yield Logged(log_ns, bag.deserialize(raw, connection.msgtype))


class Mcap:
    """With ROS 1, ROS 2 or JSON messages. A file that lost its index in a crash is read as far as it goes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_cut_short = False
        with path.open("rb") as file:
            reader = SeekingReader(file)
            try:
                summary = reader.get_summary()
            except (McapError, struct.error, OSError, ValueError, OverflowError):
                summary = None
        counts: Counter[str] = Counter()
        self._is_indexed = bool(summary and summary.statistics and summary.chunk_indexes)
        if summary and summary.statistics and self._is_indexed:
            for channel, count in summary.statistics.channel_message_counts.items():
                counts[summary.channels[channel].topic] += count
        else:
            counts.update(channel.topic for _, channel, _ in self._records(None))
        self.counts = dict(sorted(counts.items()))

    def messages(self, topic: str) -> Iterator[Logged]:
        decoders: dict[int, Callable[[bytes], Any]] = {}
        for schema, channel, record in self._records([topic]):
            if channel.id not in decoders:
                decoders[channel.id] = self._decoder(schema, channel)
            yield Logged(record.log_time, decoders[channel.id](record.data))

    def _records(self, topics: list[str] | None) -> Iterator[tuple[Schema | None, Channel, Any]]:
        with self._path.open("rb") as file:
            # Each reader holds the whole file in memory if it is asked for the other's order.
            if self._is_indexed:
                yield from SeekingReader(file).iter_messages(topics)
                return
            try:
                yield from NonSeekingReader(file).iter_messages(topics, log_time_order=False)
            except Exception:  # a torn record fails in whichever decompressor or parser meets it
                self.is_cut_short = True

    def _decoder(self, schema: Schema | None, channel: Channel) -> Callable[[bytes], Any]:
        encoding = channel.message_encoding
        if encoding == "json":
            return partial(json.loads, object_hook=lambda fields: SimpleNamespace(**fields))
        if schema is None or encoding not in ("cdr", "ros1"):
            raise UserError(f"{self._path}: {channel.topic} is in {encoding}. Choose topics in ROS 1, ROS 2 or JSON.")
        package, *_, kind = schema.name.split("/")
        name = f"{package}/msg/{kind}"
        store = (
            _typestore(name, schema.data.decode(), schema.encoding) if schema.data else _humble_types(self._path.parent)
        )
        _require_definition(store, name, f"{self._path}: {channel.topic}")
        return partial(store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1, typename=name)


def _humble_types(folder: Path) -> Any:
    """Bags carry no definitions until after ROS 2 Humble. So: its standard types, and the user's own beside the bag."""
    types = import_extra("rosbags.typesys", "ros", _PURPOSE)
    store = types.get_typestore(types.Stores.ROS2_HUMBLE)
    for file in sorted(folder.glob("*/msg/*.msg")):
        name = f"{file.parent.parent.name}/msg/{file.stem}"
        if name not in store.fielddefs:
            store.register(types.get_types_from_msg(file.read_text("utf-8"), name))
    return store


def _require_definition(store: Any, name: str, place: str) -> None:
    if name not in store.fielddefs:
        remedy = f"Copy its definition to {name}.msg in the bag's folder, or choose other topics with --sensor."
        raise UserError(f"{place} is of the type {name}, which the bag does not define. {remedy}")


@cache
def _typestore(name: str, definition: str, language: str) -> Any:
    types = import_extra("rosbags.typesys", "ros", _PURPOSE)
    store = types.get_typestore(types.Stores.EMPTY)
    if language.endswith("idl"):
        for part in definition.split("=" * 80 + "\nIDL: "):
            if part.strip():
                store.register(types.get_types_from_idl(part.partition("\n")[2]))
    else:
        store.register(types.get_types_from_msg(definition, name))
    return store
