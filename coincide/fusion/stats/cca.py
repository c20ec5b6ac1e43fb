"""Whitening and canonical correlation analysis, from a covariance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coincide.fusion.stats.blocks import block_slices
from coincide.fusion.values import Array

_SILENT = 1e-30


class Whitening(NamedTuple):
    """The principal components, strongest first."""

    axes: Array
    variances: Array
    floor: float
    """Added to each variance, so that directions that hold only noise are not blown up."""

    @property
    def matrix(self) -> Array:
        """Takes centred rows to uncorrelated components of at most unit variance."""
        return self.axes / np.sqrt(self.variances + self.floor)


def whiten(covariance: Array, ridge: float, most: int | None = None) -> Whitening:
    """`ridge` is the floor as a share of the mean variance. Only the `most` strongest components are kept."""
    variances, axes = np.linalg.eigh(covariance)
    variances = variances[::-1].clip(0)
    axes = axes[:, ::-1]
    floor = ridge * float(variances.mean()) + _SILENT
    return Whitening(axes[:, :most], variances[:most], floor)


class Canonical(NamedTuple):
    """The directions in which sets of variables follow each other, from the best to the worst."""

    correlations: Array
    """Between two sets, or the mean over the pairs of more. The ridge shrinks them."""
    weights: list[Array]
    """For each set, a column for each direction. They take its centred rows to variates of about unit variance."""


def cca(covariance: Array, sizes: Sequence[int], ridge: float, most: int | None = None) -> Canonical:
    """Of two sets or more, which lie side by side in the covariance. `ridge` and `most` are those of `whiten`.

    The principal components of the whitened sets are their canonical directions (Kettenring's MAXVAR, 1971).
    """
    parts = block_slices(sizes)
    sets = [(part, whiten(covariance[part, part], ridge, most).matrix) for part in parts]
    between = np.block([[(i != j) * left.T @ covariance[i, j] @ right for j, right in sets] for i, left in sets])
    widths = [matrix.shape[1] for _, matrix in sets]
    count = sum(widths) - max(widths)
    strengths, directions = np.linalg.eigh(between)
    strongest = directions[:, ::-1][:, :count] * np.sqrt(len(sets))
    shares = np.split(strongest, np.cumsum(widths)[:-1])
    weights = [matrix @ share for (_, matrix), share in zip(sets, shares, strict=True)]
    return Canonical(strengths[::-1][:count] / (len(sets) - 1), weights)
