"""Reads captures in file order and without the index, so that one cut short by a crash gives all that it holds."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from mcap import records
from mcap.stream_reader import StreamReader

from coincide.adapters.capture import layout
from coincide.adapters.capture.recorder import Arrival
from coincide.adapters.wire.limits import Message
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.adapters.wire.trees import unpack_as
from coincide.config.rig import RigConfig
from coincide.errors import UserError
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import Block, Reception, Tree

_decode_messages = msgspec.msgpack.Decoder(list[Message]).decode


class _Part(NamedTuple):
    run: str
    number: int
    path: Path
    config_table: Tree
    timeline_state: TimelineState


def is_capture(path: Path) -> bool:
    """Whether it is one of our recordings, or a folder with some."""
    if path.is_dir():
        return any(path.glob(layout.FILE_PATTERN))
    with contextlib.suppress(OSError), path.open("rb") as file:
        start = file.read(64)
        return start.startswith(b"\x89MCAP") and layout.LIBRARY.encode() in start
    return False


class Capture:
    """Recordings, as files or folders, taken in the order in which they were made."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.notes: list[str] = []
        """Where the recording is incomplete. It grows as the files are read."""
        paths = list(paths)
        files = {file for path in paths for file in (path.glob(layout.FILE_PATTERN) if path.is_dir() else [path])}
        self._parts = sorted(filter(None, map(self._read_head, files)), key=lambda part: part[:3])
        if not self._parts:
            raise UserError(f"{', '.join(map(str, paths))} holds nothing that `coincide record` or the daemon wrote")
        self.config_table = self._parts[0].config_table
        """The settings that decided decoding and alignment, as they would be read from a config file."""
        self.timeline_state = self._parts[0].timeline_state
        """Start a timeline from this, to get the tuples of the live run."""
        self.size_bytes = sum(part.path.stat().st_size for part in self._parts)
        expected = self._parts[0].run, 0
        for part in self._parts:
            if part.run != expected[0]:
                self._note(f"{part.path.name} begins another run; it is read as if the daemon had not stopped")
            elif part.number != expected[1]:
                self._note(f"files before {part.path.name} are missing, so tuples may differ from the live run's")
            expected = part.run, part.number + 1

    def drains(self) -> Iterator[tuple[int, list[Arrival]]]:
        """Each time at which the timeline was stepped, which never falls, and what had just arrived."""
        arrivals: list[Arrival] = []
        now_ns = 0
        for part in self._parts:
            channels = {}
            for record in self._records(part.path):
                if isinstance(record, records.Channel):
                    channels[record.id] = record
                elif isinstance(record, records.Message) and record.channel_id in channels:
                    channel = channels[record.channel_id]
                    now_ns = max(now_ns, record.log_time)
                    if channel.topic == layout.STEPS:
                        yield now_ns, arrivals
                        arrivals = []
                    elif channel.topic == layout.GAPS:
                        self._note(f"{part.path.name} has a gap where the disk was full or too slow")
                    elif channel.metadata.get(layout.SENSORS):
                        sensors = channel.metadata[layout.SENSORS]
                        lead_ns = record.log_time - record.publish_time
                        arrivals.append(Arrival(channel.topic, sensors, _messages(record.data, part.path), lead_ns))

    def blocks(
        self, config: RigConfig, reception: MutableMapping[str, Reception] | None = None
    ) -> Iterator[tuple[int, list[tuple[str, Block]]]]:
        """Each drain, decoded as it was live: push the blocks at that time, then step to it.

        `config` gives the sensors and their formats; those that it lacks are left out.
        """
        reception = defaultdict(Reception) if reception is None else reception
        routers: dict[str, TopicRouter] = {}
        for now_ns, arrivals in self.drains():
            blocks = []
            for _, sensors, messages, lead_ns in arrivals:
                if sensors not in routers:
                    routers[sensors] = TopicRouter(sensors.split(","), config, reception)
                blocks += routers[sensors].decode(messages, now_ns - lead_ns)
            yield now_ns, blocks

    def _read_head(self, path: Path) -> _Part | None:
        metadata: dict[str, str] = {}
        for record in self._records(path):
            if isinstance(record, records.Metadata) and record.name == layout.LIBRARY:
                metadata = record.metadata
                if metadata.get("version") != str(layout.VERSION):
                    found = metadata.get("version")
                    raise UserError(f"{path} has format {found!r}, and this reads {layout.VERSION}. Upgrade coincide")
            elif isinstance(record, records.Attachment) and metadata:
                with contextlib.suppress(ValueError, KeyError):
                    table = json.loads(metadata["config"])
                    return _Part(
                        metadata["run"], int(metadata["part"]), path, table, unpack_as(record.data, TimelineState)
                    )
            elif not isinstance(record, records.Header):
                break
        self._note(f"{path.name} does not begin like a capture, and is left out")
        return None

    def _records(self, path: Path) -> Iterator[records.McapRecord]:
        try:
            with path.open("rb") as file:
                limit = path.stat().st_size
                yield from StreamReader(file, validate_crcs=True, record_size_limit=limit).records
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        except Exception:  # A cut or a flipped bit can surface as almost any error of the reader or the decompressor.
            self._note(f"{path.name} is cut short or damaged; it was read up to that point")

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _messages(data: bytes, path: Path) -> list[Message]:
    try:
        return [message for message in _decode_messages(data) if message]
    except msgspec.DecodeError as error:
        raise UserError(f"{path} was not written by coincide, or has been edited: {error}") from error
