"""Tries each regressor in each view, on blocks of time that it has not seen, and blends the best.

A blend of several, rather than the winner, because with a few dozen values the winner is mostly the luckiest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.readouts.regressors import (
    MOST_ANCHORS,
    Problem,
    Regressor,
    distances,
    fit_kernel,
    fit_linear,
    fit_neighbours,
)
from coincide.fusion.analysis.readouts.views import View
from coincide.fusion.values import Array

_BLENDED = 12
_SHARPNESS = 3
"""A regressor's weight falls with this power of its loss."""
_FALLBACK_WEIGHT = 1e-3
_TRIMMED = 0.3
"""The share of the weight that is left out at each end when quantities are blended: some lines run far astray."""
_USUAL_SHARE = 0.95
_MOST_EXCESS = 2.0


class Member(Struct, frozen=True):
    view: View
    anchors: Array
    usual_distance: float
    """From a held-out point to the nearest anchor, nearly at most."""
    regressors: list[Regressor]
    weights: list[float]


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


class Ensemble(Struct, frozen=True):
    members: list[Member]
    classes: bool
    """Whether the targets are indicators of classes, rather than standardised quantities."""

    def __call__(self, rows: Array) -> Blend:
        guesses, nearest = [], []
        for member in self.members:
            points = member.view(rows)
            is_new = np.append(True, (points[1:] != points[:-1]).any(1))  # a slow scale holds for many rows
            points, held = points[is_new], is_new.cumsum() - 1
            apart = distances(points, member.anchors)
            guesses += [regressor(points, apart)[held] for regressor in member.regressors]
            nearest += [apart.min(1)[held] / member.usual_distance] * len(member.regressors)
        return self.blend(np.stack(guesses), np.stack(nearest))

    def blend(self, guesses: Array, nearest: Array) -> Blend:
        """Of each regressor's guesses, and of its rows' distances per the usual, which are NaN where it has none."""
        known = np.isfinite(nearest)
        weights = known * np.array([weight for member in self.members for weight in member.weights])[:, None]
        weights /= np.where(known.any(0), weights.sum(0), np.nan)
        guesses, each = np.where(known[..., None], guesses, 0), weights[..., None]
        guess = (each * guesses).sum(0) if self.classes else _trimmed_mean(guesses, each)
        excess = np.where(known, nearest - 1, 0).clip(0, _MOST_EXCESS)
        return Blend(guess, (each * np.abs(guesses - guess)).sum(0), (weights * excess).sum(0))


def fit_ensemble(
    views: Sequence[View], rows: Array, targets: Array, folds: Array, *, classes: bool
) -> tuple[Ensemble, Blend]:
    """Also returns the blend of the held-out guesses. The first view stands in while the slower ones fill."""

    def loss(guesses: Array) -> Array:
        errors = guesses - targets
        return (np.square(errors) if classes else np.abs(errors)).sum(-1).mean(-1) + 1e-3

    anchors = evenly(len(rows), MOST_ANCHORS)
    trials, anchor_points, nearest = [], [], []
    for number, view in enumerate(views):
        points = np.nan_to_num(view(rows))
        problem = Problem(points, targets, folds, anchors, distances(points, points[anchors]), loss)
        anchor_points.append(points[anchors])
        nearest.append(problem.held_out_distances.min(1))
        for fit in (fit_linear, fit_kernel) if classes else (fit_linear, fit_kernel, fit_neighbours):
            regressor, guesses = fit(problem)
            trials.append(_Trial(float(loss(guesses)), number, regressor, guesses))

    trials.sort(key=lambda trial: trial.loss)
    chosen = [(trial, (trials[0].loss / trial.loss) ** _SHARPNESS) for trial in trials[:_BLENDED]]
    if all(trial.view for trial, _ in chosen):
        chosen.append((next(trial for trial in trials if not trial.view), _FALLBACK_WEIGHT))
    members, held_out, relative = [], [], []
    for number in dict.fromkeys(trial.view for trial, _ in chosen):
        own, weights = zip(*((trial, weight) for trial, weight in chosen if trial.view == number), strict=True)
        usual = max(float(np.quantile(nearest[number], _USUAL_SHARE)), 0.05)
        members.append(Member(views[number], anchor_points[number], usual, [t.regressor for t in own], list(weights)))
        held_out += [trial.guesses for trial in own]
        relative += [nearest[number] / usual] * len(own)
    ensemble = Ensemble(members, classes)
    return ensemble, ensemble.blend(np.stack(held_out), np.stack(relative))


def evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def _trimmed_mean(values: Array, weights: Array) -> Array:
    order = values.argsort(0)
    weights = np.take_along_axis(np.broadcast_to(weights, values.shape), order, 0)
    above = weights.cumsum(0)
    inner = above.clip(_TRIMMED, 1 - _TRIMMED) - (above - weights).clip(_TRIMMED, 1 - _TRIMMED)
    return (np.take_along_axis(values, order, 0) * inner).sum(0) / (1 - 2 * _TRIMMED)
