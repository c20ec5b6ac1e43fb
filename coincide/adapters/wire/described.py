"""Reads one message of any sender, going by the description of its frames and fields."""

import dataclasses
import logging
import math
from typing import Any, NamedTuple

import numpy as np

from coincide.adapters.moments import lacks_zone
from coincide.adapters.wire import arrays
from coincide.adapters.wire.gnuradio import split_tags
from coincide.adapters.wire.headers import HeaderCache, Parser, lookup, parse_json, parse_msgpack
from coincide.adapters.wire.limits import MAX_BLOCK_SAMPLES, Message, Rejected, quoted
from coincide.adapters.wire.stamps import from_text, spread, to_stamps
from coincide.config.memory import MIB
from coincide.config.rig import SensorConfig
from coincide.config.senders import LAYOUTS, SenderLayout
from coincide.fusion.values import Array, Block, Stamps

log = logging.getLogger(__name__)

_MISSING = object()


class DecodedBlock(NamedTuple):
    block: Block
    seq: object
    channel: object


def layout_of(sensor: SensorConfig) -> SenderLayout:
    """The sender's preset, with the sensor's own settings on top."""
    preset = LAYOUTS[sensor.sender]
    frames = sensor.frames or preset.frames
    if sensor.topic is not None and not (frames[0].startswith("topic") or preset.topic_field):
        frames = ("topic", *frames)
    return dataclasses.replace(
        preset,
        frames=frames,
        topic=preset.topic if sensor.topic is None else sensor.topic,
        time_fields=preset.time_fields if sensor.time_field is None else {sensor.time_field: "s"},
        value_fields=sensor.value_fields or preset.value_fields,
        dtype=sensor.dtype or preset.dtype,
        block=sensor.block or preset.block,
    )


