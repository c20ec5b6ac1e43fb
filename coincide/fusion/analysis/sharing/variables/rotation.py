"""Turns shared directions so that each belongs to one group of sensors: quartimax, by Jacobi's rotations.

Two machines that are equally clear give two directions that are equally good, and any mixture of them is as good again.
A user wants one for each machine. So a pair of directions is turned if that makes them rest on different sensors.
"""

from collections.abc import Sequence

import numpy as np

from coincide.fusion.stats.blocks import block_starts
from coincide.fusion.values import Array

MIN_SEPARATION = 0.25
"""It is 1 for directions that can be given wholly different sensors, and 0 for any two of a pair of sensors."""
MIN_WORTH = 0.15
"""A direction's worth is its persistence or, if that is more, `CLARITY_WEIGHT` times its correlation at one moment."""
CLARITY_WEIGHT = 0.5
MIN_WORTH_RATIO = 0.5
"""Directions of very different worth are kept apart by the fit itself."""
MIN_ANGLE_RAD = 0.03
MAX_ROTATIONS = 24


def by_group(
    directions: Array, values: Array, within: Array, at_once: Array, sizes: Sequence[int]
) -> tuple[Array, Array]:
    """`directions` is (features, directions), orthonormal under `within`, and `values` says how long each lasts.

    `at_once` has the correlations between sensors at one moment, which show what is clear but does not last.
    """
    clarities = (directions * (at_once @ directions)).sum(axis=0)
    worth = np.where(values > 0, np.maximum(values, CLARITY_WEIGHT * clarities), 0)
    strong = np.flatnonzero(worth > MIN_WORTH)
    if len(sizes) < 3 or len(strong) < 2:
        return directions, values
    chosen = directions[:, strong]
    parts = chosen[:, :, None] * (within @ chosen)[:, None, :]
    products = np.add.reduceat(parts, block_starts(sizes))
    worth = worth[strong]
    is_alike = np.minimum.outer(worth, worth) > MIN_WORTH_RATIO * np.maximum.outer(worth, worth)

    turn = np.eye(len(strong))
    for _ in range(MAX_ROTATIONS):
        rotation = _best_rotation(turn.T @ products @ turn, is_alike)
        if rotation is None:
            break
        turn = turn @ rotation
    directions = directions.copy()
    directions[:, strong] = chosen @ turn
    values = values.copy()
    values[strong] = values[strong] @ turn**2
    return directions, values


def _best_rotation(products: Array, is_alike: Array) -> Array | None:
    """`products` is (sensors, directions, directions). Its diagonals are the sensors' shares."""
    shares = products.diagonal(axis1=1, axis2=2)
    means = (shares[:, :, None] + shares[:, None, :]) / 2
    differences = shares[:, :, None] - means
    # A turn by the angle t changes a difference d, beside a product p, into d cos 2t + p sin 2t.
    now = np.square(differences).sum(axis=0)
    crossed = np.square(products).sum(axis=0)
    mixed = (differences * products).sum(axis=0)
    angles = np.arctan2(2 * mixed, now - crossed) / 4
    best = (now + crossed) / 2 + np.hypot((now - crossed) / 2, mixed)

    separates = best > MIN_SEPARATION * np.square(means).sum(axis=0)
    is_wanted = np.triu(is_alike, 1) & separates & (abs(angles) > MIN_ANGLE_RAD)
    if not is_wanted.any():
        return None
    gains = np.where(is_wanted, best - now, -1)
    pair = list(np.unravel_index(gains.argmax(), gains.shape))
    angle = angles[pair[0], pair[1]]
    rotation = np.eye(len(best))
    rotation[np.ix_(pair, pair)] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return rotation
