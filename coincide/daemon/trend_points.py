"""Makes the points of the journal's trends, on the Analyzer's thread.

Every reading that the alarm is shown goes into a point, so the lowest and the highest value miss none of them. A series
is named `KIND.SENSOR/CHANNEL`, but for `novelty`.
"""

from itertools import pairwise

import numpy as np

from coincide.adapters.journal.trends import TrendPoint
from coincide.daemon.page.columns import known_mean
from coincide.daemon.page.history import Noted
from coincide.fusion.core import Core
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.values import NS_PER_S, Array, Stamps

MAX_POINTS_AT_ONCE = 256
"""A backlog may bring days of rows in a second. They are shared among so many points."""
MAX_READINGS = 1 << 21
"""Of the numbers that wait for the next call of `take`."""

_TAG_KINDS = ("reading", "expected", "difference")
_READ_OUT_KINDS = ("readout.", "low.", "high.")


class TrendPoints:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._schema: Schema | None = None
        self._stamps: list[Stamps] = []
        self._readings: list[Array] = []
        self._count = 0
        self._period_ns = 0
        self._columns: dict[str, Array] = {}
        core.analyzer.onlooker = self._see

    def take(self, noted: Noted | None) -> list[TrendPoint]:
        """For the readings since the last call, and for the rows that the page's history has just noted."""
        if self._schema is not self._core.analyzer.schema:
            self._begin(self._core.analyzer.schema)
        readings_ns = np.concatenate([np.empty(0, np.int64), *self._stamps])
        tag_names, tags = self._tags()
        self._begin(self._core.analyzer.schema)

        # Every point has every series, since their number decides how finely they are kept.
        self._columns = noted.columns if noted else {name: column[:0] for name, column in self._columns.items()}
        rows_ns = noted.t_ns if noted else readings_ns[:0]
        output_names, outputs = _outputs(self._columns, len(rows_ns))

        stamps = readings_ns if len(readings_ns) else rows_ns
        if not len(stamps):
            return []
        names = tag_names + output_names
        points = []
        for start, stop in pairwise(_edges(stamps)):
            is_own = np.ones(len(rows_ns), bool)
            if start > 0:
                is_own &= rows_ns >= stamps[start]
            if stop < len(stamps):
                is_own &= rows_ns < stamps[stop]
            figures = np.concatenate([_summary(tags[start:stop]), _summary(outputs[is_own])])
            points.append(TrendPoint(stamps.item((start + stop) // 2), self._period_ns, names, figures))
        return points

    def _see(self, frames: Frames) -> None:
        if self._schema is not self._core.analyzer.schema:
            self._begin(self._core.analyzer.schema)
        self._period_ns = frames.tuples.period_ns
        if len(frames.points.rows) and self._count < MAX_READINGS:
            self._stamps.append(frames.tuples.t_ns[frames.points.rows])
            self._readings.append(frames.points.columns["readings"])
            self._count += self._readings[-1].size

    def _begin(self, schema: Schema) -> None:
        self._schema = schema
        self._stamps = []
        self._readings = []
        self._count = 0

    def _tags(self) -> tuple[list[str], Array]:
        """Their series, and a table of shape (readings, series)."""
        analyzer = self._core.analyzer
        layout = analyzer.schema.readings
        calibrated = np.concatenate([np.empty((0, layout.count)), *self._readings])
        readings = analyzer.schema.as_read(calibrated)
        comparison = analyzer.comparison(calibrated) if len(calibrated) else None
        expected = np.full(readings.shape, np.nan)
        if comparison:
            expected = np.where(np.isnan(comparison.errors), np.nan, comparison.expected)
        sensors = [sensor for sensor in layout.columns if sensor in analyzer.schema.active]
        tags = [f"{sensor}/{channel}" for sensor in sensors for channel in range(layout.widths[sensor])]
        is_active = layout.mask(sensors)
        table = np.hstack([each[:, is_active] for each in (readings, expected, readings - expected)])
        return [f"{kind}.{tag}" for kind in _TAG_KINDS for tag in tags], table


def _outputs(columns: dict[str, Array], rows: int) -> tuple[list[str], Array]:
    """The series of the read-outs and of novelty, and a table of shape (rows, series)."""
    names = []
    tables = [np.empty((rows, 0))]
    for name, column in columns.items():
        table = column if column.ndim == 2 else column[:, None]
        if name == "novelty":
            names.append(name)
        elif name.startswith(_READ_OUT_KINDS):
            names += [f"{name}/{channel}" for channel in range(table.shape[1])]
        elif name.startswith("class."):
            _, label, each = name.split(".", 2)
            names.append(f"class.{label}/{each}")
        else:
            continue
        tables.append(table)
    return names, np.hstack(tables)


def _edges(stamps: Stamps) -> list[int]:
    """Where each point begins, and where the last one ends. A point holds one second, unless those are too many."""
    starts = [0, *(1 + np.flatnonzero(np.diff(stamps // NS_PER_S))).tolist()]
    return [*starts[:: 1 + (len(starts) - 1) // MAX_POINTS_AT_ONCE], len(stamps)]


def _summary(table: Array) -> Array:
    """From shape (rows, series) to (series, 3)."""
    lowest = np.fmin.reduce(table, initial=np.nan)
    highest = np.fmax.reduce(table, initial=np.nan)
    with np.errstate(over="ignore"):  # The journal takes what is too large for unknown.
        return np.column_stack([known_mean(table), lowest, highest]).astype(np.float32)
