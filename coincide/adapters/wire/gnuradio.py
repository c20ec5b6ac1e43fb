"""Steps over the stream tags that GNU Radio puts before the items when a sink has `pass_tags` on.

The header gives no length, so each tag's key, value and source, in GNU Radio's PMT serialisation, must be walked.
"""

import struct

from coincide.adapters.wire.limits import Rejected

_HEADER = struct.Struct("<HBQQ")
_MAGIC = 0x5FF0
_VERSION = 1
_MAX_VALUES = 1 << 16

_SYMBOL = 0x02
_UNIFORM_VECTOR = 0x0A
_PAIRS = (0x07, 0x09)
_SEQUENCES = (0x08, 0x0C)
_SCALAR_BYTES = {0x00: 0, 0x01: 0, 0x03: 4, 0x04: 8, 0x05: 16, 0x06: 0, 0x0B: 8, 0x0D: 8}
_ELEMENT_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)  # As GNU Radio 3.10 writes u8, s8, ... f32, f64, c32, c64.


def split_tags(frame: bytes) -> tuple[dict[str, int], bytes]:
    """A header with the first item's number as `offset`, and the items."""
    try:
        magic, version, offset, tags = _HEADER.unpack_from(frame)
        if (magic, version) != (_MAGIC, _VERSION):
            raise Rejected("the frame has no tag header. Turn on the sink's pass_tags, or set sender = 'gnuradio'")
        position = _HEADER.size
        budget = _MAX_VALUES
        for _ in range(tags):
            position += 8
            waiting = 3
            while waiting:
                position, children = _skip_value(frame, position)
                waiting += children - 1
                budget -= 1
                if budget < 0:
                    raise Rejected(f"the tags hold over {_MAX_VALUES} values. Put a Tag Gate first", "too-large")
        if position <= len(frame):
            return {"offset": offset}, frame[position:]
    except (struct.error, LookupError):
        pass
    raise Rejected("the tag header is cut short or damaged")


def _skip_value(frame: bytes, position: int) -> tuple[int, int]:
    """Where the next value begins, and how many of those that follow lie inside this one."""
    kind = frame[position]
    position += 1
    if kind in _PAIRS:
        return position, 2
    if kind in _SEQUENCES:
        return position + 4, struct.unpack_from(">I", frame, position)[0]
    if kind == _SYMBOL:
        return position + 2 + struct.unpack_from(">H", frame, position)[0], 0
    if kind == _UNIFORM_VECTOR:
        element, length, padding = struct.unpack_from(">BIB", frame, position)
        return position + 6 + padding + length * _ELEMENT_BYTES[element], 0
    return position + _SCALAR_BYTES[kind], 0
