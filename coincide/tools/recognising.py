"""Tells the topic and the format of a ZeroMQ message from its frames, for a sender that nobody has described."""

from contextlib import suppress

from coincide.adapters.live.offers import Offer, offers_of_message
from coincide.adapters.wire.headers import Parser, parse_json, parse_msgpack
from coincide.adapters.wire.limits import Message, Rejected
from coincide.fusion.values import Tree

MAX_TOPIC_BYTES = 1024


def recognise(message: Message) -> Offer | None:
    """The offer is named by the topic, which is empty if there is none. None means that the format is unknown."""
    first, *others = message
    if others:
        topic = _topic(first)
        if topic is None:
            return None
        as_json = _offer(topic, {"sender": "json", "topic": topic}, parse_json, others[0])
        is_json = as_json and len(others) == 1
        return as_json if is_json else Offer(topic, {"topic": topic}, "")
    whole = _offer("", {"sender": "json"}, parse_json, first) or _offer("", {"sender": "msgpack"}, parse_msgpack, first)
    if whole:
        return whole
    word, _, rest = first.partition(b" ")
    topic = _topic(word)
    if not topic:
        return None
    return _offer(topic, {"sender": "json", "frames": ["topic json"], "topic": topic}, parse_json, rest)


def _topic(frame: bytes) -> str | None:
    """None if the frame is no name, but raw samples or a header."""
    if len(frame) > MAX_TOPIC_BYTES or frame.startswith(b"{"):
        return None
    with suppress(UnicodeDecodeError):
        text = frame.decode()
        return text if text.isprintable() else None
    return None


def _offer(topic: str, settings: Tree, parse: Parser, frame: bytes) -> Offer | None:
    """None if the frame is not in that format."""
    try:
        header = parse(frame)
    except Rejected:
        return None
    return offers_of_message(topic, settings, header, each=False)[0]
