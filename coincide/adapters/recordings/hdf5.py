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
_PACKING_ATTRIBUTES = (("scale_factor", "add_offset"), ("conversion", "offset"))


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
            variables.extend(fields_of(_variable(name, item, attributes)))
        elif str(attributes["MATLAB_class"]).startswith(_MATLAB_NUMBERS) and "MATLAB_empty" not in attributes:
            variables.append(Variable(name, item.shape[::-1], item.dtype, partial(_load_transposed, item)))

    file.visititems(visit)
    return streams_of_variables(path, [dated(path, each) for each in variables], stated)


def _attributes(item: Any) -> dict[str, object]:
    return {key: x.decode(errors="replace") if isinstance(x, bytes) else x for key, x in item.attrs.items()}


def _variable(name: str, dataset: Any, attributes: dict[str, object]) -> Variable:
    """Packed numbers are given in their physical unit, by the conventions of netCDF and NWB."""
    variable = Variable(name, dataset.shape, dataset.dtype, partial(_load, dataset), attributes)
    for scale, offset in _PACKING_ATTRIBUTES:
        if scale in attributes and dataset.dtype.kind in "iuf":
            # The fill value is a packed number, which a true reading may equal once it is unpacked.
            others = {key: value for key, value in attributes.items() if key != "_FillValue"}
            return variable._replace(load=partial(_load_packed, dataset, scale, offset), attributes=others)
    return variable


def _load(dataset: Any, index: tuple[slice, ...]) -> Array:
    return np.asarray(dataset[index])


def _load_packed(dataset: Any, scale: str, offset: str, index: tuple[slice, ...]) -> Array:
    packed = _load(dataset, index)
    unpacked = packed * np.float64(dataset.attrs[scale]) + dataset.attrs.get(offset, 0)
    return np.where(packed == dataset.attrs.get("_FillValue", np.nan), np.nan, unpacked)


def _load_transposed(dataset: Any, index: tuple[slice, ...]) -> Array:
    """MATLAB stores its axes last to first."""
    return np.asarray(dataset[(..., *index[::-1])]).T
