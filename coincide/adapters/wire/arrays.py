"""A sender's values as arrays of numbers, or of text for labels. Nothing else gets through: no objects or records."""

import io
import math
from typing import Any

import numpy as np

from coincide.adapters.wire.limits import (
    MAX_AXES,
    MAX_BLOCK_LABELS,
    MAX_LABEL_CHARS,
    MAX_SAMPLE_BYTES,
    Rejected,
    quoted,
)
from coincide.errors import UserError, import_extra
from coincide.fusion.values import Array

JPEG_MAGIC = b"\xff\xd8\xff"

_CODES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
_DTYPES = {np.dtype(code).name: np.dtype(f"<{code}") for code in _CODES}
_DTYPES |= {order + code: np.dtype((order or "<") + code) for code in _CODES for order in ("", "<", ">", "|")}


def numeric_dtype(name: object) -> np.dtype[Any]:
    """Looked up in a table, so that NumPy never parses a sender's text."""
    if not isinstance(name, str) or name not in _DTYPES:
        raise Rejected(f"dtype is {quoted(name)}. Send the name of a NumPy number type, such as float32 or int16")
    return _DTYPES[name]


def from_bytes(raw: bytes, dtype_name: object, shape: object) -> Array:
    dtype = numeric_dtype(dtype_name)
    if not (
        isinstance(shape, list | tuple)
        and len(shape) <= MAX_AXES
        and all(type(length) is int and 0 <= length < 1 << 31 for length in shape)
    ):
        raise Rejected(f"shape is {quoted(shape)}. Send a list of at most {MAX_AXES} lengths")
    size = math.prod(shape) * dtype.itemsize
    if not size and math.prod(shape[1:]) * dtype.itemsize > MAX_SAMPLE_BYTES:  # No bytes vouch for an empty block.
        raise Rejected(f"no message could hold a sample of an empty block of shape {list(shape)}", "too-large")
    if size != len(raw) or 0 in shape[1:]:
        raise Rejected(f"{len(raw)} bytes came for {dtype_name} of shape {list(shape)}, which takes {size}")
    return real(np.frombuffer(raw, dtype).reshape(shape))


def from_items(raw: bytes, dtype_name: object, sample_shape: tuple[int, ...]) -> Array:
    """As many samples of that shape as the bytes hold, along a new first axis."""
    count, rest = divmod(len(raw), math.prod(sample_shape) * numeric_dtype(dtype_name).itemsize)
    if rest:
        raise Rejected(
            f"{len(raw)} bytes are no whole number of {dtype_name} samples of shape {list(sample_shape)}."
            " Set the sensor's dtype, shape and sender to what is sent"
        )
    return from_bytes(raw, dtype_name, (count, *sample_shape))


def from_value(value: Any) -> Array:
    """A number, nested lists of numbers, or an array as msgpack-numpy or coincide writes one."""
    if type(value) is float or (type(value) is int and abs(value) < 1 << 63):
        return np.array(value)
    if isinstance(value, dict):
        if isinstance(value.get(b"data"), bytes) and b"nd" in value:
            return from_bytes(value[b"data"], value.get(b"type"), value.get(b"shape", ()))
        if isinstance(value.get("data"), bytes):
            return from_bytes(value["data"], value.get("dtype"), value.get("shape"))
        raise Rejected(f"a map with the keys {quoted(list(value))} is no value. Name the field that holds the numbers")
    entries = _entries(value)
    if entries.ndim > MAX_AXES or not set(map(type, entries.flat)) <= {int, float, bool}:
        raise Rejected(f"{quoted(value)} is not a number, or lists of numbers of equal length at most {MAX_AXES} deep")
    array = np.array(value)
    if array.dtype == object:
        raise Rejected(f"{quoted(value)} does not fit in 64 bits")
    return array


def is_text(value: object) -> bool:
    """Whether it is text, or lists that begin with some."""
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, str)


def from_text(value: Any) -> Array:
    """Text, or nested lists of it."""
    entries = _entries(value)
    if entries.ndim > MAX_AXES or set(map(type, entries.flat)) != {str}:
        raise Rejected(f"{quoted(value)} is not text, or lists of text of equal length")
    if entries.size > MAX_BLOCK_LABELS or max(map(len, entries.flat)) > MAX_LABEL_CHARS:
        limits = f"{MAX_LABEL_CHARS} characters, and a message {MAX_BLOCK_LABELS} labels"
        raise Rejected(f"{quoted(value)} is too long. A label has at most {limits}", "too-large")
    # JSON can spell half a character, which no output could encode.
    return np.array([text.encode(errors="replace").decode() for text in entries.flat]).reshape(entries.shape)


def from_jpeg(raw: bytes, max_bytes: int) -> Array:
    """Rows, columns and, unless grey, RGB. A small file can unfold into a huge picture, so size is checked first."""
    try:
        plugin = import_extra("PIL.JpegImagePlugin", "images", "A JPEG frame")
    except UserError as error:
        raise Rejected(str(error)) from error
    try:
        picture = plugin.JpegImageFile(io.BytesIO(raw))
        if picture.width * picture.height * 3 <= max_bytes:
            return np.asarray(picture if picture.mode in ("L", "RGB") else picture.convert("RGB"))
    except Exception as error:  # Pillow has no common class for the ways in which a file can be damaged.
        raise Rejected(f"the JPEG is damaged: {quoted(str(error))}") from error
    raise Rejected(f"a JPEG of {picture.width} × {picture.height} unfolds beyond max_message_mib", "too-large")


def real(array: Array) -> Array:
    """In this machine's byte order, with a last axis for the two parts of complex numbers."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _entries(value: Any) -> Array:
    """As objects. Left to choose the type, NumPy would widen every entry to the longest text among them."""
    try:
        return np.array(value, object)
    except ValueError:
        return np.array([None])
