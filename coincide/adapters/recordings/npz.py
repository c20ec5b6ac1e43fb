"""NumPy archives that hold `NAME.t_ns` and `NAME.data` for each stream. Arrays are read piece by piece."""

import math
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from coincide.adapters.moments import MAX_STAMP_NS
from coincide.adapters.recordings.stream import (
    Request,
    Stream,
    block_length,
    counted_stamps,
    numbered,
    picked,
    stamps_of_dates,
    unit_ns,
)
from coincide.adapters.recordings.unpacking import limit_unzipping
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import Array, Block, Stamps


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    headers = {}
    limit_unzipping(path)
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    headers[member.removesuffix(".npy")] = _read_header(file)
    # Without a single NAME.t_ns, plain arrays are streams, whose time can come from a rate.
    stamped = [key.removesuffix(".t_ns") for key in headers if key.endswith(".t_ns")]
    plain = {key.removesuffix(".data"): key for key in headers if key.endswith(".data") or not stamped}
    found = []
    for name in dict.fromkeys([*stamped, *plain]):
        stamps_key = f"{name}.t_ns" if name in stamped else None
        data_key = plain.get(name)
        shape = headers[data_key or f"{name}.t_ns"].shape
        if shape:
            channels = numbered(shape[1]) if len(shape) == 2 else ()
            found.append(Stream(path, name, channels, shape[0], partial(_read, path, headers, stamps_key, data_key)))
    return found


def _read(
    path: Path, headers: dict[str, _Header], stamps_key: str | None, data_key: str | None, request: Request
) -> Iterator[Block]:
    if stamps_key and data_key and headers[stamps_key].shape != headers[data_key].shape[:1]:
        shapes = f"{stamps_key} has shape {headers[stamps_key].shape} and {data_key} {headers[data_key].shape}"
        raise UserError(f"{path}: {shapes}. Give one stamp for each sample, with samples along the first axis.")
    if stamps_key and (request.stamps_only or not data_key):
        if not request.stamps_only:
            raise UserError(f"{path} has {stamps_key} but no data for it. Add {stamps_key.removesuffix('t_ns')}data.")
        for piece in _pieces(path, stamps_key, block_length(8)):
            yield Block(_stamps(piece, f"{path}: {stamps_key}", request), np.empty((len(piece), 0)))
        return
    assert data_key
    rate_hz = request.settings.rate_hz
    if not stamps_key and not rate_hz:
        raise UserError(f"{path}: {data_key} has no stamps. Save NAME.t_ns beside NAME.data, or give --rate HZ.")
    header = headers[data_key]
    length = block_length(math.prod(header.shape[1:]) * header.dtype.itemsize)
    stamps = _pieces(path, stamps_key, length) if stamps_key else None
    for number, data in enumerate(_pieces(path, data_key, length)):
        if stamps:
            yield picked(Block(_stamps(next(stamps), f"{path}: {stamps_key}", request), data), request)
        elif rate_hz:
            yield picked(Block(counted_stamps(number * length, len(data), rate_hz), data), request)


def _stamps(piece: Array, place: str, request: Request) -> Stamps:
    scale = unit_ns(request.settings)
    if piece.ndim != 1 or piece.dtype.kind not in "iufM" or (piece.dtype.kind == "f" and piece.itemsize < 8):
        raise UserError(f"{place} holds {piece.dtype} in {piece.ndim} dimensions. Save a list of int64 nanoseconds.")
    if piece.dtype.kind == "M":
        return stamps_of_dates(piece, place)
    if not (np.abs(piece.astype(float)) * (scale or 1) < MAX_STAMP_NS).all():
        raise UserError(f"{place} holds a stamp that is not finite, or too large for its unit. Check --time-unit.")
    if piece.dtype.kind != "f" and not isinstance(scale, float):
        return piece.astype(np.int64) * (scale or 1)
    if scale is None and (piece % 1).any() and np.ptp(piece) < 1000 * len(piece):
        raise UserError(f"{place} holds fractions, like {piece[-1]}, unlike nanoseconds. Give --time-unit s.")
    return np.rint(piece * (scale or 1)).astype(np.int64)


def _read_header(file: IO[bytes]) -> _Header:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return _Header(*read(file))


def _pieces(path: Path, key: str, length: int) -> Iterator[Array]:
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        shape, fortran_order, dtype = _read_header(file)
        if dtype.kind not in "biufcMUS":
            raise UserError(f"{path}: {key} holds {dtype}, and nothing is ever unpickled. Save an array of numbers.")
        if fortran_order:  # a sample's values lie all over the file
            whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
            yield from (np.ascontiguousarray(whole[start : start + length]) for start in range(0, shape[0], length))
            return
        for start in range(0, shape[0], length):
            piece = (min(length, shape[0] - start), *shape[1:])
            yield np.frombuffer(file.read(math.prod(piece) * dtype.itemsize), dtype).reshape(piece)
