"""netCDF, classic and 4, through its own library, which unpacks values and masks the missing ones.

Each array along a time coordinate is a stream. By the CF conventions such a coordinate has units like `hours since
1900-01-01` and a calendar, which cftime turns into dates.
"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.moments import stamp_of
from coincide.adapters.recordings.stream import NO_VALUE, Request, Stream
from coincide.adapters.recordings.variables import Variable, refuse_coarse, streams_of_variables
from coincide.config import SensorConfig
from coincide.errors import UserError, import_extra
from coincide.fusion.values import Array, Block

_SINCE = re.compile(r"\s*(\w+)\s+since\s+(\S.*)", re.IGNORECASE)
_CF_EPOCH = re.compile(r"(?i)-?\d+(-\d+){0,2}([ T]\d+:\d+(:[\d.]+)?( ?[+-]\d\d?(:?\d\d)?)?)?([\W0TZ]|UTC|GMT)*")
"""The part of an epoch that cftime reads, followed by nothing that could change it."""


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    netcdf = import_extra("netCDF4", "hdf5", "Reading netCDF")
    _refuse_links(path)
    file = netcdf.Dataset(path.resolve())  # A whole path is never taken for the address of a server.
    arrays = list(_arrays_in(file))
    stated = {key: file.getncattr(key) for key in file.ncattrs()}
    times: dict[object, Any] = {}
    for array in sorted(arrays, key=lambda array: array.dimensions == (array.name,)):
        if array.ndim == 1 and _SINCE.fullmatch(str(getattr(array, "units", ""))):
            times[array.get_dims()[0]] = array  # The dimension's own coordinate comes last, and stays.
    if not times:
        return list(map(_without_gaps, streams_of_variables(path, [_variable(array, 0) for array in arrays], stated)))
    bounds = {getattr(array, "bounds", None) for array in arrays}
    readings = [each for each in arrays if each.name not in bounds and " since " not in str(getattr(each, "units", ""))]
    found = []
    for dimension, time in times.items():
        along = [_variable(each, each.get_dims().index(dimension)) for each in readings if dimension in each.get_dims()]
        found += streams_of_variables(path, [dated(path, _variable(time, 0)), *along], stated)
    return list(map(_without_gaps, found))


def dated(path: Path, variable: Variable) -> Variable:
    """As dates, if its units count from an epoch. Other formats than netCDF follow this convention too."""
    since = _SINCE.fullmatch(str(variable.attributes.get("units", "")))
    if not since or variable.dtype.kind not in "iuf":
        return variable
    to_dates = partial(_dates, f"{path}: {variable.name}", since, str(variable.attributes.get("calendar", "standard")))
    return variable._replace(dtype=np.dtype("datetime64[ns]"), load=lambda index: to_dates(variable.load(index)))


def _dates(place: str, since: re.Match[str], calendar: str, counts: Array) -> Array:
    cftime = import_extra("cftime", "hdf5", "Reading times since an epoch")
    if not np.isfinite(counts).all():
        raise UserError(f"{place} has a missing time. Mend it, or give --rate HZ.")
    refuse_coarse(place, counts)
    unit = since[1].lower()
    epoch = _whole_epoch(place, since[2])
    rest_ns = np.zeros(counts.shape, np.int64)
    if unit == "nanoseconds":  # xarray writes these, and cftime ends at microseconds.
        unit = "microseconds"
        counts, rest_ns = np.divmod(counts.astype(np.int64), 1000)
    try:
        moments = cftime.num2date(counts.ravel(), f"{unit} since {epoch}", calendar)
        if calendar.lower() == "julian":
            moments = [moment.change_calendar("proleptic_gregorian") for moment in moments]
        dates = [datetime.fromisoformat(moment.isoformat()) for moment in moments]
    except ValueError as error:
        problem = f"is in {since[0]!r} of the {calendar} calendar, which gives no real dates ({error})"
        raise UserError(f"{place} {problem}. Convert it to the standard calendar, or give --rate HZ.") from error
    if not all(1678 < date.year < 2262 for date in dates):
        raise UserError(f"{place} has dates over 292 years from 1970. Check its units, or give --rate HZ.")
    return np.array(dates, "datetime64[ns]").reshape(counts.shape) + rest_ns.astype("timedelta64[ns]")


def _whole_epoch(place: str, text: str) -> str:
    """In a form of which cftime reads all. It passes over what it does not know, such as `CET`, `PM` or a lone hour."""
    if _CF_EPOCH.fullmatch(text):
        return text
    try:
        return str(np.datetime64(stamp_of(text.strip()) // 1000, "us"))
    except UserError as error:
        remedy = "Write it like 2031-05-04 14:30:00 +02:00, or give --rate HZ."
        raise UserError(f"{place} counts from {text[:80]!r}, which is no clear date. {remedy}") from error


def _arrays_in(group: Any) -> Iterator[Any]:
    yield from (array for array in group.variables.values() if isinstance(array.datatype, np.dtype))
    for inner in group.groups.values():
        yield from _arrays_in(inner)


def _variable(array: Any, time_axis: int) -> Variable:
    """With its time along the first axis."""

    def load(index: tuple[slice, ...]) -> Array:
        data = array[(*[slice(None)] * time_axis, *index, ...)]
        plain = np.ma.filled(data.astype(float), np.nan) if np.ma.is_masked(data) else np.asarray(data)
        return np.moveaxis(plain, time_axis, 0) if time_axis else plain

    shape = (*array.shape[time_axis : time_axis + 1], *array.shape[:time_axis], *array.shape[time_axis + 1 :])
    attributes = {key: array.getncattr(key) for key in array.ncattrs() if key != "_FillValue"}
    return Variable(f"{array.group().path}/{array.name}".lstrip("/"), shape, array.dtype, load, attributes)


def _without_gaps(stream: Stream) -> Stream:
    return stream._replace(read=partial(_filled_samples, stream.read))


def _filled_samples(read: Callable[[Request], Iterator[Block]], request: Request) -> Iterator[Block]:
    """As in a table, a time at which every value is missing is no sample."""
    for block in read(request._replace(stamps_only=False)):
        is_filled = ~np.isnan(block.data.reshape(len(block.data), -1)).all(axis=1)
        if not is_filled.all():
            request.notes.skipped[NO_VALUE] += int((~is_filled).sum())
        yield Block(block.t_ns[is_filled], block.data[is_filled])


def _refuse_links(path: Path) -> None:
    """netCDF-4 is HDF5, whose library would follow a link into any other file on this machine."""
    h5py = import_extra("h5py", "hdf5", "Reading netCDF")
    if not h5py.is_hdf5(path):
        return
    with h5py.File(path, "r") as file:

        def leads_outside(name: str, link: Any) -> str | None:
            item = file[name] if isinstance(link, h5py.HardLink) else None
            is_elsewhere = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
            return name if is_elsewhere or isinstance(link, h5py.ExternalLink) else None

        name = file.visititems_links(leads_outside)
        if name:
            raise UserError(f"{path}: {name} lies in another file, which is not followed. Save it with its data.")
