"""What a message may not exceed, and how one is refused. The size of a whole message is a setting."""

import reprlib

MAX_BLOCK_SAMPLES = 1 << 20
MAX_AXES = 8
MAX_SAMPLE_BYTES = 1 << 30
MAX_HEADER_ITEMS = 1 << 21
"""Entries of all the lists and maps in one header. Each becomes a Python object, so this bounds time and memory."""
MAX_JSON_BYTES = 4 << 20
MAX_UNFOLDED_BYTES = 128 << 20
"""From one drain of one sensor. Only JPEGs can grow enough to reach it."""

MAX_LABEL_CHARS = 256
MAX_BLOCK_LABELS = 4096
"""An array of text is as wide as its longest entry."""

REJECT_REASONS = ("malformed", "too-large", "incomplete", "overload", "no-value", "bad-quality", "old", "mixed")

Message = list[bytes]
"""Its frames."""


class Rejected(ValueError):
    """The sender's fault. The text says what was wrong with the message, and the remedy."""

    def __init__(self, problem: str, reason: str = "malformed") -> None:
        super().__init__(problem)
        self.reason = reason


def quoted(value: object) -> str:
    """A sender's value, short and escaped, to go into a message for people."""
    return reprlib.repr(value[:40] if isinstance(value, bytes) else value)[:80]
