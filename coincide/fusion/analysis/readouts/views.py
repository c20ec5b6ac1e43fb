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

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts.examples import patterns
from coincide.fusion.analysis.readouts.feature_rows import FeatureColumns
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.cca import cca, whiten
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.stored.views import View
from coincide.fusion.values import Array

_MAX_PRINCIPAL = 48
_MAX_SHARED = 16
_MAX_SLOW = 20
_SHARED_RIDGE = 0.1
_SLOW_RIDGE = 0.05
_JOINED_SPAN = 16
_MAX_JOINED_COLUMNS = 512
_MIN_ROWS = 8
_MAX_SCORE = 10
_WINSORISED_SHARE = 0.002
_MIN_NOISE = 0.02
_MIN_RADIUS = 1e-3
"""Points that hardly vary are not blown up further, since their rounding would swamp the regressors' penalties."""


def name_of(view: View) -> str:
    return f"{view.kind}/{view.span}"


def project(view: View, rows: Array) -> Array:
    """The points of those rows, NaN where none of the view's columns is known.

    Columns that are unknown get their conditional mean under probabilistic PCA.
    """
    scores = _standardised(view, rows)
    for unknown, alike in patterns(np.isnan(scores)):
        seen = view.loadings[~unknown]
        precision = seen.T @ seen + view.noise * np.eye(seen.shape[1])
        factors = np.linalg.solve(precision, seen.T @ scores[alike][:, ~unknown].T).T
        scores[np.ix_(alike, unknown)] = np.nan if unknown.all() else factors @ view.loadings[unknown].T
    return scores @ view.weights


def learn_views(unlabelled: Moments, columns: FeatureColumns) -> list[View]:
    """The first is the finest."""
    rows = unlabelled["features"]
    views = []
    is_level = columns.high == 0
    is_band = columns.low > 0
    for span in SPANS:
        own = columns.span == span
        joined = is_level & (columns.span <= span)
        choices = {"levels": own & is_level}
        if span == _JOINED_SPAN and joined.sum() <= _MAX_JOINED_COLUMNS:
            choices["joined"] = joined
        for kind, chosen in choices.items():
            view = _principal(rows, np.flatnonzero(chosen), span)
            if view:
                views.append(_scaled(view, kind, view.weights, rows))
        # Trends are left out: they say where in a rhythm the span happens to end.
        view = _principal(rows, np.flatnonzero(own & (is_level | is_band)), span) if (own & is_band).any() else None
        if view:
            views += _spectral_views(view, unlabelled, columns)
    return views


def tower_view(rows: Array, first: int, dims: int) -> View | None:
    """Of rows whose columns from `first` on hold each tower's estimate. An absent one is the mean of the others."""
    columns = np.arange(first, rows.shape[1])
    if not np.isfinite(rows[:, columns]).any():
        return None
    same = np.tile(np.eye(dims), (len(columns) // dims, 1))
    view = View("towers", 1, columns, np.zeros(len(columns)), np.ones(len(columns)), same, 1e-6, same)
    return _scaled(view, "towers", same, rows)


def _principal(rows: Array, columns: Array, span: int) -> View | None:
    """The principal components of those columns that vary, if any do."""
    ordered = np.sort(rows[:, columns], axis=0)
    known = np.isfinite(ordered).sum(0)
    extremes = (known * _WINSORISED_SHARE).astype(int)
    low, high = np.take_along_axis(ordered, np.stack([extremes, known - 1 - extremes]), 0)
    varies = (known >= _MIN_ROWS) & (high > low)
    if not varies.any():
        return None
    winsorised = ordered.clip(low, high)[:, varies].astype(float)
    mean = np.nanmean(winsorised, 0)
    gain = 1 / np.nanstd(winsorised, 0)
    view = View("levels", span, columns[varies], mean, gain, np.zeros((varies.sum(), 0)), 1.0, np.zeros(0))
    axes, variances, _ = whiten(RunningCovariance.of(_sample(view, rows)).covariance, 0)
    left_out = variances[_MAX_PRINCIPAL:]
    noise = _MIN_NOISE + float(left_out.sum()) / max(1, len(left_out))
    loadings = (axes * np.sqrt(variances))[:, :_MAX_PRINCIPAL].astype(np.float32, order="C")
    return replace(view, loadings=loadings, noise=noise, weights=axes[:, :_MAX_PRINCIPAL])


def _spectral_views(view: View, unlabelled: Moments, columns: FeatureColumns) -> Iterator[View]:
    rows = unlabelled["features"]
    covariance = RunningCovariance.of(_sample(view, rows)).covariance
    is_level = columns.high[view.columns] == 0
    balance = np.where(is_level, is_level.sum(), (~is_level).sum()) ** -0.5  # Or the many bands drown the levels.
    axes = whiten(covariance * np.outer(balance, balance), 0, _MAX_PRINCIPAL).axes
    yield _scaled(view, "spectra", balance[:, None] * axes, rows)

    sizes = np.unique_counts(columns.sensor[view.columns]).counts
    if len(sizes) > 1:
        correlations, weights = cca(covariance, sizes.tolist(), _SHARED_RIDGE)
        yield _scaled(view, "shared", (np.vstack(weights) * correlations)[:, :_MAX_SHARED], rows)

    changes = (unlabelled["changes"][:, view.columns] * view.gain).clip(-_MAX_SCORE, _MAX_SCORE)
    changes = np.nan_to_num(changes[~np.isnan(changes).all(1)])
    squares = np.square(changes).mean(1)
    if len(changes) >= _MIN_ROWS and squares.any():
        # The largest changes are from one state to another, and are no measure of the noise within a state.
        changes /= np.sqrt(np.maximum(squares / np.median(squares[squares > 0]), 1))[:, None]
        within = RunningCovariance.of(changes).covariance / 2
        white = whiten(within + _SLOW_RIDGE * np.eye(len(within)), 0).matrix
        slowest = whiten(white.T @ covariance @ white, 0, _MAX_SLOW).axes
        yield _scaled(view, "slow", white @ slowest, rows)


def _standardised(view: View, rows: Array) -> Array:
    return ((rows[:, view.columns] - view.mean) * view.gain).clip(-_MAX_SCORE, _MAX_SCORE).astype(np.float32)


def _sample(view: View, rows: Array) -> Array:
    """The standardised rows of which anything is known, with the mean for the rest."""
    scores = _standardised(view, rows)
    return np.nan_to_num(scores[~np.isnan(scores).all(1)])


def _scaled(view: View, kind: str, weights: Array, rows: Array) -> View:
    """With those weights, scaled so that the points of the rows lie at about 1 from their centre."""
    radius = np.sqrt((_sample(view, rows) @ weights.astype(np.float32)).var(0).sum())
    weights = (weights / max(radius, _MIN_RADIUS)).astype(np.float32, order="C")
    return View(kind, view.span, view.columns, view.mean, view.gain, view.loadings, view.noise, weights)
