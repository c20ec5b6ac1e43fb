"""Frames: all that the Scorer made of a run of tuples, as the Analyzer needs it."""

from typing import NamedTuple

import numpy as np

from coincide.fusion import runs
from coincide.fusion.scoring.features import Features, Scale
from coincide.fusion.stats.columns import ColumnBuffer, GrowingTable
from coincide.fusion.stats.decimation import NO_ROWS
from coincide.fusion.values import Array, Tuples


class Points(NamedTuple):
    """The rows whose readings are judged. A slow rig's rows all are; of a fast rig's, about 16 a second."""

    rows: Array
    """Their places in the run."""
    columns: dict[str, Array]
    """`readings`, of shape (points, channels) with NaN for what is absent, and the scores of their novelty."""

    def part(self, start: int, stop: int) -> "Points":
        """Those within these rows of the run."""
        kept = slice(*self.rows.searchsorted([start, stop]))
        return Points(self.rows[kept] - start, {name: column[kept] for name, column in self.columns.items()})


NO_POINTS = Points(NO_ROWS, {})


class Frames(NamedTuple):
    tuples: Tuples
    """By tower, as each reads them."""
    estimates: Array
    """Each tower's own, of shape (towers, n, dims). NaN where its sensor is absent, and until it has been learned."""
    z: Array
    features: Features
    points: Points = NO_POINTS

    def part(self, start: int, stop: int) -> "Frames":
        if stop - start == len(self.z):
            return self
        tuples = runs.part(self.tuples, start, stop)
        features = self.features.part(start, stop)
        points = self.points.part(start, stop)
        return Frames(tuples, self.estimates[:, start:stop], self.z[start:stop], features, points)

    def thinned(self) -> "Frames":
        """A copy of all that the alarm needs: the points and the last row, without their features."""
        rows = np.union1d(self.points.rows, [len(self.z) - 1])
        features = Features(self.features.layout, len(rows), ())
        points = Points(np.arange(len(self.points.rows)), self.points.columns)
        return Frames(runs.select(self.tuples, rows), self.estimates[:, rows], self.z[rows], features, points)


class FrameBuffer:
    """Joins consecutive frames of one schema and segment, in columns."""

    def __init__(self, first: Frames) -> None:
        self._layout = first.features.layout
        self._tuples = runs.TupleBuffer(first.tuples)
        self._estimates = ColumnBuffer(first.estimates.swapaxes(0, 1))
        self._z = ColumnBuffer(first.z)
        self._scales = [_ScaleBuffer(scale) for scale in first.features.scales]
        self._point_rows = ColumnBuffer(first.points.rows)
        self._points = GrowingTable(first.points.columns)

    def __len__(self) -> int:
        return len(self._z)

    def append(self, frames: Frames) -> None:
        start = len(self._z)
        self._tuples.append(frames.tuples)
        self._estimates.append(frames.estimates.swapaxes(0, 1))
        self._z.append(frames.z)
        for buffer, scale in zip(self._scales, frames.features.scales, strict=True):
            if len(scale.rows):
                buffer.append(scale, start)
        if len(frames.points.rows):
            self._point_rows.append(frames.points.rows + start)
            self._points.add(frames.points.columns)

    def frames(self) -> Frames:
        """Views, which later appends do not change."""
        features = Features(self._layout, len(self), tuple(buffer.scale() for buffer in self._scales))
        points = Points(self._point_rows.rows, self._points.rows)
        return Frames(self._tuples.tuples(), self._estimates.rows.swapaxes(0, 1), self._z.rows, features, points)


class _ScaleBuffer:
    def __init__(self, first: Scale) -> None:
        self._span = first.span
        self._rows = ColumnBuffer(first.rows)
        self._values = ColumnBuffer(first.values)
        self._known = ColumnBuffer(first.known)

    def append(self, scale: Scale, start: int) -> None:
        self._rows.append(scale.rows + start)
        self._values.append(scale.values[1:])
        self._known.append(scale.known[1:])

    def scale(self) -> Scale:
        return Scale(self._span, self._rows.rows, self._values.rows, self._known.rows)


def size_bytes(frames: Frames) -> int:
    arrays: list[np.ndarray] = [frames.estimates, frames.z, *frames.points.columns.values()]
    updates = sum([scale.values[1:].nbytes for scale in frames.features.scales if len(scale.rows)])
    return runs.size_bytes(frames.tuples) + sum([array.nbytes for array in arrays]) + updates
