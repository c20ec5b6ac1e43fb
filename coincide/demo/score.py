"""How much of the truth can be read from the published embedding. The daemon never sees this."""

from collections import deque
from typing import NamedTuple

import numpy as np

from coincide.fusion.values import Array, Stamps, to_ns
from coincide.simulation.simulation import Simulation

SCORED_S = 24
_RIDGE = 0.03  # a young model's weak directions change from one version to the next


class Score(NamedTuple):
    error_degrees: float
    """The median error of the shared figure's angle. Guessing gives 90."""
    shared: float
    """The share of that figure's motion that the embedding explains (R²)."""
    private: float
    """The same for the cameras' own figures, which it should ignore."""


class DemoScore:
    """Fits a linear map from the embedding to the truth on the older half of the latest rows, and tests the newer."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._latest: deque[tuple[Stamps, Array]] = deque()

    def add(self, t_ns: Stamps, z: Array) -> None:
        self._latest.append((t_ns, z))
        while t_ns[-1] - self._latest[0][0][-1] > to_ns(SCORED_S):
            self._latest.popleft()

    def score(self) -> Score | None:
        """None until the rows cover a few turns."""
        if not self._latest or self._latest[-1][0][-1] - self._latest[0][0][0] < to_ns(SCORED_S / 3):
            return None
        t_ns, z = map(np.concatenate, zip(*self._latest, strict=True))
        truth, guess = _tested(z, self._simulation.common(t_ns))
        errors = np.angle((guess @ (1, 1j)) / (truth @ (1, 1j)), deg=True)
        private = _explained(*_tested(z, self._simulation.private(t_ns)))
        return Score(float(np.median(np.abs(errors))), _explained(truth, guess), private)


def _tested(z: Array, truth: Array) -> tuple[Array, Array]:
    """The newer half of the truth, and the guess at it."""
    half = len(z) // 2
    centred = (z - z[:half].mean(0)) / (z[:half].std() or 1)
    old, new = np.split(np.column_stack([centred, np.ones(len(z))]), [half])
    weights = np.linalg.solve(old.T @ old + _RIDGE * half * np.eye(old.shape[1]), old.T @ truth[:half])
    return truth[half:], new @ weights


def _explained(truth: Array, guess: Array) -> float:
    """A guess that is worse than the mean explains nothing."""
    return max(0.0, float(1 - np.square(truth - guess).mean() / truth.var(0).mean()))
