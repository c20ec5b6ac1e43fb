"""MATLAB files: numeric arrays, also within structs. SciPy loads those before version 7.3 whole."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy.io import matlab

from coincide.adapters.recordings import hdf5
from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.unpacking import limit_unpacking
from coincide.adapters.recordings.variables import Variable, streams_of_variables
from coincide.config import SensorConfig
from coincide.errors import UserError

_HEADER_BYTES = 128
_COMPRESSED = 15


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    version, _ = matlab.matfile_version(path)
    if version == 2:
        found = hdf5.streams(path, settings)
    else:
        limit_unpacking(path, sum(_sizes(path)) if version == 1 else 0)
        found = streams_of_variables(path, list(_variables(matlab.loadmat(path, simplify_cells=True))), {})
    if not found:
        raise UserError(f"{path} holds no numeric arrays. Save a table or timeseries as arrays, or with writetable.")
    return found


def _sizes(path: Path) -> Iterator[int]:
    """Of each compressed variable once it is unpacked, as its first bytes state."""
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(_HEADER_BYTES).endswith(b"IM") else ">II")
        while len(head := file.read(tag.size)) == tag.size:
            kind, size = tag.unpack(head)
            start = file.tell()
            if kind == _COMPRESSED:
                yield tag.unpack(zlib.decompressobj().decompress(file.read(min(size, 1024)), tag.size))[1]
            file.seek(start + size)


def _variables(group: Mapping[str, object], prefix: str = "") -> Iterator[Variable]:
    for name, value in group.items():
        if isinstance(value, Mapping):
            yield from _variables(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray | int | float) and not name.startswith("__"):
            array = np.asarray(value)
            yield Variable(prefix + name, array.shape, array.dtype, array.__getitem__)
