"""How close true tuples lie, on the scale of lagged ones."""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.analysis.sharing.history import EstimatePoints
from coincide.fusion.stats.average import Average, mean_and_count
from coincide.fusion.towers.buffer.negatives import pair_auc
from coincide.fusion.values import Array

POOL = 2048
"""Recent points, true and lagged, behind each row's agreement and the rig's scores."""
PAIR_POOL = 128
"""Recent lagged points with which each pair's true ones are compared."""
PAIR_MEMORY_LAGS = 60
MIN_POINTS = 16


class Scores(NamedTuple):
    pair_auc: float | None = None
    pair_accuracy: float | None = None
    agreement_threshold: float | None = None


class AgreementScale(NamedTuple):
    """From a tuple's spread to its `agreement`: the share of recent lagged tuples with a greater spread."""

    spreads: Array
    shares: Array

    @classmethod
    def of(cls, lagged_spreads: Array) -> Self:
        """It gives chance until there are enough of them."""
        ordered = np.sort(lagged_spreads).astype(np.float64)
        if len(ordered) < MIN_POINTS:
            ordered = np.zeros(1)
        # Equal spreads, as of sensors that are all constant, count half: they are no sign of agreement.
        first = np.flatnonzero(np.diff(ordered, prepend=-1))
        after_last = np.append(first[1:], len(ordered))
        shares = 1 - (first + after_last) / (2 * len(ordered))
        if len(first) == 1:  # With a single level, np.interp would turn NaN into a number.
            return cls(ordered[0] + np.arange(2), shares.repeat(2))
        return cls(ordered[first], shares)

    def __call__(self, spreads: Array) -> Array:
        return np.interp(spreads, self.spreads, self.shares).astype(np.float32)


class Agreement:
    """A tuple's *spread* is the mean squared distance between its sensors' estimates."""

    def __init__(self, sensors: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._true = np.empty(0, np.float32)
        self._lagged = np.empty(0, np.float32)
        self._pair_pool = np.full((sensors, sensors, PAIR_POOL), np.nan, np.float32)
        self.pair_auc = Average((sensors, sensors), PAIR_MEMORY_LAGS)
        self._scale: AgreementScale | None = None

    @property
    def scale(self) -> AgreementScale:
        if self._scale is None:
            self._scale = AgreementScale.of(self._lagged)
        return self._scale

    def add(self, points: EstimatePoints) -> None:
        true = points.true.distances
        lagged = points.lagged.distances
        count = len(points.t_ns)
        rivals = self._pair_pool[..., self._rng.integers(PAIR_POOL, size=(4, count))]
        closer = np.sign(rivals - true[:, :, None]).reshape(*rivals.shape[:2], -1)
        margin, compared = mean_and_count(closer)
        self.pair_auc.add((1 + margin) / 2, points.lags_each * compared / 4)
        self._pair_pool[..., self._rng.integers(PAIR_POOL, size=count)] = lagged

        self._true = _extended(self._true, true)
        self._lagged = _extended(self._lagged, lagged)
        self._scale = None

    def scores(self) -> Scores:
        """The accuracy is measured on the newer half of the points, with the threshold that suits the older half."""
        if min(len(self._true), len(self._lagged)) < MIN_POINTS:
            return Scores()
        true, lagged = (np.array_split(spreads, 2) for spreads in self.spreads)
        limit = true[0][np.argmax(_accuracy(true[0], lagged[0], true[0]))]
        accuracy = float(_accuracy(true[1], lagged[1], limit))
        return Scores(pair_auc(*self.spreads), accuracy, float(self.scale(limit)))

    @property
    def spreads(self) -> tuple[Array, Array]:
        return self._true, self._lagged

    def restore(self, true: Array, lagged: Array) -> None:
        self._true = true
        self._lagged = lagged
        self._scale = None


def _extended(pool: Array, distances: Array) -> Array:
    spreads, pairs = mean_and_count(distances.reshape(-1, distances.shape[-1]), axis=0)
    return np.concatenate([pool, spreads[pairs > 0]], dtype=np.float32)[-POOL:]


def _accuracy(true: Array, lagged: Array, limits: Array) -> Array:
    accepted, fooled = (np.searchsorted(np.sort(s), limits, side="right") / len(s) for s in (true, lagged))
    return (accepted + 1 - fooled) / 2
