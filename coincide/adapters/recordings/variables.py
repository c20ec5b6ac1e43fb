"""Named arrays, as MATLAB, HDF5, TDMS and NumPy files hold them. Each is a stream.

Its time is, in this order: the column or the vector that `time_column` names; the nearest vector with a name like
`time` that is as long as one of its axes; a rate that is stated on it, or beside it under a name like `fs`.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coincide.adapters.moments import MAX_STAMP_NS
from coincide.adapters.recordings.names import closest_matches, loose
from coincide.adapters.recordings.stream import (
    Request,
    Stream,
    block_length,
    counted_stamps,
    numbered,
    stamps_of_dates,
)
from coincide.adapters.recordings.time_words import TIME_WORDS, TimeUnit, is_time_name, median_step, time_unit, words_of
from coincide.adapters.recordings.unpacking import limit_unpacking
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array, Block, Stamps

_RATE = re.compile(r"(fs|sr|srate|sfreq|rate|(sampl(e|ing)|frame)(rate|freq|frequency))(hz)?")
_STEP = re.compile(r"dt|deltat|wfincrement|sampl(e|ing)(interval|period)")
_START = re.compile(r"t0|start(ing)?time|wfstartoffset")
_UNIT = re.compile(r"units?|unitstring")
_DATES = TimeUnit(1, "dates, taken as UTC")


class Variable(NamedTuple):
    name: str
    """With / between the groups that hold it."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[tuple[slice, ...]], Array]
    attributes: Mapping[str, object] = {}
    start_ns: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def piece(self, axis: int, rows: slice) -> Array:
        """With the samples along its first axis, and no other axis of length 1."""
        data = np.moveaxis(self.load((*[slice(None)] * axis, rows)), axis, 0)
        return data.reshape(len(data), *(length for length in data.shape[1:] if length != 1))


def fields_of(variable: Variable) -> list[Variable]:
    """Each field of an array of records, or else the array itself."""

    def load(field: str, index: tuple[slice, ...]) -> Array:
        return variable.load(index)[field]

    name, shape, dtype, *_ = variable
    return [
        Variable(f"{name}/{field}", shape + dtype[field].shape, dtype[field].base, partial(load, field))
        for field in dtype.names or ()
    ] or [variable]


def streams_of_variables(path: Path, variables: Sequence[Variable], stated: Mapping[str, object]) -> list[Stream]:
    """`stated` has the attributes of groups, named as variables are."""
    variables = [each for each in variables if each.dtype.kind in "biufcM"]
    limit_unpacking(path, sum(each.size * each.dtype.itemsize for each in variables))
    scalars = dict(stated)
    for each in (each for each in variables if each.size == 1):
        group = each.name[: each.name.rfind("/") + 1]
        scalars |= {group + key: value for key, value in each.attributes.items() if not _UNIT.fullmatch(key)}
        scalars[each.name] = np.ravel(each.load(()))[0]
    vectors = [each for each in variables if 1 < each.size == max(each.shape)]
    times = [each for each in vectors if each.dtype.kind == "M" or _is_time(each)]
    found = []
    for each in (each for each in variables if each.size > 1 and not any(each is time for time in times)):
        facts = _facts(each, scalars)
        time = max((t for t in times if _nearness(t, each)), key=partial(_nearness, data=each), default=None)
        axis = each.shape.index(time.size) if time else _longest_axis(each.shape)
        others = [length for index, length in enumerate(each.shape) if index != axis and length != 1]
        channels = numbered(others[0]) if len(others) == 1 and others[0] <= 4096 else ()
        unit = next((value for key, value in each.attributes.items() if _UNIT.fullmatch(loose(key))), "")
        units = (unit,) * max(len(channels), 1) if isinstance(unit, str) and unit else ()
        read = partial(_read, path, each, axis, time, vectors, facts)
        found.append(Stream(path, each.name.removesuffix("/data"), channels, each.shape[axis], read, units=units))
    return found


def _is_time(vector: Variable) -> bool:
    name = vector.name.rpartition("/")[2]
    if not is_time_name(name) and not TIME_WORDS & set(words_of(name)):
        return False
    return bool((np.diff(vector.piece(int(np.argmax(vector.shape)), slice(256)).astype(float)) >= 0).mean() > 0.9)


def _nearness(time: Variable, data: Variable) -> int:
    """0 unless it fits, and lies in the data's group or above. More for dates, and each shared group and word."""
    group, _, name = time.name.rpartition("/")
    if time.size not in data.shape or not f"/{data.name}".startswith(f"/{group}/" if group else "/"):
        return 0
    own, other = (set(re.findall(r"[^\W\d_]+|\d+", x.lower())) for x in (name, data.name.rpartition("/")[2]))
    return 100 * (1 + time.name.count("/")) + 50 * (time.dtype.kind == "M") + 10 * len(own & other) - len(own)


def _longest_axis(shape: tuple[int, ...]) -> int:
    """The first, unless the array is a few long rows."""
    return int(len(shape) == 2 and (shape[0] == 1 or (shape[0] <= 256 and shape[1] >= 10 * shape[0])))


def _facts(variable: Variable, scalars: Mapping[str, object]) -> dict[str, float]:
    """The numbers stated on it and in the groups around it, the nearest last."""
    around = sorted((name for name in scalars if variable.name.startswith(name[: name.rfind("/") + 1])), key=len)
    pairs = [*((name.rpartition("/")[2], scalars[name]) for name in around), *variable.attributes.items()]
    arrays = [(key, np.asarray(value)) for key, value in pairs]
    return {loose(key): float(array.item()) for key, array in arrays if array.size == 1 and array.dtype.kind in "iuf"}