class DescribedReader:
    def __init__(self, sensor: SensorConfig, match: dict[str, object], cache: HeaderCache | None = None) -> None:
        self._sensor = sensor
        self._layout = layout_of(sensor)
        self._match = match
        self._cache = cache
        self.max_bytes = sensor.max_message_mib * MIB
        self._is_held = False
        self._is_zone_settled = bool(sensor.time_zone)

    def read(self, message: Message, arrival_ns: int) -> DecodedBlock | None:
        """None if the message is another sensor's. Raises Rejected, and nothing else, if it is unsound."""
        size = sum(map(len, message))
        if size > self.max_bytes:
            raise Rejected(f"a message of {size} bytes passes max_message_mib. Raise it, or send less", "too-large")
        header, payload = self.split(message)
        if self._match and any(lookup(header, path) != wanted for path, wanted in self._match.items()):
            return None
        if self._is_held and all(lookup(header, path, _MISSING) is _MISSING for path in self._sensor.value_fields):
            return None  # It tells of other tags' changes.
        reading = self._reading(message, header, payload, arrival_ns)
        self._is_held = self._sensor.hold and bool(self._sensor.value_fields)
        return reading

    def _reading(self, message: Message, header: Any, payload: bytes | None, arrival_ns: int) -> DecodedBlock:
        layout = self._layout
        times, unit = self._times(header)
        rate_hz = lookup(header, layout.rate_field)
        if rate_hz is not None and not (type(rate_hz) in (int, float) and 1e-9 < rate_hz <= 1e12):
            raise Rejected(f"{layout.rate_field} is {quoted(rate_hz)}. Send a positive number")
        is_block = layout.block or rate_hz is not None or (times is not None and times.ndim == 1)
        if payload is None or self._sensor.value_fields:
            data = self._from_fields(header, is_block)
        else:
            data = self._from_payload(header, payload, is_block)
        data = _as_block(data, times) if is_block else data[None]
        if 0 in data.shape[1:]:
            raise Rejected("the sample is empty. Send at least one number")
        if times is None or self._sensor.time_source != "stamp" or not len(data):
            t_ns: Stamps = np.full(len(data), arrival_ns, np.int64)
        else:
            rate_hz = rate_hz or self._sensor.rate_hz
            t_ns = to_stamps(times.reshape(-1), unit, rate_hz)
            t_ns = t_ns if len(t_ns) == len(data) else spread(int(t_ns[0]), len(data), rate_hz)
        return DecodedBlock(Block(t_ns, data), lookup(header, layout.seq_field), lookup(header, layout.channel_field))

    def split(self, message: Message) -> tuple[Any, bytes | None]:
        """The parsed header, and the frame of raw values if there is one."""
        roles = self._layout.frames
        bytes_are_optional = roles[-1] == "bytes" and bool(self._layout.value_fields)
        if not len(roles) - bytes_are_optional <= len(message) <= len(roles):
            raise Rejected(
                f"a message has {len(message)} frames, not {list(roles)}. Check the sensor's sender, topic and frames"
            )
        header = None
        payload = None
        for role, frame in zip(roles, message, strict=False):
            match role:
                case "msgpack":
                    header = self._parse(parse_msgpack, frame)
                case "json":
                    header = self._parse(parse_json, frame)
                case "topic json":
                    header = self._parse(_after_topic, frame)
                case "bytes":
                    payload = frame
                case "tags bytes":
                    header, payload = split_tags(frame)
        return header, payload

    def _parse(self, parser: Parser, frame: bytes) -> Any:
        return self._cache.parse(parser, frame) if self._cache else parser(frame)

    def _times(self, header: Any) -> tuple[Array | None, str]:
        """The stamps and their unit, if they are wanted or tell a block from a sample."""
        fields = self._layout.time_fields
        for path, unit in fields.items():
            value = lookup(header, path)
            if value is None:
                continue
            if not arrays.is_text(value):
                times = _field_array(path, value)
                unit = self._sensor.time_unit or unit
            else:
                texts = arrays.from_text(value)
                is_used = self._sensor.time_source == "stamp"
                stamps = [self._stamp_of(text) if is_used else 0 for text in texts.ravel().tolist()]
                times = np.array(stamps, np.int64).reshape(texts.shape)
                unit = "ns"
            if times.ndim > 1:
                raise Rejected(f"{path} has the shape {list(times.shape)}. Send one time, or a flat list")
            return times, unit
        if self._sensor.time_source == "stamp":
            raise Rejected(f"{_lacks(header, ' or '.join(fields))}. Send a time, or set time_field or time_source")
        return None, "ns"

    def _stamp_of(self, text: str) -> int:
        t_ns = from_text(text, self._sensor)
        if not self._is_zone_settled and lacks_zone(text):
            sender = self._sensor.topic or self._sensor.endpoint
            remedy = "If it is local time, set the sensor's time_zone"
            log.warning("The time %s from %s has no zone, and is taken as UTC. %s", quoted(text), sender, remedy)
        self._is_zone_settled = True
        return t_ns

    def _from_fields(self, header: Any, is_block: bool) -> Array:
        parts = []
        for path in self._layout.value_fields:
            value = lookup(header, path, _MISSING)
            if value is _MISSING:
                raise Rejected(f"{_lacks(header, path)}. Send it, or set value_fields")
            if value is None:
                raise Rejected(f"{path or 'the message'} is null, which is no value", "no-value")
            if isinstance(value, bytes):
                parts.append(self._from_payload(header, value, is_block))
            elif not arrays.is_text(value):
                parts.append(_field_array(path, value))
            elif takes_text(self._sensor, value):
                parts.append(arrays.from_text(value))
            else:
                raise Rejected(f'{quoted(value)} is not a number. If it names a class, set role = "label"')
        if len(parts) == 1:
            return parts[0]
        if not parts:
            raise Rejected("the sensor's frames hold no bytes. Name the values in value_fields")
        lead = parts[0].shape[:is_block]
        if any(part.shape[:is_block] != lead for part in parts):
            raise Rejected(f"the fields {list(self._layout.value_fields)} hold different numbers of samples")
        return np.concatenate([part.reshape(*lead, math.prod(part.shape[len(lead) :])) for part in parts], -1)

    def _from_payload(self, header: Any, payload: bytes, is_block: bool) -> Array:
        layout = self._layout
        dtype = lookup(header, "dtype") or layout.dtype
        shape = lookup(header, "shape")
        if dtype is None and layout.picture_fields and lookup(header, "format") != "jpeg":
            size = [lookup(header, path) for path in layout.picture_fields]
            is_grey = all(type(length) is int for length in size) and len(payload) == math.prod(size)
            return arrays.from_bytes(payload, "uint8", size if is_grey else [*size, 3])
        if dtype is None and payload.startswith(arrays.JPEG_MAGIC):
            picture = arrays.from_jpeg(payload, self.max_bytes)
            return picture[None] if is_block else picture
        if shape is None and is_block:
            return arrays.from_items(payload, dtype, self._sensor.shape or ())
        if shape is None and self._sensor.shape is None:
            return arrays.from_items(payload, dtype, ())
        return arrays.from_bytes(payload, dtype, self._sensor.shape if shape is None else shape)


def _after_topic(frame: bytes) -> Any:
    return parse_json(frame.partition(b" ")[2])


def _as_block(data: Array, times: Array | None) -> Array:
    if data.ndim == 0 or (times is not None and times.ndim == 1 and len(times) != len(data)):
        raise Rejected(f"a block's data has the shape {list(data.shape)}. Its first axis must have one entry a time")
    if len(data) > MAX_BLOCK_SAMPLES:
        raise Rejected(f"a block of {len(data)} samples passes {MAX_BLOCK_SAMPLES}. Send it in parts", "too-large")
    return data


def _field_array(path: str, value: Any) -> Array:
    try:
        return arrays.from_value(value)
    except Rejected as error:
        raise Rejected(f"in {path or 'the header'}: {error}", error.reason) from error


def _lacks(header: Any, path: str) -> str:
    if header is None:
        return f"the message is null, so it has no {path}"
    return f"the header has no {path}; it holds {quoted(list(header) if isinstance(header, dict) else header)}"


def takes_text(sensor: SensorConfig, text: object) -> bool:
    """A label takes any, and a reference a bound such as `<0.5`."""
    is_bound = isinstance(text, str) and text.lstrip().startswith(("<", ">"))
    return sensor.role == "label" or (sensor.role == "reference" and is_bound)
