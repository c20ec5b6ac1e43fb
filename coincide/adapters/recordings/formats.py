"""Which reader reads which file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from coincide.adapters.recordings.pictures import is_picture
from coincide.adapters.recordings.stream import Stream
from coincide.config import SensorConfig
from coincide.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

_OTHER_TABLE_SUFFIXES = (".gz", ".dat", ".lvm", ".trc", ".log", ".asc", ".jsonl", ".ndjson")
_READERS = {
    "npz": (".npz",),
    "npy": (".npy",),
    "parquet": (".parquet", ".pq"),
    "workbooks": (".xlsx", ".xlsm"),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".nwb"),
    "netcdf": (".nc", ".nc4", ".cdf"),
    "tdms": (".tdms",),
    "video": (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mts", ".wmv"),
    "sound": (".wav", ".flac", ".ogg", ".aiff", ".w64", ".mp3"),
    "edf": (".edf", ".bdf"),
    "physionet": (".hea",),
    "xdf": (".xdf", ".xdfz"),
    "ros": (".bag", ".mcap", ".db3"),
}


def streams_of(path: Path, settings: SensorConfig) -> list[Stream]:
    """`settings` are those of every sensor."""
    if not path.exists() and path.with_name(f"{path.name}.hea").exists():
        path = path.with_name(f"{path.name}.hea")  # PhysioNet names a record without its suffix
    if not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    with blaming(path):
        streams: list[Stream] = import_module(f"{__package__}.{_reader_of(path)}").streams(path, settings)
    if not streams:
        raise UserError(f"{path} holds no streams of samples.")
    return streams


def sound_track(path: Path) -> Stream | None:
    """Of a video that has one."""
    streams = streams_of(path, SensorConfig()) if _reader_of(path) == "video" else []
    return next((stream for stream in streams if stream.channels), None)


def is_recording(path: Path) -> bool:
    """Of what lies in a folder: not a note, a hidden file, or the samples that belong to a WFDB header."""
    if re.match(r"[.~]|readme|licen[cs]e|calib", path.name, re.IGNORECASE):
        return False
    reader = _reader_of(path)
    if reader == "tables":
        return path.suffix.lower() in TABLE_SUFFIXES + _OTHER_TABLE_SUFFIXES
    return reader != "physionet" or path.suffix == ".hea"


def is_whole_folder(path: Path) -> bool:
    """A ROS 2 bag, or pictures that outnumber the other files."""
    return _reader_of(path) == "ros" or sum(1 if is_picture(x.name) else -1 for x in path.iterdir()) > 0


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """The field's readers raise every kind of error on a damaged file, and all mean the same to the user."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        remedy = "Check that the file is whole, and in the format that its suffix says."
        raise UserError(f"{path} cannot be read ({type(error).__name__}: {error}). {remedy}") from error


def _reader_of(path: Path) -> str:
    if path.is_dir():
        return "ros" if (path / "metadata.yaml").exists() else "folders"
    if path.suffix == ".dat" and path.with_suffix(".hea").exists():
        return "physionet"
    return next((reader for reader, suffixes in _READERS.items() if path.suffix.lower() in suffixes), "tables")
