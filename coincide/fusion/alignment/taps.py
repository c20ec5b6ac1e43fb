"""Collects a stretch of a sensor's signal for the search of its offset, thinned to a megabyte at most."""

from collections.abc import Callable

import numpy as np

from coincide.fusion.sync.traces import Trace, Tracer, joined
from coincide.fusion.values import Array, Stamps

STEPS_PER_STRETCH = 1024
POINTS_PER_STEP = 2
THINNING_BYTES = 1 << 19
MAX_RAW_BYTES = 1 << 22
"""A stretch ends early if so much waits to be thinned."""
_BLOCK_OVERHEAD_BYTES = 512

Raw = list[tuple[Stamps, Array]]


class Tap:
    """Taking samples only lists them, as tuples are waiting. It calls `on_backlog` when they should be thinned."""

    def __init__(self, step_ns: int, tracer: Tracer, on_backlog: Callable[[], None]) -> None:
        self.full = False
        self._stretch_ns = STEPS_PER_STRETCH * step_ns
        self._bin_ns = max(1, step_ns // POINTS_PER_STEP)
        self._tracer = tracer
        self._on_backlog = on_backlog
        self._raw: Raw = []
        self._raw_bytes = 0
        self._thinned: list[Trace] = []
        self._end_ns: int | None = None

    def __call__(self, t_ns: Stamps, samples: Array) -> None:
        self.full |= self._raw_bytes > MAX_RAW_BYTES
        if self.full:
            return
        if self._end_ns is None:
            self._end_ns = t_ns.item(0) + self._stretch_ns
        if t_ns.item(-1) > self._end_ns:
            count = t_ns.searchsorted(self._end_ns) + 1
            t_ns = t_ns[:count]
            samples = samples[:count]
            self.full = True
        self._raw.append((t_ns, samples))
        self._raw_bytes += samples.nbytes + _BLOCK_OVERHEAD_BYTES
        if self.full or self._raw_bytes > THINNING_BYTES:
            self._on_backlog()

    def take_raw(self) -> Raw:
        raw = self._raw
        self._raw = []
        self._raw_bytes = 0
        return raw

    def thin(self, raw: Raw) -> None:
        """This and `trace` may run on another thread. A channel that has not been read yet counts as constant."""
        if raw:
            t_ns, samples = map(np.concatenate, zip(*raw, strict=True))
            samples = np.nan_to_num(samples, copy=False)
            self._thinned.append(self._tracer(t_ns, samples).thinned(self._bin_ns))

    def trace(self) -> Trace | None:
        return joined(self._thinned) if self._thinned else None
