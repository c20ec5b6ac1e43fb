"""LabVIEW's TDMS, through npTDMS. Each channel is a stream, named GROUP/CHANNEL, with its scaling applied."""

import weakref
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.variables import Variable, streams_of_variables
from coincide.config import SensorConfig
from coincide.errors import import_extra
from coincide.fusion.values import Array


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    nptdms = import_extra("nptdms", "tdms", "Reading TDMS")
    source = path.open("rb")
    file = nptdms.TdmsFile.open(source)
    weakref.finalize(file, source.close)
    stated = dict(file.properties)
    variables = []
    for group in file.groups():
        stated |= {f"{group.name}/{key}": value for key, value in group.properties.items()}
        for channel in group.channels():
            # A waveform with relative time begins in 1904.
            start = np.datetime64(channel.properties.get("wf_start_time", "1904"), "ns")
            start_ns = max(int(start.astype(np.int64)), 0)
            name = f"{group.name}/{channel.name}"
            load = partial(_load, file, group.name, channel.name)
            variables.append(Variable(name, (len(channel),), channel.dtype, load, channel.properties, start_ns))
    return streams_of_variables(path, variables, stated)


def _load(file: Any, group: str, channel: str, index: tuple[slice, ...]) -> Array:
    return file[group][channel][index[0] if index else slice(None)]
