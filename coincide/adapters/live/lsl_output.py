"""Publishes rows and events as LSL streams, for LabRecorder and its like.

A stream's channels are fixed, while variables and read-outs come as they are proven. So each family of columns has a
stream of its own, which is replaced when its channels change, and that of `z` goes on undisturbed.
"""

import logging
import socket
import threading
import zlib
from collections import deque
from typing import Any

import msgspec
import numpy as np

from coincide.adapters.live.clock import wall_ns
from coincide.adapters.live.lsl_library import epoch_ns, pylsl
from coincide.fusion.values import NS_PER_S, Array, Rows, Tree

log = logging.getLogger(__name__)

PUSH_S = 0.01
BUFFER_HUNDREDS = 100
"""Of samples, for each consumer that falls behind."""
OTHER_CLOCK_NS = 3600 * NS_PER_S
"""Stamps this far from now are not Unix time, so the first of their segment is taken to be from now."""
MAX_WAITING_EVENTS = 1024
_OVERHEAD_BYTES = 2048


class LslOutput:
    def __init__(self, name: str, queue_bytes: int, stamp: Tree) -> None:
        self._name = name
        self._queue_bytes = queue_bytes
        self._stamp = stamp
        self._rows: deque[tuple[Rows, int]] = deque()
        self._events: deque[tuple[Tree, int]] = deque(maxlen=MAX_WAITING_EVENTS)
        self._queued_bytes = self._pushed_bytes = 0
        self._outlets: dict[str, tuple[list[str], Any]] = {}
        self._segment: int | None = None
        self._ahead_ns = 0
        """Of the rig's clock, if it is not this machine's."""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="lsl output", daemon=True)
        self._thread.start()

    def rows(self, rows: Rows) -> None:
        if self._queued_bytes - self._pushed_bytes > self._queue_bytes:
            log.warning("LSL cannot keep up, so its streams miss some rows")
            return
        self._queued_bytes += _size(rows)
        self._rows.append((rows, wall_ns()))

    def event(self, event: Tree) -> None:
        self._events.append((event, wall_ns()))

    def status(self, status: Tree) -> None:
        """It has no stream."""

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(PUSH_S)
            try:
                self._push()
            except RuntimeError as error:
                log.warning("LSL does not publish, and will keep trying: %s", error)
        self._outlets.clear()

    def _push(self) -> None:
        zero_ns = epoch_ns()
        for _ in range(len(self._rows)):
            rows, now_ns = self._rows.popleft()
            self._pushed_bytes += _size(rows)
            if rows.segment != self._segment:
                self._segment = rows.segment
                ahead_ns = rows.t_ns.item(-1) - now_ns
                self._ahead_ns = ahead_ns if abs(ahead_ns) > OTHER_CLOCK_NS else 0
            times_s = ((rows.t_ns - self._ahead_ns - zero_ns) / NS_PER_S).tolist()
            for family, channels in _families(rows).items():
                data = np.column_stack(list(channels.values()))
                is_text = data.dtype.kind == "U"
                self._outlet(family, list(channels), is_text).push_chunk(data.tolist() if is_text else data, times_s)
        events = self._outlet("events", ["event"], is_text=True)
        for _ in range(len(self._events)):
            event, now_ns = self._events.popleft()
            t_ns = event["t_ns"] - self._ahead_ns - zero_ns
            t_ns = t_ns if abs(t_ns + zero_ns - now_ns) < OTHER_CLOCK_NS else now_ns - zero_ns
            events.push_sample([msgspec.json.encode(event | self._stamp)], t_ns / NS_PER_S)

    def _outlet(self, family: str, channels: list[str], is_text: bool) -> Any:
        if self._outlets.get(family, (None,))[0] != channels:
            self._outlets.pop(family, None)
            name = f"{self._name}-{family}".removesuffix("-")
            kind, form = ("Markers", "string") if is_text else ("Embedding", "double64" if family else "float32")
            # A recorder takes a stream with the same source_id for the old one, so that must mean the same channels.
            source_id = f"{name}@{socket.gethostname()}-{zlib.crc32(repr(channels).encode()):08x}"
            info = pylsl.StreamInfo(name, kind, len(channels), pylsl.IRREGULAR_RATE, form, source_id)
            info.set_channel_labels(channels)
            self._outlets[family] = channels, pylsl.StreamOutlet(info, max_buffered=BUFFER_HUNDREDS)
        return self._outlets[family][1]


def _size(rows: Rows) -> int:
    return len(rows.t_ns) * rows.row_bytes + _OVERHEAD_BYTES


def _families(rows: Rows) -> dict[str, dict[str, Array]]:
    """Each stream's channels, under the names that they have in a CSV file of `replay`."""
    families: dict[str, dict[str, Array]] = {}
    for name, column in {"z": rows.z, "agreement": rows.agreement, **rows.columns}.items():
        if name not in rows.columns:
            family = ""
        elif name.startswith("variable."):
            family = "variables"
        else:
            family = "labels" if column.dtype.kind == "U" else "readouts"
        flat = column.reshape(len(column), -1).T
        channels = {name: column} if column.ndim == 1 else {f"{name}[{at}]": each for at, each in enumerate(flat)}
        families.setdefault(family, {}).update(channels)
    return families
