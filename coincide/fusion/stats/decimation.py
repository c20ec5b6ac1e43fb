"""Decimation: of rows that come in runs of any length, keep the first in each slot of time."""

import numpy as np

from coincide.fusion.values import Array

NO_ROWS = np.empty(0, np.intp)


def first_in_slots(slots: Array, last_slot: int) -> Array:
    """The index of the first row in each slot after `last_slot`. The slots of the rows must not fall."""
    before = np.concatenate(([last_slot], slots[:-1]))
    return np.flatnonzero(slots > np.maximum(before, last_slot))


class Decimator:
    """The slots begin at the first row, so the same rows are kept however the runs are cut.

    A position is a stamp or a row's number. A row that is early by up to `slack` counts as on time, so that jitter
    does not put two rows of a steady stream into one slot.
    """

    def __init__(self) -> None:
        self._next: int | None = None

    def take(self, positions: Array, spacing: int, slack: int = 0) -> Array:
        """The indices of the rows to keep."""
        if not len(positions):
            return NO_ROWS
        start = positions.item(0) if self._next is None else self._next
        last_slot = (positions.item(-1) + slack - start) // spacing
        if last_slot < 0:
            return NO_ROWS
        self._next = start + (last_slot + 1) * spacing
        return first_in_slots((positions + (slack - start)) // spacing, -1)

    def pause(self, length: int) -> None:
        """Puts the next slot off by so much."""
        if self._next is not None:
            self._next += length
