"""Trees as msgpack, with each array as the map {dtype, shape, data}. An array of text is a list."""

from functools import cache
from typing import Any, TypeVar

import msgspec
import numpy as np

from coincide.adapters.wire.arrays import numeric_dtype
from coincide.fusion.values import Tree

_Message = TypeVar("_Message")


class _PackedArray(msgspec.Struct, gc=False):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


_ARRAY_KEYS = set(_PackedArray.__struct_fields__)


def pack(message: object) -> bytes:
    return _encoder.encode(message)


def unpack_as(packed: bytes | bytearray | memoryview, kind: type[_Message]) -> _Message:
    """One of our own structs. Raises ValueError if it is damaged."""
    return msgspec.msgpack.decode(packed, type=kind, dec_hook=lambda _, array: _restore(array))


def unpack(packed: bytes | bytearray | memoryview) -> Tree:
    """The tree again, with lists for tuples and read-only arrays. Raises ValueError if it is damaged."""
    try:
        tree = _restore(msgspec.msgpack.decode(packed))
    except (msgspec.DecodeError, RecursionError, TypeError) as error:
        raise ValueError(f"not a sound msgpack map: {error}") from error
    if not isinstance(tree, dict):
        raise ValueError(f"not a msgpack map, but {type(tree).__name__}")
    return tree


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """Cached, because NumPy takes microseconds to work it out."""
    if dtype.kind not in "biufc":
        raise TypeError(f"only numbers can be sent, not {dtype}")
    return dtype.name if dtype.isnative else dtype.str


def _describe(value: object) -> object:
    if isinstance(value, np.ndarray):
        dtype = value.dtype
        return value.tolist() if dtype.kind == "U" else _PackedArray(dtype_name(dtype), value.shape, value.tobytes())
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a tree cannot hold {type(value).__name__}")


def _restore(node: Any) -> Any:
    if isinstance(node, list):
        return [_restore(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == _ARRAY_KEYS and isinstance(node["data"], bytes):
        return np.frombuffer(node["data"], numeric_dtype(node["dtype"])).reshape(node["shape"])
    return {key: _restore(item) for key, item in node.items()}


_encoder = msgspec.msgpack.Encoder(enc_hook=_describe)
