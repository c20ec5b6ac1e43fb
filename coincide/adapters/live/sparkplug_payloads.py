"""Reads the part of Sparkplug B's protobuf payload that holds readings. The field numbers are those of its schema."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from coincide.adapters.wire.limits import Rejected

MAX_PAYLOAD_BYTES = 4 << 20
"""Both as it is sent, and once it is unpacked."""

REBIRTH_METRIC = "Node Control/Rebirth"

_COMPRESSED = b"SPBV1.0_COMPRESSED"
"""The `uuid` of a payload whose `body` is another payload, packed with DEFLATE or GZIP."""
_EITHER_HEADER = 32 + zlib.MAX_WBITS
_VARINT = 0
_BYTES = 2
_FIXED_BYTES = {1: 8, 5: 4}
_INT, _LONG, _FLOAT, _DOUBLE, _BOOLEAN, _STRING, _RAW = range(10, 17)
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_UNSIGNED_BITS = {5: 8, 6: 16, 7: 32, 8: 64}
_ARRAYS = dict(enumerate(("<i1", "<i2", "<i4", "<i8", "<u1", "<u2", "<u4", "<u8", "<f4", "<f8"), 22))
_GOOD_QUALITY = 192
_NO_PROTOBUF = "the payload is cut short, or is not Sparkplug B. Check its sender"
_LAST_MS = (1 << 62) // 1_000_000


@dataclass(slots=True)
class Metric:
    name: str | None = None
    alias: int | None = None
    t_ns: int | None = None
    datatype: int | None = None
    is_historical: bool = False
    is_good: bool = True
    unit: str = ""
    content: tuple[int, int | bytes] | None = None
    """The number of the field that holds the value, and the value as it was sent. None if it is null."""

    def value(self, datatype: int | None) -> object:
        """`datatype` is the birth's. Signed integers are sent as unsigned ones, of 32 or 64 bits whatever their own."""
        match self.content:
            case None:
                return None
            case number, int(whole) if number in (_INT, _LONG) and datatype in _SIGNED_BITS:
                half = 1 << (_SIGNED_BITS[datatype] - 1)
                return (whole + half) % (2 * half) - half
            case number, int(whole) if number in (_INT, _LONG) and datatype in _UNSIGNED_BITS:
                return whole % (1 << _UNSIGNED_BITS[datatype])
            case number, int(whole) if number == _BOOLEAN:
                return bool(whole)
            case number, bytes(raw) if (number, len(raw)) in ((_FLOAT, 4), (_DOUBLE, 8)):
                return struct.unpack("<f" if number == _FLOAT else "<d", raw)[0]
            case number, bytes(raw) if number == _STRING:
                return raw.decode(errors="replace")
            case number, bytes(raw) if number == _RAW and datatype in _ARRAYS:
                if raw and not len(raw) % np.dtype(_ARRAYS[datatype]).itemsize:
                    return np.frombuffer(raw, _ARRAYS[datatype]).tolist()
        raise Rejected(
            f"its Sparkplug datatype {datatype} is no number, array of numbers or text. Choose another metric"
        )


@dataclass(slots=True)
class Payload:
    t_ns: int | None = None
    seq: int | None = None
    metrics: list[Metric] = field(default_factory=list)


def read_payload(raw: bytes) -> Payload:
    if len(raw) > MAX_PAYLOAD_BYTES:
        raise Rejected(f"a Sparkplug payload of {len(raw)} bytes passes the limit of {MAX_PAYLOAD_BYTES}", "too-large")
    fields = list(_fields(raw))
    if (4, _COMPRESSED) in fields:  # What stands outside the body, such as its `seq`, holds unless the body differs.
        fields = [item for item in fields if item[0] != 2] + list(_fields(_unpacked(dict(fields).get(5))))
    payload = Payload()
    for item in fields:
        match item:
            case 1, int(milliseconds):
                payload.t_ns = _stamp(milliseconds)
            case 2, bytes(metric):
                payload.metrics.append(_metric(metric))
            case 3, int(seq):
                payload.seq = seq % 256
    return payload


def rebirth_request(now_ns: int) -> bytes:
    """A payload with one metric: its name, the datatype Boolean, and true."""
    metric = b"\x0a" + _varint(len(REBIRTH_METRIC)) + REBIRTH_METRIC.encode() + b"\x20\x0b\x70\x01"
    return b"\x08" + _varint(now_ns // 1_000_000) + b"\x12" + _varint(len(metric)) + metric


def _unpacked(body: object) -> bytes:
    unpacker = zlib.decompressobj(_EITHER_HEADER)
    try:
        raw = unpacker.decompress(body if isinstance(body, bytes) else b"", MAX_PAYLOAD_BYTES + 1)
    except zlib.error as error:
        raise Rejected(f"a compressed Sparkplug payload is neither DEFLATE nor GZIP ({error})") from error
    if len(raw) > MAX_PAYLOAD_BYTES:
        raise Rejected(f"a Sparkplug payload unpacks to over {MAX_PAYLOAD_BYTES} bytes. Send smaller ones", "too-large")
    if not unpacker.eof:
        raise Rejected("a compressed Sparkplug payload is cut short. Check its sender")
    return raw


def _metric(raw: bytes) -> Metric:
    metric = Metric()
    is_null = False
    for item in _fields(raw):
        match item:
            case number, _ if number >= _INT:
                metric.content = item
            case 1, bytes(name):
                metric.name = name.decode(errors="replace")
            case 2, int(alias):
                metric.alias = alias
            case 3, int(milliseconds):
                metric.t_ns = _stamp(milliseconds)
            case 4, int(datatype):
                metric.datatype = datatype
            case 5, int(flag):
                metric.is_historical = bool(flag)
            case 7, int(flag):
                is_null = bool(flag)
            case 9, bytes(properties):
                _read_properties(properties, metric)
    if is_null:
        metric.content = None
    return metric


def _read_properties(raw: bytes, metric: Metric) -> None:
    fields = list(_fields(raw))
    keys, values = ([content for number, content in fields if number == wanted] for wanted in (1, 2))
    for key, value in zip(keys, values, strict=False):
        parts = dict(_fields(value)) if isinstance(value, bytes) else {}
        unit = parts.get(8)
        if key == b"Quality":
            metric.is_good = parts.get(3, parts.get(4, _GOOD_QUALITY)) == _GOOD_QUALITY
        elif key == b"engUnit" and isinstance(unit, bytes):
            metric.unit = unit[:64].decode(errors="replace")


def _stamp(milliseconds: int) -> int | None:
    if milliseconds > _LAST_MS:
        raise Rejected(f"the Sparkplug stamp {milliseconds} is not in Unix milliseconds. Mend its sender")
    return milliseconds * 1_000_000 or None


def _fields(raw: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number, with its varint or its bytes."""
    at = 0
    while at < len(raw):
        key, at = _read_varint(raw, at)
        number, kind = divmod(key, 8)
        if kind == _VARINT:
            value, at = _read_varint(raw, at)
            yield number, value
            continue
        if kind == _BYTES:
            size, at = _read_varint(raw, at)
        elif kind in _FIXED_BYTES:
            size = _FIXED_BYTES[kind]
        else:
            raise Rejected(_NO_PROTOBUF)
        if at + size > len(raw):
            raise Rejected(_NO_PROTOBUF)
        yield number, raw[at : at + size]
        at += size


def _read_varint(raw: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(raw[at : at + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, at + index + 1
    raise Rejected(_NO_PROTOBUF)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
