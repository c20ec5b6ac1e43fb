"""WFDB records, through PhysioNet's wfdb. Each signal is a stream at its own rate, in its physical unit."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from coincide.adapters.recordings.stream import Request, Stream, counted_stamps, stated_start
from coincide.config import SensorConfig
from coincide.errors import import_extra
from coincide.fusion.values import Block

_PIECE_FRAMES = 1 << 15


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    wfdb = import_extra("wfdb", "wfdb", "Reading WFDB")
    name = str(path.absolute().with_suffix(""))  # absolute, so that wfdb never takes it for an address
    header = wfdb.rdheader(name)
    # Only by reading does wfdb tell the signals of a record in segments, or the length of one that states none.
    opening = wfdb.rdrecord(name, sampto=1 if header.sig_len else None, smooth_frames=False)
    frames = header.sig_len or opening.sig_len

    def read(index: int, request: Request) -> Iterator[Block]:
        start_ns = stated_start(header.base_date, header.base_time, request)
        per_frame = opening.samps_per_frame[index]
        for first in range(0, frames, _PIECE_FRAMES if header.sig_len else frames):
            end = min(first + _PIECE_FRAMES, frames) if header.sig_len else None
            data = wfdb.rdrecord(name, first, end, channels=[index], smooth_frames=False).e_p_signal[0]
            yield Block(start_ns + counted_stamps(first * per_frame, len(data), header.fs * per_frame), data[:, None])

    return [
        Stream(
            path,
            signal or str(index + 1),
            (),
            frames * opening.samps_per_frame[index],
            partial(read, index),
            units=(unit or "",),
        )
        for index, (signal, unit) in enumerate(zip(opening.sig_name, opening.units, strict=True))
    ]
