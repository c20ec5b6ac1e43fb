"""Video files, through PyAV. The pictures are a stream, at the file's own stamps from 0, and so is the sound."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.recordings.pictures import MAX_PIXELS
from coincide.adapters.recordings.stream import Request, Stream, counted_stamps, numbered, picked
from coincide.config import SensorConfig
from coincide.errors import UserError, import_extra
from coincide.fusion.values import NS_PER_S, Block

# No playlists, which would make FFmpeg open other files and addresses.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf", "protocol_whitelist": "none"}


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    found = []
    with _opened(path) as (_, container):
        for track in container.streams.video[:1]:
            if track.width * track.height > MAX_PIXELS:
                raise UserError(f"{path}: {track.width} × {track.height} is over {MAX_PIXELS:,} pixels. Shrink it.")
            length = track.frames or int((container.duration or 0) / 1e6 * (track.average_rate or 30))
            found.append(Stream(path, path.stem, (), max(length, 1), partial(_pictures, path)))
        # The sound counts as empty, so that it is a sensor only when asked for.
        for track in container.streams.audio[:1]:
            found.append(Stream(path, "sound", numbered(track.channels), 0, partial(_sound, path)))
    return found


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = import_extra("av", "video", "Reading video")
    with path.open("rb") as file, av.open(file, container_options=_OPTIONS) as container:
        yield av, container


def _pictures(path: Path, request: Request) -> Iterator[Block]:
    request.notes.remarks["time"] = "the frames' own stamps"
    with _opened(path) as (_, container):
        if container.streams.audio:
            request.notes.remarks["sound"] = f"it has a track, which is a sensor with --sensor NAME={path.name}:sound"
        track = container.streams.video[0]
        period_s = 1 / Fraction(track.average_rate or 30)
        t_s = -period_s
        for frame in container.decode(track):
            ticks = _avi_ticks(frame, track) if container.format.name == "avi" else frame.pts
            t_s = t_s + period_s if ticks is None else ticks * track.time_base
            pixels = np.empty(0) if request.stamps_only else frame.to_ndarray(format=_pixel_format(frame))
            yield Block(np.array([round(t_s * NS_PER_S)], np.int64), pixels[None])


def _avi_ticks(frame: Any, track: Any) -> int | None:
    """AVI stores only when a frame is decoded. A codec that reorders frames gives each out a few frames later."""
    return None if frame.dts is None else frame.dts - track.codec_context.reorder_depth


def _pixel_format(frame: Any) -> str:
    return {"gray": "gray", "gray16le": "gray16le", "gray16be": "gray16le"}.get(frame.format.name, "rgb24")


def _sound(path: Path, request: Request) -> Iterator[Block]:
    with _opened(path) as (av, container):
        track = container.streams.audio[0]
        as_floats = av.AudioResampler("fltp")
        count = 0
        start_ns = round((track.start_time or 0) * track.time_base * NS_PER_S)
        request.notes.remarks["time"] = f"from {start_ns / NS_PER_S:g} s, at {track.rate} Hz"
        for frame in (floats for coded in container.decode(track) for floats in as_floats.resample(coded)):
            yield picked(
                Block(start_ns + counted_stamps(count, frame.samples, track.rate), frame.to_ndarray().T), request
            )
            count += frame.samples
