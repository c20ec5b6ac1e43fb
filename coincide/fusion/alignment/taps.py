"""Collects a stretch of a sensor's signal for the search of its offset, thinned to a megabyte at most."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coincide.fusion.values import Array, Stamps

STEPS_PER_STRETCH = 1024
POINTS_PER_STEP = 2
MAX_CHANNELS = 64
MOST_RAW_BYTES = 1 << 18
_BLOCK_OVERHEAD_BYTES = 1024


class Trace(NamedTuple):
    """A stretch of one sensor's signal, with few channels."""

    t_ns: Stamps
    values: Array


class Tap:
    """Taking samples only lists them, as tuples are waiting. It calls `on_backlog` when they should be thinned."""

    def __init__(self, step_ns: int, period_ns: int, on_backlog: Callable[[], None]) -> None:
        self.full = False
        self._stretch_ns, self._bin_ns = STEPS_PER_STRETCH * step_ns, max(1, step_ns // POINTS_PER_STEP)
        self._fast = 8 * period_ns < self._bin_ns
        self._on_backlog = on_backlog
        self._raw: list[tuple[Stamps, Array]] = []
        self._raw_bytes = 0
        self._thinned: list[Trace] = []
        self._end_ns: int | None = None

    def __call__(self, t_ns: Stamps, samples: Array) -> None:
        if self.full:
            return
        if self._end_ns is None:
            self._end_ns = t_ns.item(0) + self._stretch_ns
        if t_ns.item(-1) > self._end_ns:
            count = t_ns.searchsorted(self._end_ns) + 1
            t_ns, samples, self.full = t_ns[:count], samples[:count], True
        self._raw.append((t_ns, samples))
        self._raw_bytes += samples.nbytes + _BLOCK_OVERHEAD_BYTES
        if self.full or self._raw_bytes > MOST_RAW_BYTES:
            self._on_backlog()

    def thin(self) -> None:
        raw, self._raw, self._raw_bytes = self._raw, [], 0
        if not raw:
            return
        t_ns, samples = map(np.concatenate, zip(*raw, strict=True))
        values: Array = samples.reshape(len(samples), -1).astype(np.float32, copy=False)
        if values.shape[1] > MAX_CHANNELS:
            values = np.add.reduceat(values, np.arange(MAX_CHANNELS) * values.shape[1] // MAX_CHANNELS, axis=1)
        elif self._fast and 2 * values.shape[1] <= MAX_CHANNELS:  # sound averages to nothing, but its loudness does not
            values = np.hstack([values, np.abs(np.diff(values, axis=0, prepend=values[:1]))])
        bins = t_ns // self._bin_ns
        starts = np.flatnonzero(np.append(True, bins[1:] != bins[:-1]))
        if len(starts) < len(t_ns):
            sizes = np.diff(starts, append=len(t_ns))
            t_ns = t_ns[starts] + (t_ns[starts + sizes - 1] - t_ns[starts]) // 2
            values = np.add.reduceat(values, starts) / sizes[:, None].astype(np.float32)
        self._thinned.append(Trace(t_ns, values))

    def trace(self) -> Trace | None:
        self.thin()
        if sum(len(part.t_ns) for part in self._thinned) < 2:
            return None
        return Trace(*map(np.concatenate, zip(*self._thinned, strict=True)))
