"""The towers' inputs at past moments: at every recent one, and at fewer of the older, since pictures are large."""

import numpy as np

from coincide.fusion.analysis.readouts.moments import Moments, row_bytes
from coincide.fusion.stats.columns import GrowingTable
from coincide.fusion.values import Array

STRIDES = np.array([1, 4, 16, 64, 256, 1024])
MAX_PER_STRIDE = 1024
"""The latest so many tuples are all kept, then every 4th of four times as many, and so on."""
MIN_PER_STRIDE = 8


class InputHistory:
    def __init__(self, rows: Moments, limit_bytes: int) -> None:
        self._table = GrowingTable(rows)
        self._limit_bytes = limit_bytes

    @property
    def rows(self) -> Moments:
        return self._table.rows

    def wanted(self, numbers: Array) -> Array:
        """Which of these consecutive tuples would be kept."""
        return np.flatnonzero(numbers % self._strides(numbers) == 0)

    def add(self, moments: Moments) -> None:
        if len(self._table) >= len(STRIDES) * self._per_stride:
            numbers = self.rows["number"]
            # The first of each stride, since not every tuple need have been added.
            is_first = np.diff(numbers, prepend=-STRIDES[-1]) > numbers % self._strides(numbers)
            self._table.keep(is_first & (numbers[-1] - numbers < self._per_stride * STRIDES[-1]))
        self._table.add(moments)

    def nearest(self, number: int) -> int | None:
        """The place of the kept moment nearest that tuple."""
        return int(np.abs(self.rows["number"] - number).argmin()) if len(self._table) else None

    @property
    def _per_stride(self) -> int:
        affordable = self._limit_bytes // (len(STRIDES) * max(1, row_bytes(self.rows)))
        return max(MIN_PER_STRIDE, min(MAX_PER_STRIDE, affordable))

    def _strides(self, numbers: Array) -> Array:
        ages = numbers[-1] - numbers
        age_limits = STRIDES[:-1] * self._per_stride
        return STRIDES[age_limits.searchsorted(ages, "right")]
