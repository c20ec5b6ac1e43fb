"""What a sensor has lately sent and left out, which tells a resend or a backlog from a clock that went back."""

from array import array
from collections import deque

import numpy as np

from coincide.fusion.values import Array, Stamps

BLOCKS_KEPT = 1024
GAPS_KEPT = 64


class StampHistory:
    """The last sample of each recent block, as a stamp and a hash of its values, and the recent gaps."""

    def __init__(self) -> None:
        self.gaps: deque[tuple[int, int]] = deque(maxlen=GAPS_KEPT)
        """The stamps on either side of each."""
        self._stamps = array("q")
        self._hashes = array("q")

    def add(self, last_ns: int, data: Array) -> None:
        if len(self._stamps) == 2 * BLOCKS_KEPT:
            del self._stamps[:BLOCKS_KEPT], self._hashes[:BLOCKS_KEPT]
        self._stamps.append(last_ns)
        self._hashes.append(hash((data if len(data) == 1 else data[-1:]).tobytes()))

    def has_copy(self, t_ns: Stamps, data: Array) -> bool:
        """Whether the samples that can be compared, at least one, have all come before with the same values."""
        stamps_ns = np.array(self._stamps, np.int64)
        places = stamps_ns.searchsorted(t_ns).clip(max=len(stamps_ns) - 1)
        known = np.flatnonzero(stamps_ns[places] == t_ns).tolist()
        copies = (hash(data[row : row + 1].tobytes()) == self._hashes[places[row]] for row in known)
        return bool(known) and all(copies)

    def is_in_gap(self, stamp_ns: int) -> bool:
        return any(start_ns < stamp_ns < stop_ns for start_ns, stop_ns in self.gaps)
