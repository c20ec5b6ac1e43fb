"""Records on a thread of its own. A slow or full disk costs recorded messages, never served ones."""

import logging
import os
import threading
from typing import NamedTuple

from coincide.adapters.capture import layout
from coincide.adapters.capture.files import CaptureFiles
from coincide.adapters.wire.limits import Message
from coincide.config.rig import RigConfig
from coincide.errors import UserError
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import Tree

log = logging.getLogger(__name__)

FLUSH_S = 0.25
_OBJECT_BYTES = 256


class Arrival(NamedTuple):
    endpoint: str
    sensors: str
    messages: list[Message]
    lead_ns: int = 0
    """How far the time of the drain was ahead of the host's clock, which stamps arrivals."""


class Recorder:
    def __init__(self, config: RigConfig, timeline_state: TimelineState, start_ns: int, queue_bytes: int) -> None:
        folder = config.record.folder
        assert folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"record.folder: cannot make {folder}: {error.strerror}. Choose another") from error
        if not os.access(folder, os.W_OK):
            raise UserError(f"record.folder: {folder} is not writable. Choose another")
        self._files = CaptureFiles(folder, config, timeline_state, start_ns)
        self._queue_bytes = queue_bytes // 2  # As much again may be in the writer's hands.
        self._queue: list[tuple[int, list[Arrival] | None]] = []
        self._queued_bytes = self._recorded = self._skipped = self._failed = 0
        self._problem: str | None = None
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def note(self, now_ns: int, arrivals: list[Arrival]) -> None:
        """One drain: what arrived at that time, after which the timeline was stepped."""
        size = _OBJECT_BYTES + sum(
            _OBJECT_BYTES + sum(map(len, message)) for arrival in arrivals for message in arrival.messages
        )
        with self._lock:
            if not self._queue or self._queued_bytes + size <= self._queue_bytes:
                self._queue.append((now_ns, arrivals))
                self._queued_bytes += size
                return
            if self._queue[-1][1] is not None:
                self._queue.append((now_ns, None))
        self._skipped += _count(arrivals)
        log.warning("The disk cannot keep up, so the recording has a gap")

    def status(self) -> Tree:
        return {"messages": self._recorded, "unrecorded": self._skipped + self._failed, "problem": self._problem}

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(FLUSH_S)
            with self._lock:
                drains = self._queue
                self._queue = []
                self._queued_bytes = 0
            messages = sum(_count(arrivals or []) for _, arrivals in drains)
            try:
                self._write(drains)
                if is_last:
                    self._files.close()
            except OSError as error:
                self._files.abandon()
                self._failed += messages
                self._problem = f"cannot write to record.folder: {error.strerror}"
                log.error("Not recording, and will keep trying: %s", self._problem)
            else:
                self._recorded += messages

    def _write(self, drains: list[tuple[int, list[Arrival] | None]]) -> None:
        if not drains:
            return
        if self._problem:
            self._files.write(drains[0][0], layout.GAPS)
        for now_ns, arrivals in drains:
            for arrival in arrivals or ():
                self._files.write(now_ns, *arrival)
            self._files.write(now_ns, layout.GAPS if arrivals is None else layout.STEPS)
        self._files.flush()
        self._problem = None


def _count(arrivals: list[Arrival]) -> int:
    return sum(len(arrival.messages) for arrival in arrivals)