def _read(
    path: Path,
    variable: Variable,
    axis: int,
    time: Variable | None,
    vectors: Sequence[Variable],
    facts: Mapping[str, float],
    request: Request,
) -> Iterator[Block]:
    settings = request.settings
    count = variable.shape[axis]
    column = None
    wanted = settings.time_column
    if wanted and wanted.isdecimal():
        column = int(wanted) - 1
        time = variable
        if variable.piece(axis, slice(1)).shape[1:2] <= (column,) or column < 0:
            raise UserError(f"{path}: {variable.name} has no column {wanted}. Give another --time-column.")
    elif wanted:
        fitting = [vectors[i] for i in closest_matches(wanted, [each.name for each in vectors])[1]]
        time = max(fitting, key=partial(_nearness, data=variable), default=None)
        if not time or time.size != count:
            raise UserError(f"{path} has no vector {wanted!r} of {count:,} times for {variable.name}.")
    if time and settings.time_source != "counter":
        stamps = _stamps_from(time, axis if time is variable else int(np.argmax(time.shape)), column, path, request)
    else:
        stamps = _counted(variable, facts, path, request)
    if axis and variable.shape[0] > 1:
        request.notes.remarks["layout"] = f"the samples lie along axis {axis + 1} of {variable.shape}"
    length = block_length(variable.size // count * variable.dtype.itemsize)
    for start in range(0, count, length):
        rows = slice(start, min(start + length, count))
        data = np.empty((rows.stop - start, 0)) if request.stamps_only else variable.piece(axis, rows)
        if request.channels and not request.stamps_only:
            data = data[:, request.channels]
        elif column is not None:
            request.notes.channels = tuple(np.delete(numbered(variable.size // count), column).tolist())
            data = np.delete(data, column, axis=1) if data.size else data
        yield Block(stamps(rows), np.where(data == facts["fillvalue"], np.nan, data) if "fillvalue" in facts else data)


def _counted(variable: Variable, facts: Mapping[str, float], path: Path, request: Request) -> Callable[[slice], Stamps]:
    stated = [
        (key, value) for key, value in facts.items() if value > 0 and (_RATE.fullmatch(key) or _STEP.fullmatch(key))
    ]
    rates_hz = [value if _RATE.fullmatch(key) else 1 / value for key, value in stated]
    rate_hz = request.settings.rate_hz or next(reversed(rates_hz), None)
    if not rate_hz:
        raise UserError(
            f"{path}: {variable.name} has no time or rate beside it. Give --rate HZ or --time-column, "
            "or choose other arrays with --sensor."
        )
    start_s = next((value for key, value in reversed(list(facts.items())) if _START.fullmatch(key)), 0)
    start_ns = variable.start_ns + (round(start_s * NS_PER_S) if abs(start_s) < 4e9 else 0)
    request.notes.remarks["time"] = f"from {start_ns / NS_PER_S:.15g} s, at {rate_hz:g} Hz"
    return lambda rows: start_ns + counted_stamps(rows.start, rows.stop - rows.start, rate_hz)


def _stamps_from(
    time: Variable, axis: int, column: int | None, path: Path, request: Request
) -> Callable[[slice], Stamps]:
    label = time.name if column is None else f"column {column + 1}"
    stated = " ".join(str(value) for key, value in time.attributes.items() if _UNIT.fullmatch(loose(key)))
    name = f"{label.rpartition('/')[2]} [{stated}]"
    place = f"{path}: the time in {label}"

    def values_of(rows: slice) -> Array:
        values = time.piece(axis, rows) if column is None else time.piece(axis, rows)[:, column]
        return stamps_of_dates(values, place) if values.dtype.kind == "M" else values

    unit = time_unit(name, values_of(slice(256)), request.settings, place) if time.dtype.kind != "M" else _DATES
    request.notes.remarks["time"] = f"{label}, in {unit.description}"

    def stamps(rows: slice) -> Stamps:
        values = values_of(rows)
        is_sane = np.abs(values - float(unit.zero)) * unit.scale_ns < MAX_STAMP_NS
        if not is_sane.all():
            raise UserError(f"{place} is {values[~is_sane][0]} at sample {rows.start + is_sane.argmin() + 1}. Mend it.")
        if values.dtype.kind in "iu" and isinstance(unit.scale_ns, int):
            return (values.astype(np.int64) - unit.zero) * unit.scale_ns
        refuse_coarse(place, values)
        grains = np.rint((values.astype(float) - unit.zero) * (unit.scale_ns / unit.grain_ns))
        return grains.astype(np.int64) * unit.grain_ns

    return stamps


def refuse_coarse(place: str, times: Array) -> None:
    """Stamps that repeat, and otherwise move by the least that their type can, have lost their steps to rounding."""
    if times.dtype.kind != "f" or times.itemsize >= 8 or times.size <= 8:
        return
    steps = np.abs(np.diff(times.ravel()))
    if (steps == 0).mean() > 0.1 and median_step(steps) <= np.spacing(np.abs(times).max()):
        raise UserError(f"{place} is {times.dtype}, too coarse for its steps. Save it as float64, or give --rate HZ.")
