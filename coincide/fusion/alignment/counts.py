"""The books: every sample that is received ends in exactly one outcome, or is still waiting for one."""

from collections import Counter
from dataclasses import dataclass, field

DROP_REASONS = ("not-finite", "absurd", "stray", "repeated", "late", "overflow", "reshaped")
"""Why a sample was dropped. `docs/alignment.md` explains each."""

WRONG_SHAPE = "shape"
"""The one reason for which the timeline, rather than a decoder, rejects a message."""


@dataclass(slots=True)
class SampleCounts:
    """One sensor's samples: received = used + unmatched + dropped + those that still wait."""

    received: int = 0
    used: int = 0
    """In a tuple, or on the grid that windows are cut from."""
    unmatched: int = 0
    """Sound and on time, but no tuple needed them, as with the surplus of a faster sensor."""
    dropped: Counter[str] = field(default_factory=Counter)
    tuples: int = 0
    """How many tuples the sensor was present in."""
