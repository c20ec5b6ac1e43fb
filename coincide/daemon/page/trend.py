"""Named figures over time, in a fixed amount of memory."""

from collections.abc import Mapping
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike

from coincide.fusion.values import Array

MAX_POINTS = 600


class Trend:
    """When it is full it drops its oldest point if `sliding`, and else averages its points in pairs."""

    def __init__(self, *, sliding: bool = False) -> None:
        self._sliding = sliding
        self._tables: dict[str, tuple[Array, Array]] = {}
        """For each point, the figure's sum and count."""
        self._points = 0
        self._added = 0
        self._additions_per_point = 1

    def add(self, figures: Mapping[str, ArrayLike | None]) -> None:
        """A figure is a number or a vector. None or NaN is unknown just now, and one that is left out is forgotten."""
        values = {name: np.asarray(figure, np.float64) for name, figure in figures.items()}
        self._tables = {name: self._table(name, value.shape) for name, value in values.items()}
        if self._added % self._additions_per_point == 0:
            self._begin_point()
        self._added += 1
        place = (self._points - 1) % MAX_POINTS
        for name, (sums, counts) in self._tables.items():
            known = np.isfinite(values[name])
            sums[place] += np.where(known, values[name], 0)
            counts[place] += known

    def forget(self, name: str) -> None:
        self._tables.pop(name, None)

    def column(self, name: str, part: int | EllipsisType = ...) -> Array:
        """The oldest point first, with NaN where the figure was unknown. `part` is a place in a vector."""
        if name not in self._tables:
            return np.full(min(self._points, MAX_POINTS), np.nan)
        places = np.arange(max(0, self._points - MAX_POINTS), self._points) % MAX_POINTS
        sums, counts = (table[places, part] for table in self._tables[name])
        return np.asarray(sums / np.where(counts, counts, np.nan))

    def _table(self, name: str, shape: tuple[int, ...]) -> tuple[Array, Array]:
        if name in self._tables and self._tables[name][0].shape[1:] == shape:
            return self._tables[name]
        return np.zeros((MAX_POINTS, *shape)), np.zeros((MAX_POINTS, *shape), np.uint32)

    def _begin_point(self) -> None:
        tables = [table for pair in self._tables.values() for table in pair]
        if self._points == MAX_POINTS and not self._sliding:
            self._points //= 2
            self._additions_per_point *= 2
            for table in tables:
                table[: self._points] = table[::2] + table[1::2]
        for table in tables:
            table[self._points % MAX_POINTS] = 0
        self._points += 1
