"""ROS's pictures as arrays: grey and depth as (height, width), colour as (height, width, 3) with red first."""

import re
import struct
from typing import Any

import numpy as np

from coincide.adapters.recordings import pictures
from coincide.errors import UserError
from coincide.fusion.values import Array

_RAW_PIXELS = re.compile(
    r"(?P<colours>mono|rgba?|bgra?|bayer_[a-z]+)(?P<bits>8|16)|(?P<size>\d+)(?P<kind>[usf])c(?P<depth>\d?)"
)
_PACKED_YUV = {"yuv422": "uyvy", "uyvy": "uyvy", "yuv422_yuy2": "yuyv", "yuyv": "yuyv", "yuy2": "yuyv"}
_PLANAR_YUV = {"nv12": "uv", "nv21": "vu", "nv24": "uv"}
_BT601 = np.array([[1.164, 1.164, 1.164], [0, -0.392, 2.017], [1.596, -0.813, 0]], np.float32)
_DEPTH_HEADER = struct.Struct("<iff")


def is_picture(message: Any) -> bool:
    is_compressed = hasattr(message, "format")
    is_raw = hasattr(message, "encoding") and hasattr(message, "step")
    return (is_compressed or is_raw) and isinstance(getattr(message, "data", None), np.ndarray)


def picture(message: Any) -> Array:
    if hasattr(message, "format"):
        content = message.data.tobytes()
        return _depth(content, message.format) if "Depth" in message.format else pictures.decoded(content)
    encoding = message.encoding.lower()
    if encoding in _PACKED_YUV or encoding in _PLANAR_YUV:
        return _from_yuv(message, encoding)
    found = _RAW_PIXELS.fullmatch(encoding)
    if not found:
        raise UserError(f"Images in {encoding} are not read. Use mono, rgb, bgr, bayer, YUV or an OpenCV type.")
    colours = found["colours"] or ""
    depth = len(colours) if colours[:3] in ("rgb", "bgr") else int(found["depth"] or 1)
    kind = (found["kind"] or "u").replace("s", "i")
    dtype = np.dtype(f"{'>' if message.is_bigendian else '<'}{kind}{int(found['bits'] or found['size']) // 8}")
    rows = message.data.reshape(message.height, message.step)[:, : message.width * depth * dtype.itemsize]
    pixels = np.ascontiguousarray(rows).view(dtype).astype(dtype.newbyteorder("="), copy=False)
    if depth == 1:
        return pixels
    pixels = pixels.reshape(message.height, message.width, depth)
    if colours.startswith("bgr"):
        return pixels[..., 2::-1]
    return pixels[..., :3] if colours else pixels


def _from_yuv(message: Any, encoding: str) -> Array:
    height = message.height
    width = message.width
    order = _PACKED_YUV.get(encoding)
    if order:
        rows = message.data.reshape(height, message.step)[:, : 2 * width]
        y = rows[:, order.index("y") :: 2]
        u, v = (rows[:, order.index(x) :: 4].repeat(2, axis=1) for x in "uv")
    else:
        shrunk = 1 if encoding == "nv24" else 2
        step = len(message.data) * shrunk**2 // (height * (shrunk**2 + 2))
        y = message.data[: height * step].reshape(height, step)[:, :width]
        colour = message.data[height * step :].reshape(height // shrunk, -1, 2).repeat(shrunk, 0).repeat(shrunk, 1)
        u, v = (colour[:, :width, _PLANAR_YUV[encoding].index(x)] for x in "uv")
    rgb = (np.stack([y, u, v], axis=-1) - np.array([16, 128, 128], np.float32)) @ _BT601
    return np.rint(rgb.clip(0, 255)).astype(np.uint8)


def _depth(content: bytes, form: str) -> Array:
    """Millimetres as they were, or metres from their quantised inverse. 0 is no reading."""
    _, scale, offset = _DEPTH_HEADER.unpack_from(content)
    if "rvl" in form.lower():
        stored = _from_rvl(content[_DEPTH_HEADER.size :])
    else:
        stored = pictures.decoded(content[content.index(b"\x89PNG") :])
    if not form.upper().startswith("32F"):
        return stored
    return np.divide(scale, stored - np.float32(offset), out=np.zeros(stored.shape, np.float32), where=stored > 0)


def _from_rvl(content: bytes) -> Array:
    """Wilson's run-length, variable-length code: runs of zeros, each followed by a run of differences."""
    width, height = struct.unpack_from("<II", content)
    if width * height > pictures.MAX_PIXELS:
        raise ValueError(f"a depth picture of {width} × {height} is over {pictures.MAX_PIXELS:,} pixels")
    # A number takes three bits from each nibble, the lowest first, while the fourth bit says that more follow.
    nibbles = (np.frombuffer(content, "<u4", offset=8)[:, None] >> np.arange(28, -1, -4) & 15).ravel()
    starts = np.flatnonzero(np.append(True, nibbles[:-1] < 8))
    places = np.arange(len(nibbles)) - np.repeat(starts, np.diff(starts, append=len(nibbles)))
    numbers = np.add.reduceat((nibbles & 7) << 3 * places.clip(0, 10), starts)
    is_difference = np.zeros(len(numbers), bool)
    is_filled = np.zeros(width * height, bool)
    number = pixel = 0
    while pixel < len(is_filled):
        zeros, filled = numbers[number : number + 2].tolist()
        is_difference[number + 2 : number + 2 + filled] = is_filled[pixel + zeros : pixel + zeros + filled] = True
        number += 2 + filled
        pixel += zeros + filled
    zigzag = numbers[is_difference]
    pixels = np.zeros(width * height, np.uint16)
    pixels[is_filled] = np.cumsum(zigzag >> 1 ^ -(zigzag & 1))
    return pixels.reshape(height, width)
