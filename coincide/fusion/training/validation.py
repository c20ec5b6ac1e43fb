"""Marks towers on tuples that they have not seen, to decide whether they may be served."""

from collections.abc import Collection

import numpy as np
import torch

from coincide.fusion.models.model import Model
from coincide.fusion.models.towers import Towers
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples

EXAM_ROWS = 256

_BLOCKS = 6  # neighbouring rows are not independent, so errors are judged between stretches of time
_HARMLESS_LOSS = 0.01


class ValidationSet:
    def __init__(self, tuples: Tuples, lags: TimeScale) -> None:
        self._tuples = tuples
        lag_ns = np.abs(tuples.t_ns[:, None] - tuples.t_ns[None])
        self._apart = (lag_ns >= lags.least_ns) & (lag_ns <= lags.greatest_ns)

    def marks(self, towers: Towers, sensors: Collection[str] | None = None) -> Array:
        """The pair AUC of those sensors against the mean of the others, in each stretch of the exam that has pairs."""
        estimates = Model(towers, tuple(towers.by_name), 0).embed(self._tuples)
        present = np.isfinite(estimates[:, :, 0])
        estimates = np.where(present[..., None], estimates, 0)
        total, company = estimates.sum(0), present.sum(0) - 1
        beaten, rivals = np.zeros((2, len(total)))
        for name, own, here in zip(towers.by_name, estimates, present & (company > 0), strict=True):
            if sensors is None or name in sensors:
                others = (total - own) / np.maximum(company, 1)[:, None]
                distances = torch.cdist(torch.tensor(own).double(), torch.tensor(others).double()).numpy()
                counted = self._apart & here[:, None] & here[None]
                beaten += ((np.sign(distances - distances.diagonal()[:, None]) + 1) / 2 * counted).sum(1)
                rivals += counted.sum(1)
        blocks = zip(np.array_split(beaten, _BLOCKS), np.array_split(rivals, _BLOCKS), strict=True)
        return np.array([wins.sum() / games.sum() for wins, games in blocks if games.any()])


def surely_above(marks: Array, level: float) -> bool:
    """Whether the mean mark exceeds the level by more than three standard errors."""
    return len(marks) > 2 and bool(marks.mean() - 3 * marks.std(ddof=1) / np.sqrt(len(marks)) > level)


def significantly_worse(candidate: Array, incumbent: Array) -> bool:
    return len(candidate) == len(incumbent) and surely_above(incumbent - candidate, _HARMLESS_LOSS)
