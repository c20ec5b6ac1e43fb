"""Scores towers on tuples that they have not seen, to decide whether they may be served.

The score is the pair AUC in each of a few stretches of time, and two models are compared by a paired t-test over those.
"""

from collections.abc import Collection

import numpy as np
import torch

from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.buffer.negatives import are_apart, pair_auc
from coincide.fusion.towers.model import Model
from coincide.fusion.towers.towers import Towers
from coincide.fusion.values import Array, Tuples

_BLOCKS = 6  # neighbouring rows are not independent, so errors are judged between stretches of time
_HARMLESS_LOSS = 0.01


class ValidationSet:
    def __init__(self, tuples: Tuples, time_scale: TimeScale) -> None:
        self._tuples = tuples
        self._apart = are_apart(tuples.t_ns, time_scale)

    def scores(self, towers: Towers, sensors: Collection[str] | None = None) -> Array:
        """The pair AUC of those sensors against the mean of the others, in each stretch of time that has pairs."""
        estimates = Model(towers, tuple(towers.by_name), 0).embed(self._tuples)
        present = np.isfinite(estimates[:, :, 0])
        estimates = np.where(present[..., None], estimates, 0)
        total = estimates.sum(0)
        others_present = present.sum(0) - 1
        blocks = np.array_split(np.arange(len(total)), _BLOCKS)
        aucs: list[list[float]] = [[] for _ in blocks]
        for name, own, here in zip(towers.by_name, estimates, present & (others_present > 0), strict=True):
            if sensors is None or name in sensors:
                others = (total - own) / np.maximum(others_present, 1)[:, None]
                distances = torch.cdist(torch.tensor(own).double(), torch.tensor(others).double()).numpy()
                is_false = self._apart & here[:, None] & here
                for rows, found in zip(blocks, aucs, strict=True):
                    false = distances[rows][is_false[rows]]
                    if len(false):
                        found.append(pair_auc(distances.diagonal()[rows][is_false[rows].any(1)], false))
        return np.array([np.mean(found) for found in aucs if found])


def surely_above(scores: Array, level: float) -> bool:
    """Whether the mean score exceeds the level by more than three standard errors."""
    if len(scores) <= 2:
        return False
    standard_error = scores.std(ddof=1) / np.sqrt(len(scores))
    return bool(scores.mean() - 3 * standard_error > level)


def significantly_worse(candidate: Array, incumbent: Array) -> bool:
    return len(candidate) == len(incumbent) and surely_above(incumbent - candidate, _HARMLESS_LOSS)
