"""The last minutes of tuples, so that an operator can mark a moment that has just gone by."""

from collections import deque

import numpy as np

from coincide.errors import UserError
from coincide.fusion import runs
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Tuples

_MOST_RUNS = 2400  # ten minutes, at the usual four runs a second


class Recent:
    """Keeps the last tuple of each run that it is given."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._moments: deque[Tuples] = deque()

    def add(self, tuples: Tuples) -> None:
        fullest = runs.presence(tuples, list(tuples.sensors)).sum(0)[::-1].argmax()
        self._moments.append(runs.select(tuples, np.array([len(tuples.t_ns) - 1 - fullest])))
        while len(self._moments) > min(_MOST_RUNS, 1 + self._limit_bytes // runs.size_bytes(self._moments[-1])):
            self._moments.popleft()

    def latest(self, count: int) -> list[Tuples]:
        return list(self._moments)[-count:]

    def at(self, t_ns: int | None, time_scale: TimeScale | None, history: list[Tuples]) -> Tuples:
        """The tuple nearest that time, from here or from the replay buffer; or the latest."""
        if not self._moments or time_scale is None:
            raise UserError("No tuple has been formed yet, so there is no moment to mark. Wait for the sensors.")
        if t_ns is None:
            return self._moments[-1]
        candidates = [*reversed(self._moments), *reversed(history)]
        nearest = min(candidates, key=lambda run: np.abs(run.t_ns - t_ns).min())
        row = int(np.abs(nearest.t_ns - t_ns).argmin())
        if abs(int(nearest.t_ns[row]) - t_ns) > time_scale.least_ns // 2:
            span = f"{self._moments[0].t_ns[0]} to {self._moments[-1].t_ns[0]}"
            raise UserError(f"No tuple is kept near t_ns = {t_ns}. Choose a recent moment, from t_ns = {span}.")
        return runs.select(nearest, slice(row, row + 1))
