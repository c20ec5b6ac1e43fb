"""Writes a run's captures, beginning a new file at a set size and deleting the oldest to stay within a budget."""

import contextlib
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

import msgspec
from mcap.writer import CompressionType, IndexType, Writer

from coincide.adapters.capture import layout
from coincide.adapters.wire.limits import Message
from coincide.adapters.wire.trees import pack
from coincide.config.memory import MIB
from coincide.config.rig import RigConfig
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import NS_PER_S

MAX_FILE_S = 3600
"""The writer keeps an index of the open file in memory, so a trickle of data must not keep one open for months."""


class CaptureFiles:
    def __init__(self, folder: Path, config: RigConfig, timeline_state: TimelineState, start_ns: int) -> None:
        self._folder = folder
        self._timeline_state = pack(timeline_state)
        self._budget_bytes = config.record.budget_mib * MIB
        self._file_bytes = min(config.record.file_mib * MIB, self._budget_bytes // 4)
        self._config = config.model_dump_json(include={"sensors", "align", "memory"}, exclude_unset=True)
        self._run = f"{datetime.fromtimestamp(start_ns / NS_PER_S, UTC):%Y%m%dT%H%M%S.%f}Z"
        self._part = 0
        self._file: BinaryIO | None = None
        self._writer: Writer

    def write(
        self, now_ns: int, topic: str, sensors: str = "", messages: list[Message] | None = None, lead_ns: int = 0
    ) -> None:
        if self._file is None:
            self._begin(now_ns)
        if topic not in self._channels:
            metadata = {layout.SENSORS: sensors} if sensors else {}
            self._channels[topic] = self._writer.register_channel(topic, "msgpack", 0, metadata)
        self._writer.add_message(self._channels[topic], now_ns, msgspec.msgpack.encode(messages), now_ns - lead_ns)
        if topic == layout.STEPS and self._is_due(now_ns):
            self.close()

    def flush(self) -> None:
        """Hands everything to the kernel, where it outlives the process."""
        if self._file:
            self._writer.flush()
            self._is_empty = False

    def close(self) -> None:
        if self._file:
            self._writer.finish()
            self._file.flush()
            self._is_empty = False
            os.fsync(self._file.fileno())
            self.abandon()
            self._prune(0)

    def abandon(self) -> None:
        """Leaves the open file as it is after a failed write. It reads like one cut short by a crash."""
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            if self._is_empty:  # Or a full disk would gather a useless file at each try.
                with contextlib.suppress(OSError):
                    Path(self._file.name).unlink()
        self._file = None

    def _is_due(self, now_ns: int) -> bool:
        assert self._file
        return self._file.tell() >= self._file_bytes or now_ns - self._begun_ns > MAX_FILE_S * NS_PER_S

    def _begin(self, now_ns: int) -> None:
        self._prune(self._file_bytes)
        path = self._folder / layout.FILE_PATTERN.replace("*", f"{self._run}-{self._part:06}")
        self._file = path.open("wb")
        self._begun_ns = now_ns
        self._is_empty = True
        self._channels: dict[str, int] = {}
        self._writer = Writer(self._file, min(MIB, self._file_bytes // 8), CompressionType.LZ4, IndexType.ALL)
        self._writer.start(library=layout.LIBRARY)
        metadata = {"version": layout.VERSION, "run": self._run, "part": self._part, "config": self._config}
        self._writer.add_metadata(layout.LIBRARY, {key: str(value) for key, value in metadata.items()})
        self._writer.add_attachment(now_ns, now_ns, layout.TIMELINE, "application/msgpack", self._timeline_state)
        self._part += 1

    def _prune(self, room_bytes: int) -> None:
        """Only files with our own kind of name are counted or deleted."""
        sizes = {path: path.stat().st_size for path in sorted(self._folder.glob(layout.FILE_PATTERN))}
        excess = sum(sizes.values()) + room_bytes - self._budget_bytes
        for path, size in sizes.items():
            if excess <= 0:
                break
            with contextlib.suppress(PermissionError):  # Windows keeps a file that someone is reading.
                path.unlink(missing_ok=True)
                excess -= size
