"""HDF5, through h5py, and so NWB and MATLAB 7.3. Links and data in other files are not followed."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.recordings.netcdf import dated
from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.variables import Variable, fields_of, streams_of_variables
from coincide.config import SensorConfig
from coincide.errors import import_extra
from coincide.fusion.values import Array

_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical")


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    h5py = import_extra("h5py", "hdf5", "Reading HDF5 and MATLAB 7.3")
    file = h5py.File(path, "r")
    variables: list[Variable] = []
    stated = _attributes(file)

    def visit(name: str, item: Any) -> None:
        attributes = _attributes(item)
        if not isinstance(item, h5py.Dataset):
            stated.update({f"{name}/{key}": value for key, value in attributes.items()})
        elif item.shape is None or item.external or item.is_virtual or name.startswith("#"):
            return
        elif "MATLAB_class" not in attributes:
            variables.extend(fields_of(Variable(name, item.shape, item.dtype, partial(_load, item), attributes)))
        elif str(attributes["MATLAB_class"]).startswith(_MATLAB_NUMBERS) and "MATLAB_empty" not in attributes:
            variables.append(Variable(name, item.shape[::-1], item.dtype, partial(_load_transposed, item)))

    file.visititems(visit)
    return streams_of_variables(path, [dated(path, each) for each in variables], stated)


def _attributes(item: Any) -> dict[str, object]:
    return {key: x.decode(errors="replace") if isinstance(x, bytes) else x for key, x in item.attrs.items()}


def _load(dataset: Any, index: tuple[slice, ...]) -> Array:
    """Packed integers are given in their physical unit, by the conventions of netCDF and NWB."""
    data = np.asarray(dataset[index])
    attributes = dataset.attrs
    for scale, offset in (("scale_factor", "add_offset"), ("conversion", "offset")):
        if scale in attributes and data.dtype.kind in "iuf":
            unpacked = data * np.float64(attributes[scale]) + attributes.get(offset, 0)
            return np.where(data == attributes.get("_FillValue", np.nan), np.nan, unpacked)
    return data


def _load_transposed(dataset: Any, index: tuple[slice, ...]) -> Array:
    """MATLAB stores its axes last to first."""
    return np.asarray(dataset[(..., *index[::-1])]).T
