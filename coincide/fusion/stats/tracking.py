"""Follows the leading canonical directions of a changing covariance, so that each keeps its place and its sign."""

import numpy as np
from scipy import linalg
from scipy.optimize import linear_sum_assignment

from coincide.fusion.values import Array

_KRYLOV_BLOCKS = 5
CLUSTER_WIDTH = 0.16


def track_directions(
    between: Array, within: Array, earlier: Array, positive: Array, cluster_width: float = CLUSTER_WIDTH
) -> tuple[Array, Array]:
    """The leading generalised eigenvectors of `between` and `within`, and their values, in the order of `earlier`.

    They are the columns w with the largest w'·between·w at w'·within·w = 1.
    Those with w'·positive·w below zero are passed over.

    They are sought in a Krylov space that grows from `earlier`, at a cost that suits frequent calls. Directions that
    are about as good as each other would swirl with the noise, so each such cluster is turned to lie as near to
    `earlier` as it can (orthogonal Procrustes). With a `cluster_width` of 0 they are the eigenvectors themselves.
    """
    factor = linalg.cholesky(within, lower=True, check_finite=False)

    def unwhitened(white: Array) -> Array:
        return linalg.solve_triangular(factor, white, trans="T", lower=True, check_finite=False)

    anchors = factor.T @ earlier
    blocks = [anchors / np.linalg.norm(anchors, axis=0)]
    for _ in range(_KRYLOV_BLOCKS - 1):
        block = linalg.solve_triangular(factor, between @ unwhitened(blocks[-1]), lower=True, check_finite=False)
        blocks.append(np.linalg.qr(block)[0])
    basis = np.linalg.qr(np.hstack(blocks))[0]
    directions = unwhitened(basis)
    count = earlier.shape[1]
    values, axes = np.linalg.eigh(directions.T @ between @ directions)
    values[(axes * (directions.T @ positive @ directions @ axes)).sum(0) < 0] = -1
    best = values.argsort()[-count:]
    values = values[best]
    axes = axes[:, best]

    overlaps = (basis @ axes).T @ blocks[0]
    turn = np.zeros((count, count))
    # On this scale the noise of a correlation is the same near 1 as near 0.
    clusters = _clusters(np.arcsin(values.clip(-1) / max(1, values[-1])), np.arange(count), cluster_width)
    # How much of each earlier direction lies in the cluster of each new one.
    inside = np.vstack([np.tile((overlaps[cluster] ** 2).sum(0), (len(cluster), 1)) for cluster in clusters])
    places = linear_sum_assignment(inside, maximize=True)[1]
    for cluster in clusters:
        cells = np.ix_(cluster, places[cluster])
        left, _, right = np.linalg.svd(overlaps[cells])
        turn[cells] = left @ right
    return directions @ (axes @ turn), values @ turn**2


def _clusters(values: Array, members: Array, width: float) -> list[Array]:
    """Cuts rising values at their widest gaps, until each part is narrow."""
    if values[members[-1]] - values[members[0]] <= width:
        return [members]
    parts = np.split(members, [1 + np.diff(values[members]).argmax()])
    return [cluster for part in parts for cluster in _clusters(values, part, width)]
