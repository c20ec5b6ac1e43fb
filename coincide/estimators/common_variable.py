"""`CommonVariable`: the daemon's towers as an estimator."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, Self, TypeVar, cast

import numpy as np
import torch
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from scipy.spatial import KDTree

from coincide.adapters.state_files import Format
from coincide.config.base import Settings
from coincide.config.fit import FitSettings, Optimiser
from coincide.config.learning import LearningSettings, Loss, TowerSettings
from coincide.errors import UserError, import_extra
from coincide.estimators import reduction
from coincide.estimators.base import Estimator, RandomState, finite_numbers
from coincide.estimators.examples import from_arrays
from coincide.estimators.fitting import Fitting
from coincide.estimators.frames import is_pandas, names_of
from coincide.estimators.linear import solve_linear
from coincide.estimators.views import Reader, Views, given, paired
from coincide.fusion.stored.towers import TowerState
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.values import Array
from coincide.threads import limited_threads

PAPER_THRESHOLD = math.log(3)
"""The squared distance whose sigmoid is 0.75."""
_MIN_ROWS = 8
_VALUES_AT_ONCE = 1 << 20
_MEMORY_ROWS = 8192  # of `partial_fit`: more earlier rows than this slow it down no further
_ROWS_PER_STEP = 4  # of `partial_fit`: with more steps, it learns each part by heart

_FIT = FitSettings()
_LEARNING = LearningSettings()
_Table = TypeVar("_Table", bound=Settings)


class CommonVariableState(Struct, frozen=True):
    params: dict[str, Any]
    output: str
    readers: list[Reader]
    towers: list[TowerState]
    threshold: float
    pair_auc: float
    rows_seen: int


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

    _FORMAT = Format("CommonVariable", CommonVariableState, "Use a file from CommonVariable.save.")

    @limited_threads()
    def fit(self, X: Views, y: None = None, *, negatives: Views | None = None) -> Self:
        """Learns from one array a sensor, whose rows are coincident. The last tenth is held out to pick the towers.

        `negatives` are arrays whose rows are false pairs. Without them, false pairs are made by random mixing.
        """
        return self._fit(X, negatives, try_linear=self.optimiser == _FIT.optimiser)

    def _fit(self, X: Views, negatives: Views | None, *, try_linear: bool) -> Self:
        learning = self._table(LearningSettings)
        settings = self._table(FitSettings)
        readers = [Reader.suited_to(view, f"X[{index}]") for index, view in given(X, "X").items()]
        true, false = self._read(readers, X, negatives)
        fitting = self._fitting(true, false, learning, settings)
        tower_settings = dict(zip(fitting.examples.specs, self._tower_settings(len(true)), strict=True))
        candidates = [fitting.train(fitting.new_towers(tower_settings))]
        if try_linear and all(each == TowerSettings() for each in tower_settings.values()):
            candidates.append(solve_linear(fitting))
        towers = max(candidates, key=fitting.held_out_auc)
        self.pair_auc_, self.threshold_ = self._judged(towers, fitting)
        self.readers_ = readers
        self.towers_ = _served(towers)
        self.n_samples_seen_ = len(true[0])
        return self

    @limited_threads()
    def partial_fit(self, X: Views, y: None = None, *, negatives: Views | None = None) -> Self:
        """Trains the towers further on more rows, the more gently the fewer they are beside the earlier ones."""
        if not self.__sklearn_is_fitted__():
            return self._fit(X, negatives, try_linear=False)  # a first few rows must not rule out the networks
        true, false = self._read(self.readers_, X, negatives)
        rows = len(true[0])
        share = rows / (rows + min(self.n_samples_seen_, _MEMORY_ROWS))
        pace = math.sqrt(share)
        learning = self._table(LearningSettings)
        dims = self.towers_[0].head.out_features
        if self.dims != dims:
            raise UserError(f"dims is {self.dims}, but the towers have {dims}. Set it back, or call fit.")
        fitting = self._fitting(
            true,
            false,
            self._table(LearningSettings, rate=pace * learning.rate),
            self._table(FitSettings, steps=self.steps or rows // _ROWS_PER_STEP, pretrain_steps=0),
        )
        towers = fitting.fine_tune(Towers(dict(zip(fitting.examples.specs, self.towers_, strict=True))), share)
        auc, threshold = self._judged(towers, fitting)
        self.pair_auc_ += pace * (auc - self.pair_auc_)  # a small part has too few held-out rows to go by alone
        self.threshold_ += pace * (threshold - self.threshold_)
        self.towers_ = _served(towers)
        self.n_samples_seen_ += rows
        return self

    def transform(self, X: Views) -> list[NDArray[np.float32] | None]:
        """Each sensor's estimates, of shape (n, dims), made from that sensor alone. None skips a sensor."""
        estimates = self._estimates(X, "X")
        if self._output == "default":
            return estimates
        frame = import_extra("pandas", "notebook", 'set_output(transform="pandas")').DataFrame
        columns = self.get_feature_names_out()
        indexes = [cast(Any, view).index if is_pandas(view) else None for view in X]
        return [None if z is None else frame(z, index, columns) for z, index in zip(estimates, indexes, strict=True)]

    def fit_transform(self, X: Views, y: None = None, *, negatives: Views | None = None) -> list[Array | None]:
        return self.fit(X, negatives=negatives).transform(X)

    def predict(self, X: Views) -> NDArray[np.bool_]:
        """Whether each row's samples share their common variable: their squared distance is below `threshold_`."""
        return self._agree(self._paired_estimates(X, "X"))

    def score(self, X: Views, y: None = None, *, negatives: Views | None = None) -> float:
        """The mean of the accuracies on the true pairs `X` and on false ones: given, or mixed from `X`."""
        z = self._paired_estimates(X, "X", rows=2)
        if negatives is None:
            order = np.random.default_rng(0).permutation(len(z[0]))
            false = [each[np.roll(order, shift)] for shift, each in enumerate(z)]
        else:
            false = self._paired_estimates(negatives, "negatives")
        return float(self._agree(z).mean() + 1 - self._agree(false).mean()) / 2

    def search(self, queries: Views, among: Views, k: int = 1) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """For each query, the `k` rows of `among` nearest in the common variable, and their squared distances.

        Both are given as to `transform`, so `search([x1, None], [None, x2])` looks across sensors.
        """
        wanted = np.mean(self._paired_estimates(queries, "queries", sensors=1), axis=0)
        offered = np.mean(self._paired_estimates(among, "among", sensors=1), axis=0)
        if not 1 <= k <= len(offered):
            raise UserError(f"k = {k} must be from 1 to {len(offered)}, the number of rows to search among.")
        gaps, rows = KDTree(offered).query(wanted, range(1, k + 1))
        return rows, gaps**2

    @staticmethod
    def reduce(z: ArrayLike, dims: int = 2, method: Literal["diffusion", "pca"] = "diffusion") -> Array:
        """A few coordinates for each row of an embedding, by diffusion maps or principal components."""
        z = finite_numbers(z, "z")
        methods = {"diffusion": reduction.diffusion_map, "pca": reduction.pca}
        if z.ndim != 2 or not z.size or dims < 1 or method not in methods:
            asked = f"z of shape {z.shape}, dims={dims} and method={method!r}"
            raise UserError(f"reduce takes z of shape (n, d), dims from 1, and one of {list(methods)}, not {asked}.")
        return methods[method](z, dims)

    @property
    def feature_names_in_(self) -> list[Array | None]:
        """For each sensor the names of its columns, or None. Only there if some sensor had names."""
        names = [names_of(reader.columns) for reader in self.readers_]
        if all(each is None for each in names):
            raise AttributeError("feature_names_in_ is only there after a fit on named columns.")
        return names

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """The names of the columns of each sensor's estimates."""
        self._require_fitted()
        return np.array([f"commonvariable{index}" for index in range(self.towers_[0].head.out_features)], object)

    def set_output(self, *, transform: Literal["default", "pandas"] | None = None) -> Self:
        """With "pandas", `transform` gives frames, each with the index of its input."""
        if transform not in ("default", "pandas", None):
            raise UserError(f'set_output takes transform="default" or "pandas", not {transform!r}.')
        self._sklearn_output_config = {"transform": transform or self._output}  # scikit-learn's clone copies this
        return self

    @property
    def _output(self) -> str:
        return vars(self).get("_sklearn_output_config", {"transform": "default"})["transform"]

    def _state(self, params: dict[str, Any]) -> CommonVariableState:
        towers = [tower.state() for tower in self.towers_]
        return CommonVariableState(
            params, self._output, self.readers_, towers, self.threshold_, self.pair_auc_, self.n_samples_seen_
        )

    def _restore(self, state: CommonVariableState) -> None:
        self.hidden = None if self.hidden is None else tuple(self.hidden)
        self._sklearn_output_config = {"transform": state.output}
        self.readers_ = state.readers
        self.towers_ = [Tower.from_state(tower).eval().requires_grad_(False) for tower in state.towers]
        self.threshold_ = state.threshold
        self.pair_auc_ = state.pair_auc
        self.n_samples_seen_ = state.rows_seen

    def _read(self, readers: list[Reader], X: Views, negatives: Views | None) -> tuple[list[Array], list[Array] | None]:
        if negatives is not None and self.loss == "cca":
            raise UserError('The loss "cca" has no use for negatives. Leave them out, or choose another loss.')
        return _read_all(readers, X, "X"), None if negatives is None else _read_all(readers, negatives, "negatives")

    def _fitting(
        self, true: list[Array], false: list[Array] | None, learning: LearningSettings, settings: FitSettings
    ) -> Fitting:
        rng = np.random.default_rng(self.random_state)
        seed = int(rng.integers(2**31))
        return Fitting(from_arrays(true, false, learning, rng), learning, settings, seed)

    def _judged(self, towers: Towers, fitting: Fitting) -> tuple[float, float]:
        """The pair AUC and the threshold."""
        threshold = PAPER_THRESHOLD if self.loss == "siamese" else _best_threshold(*fitting.held_out_distances(towers))
        return fitting.held_out_auc(towers), threshold

    def _estimates(self, views: Views, name: str, least: int = 0) -> list[Array | None]:
        self._require_fitted()
        found = given(views, name, len(self.towers_), least)
        return [
            _embed(tower, read(found[index], f"{name}[{index}]")) if index in found else None
            for index, (tower, read) in enumerate(zip(self.towers_, self.readers_, strict=True))
        ]

    def _paired_estimates(self, views: Views, name: str, *, sensors: int = 2, rows: int = 0) -> list[Array]:
        return paired(views, self._estimates(views, name, sensors), name, rows)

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


def _served(towers: Towers) -> list[Tower]:
    return list(towers.cpu().eval().requires_grad_(False))


def _read_all(readers: list[Reader], views: Views, name: str) -> list[Array]:
    found = given(views, name, len(readers))
    return paired(views, [readers[index](view, f"{name}[{index}]") for index, view in found.items()], name, _MIN_ROWS)


@torch.inference_mode()
def _embed(tower: Tower, x: Array) -> NDArray[np.float32]:
    z = np.empty((len(x), tower.head.out_features), np.float32)
    rows = 1 + _VALUES_AT_ONCE // math.prod(x.shape[1:])
    for start in range(0, len(x), rows):
        z[start : start + rows] = tower(torch.from_numpy(x[start : start + rows].copy())).numpy()
    return z


def _best_threshold(true: Array, false: Array) -> float:
    """Midway between the last true distance that is worth accepting and the next false one. Both are sorted."""
    below = np.searchsorted(false, true, side="right")
    best = np.argmax(np.arange(len(true)) / len(true) - below / len(false))
    return float(true[best] + false[min(below[best], len(false) - 1)]) / 2
