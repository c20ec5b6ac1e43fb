"""Collects a stretch of a sensor's signal for the search of its offset, thinned to a megabyte at most."""

from collections.abc import Callable

import numpy as np

from coincide.fusion.sync.traces import Trace, Tracer, joined
from coincide.fusion.values import Array, Stamps

STEPS_PER_STRETCH = 1024
POINTS_PER_STEP = 2
MOST_RAW_BYTES = 1 << 18
_BLOCK_OVERHEAD_BYTES = 1024


class Tap:
    """Taking samples only lists them, as tuples are waiting. It calls `on_backlog` when they should be thinned."""

    def __init__(self, step_ns: int, tracer: Tracer, on_backlog: Callable[[], None]) -> None:
        self.full = False
        self._stretch_ns, self._bin_ns = STEPS_PER_STRETCH * step_ns, max(1, step_ns // POINTS_PER_STEP)
        self._tracer, self._on_backlog = tracer, on_backlog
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
        if raw:
            self._thinned.append(self._tracer(*map(np.concatenate, zip(*raw, strict=True))).thinned(self._bin_ns))

    def trace(self) -> Trace | None:
        self.thin()
        return joined(self._thinned) if self._thinned else None
