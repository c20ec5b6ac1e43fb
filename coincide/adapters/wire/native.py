"""Our own message format: how to write it, and a fast lane for reading it.

The fast lane takes many messages at once, when all are three frames with `t_ns` and the same type and shape. It never
rejects: whatever it does not take goes through the general decoder, and where both apply they give the same.
"""

import math
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from coincide.adapters.wire.arrays import numeric_dtype
from coincide.adapters.wire.limits import MAX_AXES, MAX_BLOCK_SAMPLES, MAX_HEADER_ITEMS, Message
from coincide.adapters.wire.trees import dtype_name
from coincide.fusion.values import Array, Block


class _Header(msgspec.Struct, gc=False):
    t_ns: int | list[int]
    dtype: str
    shape: tuple[int, ...]
    seq: int | None = None
    block_rate_hz: None = None


_decode_header = msgspec.msgpack.Decoder(_Header).decode


def encode(topic: str, data: Array, **fields: object) -> Message:
    """`fields` are the header's other keys: the time, and perhaps `seq` and `block_rate_hz`."""
    if data.dtype.kind == "U":
        return [topic.encode(), msgspec.msgpack.encode({**fields, "data": data.tolist()})]
    header = {**fields, "dtype": dtype_name(data.dtype), "shape": data.shape}
    return [topic.encode(), msgspec.msgpack.encode(header), data.tobytes()]


def decode_uniform(messages: list[Message], max_bytes: int) -> tuple[Block, list[int | None]] | None:
    """One block and each message's `seq`, or None if the messages are not all plain and alike."""
    try:
        topics, frames, payloads = zip(*messages, strict=True)
        header_bytes = max(map(len, frames))
        if header_bytes > MAX_HEADER_ITEMS:
            return None
        headers = list(map(_decode_header, frames))
        ((name, shape),) = {(header.dtype, header.shape) for header in headers}
        dtype, size = _checked_layout(name, shape)
        t_ns = np.array([header.t_ns for header in headers], np.int64)
    except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
        return None
    if set(map(len, payloads)) != {size} or max(map(len, topics)) + header_bytes + size > max_bytes:
        return None
    if t_ns.ndim == 2:
        if t_ns.shape[1:] != shape[:1] or shape[0] > MAX_BLOCK_SAMPLES:
            return None
        t_ns = t_ns.ravel()
        shape = shape[1:]
    data = np.ndarray((len(t_ns), *shape), dtype, b"".join(payloads))
    return Block(t_ns, data, len(messages)), [header.seq for header in headers]


@lru_cache(256)
def _checked_layout(name: str, shape: tuple[int, ...]) -> tuple[np.dtype[Any], int]:
    dtype = numeric_dtype(name)
    if not dtype.isnative or dtype.kind == "c" or len(shape) > MAX_AXES or min(shape, default=1) < 1:
        raise ValueError("not a plain layout")
    return dtype, math.prod(shape) * dtype.itemsize
