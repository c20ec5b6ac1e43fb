"""Lab Streaming Layer's XDF, through pyxdf, with the recorded clock offsets applied and no dejittering.

pyxdf cannot stream, as it fits clocks to the whole file. Numbers are set aside on disk while it reads, so only
stamps and text stay in memory.
"""

import gzip
import io
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.recordings.spool import Spool
from coincide.adapters.recordings.stream import Request, Stream, block_length, numbered, picked
from coincide.adapters.recordings.unpacking import limit_unpacking
from coincide.config import SensorConfig
from coincide.errors import import_extra
from coincide.fusion.values import NS_PER_S, Array, Block

_DECIMAL_COUNT = re.compile(rb"(<sample_count>\d+)\.0*")
_TRIAL_BYTES = 32 << 20


class _Numbers:
    """One stream's, set aside."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._row: Array = np.empty(0)

    def add(self, values: Array) -> None:
        self._row = np.empty(values.shape[1:], values.dtype)
        self._spool.add(values.tobytes())

    def __getitem__(self, rows: slice) -> Array:
        content = self._spool.read(rows.start * self._row.nbytes, (rows.stop - rows.start) * self._row.nbytes)
        return np.frombuffer(content, self._row.dtype).reshape(-1, *self._row.shape)


class _Mended(io.BufferedReader):
    """Some writers put a count like 200.0 in the footer, which pyxdf cannot read. It asks for a footer in one piece."""

    def read(self, size: int | None = -1) -> bytes:
        content = super().read(size)
        return _DECIMAL_COUNT.sub(rb"\1", content) if content.startswith((b"<?xml", b"<info")) else content


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    if path.suffix.lower() == ".xdfz":
        with path.open("rb") as raw, gzip.open(raw) as unpacked:
            limit_unpacking(path, len(unpacked.read(_TRIAL_BYTES)) * path.stat().st_size // raw.tell())
    spools: defaultdict[int, _Numbers] = defaultdict(_Numbers)

    def set_aside(values: Any, stamps: Array, header: object, stream_id: int) -> tuple[Any, Array, object]:
        if isinstance(values, np.ndarray):
            spools[stream_id].add(values)
            values = np.empty((len(values), 0))
        return values, stamps, header

    pyxdf = import_extra("pyxdf", "xdf", "Reading XDF")
    logging.getLogger("pyxdf").setLevel(logging.ERROR)  # it warns about dejittering even when that is off
    with path.open("rb") as raw, _Mended(gzip.open(raw) if path.suffix.lower() == ".xdfz" else raw) as file:
        loaded, _ = pyxdf.load_xdf(file, on_chunk=set_aside, dejitter_timestamps=False)
    found = []
    for stream in loaded:
        info = stream["info"]
        stamps_s = stream["time_stamps"]
        values = spools.get(info["stream_id"], stream["time_series"])
        labels = _of_channels(info, "label") or numbered(int(info["channel_count"][0]))
        name = info["name"][0] or str(info["stream_id"])
        read = partial(_read, stamps_s, values, len(labels))
        found.append(Stream(path, name, labels, len(stamps_s), read, units=_of_channels(info, "unit")))
    return found


def _of_channels(info: dict[str, Any], key: str) -> tuple[str, ...]:
    """Empty unless every channel has one."""
    try:
        texts = tuple(channel[key][0] for channel in info["desc"][0]["channels"][0]["channel"])
    except (LookupError, TypeError):
        return ()
    return texts if len(texts) == int(info["channel_count"][0]) and all(texts) else ()


def _read(stamps_s: Array, values: _Numbers | list[list[str]], width: int, request: Request) -> Iterator[Block]:
    request.notes.remarks["time"] = "the stream's stamps, with the recorded clock offsets applied"
    length = block_length(8 * width)
    for start in range(0, len(stamps_s), length):
        rows = slice(start, min(start + length, len(stamps_s)))
        yield picked(Block(np.rint(stamps_s[rows] * NS_PER_S).astype(np.int64), np.asarray(values[rows])), request)
