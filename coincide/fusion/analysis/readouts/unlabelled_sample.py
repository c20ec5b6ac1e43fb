"""An even sample of the rig's unlabelled rows, from which the views are learned."""

import numpy as np

from coincide.fusion.analysis.readouts.feature_rows import flattened, side_by_side
from coincide.fusion.analysis.readouts.moments import Moments, in_float32, row_bytes
from coincide.fusion.scoring.features import UPDATES_PER_SPAN, Features, Scale
from coincide.fusion.stats.columns import GrowingTable
from coincide.fusion.values import Array

MAX_ROWS = 2048
MAX_STRIDE = 256
"""Once the sample is this sparse, it forgets its oldest rows instead."""
_MIN_ROWS = 128
_LAG_UPDATES = UPDATES_PER_SPAN // 2


class UnlabelledSample:
    """Its columns are `number`, `features`, and `changes`: of each feature over half its span."""

    def __init__(self, rows: Moments, tails: list[tuple[Array, Array]], limit_bytes: int) -> None:
        """`tails` holds each scale's latest values and `known`, or nothing if those are lost."""
        self._table = GrowingTable(rows)
        self._limit_bytes = limit_bytes
        numbers = rows.get("number", np.zeros(0))
        self._stride = min(MAX_STRIDE, int(np.diff(numbers).min())) if len(numbers) > 1 else 1
        self.tails = list(tails)

    @property
    def rows(self) -> Moments:
        return self._table.rows

    def add(self, features: Features, first_number: int, withheld: Array) -> None:
        """`withheld` marks the columns that are not to be learned from."""
        if not self.tails:
            self.tails = [
                (scale.values[[0] * _LAG_UPDATES], np.zeros((_LAG_UPDATES, scale.known.shape[1]), bool))
                for scale in features.scales
            ]
        row = -first_number % self._stride
        while row < features.length:
            rows = np.arange(row, features.length, self._stride)[:_MIN_ROWS]
            now = flattened(features, rows)
            now[:, withheld] = np.nan
            changes = in_float32(now - self._earlier(features, rows))
            self._table.add({"number": first_number + rows, "features": now, "changes": changes})
            self._thin()
            row = int(rows[-1]) + 1
            row += -(first_number + row) % self._stride
        for number, scale in enumerate(features.scales):
            if len(scale.rows):
                self.tails[number] = self._delayed(number, scale, len(scale.rows) + np.arange(_LAG_UPDATES))

    def withdraw(self, columns: Array, numbers: Array) -> None:
        """Takes back those columns of those tuples, which have turned out to be faulty."""
        if len(self._table):
            rows = self.rows
            is_faulty = np.isin(rows["number"], numbers)[:, None] & columns
            blanked = {key: np.where(is_faulty, np.nan, rows[key]) for key in ("features", "changes")}
            self._table = GrowingTable(rows | blanked)

    def _thin(self) -> None:
        size = len(self._table)
        if size < max(_MIN_ROWS, min(MAX_ROWS, self._limit_bytes // row_bytes(self.rows))):
            return
        if self._stride < MAX_STRIDE:
            self._stride *= 2
            self._table.keep(self.rows["number"] % self._stride == 0)
        else:
            self._table.keep(np.arange(size // 4, size))

    def _earlier(self, features: Features, rows: Array) -> Array:
        """The features of those rows, as they were `_LAG_UPDATES` before."""
        scales = [self._delayed(number, scale, scale.index(rows)) for number, scale in enumerate(features.scales)]
        return side_by_side(features.layout, scales)

    def _delayed(self, number: int, scale: Scale, places: Array) -> tuple[Array, Array]:
        """The values and `known` at rising places, counted from the start of the scale's tail."""
        old = places[places < _LAG_UPDATES]
        new = places[places >= _LAG_UPDATES] - _LAG_UPDATES
        values, known = self.tails[number]
        return np.concatenate([values[old], scale.values[new]]), np.concatenate([known[old], scale.known[new]])
