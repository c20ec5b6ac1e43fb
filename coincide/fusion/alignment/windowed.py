"""A sensor whose part in a tuple is the window that ends at the tuple's time."""

import numpy as np
from msgspec.structs import replace

from coincide.config import SensorConfig
from coincide.fusion.alignment.counts import DropReason
from coincide.fusion.alignment.front_end import SampleLayout
from coincide.fusion.alignment.rates import MAX_STAMPS, measure
from coincide.fusion.alignment.stream import Report, SensorStream
from coincide.fusion.alignment.windows import WindowResampler, choose_grid_hz
from coincide.fusion.stored.timeline import StreamState
from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch, Stamps


class WindowedStream(SensorStream):
    def __init__(
        self, name: str, settings: SensorConfig, saved: StreamState, report: Report, *, stamps_only: bool
    ) -> None:
        super().__init__(name, settings, saved, report, stamps_only=stamps_only)
        self.grid: WindowResampler | None = None
        self._grid_hz = settings.grid_hz or (saved.grid_hz if saved.window_ns == self.window_ns else None)
        self._grid_count = 0

    def cut(self, times_ns: Stamps, passed_ns: int | None) -> SensorBatch | None:
        """The windows that end at those times. Samples that are too old for any of them are late."""
        count = self.count_until(times_ns.item(-1))
        if not (self.grid and self.grid.period_ns == self.meter.period_ns) and not self._lay_grid(count):
            return None
        assert self.grid
        oldest_ns = (times_ns.item(0) if passed_ns is None else passed_ns) - self.window_ns - self.grid.max_gap_ns
        unused = self.count_until(oldest_ns) if count and self.queue.t_ns.item(0) + self.offset_ns <= oldest_ns else 0
        self.counts.used += count - unused
        if passed_ns is None:
            self.counts.unmatched += unused
        elif unused:
            self.counts.dropped[DropReason.LATE] += unused
        batch = self.grid.cut(times_ns - self.offset_ns, *self._release(count))
        self._grid_count = self.grid.count
        if batch is None:
            return None
        self.counts.tuples += int(np.count_nonzero(batch.present))
        return batch._replace(t_ns=batch.t_ns + self.offset_ns) if self.offset_ns else batch

    def needed(self, t_ns: Stamps) -> range:
        """The next window reaches back over samples that have left the queue, and to one before its start."""
        waiting = super().needed(t_ns)
        last_gone_ns = t_ns.item(max(waiting.start - 1, 0))
        return range(max(int(t_ns.searchsorted(last_gone_ns - self.window_ns)) - 1, 0), waiting.stop)

    def state(self) -> StreamState:
        return replace(super().state(), grid_hz=self._grid_hz)

    def _lay_grid(self, count: int) -> bool:
        """Makes the grid, if the first `count` samples are enough to choose its rate."""
        if not count or not self.meter.period_ns:
            return False
        t_ns = self.queue.t_ns[:count]
        sample = self.queue.samples[0]
        window_s = self.window_ns / NS_PER_S
        if not self._grid_hz:
            needed_ns = t_ns[0] + self.window_ns // 2
            estimate = measure(t_ns[: min(max(2, int(t_ns.searchsorted(needed_ns))), 8 * MAX_STAMPS)])
            if t_ns[-1] < needed_ns or not estimate:
                return False
            rate_hz = self.settings.rate_hz or estimate.round_hz
            self._grid_hz = choose_grid_hz(window_s, rate_hz, sample.size)
        spec = InputSpec(sample.shape, max(1, round(window_s * self._grid_hz)), self._grid_hz)
        self.grid = WindowResampler(self.settings, spec, self.meter.period_ns, self._grid_count)
        return True

    def _forget_signal(self) -> None:
        self.grid = None

    def _reshape(self, old: SampleLayout) -> None:
        super()._reshape(old)
        self._grid_hz = self.settings.grid_hz
