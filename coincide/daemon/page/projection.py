"""The plane in which the page draws the embedding."""

import numpy as np
from scipy.linalg import eigh

from coincide.fusion.values import Array

_SPEED_FLOOR = 0.3  # of the mean squared step, so that a direction that hardly moves is not taken for a slow one


class Projection:
    """Successive pictures show the embedding from nearly the same side, so they neither spin nor flip."""

    def __init__(self) -> None:
        self._space: str | None = None
        self._axes: Array = np.empty((0, 2))

    def axes(self, centred: Array, space: str) -> Array:
        """Follows the plane in which the rows move widely and slowly, with no turn within that plane.

        Towers spread an angle over its harmonics, all about as wide. The slowest pair is the angle itself: a ring.
        """
        steps = np.diff(centred, axis=0)
        spread = centred.T @ centred
        velocities = steps.T @ steps
        velocities += (_SPEED_FLOOR * velocities.trace() / len(velocities) + 1e-12) * np.eye(len(velocities))
        if space != self._space:
            slowest = eigh(spread, velocities)[1][:, :-3:-1]
            self._space = space
            self._axes = np.pad(slowest, ((0, 0), (0, 2 - slowest.shape[1])))
        pulled = np.linalg.solve(velocities, spread @ self._axes)  # a step of subspace iteration
        plane = np.linalg.qr(pulled + (1e-6 * np.abs(pulled).max() or 1) * self._axes).Q
        left, _, right = np.linalg.svd(plane.T @ self._axes, full_matrices=False)
        self._axes = plane @ left @ right
        return np.asarray(self._axes / ((centred @ self._axes).std() or 1))
