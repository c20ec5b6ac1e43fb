"""WAV, MP3 and their kin, through libsndfile. A file is one stream that begins at time 0."""

from collections.abc import Iterator
from pathlib import Path

from coincide.adapters.recordings.stream import Request, Stream, block_length, counted_stamps, numbered, picked
from coincide.config import SensorConfig
from coincide.errors import UserError, import_extra
from coincide.fusion.values import Block

MAX_HEADER_BYTES = 1 << 16


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    soundfile = import_extra("soundfile", "wav", "Reading sound")
    info = soundfile.info(path)
    if not info.frames and path.stat().st_size > MAX_HEADER_BYTES:
        raise UserError(
            f"{path} holds {path.stat().st_size:,} bytes, but its header counts no samples, as when a recorder loses "
            "power. Mend it, as with: sox --ignore-length IN.wav OUT.wav"
        )

    def read(request: Request) -> Iterator[Block]:
        request.notes.remarks["time"] = f"from 0, at {info.samplerate} Hz"
        length = block_length(4 * info.channels)
        for number, data in enumerate(soundfile.blocks(path, length, dtype="float32", always_2d=True)):
            yield picked(Block(counted_stamps(number * length, len(data), info.samplerate), data), request)

    return [Stream(path, path.stem, numbered(info.channels), info.frames, read)]
