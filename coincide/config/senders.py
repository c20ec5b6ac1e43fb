"""How each known sender lays out its messages. One decoder reads them all from these descriptions."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["topic", "json", "msgpack", "topic json", "bytes", "tags bytes", "skip"]
"""What one frame holds. The two-word roles put both in one frame."""

Sender = Literal[
    "coincide",
    "json",
    "msgpack",
    "msgpack-numpy",
    "pyzmq",
    "imagezmq",
    "pupil",
    "open-ephys",
    "gnuradio",
    "gnuradio-tags",
]


@dataclass(frozen=True)
class SenderLayout:
    """A sender's frames, and the dotted path of each field in its header. The path "" is the whole header."""

    frames: tuple[Role, ...]
    topic: str | None = None
    """None: the sensor's name. A closing * matches any ending."""
    one_signal: tuple[str, ...] = ()
    """Prefixes under which the sender spreads a single signal over several topics."""
    topic_field: str | None = None
    """For senders that name the source in the header, not in a frame."""
    time_fields: dict[str, str] = field(default_factory=dict)
    """Paths, with the unit of each. The first that a message has is its time."""
    value_fields: tuple[str, ...] = ()
    """Read when the message has no frame of bytes."""
    rate_field: str | None = None
    """Where present, the message is a block at this rate."""
    seq_field: str | None = None
    channel_field: str | None = None
    """For senders that give each channel of a block its own message."""
    picture_fields: tuple[str, str] | None = None
    """The height and the width, for senders that give these in place of a type and a shape."""
    dtype: str | None = None
    block: bool = False


LAYOUTS: dict[Sender, SenderLayout] = {
    "coincide": SenderLayout(
        ("topic", "msgpack", "bytes"),
        time_fields={"t_ns": "ns", "t": "s"},
        value_fields=("data",),
        rate_field="block_rate_hz",
        seq_field="seq",
    ),
    "json": SenderLayout(("json",), value_fields=("",)),
    "msgpack": SenderLayout(("msgpack",), value_fields=("",)),
    "msgpack-numpy": SenderLayout(("msgpack",), value_fields=("",)),
    "pyzmq": SenderLayout(("json", "bytes")),
    "imagezmq": SenderLayout(("json", "bytes"), topic_field="msg"),
    "pupil": SenderLayout(
        ("topic", "msgpack", "bytes"),
        one_signal=("gaze",),  # The topic's ending says from which eyes each point was found.
        time_fields={"timestamp": "s"},
        value_fields=("norm_pos",),
        picture_fields=("height", "width"),
    ),
    "open-ephys": SenderLayout(
        ("topic", "json", "bytes"),
        topic="DATA\0",
        time_fields={"content.sample_num": "samples"},
        rate_field="content.sample_rate",
        channel_field="content.channel_num",
        dtype="float32",
        block=True,
    ),
    "gnuradio": SenderLayout(("bytes",), dtype="complex64", block=True),
    "gnuradio-tags": SenderLayout(("tags bytes",), dtype="complex64", block=True),
}
