"""Reduces an embedding to a few coordinates that can be drawn."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from coincide.fusion.stats.cca import whiten
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.values import Array

MAX_LANDMARKS = 1000
"""A diffusion map is solved on this many evenly spaced rows, and extended to the others."""
_NEIGHBOURS_SHARE = 0.02
_ROWS_AT_ONCE = 2048


def pca(z: Array, dims: int = 2) -> Array:
    """The rows' coordinates along their `dims` directions of greatest variance."""
    moments = RunningCovariance.of(z)
    return (z - moments.mean) @ _leading(whiten(moments.covariance, ridge=0).axes, dims)


def diffusion_map(z: Array, dims: int = 2) -> Array:
    """The slowest modes of a random walk between near rows (Coifman and Lafon, 2006), each of unit variance.

    The kernel is divided by the density, so the result shows the shape that the rows lie on, not where they crowd.
    """
    landmarks = z[np.linspace(0, len(z) - 1, min(len(z), MAX_LANDMARKS)).astype(int)]
    squared = cdist(landmarks, landmarks, "sqeuclidean")
    reach = np.quantile(squared, _NEIGHBOURS_SHARE, axis=1, method="higher")
    # Wide enough for nearly every row to have neighbours: an island would take a leading mode for itself.
    width = np.quantile(reach, 0.95) or squared.max() or 1.0
    kernel = np.exp(-squared / width)
    density = kernel.sum(axis=1)
    kernel /= np.outer(density, density)
    root = np.sqrt(kernel.sum(axis=1))
    # Taking out the constant mode beforehand keeps it from mixing with those of separate clusters.
    symmetric = kernel / np.outer(root, root) - np.outer(root, root) / (root @ root)
    _, modes = eigh(symmetric, subset_by_index=(max(len(root) - dims, 0), len(root) - 1))
    modes = _leading(modes[:, ::-1], dims) / root[:, None]

    def step(rows: Array) -> Array:
        squared = cdist(rows, landmarks, "sqeuclidean")
        weights = np.exp((squared.min(axis=1, keepdims=True) - squared) / width) / density
        return weights @ modes / weights.sum(axis=1, keepdims=True)

    reduced = np.concatenate([step(z[start : start + _ROWS_AT_ONCE]) for start in range(0, len(z), _ROWS_AT_ONCE)])
    return (reduced - reduced.mean(axis=0)) / np.maximum(reduced.std(axis=0), 1e-9)


def _leading(vectors: Array, dims: int) -> Array:
    """The first `dims` eigenvectors, with repeatable signs. Zeros stand in for any that are lacking."""
    vectors = vectors[:, :dims]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
    return np.pad(vectors * signs, ((0, 0), (0, dims - vectors.shape[1])))
