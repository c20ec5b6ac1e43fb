"""All that the page draws, as one tree for JSON."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from coincide.daemon.page.history import LATEST_ROWS, PageHistory
from coincide.daemon.page.trend import Trend
from coincide.fusion.values import NS_PER_S, Array, Tree

_SPEED_FLOOR = 0.3  # of the mean squared step, so that a direction that hardly moves is not taken for a slow one


class Snapshots:
    """Successive snapshots show the embedding from nearly the same side, so the picture neither spins nor flips."""

    def __init__(self, history: PageHistory) -> None:
        self._history = history
        self._space: str | None = None
        self._axes: Array = np.empty((0, 2))

    def take(self, status: Tree) -> Tree:
        history = self._history
        return {
            "status": status,
            "origin_s": history.origin_ns / NS_PER_S,
            "rows": self._rows() if history.latest else None,
            "lately": _trend(history.lately, history.names),
            "whole": _trend(history.whole, history.names),
        }

    def _rows(self) -> Tree:
        runs = self._history.latest
        t_ns = np.concatenate([rows.t_ns for rows in runs])[-LATEST_ROWS:]
        z = np.concatenate([rows.z for rows in runs])[-LATEST_ROWS:]
        own = {name: np.concatenate([rows.sensors[name] for rows in runs])[-LATEST_ROWS:] for name in runs[-1].sensors}
        sound = np.nan_to_num(z.astype(np.float64), posinf=0, neginf=0)
        centre = sound.mean(0)
        self._turn_to(sound - centre, runs[-1].space)
        scaled_axes = self._axes / (((sound - centre) @ self._axes).std() or 1)
        return {
            "t_s": rounded((t_ns - self._history.origin_ns) / NS_PER_S, 6),
            "z": rounded(((z - centre) @ scaled_axes).T),
            "sensors": [[name, rounded(((each - centre) @ scaled_axes).T)] for name, each in own.items()],
        }

    def _turn_to(self, centred: Array, space: str) -> None:
        """Follows the plane in which the rows move widely and slowly, with no turn within that plane.

        Towers spread an angle over its harmonics, all about as wide. The slowest pair is the angle itself: a ring.
        """
        steps = np.diff(centred, axis=0)
        spread, haste = centred.T @ centred, steps.T @ steps
        haste += (_SPEED_FLOOR * haste.trace() / len(haste) + 1e-12) * np.eye(len(haste))
        if space != self._space:
            slowest = eigh(spread, haste)[1][:, :-3:-1]
            self._space, self._axes = space, np.pad(slowest, ((0, 0), (0, 2 - slowest.shape[1])))
        pulled = np.linalg.solve(haste, spread @ self._axes)  # a step of subspace iteration
        plane = np.linalg.qr(pulled + (1e-6 * np.abs(pulled).max() or 1) * self._axes).Q
        left, _, right = np.linalg.svd(plane.T @ self._axes, full_matrices=False)
        self._axes = plane @ left @ right


def rounded(values: ArrayLike, decimals: int = 3) -> list[object]:
    """Short in JSON, where NaN becomes null."""
    return list(np.asarray(values, np.float64).round(decimals).tolist())


def _trend(trend: Trend, names: list[str]) -> Tree:
    columns = {name: rounded(trend.column(name), 4) for name in ("t_s", "agreement", "threshold", "auc", "alarm")}
    return columns | {"names": [[name, rounded(trend.column(f"like {name}"))] for name in names]}
