"""The last minutes of tuples, so that an operator can mark a moment that has just gone by."""

from collections import deque

import numpy as np

from coincide.errors import UserError
from coincide.fusion import runs
from coincide.fusion.alignment.durations import span
from coincide.fusion.rig.change import RigChange
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Tuples

_MAX_RUNS = 2400  # That is twenty minutes, at the usual two runs a second.
_MOMENTS_PER_LAG = 4


class Recent:
    """Keeps a few tuples of each least lag."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._moments: deque[Tuples] = deque()

    def add(self, tuples: Tuples, time_scale: TimeScale) -> None:
        """Keeps evenly spaced tuples, which end with the last of those that have the most sensors."""
        sensors_present = runs.presence(tuples, list(tuples.sensors)).sum(0)
        last = len(tuples.t_ns) - 1 - sensors_present[::-1].argmax()
        stride = max(1, time_scale.least_ns // _MOMENTS_PER_LAG // max(1, tuples.period_ns))
        self._moments.append(runs.select(tuples, np.arange(last % stride, last + 1, stride)))
        while len(self._moments) > min(_MAX_RUNS, 1 + self._limit_bytes // runs.size_bytes(self._moments[-1])):
            self._moments.popleft()

    def remap(self, change: RigChange) -> None:
        self._moments = deque(map(change.tuples, self._moments))

    def latest(self, count: int) -> list[Tuples]:
        return list(self._moments)[-count:]

    def at(self, t_ns: int | None, time_scale: TimeScale | None, history: list[Tuples]) -> Tuples:
        """The tuple nearest that time, from here or from the replay buffer; or the latest."""
        if not self._moments or time_scale is None:
            raise UserError("No tuple has been formed yet, so there is no moment to mark. Wait for the sensors.")
        if t_ns is None:
            return runs.select(self._moments[-1], slice(-1, None))
        candidates = [*reversed(self._moments), *reversed(history)]
        nearest = min(candidates, key=lambda run: np.abs(run.t_ns - t_ns).min())
        row = int(np.abs(nearest.t_ns - t_ns).argmin())
        if abs(int(nearest.t_ns[row]) - t_ns) > time_scale.least_ns // 2:
            latest_ns = int(self._moments[-1].t_ns[-1])
            when = f"{span(t_ns - latest_ns)} {'after' if t_ns > latest_ns else 'before'} the latest"
            kept = span(latest_ns - int(self._moments[0].t_ns[0]))
            raise UserError(f"No tuple is kept near that moment, which is {when}. Choose one of the last {kept}.")
        return runs.select(nearest, slice(row, row + 1))
