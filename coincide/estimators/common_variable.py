"""`CommonVariable`: the daemon's towers as an estimator."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from scipy.spatial import KDTree

from coincide.config.base import Settings
from coincide.config.fit import FitSettings, Optimiser
from coincide.config.learning import LearningSettings, Loss, TowerSettings
from coincide.errors import UserError
from coincide.estimators import reduction
from coincide.estimators.base import Estimator, RandomState, finite_numbers
from coincide.estimators.examples import from_arrays
from coincide.estimators.fitting import Fitting
from coincide.estimators.linear import solve_linear
from coincide.estimators.views import Reader, Views, checked, coincident
from coincide.fusion.models.towers import Tower
from coincide.fusion.values import Array

PAPER_THRESHOLD = math.log(3)
"""The squared distance whose sigmoid is 0.75."""
_LEAST_ROWS = 8
_VALUES_AT_ONCE = 1 << 20

_FIT, _LEARNING = FitSettings(), LearningSettings()
_Table = TypeVar("_Table", bound=Settings)


@dataclass(eq=False, repr=False, kw_only=True)
class CommonVariable(Estimator):
    """Learns, from coincident samples alone, to estimate from each sensor the variable that all of them share.

    >>> common, own1, own2 = np.random.default_rng(0).uniform(-1, 1, (3, 1000, 1))
    >>> x1, x2 = np.hstack([common + own1, own1]), np.hstack([own2, common**3])
    >>> model = CommonVariable(random_state=0).fit([x1[:800], x2[:800]])
    >>> model.score([x1[800:], x2[800:]]) > 0.9
    True

    The parameters mean what the config keys of the same names mean, in the tables `learning`, `fit` and `sensors`.
    """

    dims: int = _LEARNING.dims
    loss: Loss = _LEARNING.loss
    tower: str = "auto"
    """With `auto` and the default optimiser, linear towers are tried too, and kept if they do better."""
    hidden: tuple[int, ...] | None = None
    sensors: list[dict[str, Any]] | None = None
    """For each sensor, its own `tower`, `hidden`, `filters` or `spectrum`."""
    optimiser: Optimiser = _FIT.optimiser
    steps: int | None = _FIT.steps
    batch_size: int | None = _LEARNING.batch_size
    rate: float = _LEARNING.rate
    alpha: float = _FIT.alpha
    beta: float = _FIT.beta
    weight_penalty: float = _FIT.weight_penalty
    momentum: float = _FIT.momentum
    dropout: float = _FIT.dropout
    pretrain_steps: int = _FIT.pretrain_steps
    corruption: float = _FIT.corruption
    sparsity: float = _FIT.sparsity
    device: str = _LEARNING.device
    random_state: RandomState = None

    def fit(self, X: Views, y: None = None, *, negatives: Views | None = None) -> Self:
        """Learns from one array a sensor, whose rows are coincident. The last tenth is held out to pick the towers.

        `negatives` are arrays whose rows are false pairs. Without them, false pairs are made by random mixing.
        """
        learning, settings = self._table(LearningSettings), self._table(FitSettings)
        true = coincident(checked(X, "X"), "X", sensors=len(X), rows=_LEAST_ROWS)
        if negatives is not None and self.loss == "cca":
            raise UserError('The loss "cca" has no use for negatives. Leave them out, or choose another loss.')
        readers = [Reader.suited_to(x) for x in true]
        rng = np.random.default_rng(self.random_state)
        seed = int(rng.integers(2**31))
        false = None if negatives is None else _read_all(readers, negatives, "negatives")
        examples = from_arrays(_read_all(readers, X, "X"), false, learning, rng)

        tower_settings = dict(zip(examples.specs, self._tower_settings(len(true)), strict=True))
        fitting = Fitting(examples, learning, settings, seed)
        candidates = [fitting.train(fitting.new_towers(tower_settings))]
        if self.optimiser == _FIT.optimiser and all(each == TowerSettings() for each in tower_settings.values()):
            candidates.append(solve_linear(fitting, seed))
        towers = max(candidates, key=fitting.held_out_auc)

        self.pair_auc_ = fitting.held_out_auc(towers)
        self.threshold_ = (
            PAPER_THRESHOLD if self.loss == "siamese" else _best_threshold(*fitting.held_out_distances(towers))
        )
        self.readers_, self.towers_ = readers, list(towers.cpu().eval().requires_grad_(False))
        return self

    def transform(self, X: Views) -> list[NDArray[np.float32] | None]:
        """Each sensor's estimates, of shape (n, dims), made from that sensor alone. None skips a sensor."""
        self._require_fitted()
        arrays = checked(X, "X", len(self.towers_))
        return [
            None if x is None else _embed(self.towers_[index], self.readers_[index](x, f"X[{index}]"))
            for index, x in enumerate(arrays)
        ]

    def fit_transform(self, X: Views, y: None = None, *, negatives: Views | None = None) -> list[Array | None]:
        return self.fit(X, negatives=negatives).transform(X)

    def predict(self, X: Views) -> NDArray[np.bool_]:
        """Whether each row's samples share their common variable: their squared distance is below `threshold_`."""
        return self._agree(coincident(self.transform(X), "X", sensors=2))

    def score(self, X: Views, y: None = None, *, negatives: Views | None = None) -> float:
        """The mean of the accuracies on the true pairs `X` and on false ones: given, or mixed from `X`."""
        z = coincident(self.transform(X), "X", sensors=2, rows=2)
        if negatives is not None:
            return float(self._agree(z).mean() + 1 - self.predict(negatives).mean()) / 2
        order = np.random.default_rng(0).permutation(len(z[0]))
        mixed = [each[np.roll(order, turn)] for turn, each in enumerate(z)]
        return float(self._agree(z).mean() + 1 - self._agree(mixed).mean()) / 2

    def search(self, queries: Views, among: Views, k: int = 1) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """For each query, the `k` rows of `among` nearest in the common variable, and their squared distances.

        Both are given as to `transform`, so `search([x1, None], [None, x2])` looks across sensors.
        """
        wanted, offered = (
            np.mean(coincident(self.transform(views), name, sensors=1), axis=0)
            for views, name in ((queries, "queries"), (among, "among"))
        )
        if not 1 <= k <= len(offered):
            raise UserError(f"k = {k} must be from 1 to {len(offered)}, the number of rows to search among.")
        gaps, rows = KDTree(offered).query(wanted, range(1, k + 1))
        return rows, gaps**2

    @staticmethod
    def reduce(z: ArrayLike, dims: int = 2, method: Literal["diffusion", "pca"] = "diffusion") -> Array:
        """A few coordinates for each row of an embedding, by diffusion maps or principal components."""
        z, methods = finite_numbers(z, "z"), {"diffusion": reduction.diffusion_map, "pca": reduction.pca}
        if z.ndim != 2 or not z.size or dims < 1 or method not in methods:
            given = f"z of shape {z.shape}, dims={dims} and method={method!r}"
            raise UserError(f"reduce takes z of shape (n, d), dims from 1, and one of {list(methods)}, not {given}.")
        return methods[method](z, dims)

    def _agree(self, z: list[Array]) -> NDArray[np.bool_]:
        squared = [np.square(one - other).sum(axis=1) for one, other in combinations(z, 2)]
        return np.mean(squared, axis=0) < self.threshold_

    def _tower_settings(self, count: int) -> list[TowerSettings]:
        if self.sensors is not None and len(self.sensors) != count:
            raise UserError(f"sensors has {len(self.sensors)} entries, but X has {count} arrays. Give one for each.")
        return [self._table(TowerSettings, **own) for own in self.sensors or [{}] * count]

    def _table(self, table: type[_Table], /, **own: Any) -> _Table:
        params = {name: value for name, value in self.get_params().items() if name in table.model_fields}
        try:
            return table(**params | own)
        except ValidationError as error:
            mistakes = (f"{each['loc'][0]}={each['input']!r}: {each['msg']}." for each in error.errors())
            raise UserError(f"CommonVariable cannot take {' '.join(mistakes)}") from None


def _read_all(readers: list[Reader], views: Views, name: str) -> list[Array]:
    arrays = coincident(checked(views, name, len(readers)), name, sensors=len(readers), rows=_LEAST_ROWS)
    return [read(x, f"{name}[{index}]") for index, (read, x) in enumerate(zip(readers, arrays, strict=True))]


@torch.inference_mode()
def _embed(tower: Tower, x: Array) -> NDArray[np.float32]:
    z, rows = np.empty((len(x), tower.head.out_features), np.float32), 1 + _VALUES_AT_ONCE // math.prod(x.shape[1:])
    for start in range(0, len(x), rows):
        z[start : start + rows] = tower(torch.from_numpy(x[start : start + rows].copy())).numpy()
    return z


def _best_threshold(true: Array, false: Array) -> float:
    """Midway between the last true distance that is worth accepting and the next false one. Both are sorted."""
    below = np.searchsorted(false, true, side="right")
    best = np.argmax(np.arange(len(true)) / len(true) - below / len(false))
    return float(true[best] + false[min(below[best], len(false) - 1)]) / 2
