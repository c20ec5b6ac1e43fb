"""Every sample that is received ends in exactly one outcome, or is still waiting for one."""

from collections import Counter
from dataclasses import dataclass, field

from coincide.fusion.values import Term


class DropReason(Term):
    NOT_FINITE = "not-finite", "Holds NaN or infinity, and no sound value."
    ABSURD = "absurd", "Holds only values beyond 10¹⁵, or has a stamp beyond ±2⁶² ns."
    STRAY = "stray", "Had a stamp that jumped away alone."
    REPEATED = "repeated", "Had the stamp of an earlier sample. The first is kept."
    LATE = "late", "Came after its time had passed. One that is only out of order is put in its place."
    OVERFLOW = "overflow", "Was the oldest in a full queue."
    RESHAPED = "reshaped", "Was waiting when its sensor changed shape."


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
    dropped: Counter[DropReason] = field(default_factory=Counter)
    tuples: int = 0
    """How many tuples the sensor was present in."""
    masked: int = 0
    """Values that were not finite or absurd, in samples that were kept."""
