"""Reads an MQTT message, which the source passes on as the frames topic, receipt and payload.

A payload is a bare value, or a map like our own header. One without a stamp has the time of its receipt, unless it had
been waiting somewhere: then nobody knows when it was true.
"""

import math
import struct
from collections import deque
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np

from coincide.adapters.wire.described import DecodedBlock, DescribedReader, takes_text
from coincide.adapters.wire.headers import HeaderCache, lookup, parse_json, parse_msgpack
from coincide.adapters.wire.limits import Message, Rejected, quoted
from coincide.config.rig import SensorConfig
from coincide.fusion.values import Array

RECEIPT = struct.Struct("<qB")
"""Unix nanoseconds, and the `Age`."""

REMEMBERED_PAYLOADS = 1024
"""Of a reference or a label, to know one that is sent again. The aligner does that for other sensors."""


class Age(IntEnum):
    FRESH, RETAINED, BACKLOG = range(3)


def parse_text(payload: bytes) -> Any:
    """JSON, a number as any language prints it, or else the text itself."""
    text = payload.strip(b" \t\r\n\0").removeprefix(b"\xef\xbb\xbf")
    if text.startswith((b"{", b"[")):
        return parse_json(text)
    with suppress(Rejected):
        return parse_json(text or b"null")
    with suppress(ValueError):
        return float(text)
    return text.decode(errors="replace")


class MqttReader(DescribedReader):
    def __init__(self, sensor: SensorConfig, match: dict[str, object], cache: HeaderCache | None) -> None:
        self._parser = parse_msgpack if sensor.sender.startswith("msgpack") else parse_text
        super().__init__(sensor.model_copy(update={"sender": "coincide"}), match, cache)
        self._has_stamps = sensor.time_field is not None and sensor.time_source == "stamp"
        self._payloads: deque[int] = deque(maxlen=REMEMBERED_PAYLOADS)

    def has_stamp(self, payload: bytes) -> bool:
        """Whether the sensor would take its time from that payload."""
        with suppress(Rejected):
            return self._is_stamped(self._parser(payload))
        return False

    def split(self, message: Message) -> tuple[Any, None]:
        if len(message) != 3 or len(message[1]) != RECEIPT.size:
            raise Rejected("the message did not come from MQTT. Check the sensor's connect")
        header = self._parse(self._parser, message[2])
        if header is None:
            raise Rejected("the payload is empty or null, which is no value", "no-value")
        if isinstance(header, str) and not takes_text(self._sensor, header):
            raise Rejected(f'{quoted(header)} is no value. If it names a class, set role = "label"', "no-value")
        is_bare = not self._sensor.value_fields and (not isinstance(header, dict) or b"nd" in header)
        return {"data": header} if is_bare else header, None

    def _reading(self, message: Message, header: Any, payload: bytes | None, arrival_ns: int) -> DecodedBlock:
        received_ns, age = RECEIPT.unpack(message[1])
        if age == Age.RETAINED:
            raise Rejected("only a retained value has come, which may be of any age. Check that its sender runs", "old")
        is_stamped = self._is_stamped(header)
        if age == Age.BACKLOG and not is_stamped:
            raise Rejected("values without stamps came all at once, so only the last is current. Send stamps", "old")
        reading = super()._reading(message, header, payload, received_ns)
        data = reading.block.data
        if data.dtype.kind == "f" and data.size and not (math.isfinite(data.item(0)) or np.isfinite(data).any()):
            raise Rejected(f"{quoted(message[2])} is no finite value", "no-value")
        if is_stamped and self._sensor.role != "input":
            digest = hash(message[2])
            if digest in self._payloads:
                raise Rejected("a message was sent again", "old")
            self._payloads.append(digest)
        self._has_stamps |= is_stamped
        return reading

    def _times(self, header: Any) -> tuple[Array | None, str]:
        """A topic keeps to one clock: once it has had a stamp, every message needs one."""
        return super()._times(header) if self._has_stamps or self._names_time(header) else (None, "ns")

    def _is_stamped(self, header: Any) -> bool:
        return self._sensor.time_source == "stamp" and self._names_time(header)

    def _names_time(self, header: Any) -> bool:
        return any(lookup(header, path) is not None for path in self._layout.time_fields)
