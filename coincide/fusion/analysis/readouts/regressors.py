"""Ridge, kernel ridge and nearest-neighbour regression from a view's points to the targets, tuned on held-out folds.

A line extrapolates, a kernel bends, and neighbours stay right when all of the rig has moved a little, as with a new
person. Each is given the points and their distances to the anchors: some of the labelled points, evenly spread in time.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coincide.fusion.stats.cca import whiten
from coincide.fusion.stored.views import KernelRidge, Neighbours, Regressor, Ridge
from coincide.fusion.values import Array

MAX_ANCHORS = 384
_MAX_CENTRES = 128
_KERNEL_WIDTH = 2.0
_PENALTIES = np.array([0.003, 0.03, 0.3, 3.0])
_ROWS_PER_PENALTY = 300
_NEAR_ENOUGH = 1.04
"""The least penalty that comes so near the best is taken: shrinking to the mean costs more once the rig has drifted."""
_NEIGHBOURS = np.array([1, 3, 7, 15])
_DENSE_ROWS = 100
"""Beyond so many values, the nearest one alone is never tried: it wins only by luck."""


class Problem(NamedTuple):
    points: Array
    targets: Array
    folds: Array
    anchors: Array
    """Which of the points."""
    distances: Array
    loss: Callable[[Array], Array]
    """Of each of a stack of guesses at the targets."""

    @property
    def held_out_distances(self) -> Array:
        return np.where(self.folds[:, None] == self.folds[self.anchors], np.float32(np.inf), self.distances)


def regress(regressor: Regressor, points: Array, distances: Array) -> Array:
    match regressor:
        case Ridge(weights, intercept):
            return points @ weights + intercept
        case KernelRidge(stride, weights, intercept):
            return _laplace(distances[:, ::stride]) @ weights + intercept
        case Neighbours(count, targets):
            nearest = distances.argpartition(count - 1, axis=1)[:, :count]
            return np.sort(targets[nearest], axis=1)[:, count // 2]


def distances(points: Array, anchors: Array) -> Array:
    squares = points @ (-2 * anchors.T)
    squares += np.square(points).sum(1)[:, None]
    squares += np.square(anchors).sum(1)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)


def fit_ridge(problem: Problem) -> tuple[Regressor, Array]:
    """Like the others, it returns the regressor, and its guess at each target from the other folds."""
    weights, intercept, guesses = _ridge(problem.points, problem)
    return Ridge(weights, intercept), guesses


def fit_kernel_ridge(problem: Problem) -> tuple[Regressor, Array]:
    stride = math.ceil(len(problem.anchors) / _MAX_CENTRES)
    similarities = _laplace(problem.distances[:, ::stride])
    # This is Nyström's approximation: the kernel among the centres whitens the similarities to them.
    among_centres = similarities[problem.anchors[::stride]].astype(float)
    white = whiten(among_centres, 1e-4).matrix.astype(np.float32)
    weights, intercept, guesses = _ridge(similarities @ white, problem)
    return KernelRidge(stride, white @ weights, intercept), guesses


def fit_neighbours(problem: Problem) -> tuple[Regressor, Array]:
    apart = problem.held_out_distances
    targets = problem.targets[problem.anchors]
    counts = _NEIGHBOURS[1:] if len(apart) > _DENSE_ROWS else _NEIGHBOURS[:-1]
    tried = [Neighbours(int(count), targets) for count in counts if count <= np.isfinite(apart).sum(1).min()]
    guesses = np.stack([regress(regressor, problem.points, apart) for regressor in tried])
    best = problem.loss(guesses).argmin()
    return tried[best], guesses[best]


def _laplace(distances: Array) -> Array:
    return np.exp(distances * np.float32(-1 / _KERNEL_WIDTH))


def _ridge(x: Array, problem: Problem) -> tuple[Array, Array, Array]:
    """The weights, the intercept and the held-out guesses, under the best penalty."""
    y = problem.targets
    mean = x.mean(0)
    design = np.column_stack([x - mean, np.ones(len(x))])
    penalised = np.diag(np.arange(design.shape[1]) < x.shape[1])
    penalties = _PENALTIES * max(1, len(x) / _ROWS_PER_PENALTY)
    grams = design.T @ design + penalties[:, None, None] * penalised
    products = design.T @ y
    guesses = np.empty((len(grams), *y.shape), np.float32)
    for fold in np.unique(problem.folds):
        held = problem.folds == fold
        part = design[held]
        other_grams = grams - part.T @ part
        other_products = products - part.T @ y[held]
        guesses[:, held] = part @ np.linalg.solve(other_grams, other_products[None])
    losses = problem.loss(guesses)
    best = (losses <= _NEAR_ENOUGH * losses.min()).argmax()
    solution = np.linalg.solve(grams[best], products).astype(np.float32)
    return solution[:-1], solution[-1] - mean @ solution[:-1], guesses[best]
