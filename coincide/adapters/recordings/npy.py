"""A single NumPy array, or an array of records. Nothing is unpickled."""

from pathlib import Path

import numpy as np

from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.variables import Variable, fields_of, streams_of_variables
from coincide.config import SensorConfig
from coincide.fusion.values import Array


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    def load(index: tuple[slice, ...]) -> Array:
        """Maps the file anew each time, so that what has been read does not stay in memory."""
        return np.array(np.lib.format.open_memmap(path, "r")[index])

    whole = np.lib.format.open_memmap(path, "r")
    variables = fields_of(Variable(path.stem, whole.shape, whole.dtype, load))
    return streams_of_variables(path, [each._replace(name=each.name.rpartition("/")[2]) for each in variables], {})
