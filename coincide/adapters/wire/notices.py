"""What a source tells about a sensor beside its samples. Notices travel and are recorded as messages, in their order,
so a replay counts what the live run counted.
"""

from collections.abc import Sequence
from typing import Literal, Self

import msgspec

from coincide.adapters.wire.limits import REJECT_REASONS, Message, Rejected


class InputNotice(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Literal["up", "down", "rejected", "lost", "channels"]
    """The link works or does not; `count` samples were refused, or never arrived; or the channels are described."""
    problem: str = ""
    reason: str = "malformed"
    count: int = 1
    names: Sequence[str] = ()
    units: Sequence[str] = ()

    def message(self, address: bytes) -> Message:
        return [address, b"", msgspec.msgpack.encode(self)]

    @classmethod
    def read(cls, message: Message) -> Self:
        try:
            notice = msgspec.msgpack.decode(message[2], type=cls)
        except ValueError as error:
            raise Rejected(f"a notice of the source is damaged: {error}") from error
        if notice.reason not in REJECT_REASONS or notice.count < 0:
            raise Rejected("a notice of the source is damaged")
        return notice


def is_notice(message: Message) -> bool:
    """No other message has an empty header."""
    return len(message) == 3 and not message[1]
