"""Stacking: tries each regressor in each view, on blocks of time that it has not seen, and blends the best.

It is a blend of several, and not the winner, because with a few dozen values the winner is mostly the luckiest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.readouts.examples import evenly
from coincide.fusion.analysis.readouts.regressors import (
    MAX_ANCHORS,
    Problem,
    distances,
    fit_kernel_ridge,
    fit_neighbours,
    fit_ridge,
    regress,
)
from coincide.fusion.analysis.readouts.views import project
from coincide.fusion.stored.views import Ensemble, Member, Regressor, View
from coincide.fusion.values import Array

_BLENDED = 12
_SHARPNESS = 3
"""A regressor's weight falls with this power of its loss."""
_FALLBACK_WEIGHT = 1e-3
_TRIMMED = 0.3
"""The share of the weight that is left out at each end when quantities are blended: some lines run far astray."""
_USUAL_SHARE = 0.95
"""So many of the held-out points lie within the usual distance of an anchor."""
_MIN_USUAL_DISTANCE = 0.05
_MAX_EXCESS = 2.0


class Blend(NamedTuple):
    """NaN in the rows of which no view knows anything."""

    guess: Array
    disagreement: Array
    """Among the regressors, in the shape of `guess`."""
    excess: Array
    """How much farther than usual each row lies from all that was labelled: 0 if no farther, 1 if twice as far."""


class _Trial(NamedTuple):
    loss: float
    view: int
    regressor: Regressor
    guesses: Array


def consult(ensemble: Ensemble, rows: Array) -> Blend:
    guesses = []
    nearest = []
    for member in ensemble.members:
        points = project(member.view, rows)
        is_new = np.append(True, (points[1:] != points[:-1]).any(1))  # A slow scale holds for many rows.
        held = is_new.cumsum() - 1
        points = points[is_new]
        apart = distances(points, member.anchors)
        guesses += [regress(regressor, points, apart)[held] for regressor in member.regressors]
        nearest += [apart.min(1)[held] / member.usual_distance] * len(member.regressors)
    return _blend(ensemble, np.stack(guesses), np.stack(nearest))


def fit_ensemble(
    views: Sequence[View], rows: Array, targets: Array, folds: Array, *, classes: bool
) -> tuple[Ensemble, Blend]:
    """Also returns the blend of the held-out guesses. The first view stands in while the slower ones fill."""

    def loss(guesses: Array) -> Array:
        errors = guesses - targets
        return (np.square(errors) if classes else np.abs(errors)).sum(-1).mean(-1) + 1e-3

    anchors = evenly(len(rows), MAX_ANCHORS)
    fits = (fit_ridge, fit_kernel_ridge) if classes else (fit_ridge, fit_kernel_ridge, fit_neighbours)
    trials = []
    anchor_points = []
    nearest = []
    for number, view in enumerate(views):
        points = np.nan_to_num(project(view, rows))
        problem = Problem(points, targets, folds, anchors, distances(points, points[anchors]), loss)
        anchor_points.append(points[anchors])
        nearest.append(problem.held_out_distances.min(1))
        for fit in fits:
            regressor, guesses = fit(problem)
            trials.append(_Trial(float(loss(guesses)), number, regressor, guesses))

    trials.sort(key=lambda trial: trial.loss)
    chosen = [(trial, (trials[0].loss / trial.loss) ** _SHARPNESS) for trial in trials[:_BLENDED]]
    if all(trial.view > 0 for trial, _ in chosen):
        best_of_first_view = next(trial for trial in trials if trial.view == 0)
        chosen.append((best_of_first_view, _FALLBACK_WEIGHT))

    members = []
    held_out = []
    relative = []
    for number in dict.fromkeys(trial.view for trial, _ in chosen):
        own, weights = zip(*((trial, weight) for trial, weight in chosen if trial.view == number), strict=True)
        usual = max(float(np.quantile(nearest[number], _USUAL_SHARE)), _MIN_USUAL_DISTANCE)
        members.append(Member(views[number], anchor_points[number], usual, [t.regressor for t in own], list(weights)))
        held_out += [trial.guesses for trial in own]
        relative += [nearest[number] / usual] * len(own)
    ensemble = Ensemble(members, classes)
    return ensemble, _blend(ensemble, np.stack(held_out), np.stack(relative))


def _blend(ensemble: Ensemble, guesses: Array, nearest: Array) -> Blend:
    """Of each regressor's guesses, and of its rows' distances per the usual, which are NaN where it has none."""
    known = np.isfinite(nearest)
    weights = known * np.array([weight for member in ensemble.members for weight in member.weights])[:, None]
    weights /= np.where(known.any(0), weights.sum(0), np.nan)
    guesses = np.where(known[..., None], guesses, 0)
    each = weights[..., None]
    guess = (each * guesses).sum(0) if ensemble.classes else _trimmed_mean(guesses, each)
    excess = np.where(known, nearest - 1, 0).clip(0, _MAX_EXCESS)
    return Blend(guess, (each * np.abs(guesses - guess)).sum(0), (weights * excess).sum(0))


def _trimmed_mean(values: Array, weights: Array) -> Array:
    order = values.argsort(0)
    weights = np.take_along_axis(np.broadcast_to(weights, values.shape), order, 0)
    above = weights.cumsum(0)
    inner = above.clip(_TRIMMED, 1 - _TRIMMED) - (above - weights).clip(_TRIMMED, 1 - _TRIMMED)
    return (np.take_along_axis(values, order, 0) * inner).sum(0) / (1 - 2 * _TRIMMED)
