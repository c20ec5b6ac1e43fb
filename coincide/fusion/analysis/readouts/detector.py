"""Scores rows against groups of marked moments, with a similarity network over their embeddings."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from coincide.fusion.analysis.readouts.constraints import Constraints
from coincide.fusion.analysis.readouts.perceptron import Perceptron, train
from coincide.fusion.values import Array

_HIDDEN = 32
_DECAY = 0.1
_ITERATIONS = 80
_SCALED_DEVIATION = 2.0
"""The network is shown the embeddings with this standard deviation in their widest coordinate."""
_ROWS_AT_ONCE = 256


class Detector:
    """`z` holds the moments' embeddings, NaN where unknown. `members`, (groups, moments), says which are in which."""

    def __init__(self, z: Array, marks: Constraints, members: NDArray[np.bool_], rng: np.random.Generator) -> None:
        known: Array = np.all(np.isfinite(z), axis=1)
        used = known & members.any(axis=0)
        with np.errstate(invalid="ignore"):  # A group may have no known moment. It then scores NaN.
            self._shares = (members[:, used] / members[:, used].sum(axis=1, keepdims=True)).astype(np.float32)
        self._empty = ~members[:, used].any(axis=1)
        self._moments = z[used]
        self._network: Perceptron | None = None
        usable = known[marks.pairs].all(axis=1)
        marks = Constraints(marks.pairs[usable], marks.alike[usable])
        if not marks.alike.all():
            # One scale for all coordinates, or those that hold only noise would be blown up.
            self._centre = z[known].mean(axis=0)
            self._scale = np.float32(max(z[known].std(axis=0).max(), 1e-6) / _SCALED_DEVIATION)
            self._network = train(
                self._scaled(z), marks.with_selves(), hidden=_HIDDEN, decay=_DECAY, iterations=_ITERATIONS, rng=rng
            )

    def __call__(self, z: Array) -> NDArray[np.float32]:
        """The mean similarity of each row to each group's moments, of shape (groups, rows)."""
        scores = np.empty((len(self._shares), len(z)), np.float32)
        for start in range(0, len(z), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            scores[:, part] = self._shares @ self._pairwise(z[part])
        scores[self._empty] = np.nan
        return np.minimum(scores, 1)

    def _pairwise(self, z: Array) -> Array:
        if self._network is None:  # With nothing marked unlike, there is only distance to go by.
            return 2 * expit(-np.square(self._moments[:, None] - z).sum(axis=2))
        return expit(self._network.logits(self._scaled(self._moments)[:, None], self._scaled(z)))

    def _scaled(self, z: Array) -> Array:
        return (z - self._centre) / self._scale
