"""The past moments that a late value or a mark can be matched with: every recent one, and fewer of the older."""

import numpy as np

from coincide.fusion.analysis.readouts.moments import Moments, row_bytes
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.columns import Table
from coincide.fusion.values import Array, Stamps

MOMENTS_PER_STRIDE = 512
"""The latest so many tuples are all kept, then every 4th of four times as many, and so on through `SPANS`."""
_LEAST_PER_STRIDE = 8
_LEAST_TOLERANCE = 2
_STRIDES = np.array(SPANS)


class History:
    def __init__(self, rows: Moments, limit_bytes: int) -> None:
        self._table, self._limit_bytes = Table(rows), limit_bytes

    @property
    def rows(self) -> Moments:
        return self._table.rows

    @property
    def reach(self) -> int:
        """How many tuples back a moment can be found, once there have been so many."""
        return self._per_stride * SPANS[-1]

    @property
    def _per_stride(self) -> int:
        affordable = self._limit_bytes // (len(SPANS) * max(1, row_bytes(self.rows)))
        return max(_LEAST_PER_STRIDE, min(MOMENTS_PER_STRIDE, affordable))

    def wanted(self, numbers: Array) -> Array:
        """Which of these consecutive tuples would be kept."""
        return np.flatnonzero(numbers % self._strides(numbers) == 0)

    def add(self, moments: Moments) -> None:
        if len(self._table) >= len(SPANS) * self._per_stride:
            numbers = self.rows["number"]
            # The first of each stride, since not every tuple need have been added.
            is_first = np.diff(numbers, prepend=-SPANS[-1]) > numbers % self._strides(numbers)
            self._table.keep(is_first & (numbers[-1] - numbers < self.reach))
        self._table.add(moments)

    def find(self, t_ns: Stamps, period_ns: int) -> Array:
        """The row nearest each time, in the latest segment that has one near enough; else -1.

        Near enough is as many periods as there were tuples between the kept moments on either side, and two at least.
        """
        found = np.full(len(t_ns), -1)
        if not len(self._table):
            return found
        stamps, numbers = self.rows["t_ns"], self.rows["number"]
        breaks = np.flatnonzero((np.diff(self.rows["segment"]) != 0) | (np.diff(stamps) <= 0)) + 1
        for start, stop in zip([0, *breaks], [*breaks, len(stamps)], strict=True):
            place = start + stamps[start:stop].searchsorted(t_ns)
            before, after = np.maximum(place - 1, start), np.minimum(place, stop - 1)
            tolerances_ns = period_ns * np.maximum(_LEAST_TOLERANCE, numbers[after] - numbers[before])
            gaps_ns = np.abs(np.subtract(stamps[[before, after],], t_ns, dtype=float))
            nearest = np.where(gaps_ns[0] <= gaps_ns[1], before, after)
            found = np.where(gaps_ns.min(0) <= tolerances_ns, nearest, found)
        return found

    def _strides(self, numbers: Array) -> Array:
        return _STRIDES[(_STRIDES[:-1] * self._per_stride).searchsorted(numbers[-1] - numbers, "right")]
