"""Parses a sender's header within limits, and finds fields in it."""

import json
from collections.abc import Callable, Sized
from typing import Any

import msgpack
import msgspec

from coincide.adapters.wire.limits import MAX_HEADER_ITEMS, MAX_JSON_BYTES, Rejected, quoted

Parser = Callable[[bytes], Any]

_skim = msgspec.msgpack.Decoder(msgspec.Raw).decode


class HeaderCache:
    """Parses a frame once, however many sensors take their fields from it. Clear it after each drain."""

    def __init__(self) -> None:
        self._headers: dict[tuple[Parser, bytes], Any] = {}
        self.clear = self._headers.clear

    def parse(self, parser: Parser, frame: bytes) -> Any:
        key = (parser, frame)
        if key not in self._headers:
            try:
                self._headers[key] = parser(frame)
            except Rejected as error:
                self._headers[key] = error
        header = self._headers[key]
        if isinstance(header, Rejected):
            raise Rejected(str(header), header.reason)
        return header


def parse_json(frame: bytes) -> Any:
    if len(frame) > MAX_JSON_BYTES:
        raise Rejected(f"{len(frame)} bytes of JSON pass the limit of {MAX_JSON_BYTES}. Send raw bytes", "too-large")
    try:
        return json.loads(frame.rstrip(b"\0"))  # C senders often count the terminator.
    except (ValueError, RecursionError) as error:
        raise Rejected(f"{quoted(frame)} is not JSON. Check the sensor's sender, topic and frames") from error


def parse_msgpack(frame: bytes) -> Any:
    items = 0

    def counted(container: Sized) -> Sized:
        nonlocal items
        items += len(container)
        if items > MAX_HEADER_ITEMS:
            raise Rejected(f"the header has over {MAX_HEADER_ITEMS} entries. Send the values as bytes", "too-large")
        return container

    try:
        _skim(frame)  # msgpack allocates each list at its declared length, so first see that those lengths are true.
        return msgpack.unpackb(
            frame,
            strict_map_key=False,
            unicode_errors="replace",
            max_array_len=MAX_HEADER_ITEMS,
            max_map_len=1 << 16,
            list_hook=counted,
            object_hook=counted,
        )
    except Rejected:
        raise
    except (ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
        remedy = "Check the sensor's sender, topic and frames"
        raise Rejected(f"{quoted(frame)} is not msgpack within the limits ({str(error)[:80]}). {remedy}") from error


def lookup(node: Any, path: str | None, default: object = None) -> Any:
    """The value at a dotted path of keys and list indices, or the default. The path "" is the node itself."""
    if not path:
        return default if path is None else node
    if isinstance(node, dict) and path in node:
        return node[path]
    step, _, rest = path.partition(".")
    if isinstance(node, list) and step.isdecimal() and int(step) < len(node):
        return lookup(node[int(step)], rest, default)
    if isinstance(node, dict):
        # Old msgpack writers have byte keys, and Pupil Core has whole numbers.
        for key in (step, step.encode(), int(step) if step.isdecimal() else step):
            if key in node:
                return lookup(node[key], rest, default)
    return default
