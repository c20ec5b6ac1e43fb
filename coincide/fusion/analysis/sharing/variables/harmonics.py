"""Tells new quantities from harmonics, by nearest-neighbour regression on the variables before (Dsilva et al., 2018).

Input: the towers' variables, the most fundamental first. Output: which are no functions of those before them.
"""

import numpy as np

from coincide.fusion.analysis.sharing.variables.evidence import centred_ranks
from coincide.fusion.values import Array

_NEIGHBOURS = 8
_NEAR_POINTS = 3
"""Points so near in time resemble each other in everything, and do not count as neighbours."""
_MIN_UNEXPLAINED = 0.6
"""The share of the halves' covariance that the neighbours must leave."""
_MIN_SHARED = 0.25
"""The least covariance that they must leave."""


def independent(series: Array) -> Array:
    """Marks the variables that are new. `series` is (points, 2, variables): as two halves of the sensors have them.

    A variable is new if the halves still agree on what the nearest neighbours in the earlier ones leave of it. Noise
    is left too, but the halves do not agree on that.
    """
    count = len(series)
    is_new = np.zeros(series.shape[2], bool)
    if not series.size or count <= _NEIGHBOURS + 2 * _NEAR_POINTS + 1:
        return is_new
    # In ranks, since neighbours cannot follow a harmonic into its sparse tails.
    series = (centred_ranks(series) * np.sqrt(12) / count).astype(np.float32)
    points = np.arange(count)
    distances = np.where(np.abs(points[:, None] - points) <= _NEAR_POINTS, np.inf, 0).astype(np.float32)
    for index, halves in enumerate(series.transpose(2, 0, 1)):
        left = halves
        if index:
            neighbours = distances.argpartition(_NEIGHBOURS)[:, :_NEIGHBOURS]
            left = halves - halves[neighbours].mean(1)
        shared = halves.prod(1).mean()
        unexplained = left.prod(1).mean()
        is_new[index] = not index or unexplained >= max(_MIN_UNEXPLAINED * shared, _MIN_SHARED)
        values = shared * halves.mean(1)
        distances += np.square(values[:, None] - values)
    return is_new
