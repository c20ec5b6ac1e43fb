"""Views: low-dimensional projections of a row's features, learned without labels. A few labels go far in a good one.

| View | Projection |
|---|---|
| `levels` | The channels' levels at one scale |
| `joined` | Their levels at that scale and all finer ones |
| `spectra` | The principal components of all of a scale's features |
| `shared` | Its canonical variates: what the sensors have in common |
| `slow` | Its slow features: what varies most for how little it changes in half a span (Wiskott and Sejnowski, 2002) |
| `towers` | The mean of the towers' estimates |
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.analysis.readouts.feature_rows import Columns
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.cca import cca, whiten
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.values import Array

_PRINCIPAL, _SHARED, _SLOW = 48, 16, 20
_SHARED_RIDGE, _SLOW_RIDGE = 0.1, 0.05
_JOINED_SPAN = 16
_MOST_JOINED_COLUMNS = 512
_LEAST_ROWS = 8
_MOST_SPREADS = 10
_EXTREME_SHARE = 0.002
_LEAST_NOISE = 0.02


class View(Struct, frozen=True):
    kind: str
    span: int
    columns: Array
    mean: Array
    gain: Array
    loadings: Array
    """With `noise`, a factor model of the standardised columns, by which unknown ones are filled in."""
    noise: float
    weights: Array

    @classmethod
    def standardising(cls, rows: Array, columns: Array, span: int) -> Self | None:
        """The principal components of those columns that vary, if any do."""
        ordered = np.sort(rows[:, columns], axis=0)
        known = np.isfinite(ordered).sum(0)
        extremes = (known * _EXTREME_SHARE).astype(int)
        low, high = np.take_along_axis(ordered, np.stack([extremes, known - 1 - extremes]), 0)
        if not (varies := (known >= _LEAST_ROWS) & (high > low)).any():
            return None
        tamed = ordered.clip(low, high)[:, varies].astype(float)
        mean, gain = np.nanmean(tamed, 0), 1 / np.nanstd(tamed, 0)
        view = cls("levels", span, columns[varies], mean, gain, np.zeros((varies.sum(), 0)), 1.0, np.zeros(0))
        axes, variances, _ = whiten(RunningCovariance.of(view.sample(rows)).covariance, 0)
        noise = _LEAST_NOISE + float(variances[_PRINCIPAL:].sum()) / max(1, len(variances) - _PRINCIPAL)
        loadings = (axes * np.sqrt(variances))[:, :_PRINCIPAL]
        return replace(view, loadings=loadings, noise=noise, weights=axes[:, :_PRINCIPAL])

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.span}"

    def __call__(self, rows: Array) -> Array:
        """The points of those rows, NaN where none of the view's columns is known."""
        x = self.standardised(rows)
        if (unknown := np.isnan(x)).any():
            for pattern, alike in patterns(unknown):
                seen = self.loadings[~pattern]
                precision = seen.T @ seen + self.noise * np.eye(seen.shape[1])
                factors = np.linalg.solve(precision, seen.T @ x[alike][:, ~pattern].T).T
                x[np.ix_(alike, pattern)] = np.nan if pattern.all() else factors @ self.loadings[pattern].T
        return x @ self.weights

    def standardised(self, rows: Array) -> Array:
        return ((rows[:, self.columns] - self.mean) * self.gain).clip(-_MOST_SPREADS, _MOST_SPREADS).astype(np.float32)

    def sample(self, rows: Array) -> Array:
        """The standardised rows of which anything is known, with the mean for the rest."""
        x = self.standardised(rows)
        return np.nan_to_num(x[~np.isnan(x).all(1)])

    def projecting(self, kind: str, weights: Array, rows: Array) -> Self:
        """Scaled so that the points of those rows lie at about 1 from their centre."""
        radius = np.sqrt((self.sample(rows) @ weights.astype(np.float32)).var(0).sum())
        return replace(self, kind=kind, weights=(weights / max(radius, 1e-9)).astype(np.float32))


def patterns(flags: Array) -> Iterator[tuple[Array, Array]]:
    """Each distinct row of flags that has one set, and the rows that equal it."""
    found: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(flags.any(1)).tolist():
        found.setdefault(flags[row].tobytes(), []).append(row)
    return ((flags[rows[0]], np.array(rows)) for rows in found.values())


def learn_views(background: Moments, columns: Columns) -> list[View]:
    """The first is the finest."""
    rows, views = background["features"], []
    levels = columns.high == 0
    for span in SPANS:
        own = columns.span == span
        joined = levels & (columns.span <= span)
        choices = {"levels": own & levels}
        if span == _JOINED_SPAN and joined.sum() <= _MOST_JOINED_COLUMNS:
            choices["joined"] = joined
        for kind, chosen in choices.items():
            if view := View.standardising(rows, np.flatnonzero(chosen), span):
                views.append(view.projecting(kind, view.weights, rows))
        # Trends are left out: they say where in a rhythm the span happens to end.
        if (own & (columns.low > 0)).any() and (
            view := View.standardising(rows, np.flatnonzero(own & (levels | (columns.low > 0))), span)
        ):
            views += _spectral_views(view, background, columns)
    return views


def _spectral_views(view: View, background: Moments, columns: Columns) -> Iterator[View]:
    rows = background["features"]
    covariance = RunningCovariance.of(view.sample(rows)).covariance
    is_level = columns.high[view.columns] == 0
    balance = np.where(is_level, is_level.sum(), (~is_level).sum()) ** -0.5  # or the many bands drown the levels
    axes = whiten(covariance * np.outer(balance, balance), 0, _PRINCIPAL).axes
    yield view.projecting("spectra", balance[:, None] * axes, rows)

    sizes = np.unique_counts(columns.sensor[view.columns]).counts
    if len(sizes) > 1:
        correlations, weights = cca(covariance, sizes.tolist(), _SHARED_RIDGE)
        yield view.projecting("shared", (np.vstack(weights) * correlations)[:, :_SHARED], rows)

    changes = (background["changes"][:, view.columns] * view.gain).clip(-_MOST_SPREADS, _MOST_SPREADS)
    changes = np.nan_to_num(changes[~np.isnan(changes).all(1)])
    if len(changes) >= _LEAST_ROWS and (squares := np.square(changes).mean(1)).any():
        # The largest changes are from one state to another, and are no measure of the noise within a state.
        changes /= np.sqrt(np.maximum(squares / np.median(squares[squares > 0]), 1))[:, None]
        within = RunningCovariance.of(changes).covariance / 2
        white = whiten(within + _SLOW_RIDGE * np.eye(len(within)), 0).matrix
        yield view.projecting("slow", white @ whiten(white.T @ covariance @ white, 0, _SLOW).axes, rows)


def tower_view(rows: Array, first: int, dims: int) -> View | None:
    """Of rows whose columns from `first` on hold each sensor's estimate. An absent one is the mean of the others."""
    columns = np.arange(first, rows.shape[1])
    if not np.isfinite(rows[:, columns]).any():
        return None
    same = np.tile(np.eye(dims), (len(columns) // dims, 1))
    view = View("towers", 1, columns, np.zeros(len(columns)), np.ones(len(columns)), same, 1e-6, same)
    return view.projecting("towers", same, rows)
