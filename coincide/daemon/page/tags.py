"""Each channel's readings beside what the other sensors expect of it. The page calls such a channel a tag."""

import numpy as np

from coincide.daemon.page.columns import drawable, known_mean, rounded
from coincide.daemon.page.trend import Trend
from coincide.fusion.analysis.faults.findings import Comparison
from coincide.fusion.values import Array, Tree

_FIGURES = ("measured", "expected", "off")
"""`off` is the difference between the others, in the tag's usual errors."""


class TagHistory:
    """Its figures are vectors in the page's trends, with a place for each tag."""

    def __init__(self, *trends: Trend) -> None:
        self._trends = trends
        self._columns: dict[str, slice] = {}
        self._latest: dict[str, Array] = {}
        self.places: dict[str, int] = {}
        """By `SENSOR/CHANNEL`, where the channel is a number."""

    def figures(self, comparison: Comparison | None) -> dict[str, Array]:
        """For the trends' next point: means over the few readings by which the alarm judges."""
        if comparison is None:
            self._latest = {name: np.full_like(values, np.nan) for name, values in self._latest.items()}
            return self._latest
        columns, readings, expected, errors = comparison
        if columns != self._columns:
            self._lay_out(columns)
        residuals = np.where(np.isnan(errors), np.nan, known_mean(readings - expected))
        measured = known_mean(readings)
        # A silent tag has no residual, but the others still expect something of it.
        stand_ins = np.where(np.isnan(errors), np.nan, known_mean(expected))
        expected = np.where(np.isnan(measured), stand_ins, measured - residuals)
        self._latest = dict(zip(_FIGURES, (measured, expected, residuals / errors), strict=True))
        return self._latest

    def present(self) -> list[Tree]:
        return self._table(self._latest) if self._latest else []

    def furthest(self, trend: Trend) -> list[Tree]:
        """Each tag as it was when it was furthest off, with that time."""
        if not self._latest:
            return []
        # A tag that was never judged is shown at its last reading.
        order = np.linspace(-2, -1, len(trend.column("t_s")))[:, None]
        unjudged = np.where(np.isnan(trend.column("measured")), -3, order)
        points = np.fmax(np.abs(trend.column("off")), unjudged).argmax(0)
        places = np.arange(len(self.places))
        figures = {name: trend.column(name)[points, places] for name in _FIGURES}
        return self._table(figures | {"t_s": trend.column("t_s")[points]})

    def traces(self, trend: Trend, tag: str) -> Tree | None:
        if tag not in self.places:
            return None
        both = np.column_stack([trend.column(name, self.places[tag]) for name in ("measured", "expected")])
        return dict(zip(("measured", "expected"), drawable(both), strict=True))

    def _table(self, figures: dict[str, Array]) -> list[Tree]:
        columns = {name: values.tolist() for name, values in figures.items()} | {"off": rounded(figures["off"], 1)}
        return [{"tag": tag} | {name: each[at] for name, each in columns.items()} for tag, at in self.places.items()]

    def _lay_out(self, columns: dict[str, slice]) -> None:
        self._columns = columns
        self.places = {
            f"{sensor}/{place - own.start}": place
            for sensor, own in columns.items()
            for place in range(own.start, own.stop)
        }
        for trend in self._trends:
            for name in _FIGURES:
                trend.forget(name)
