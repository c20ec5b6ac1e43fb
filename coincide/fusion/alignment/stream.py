"""One sensor's way from blocks to tracks: front end, clock, queue, and then a filter or a grid."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from coincide.config import SensorConfig
from coincide.fusion.alignment import stamping
from coincide.fusion.alignment.clock import ClockTracker
from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.alignment.queue import LONG_AGO_NS, SampleQueue
from coincide.fusion.alignment.rates import MOST_STAMPS, RateMeter, measure
from coincide.fusion.alignment.state import StreamState
from coincide.fusion.alignment.windows import WindowResampler, choose_grid_hz
from coincide.fusion.preprocess.filters import Filter
from coincide.fusion.preprocess.front_end import FrontEnd
from coincide.fusion.values import NS_PER_S, Array, Block, InputSpec, Reception, SensorBatch, Stamps, to_ns

MOST_ARRIVALS = 65_536


class SensorStream:
    """Samples wait under the sensor's own stamps. Times that go in and out of here have its offset applied."""

    def __init__(self, name: str, settings: SensorConfig, saved: StreamState, *, stamps_only: bool) -> None:
        self.name, self.settings = name, settings
        self.reception, self.counts = Reception(), SampleCounts()
        self.window_ns = to_ns(settings.window_s or 0)
        self.automatic = settings.offset_s == "auto"
        self.offset_ns: int = saved.offset_ns if settings.offset_s == "auto" else to_ns(settings.offset_s)
        self.meter = RateMeter(NS_PER_S / settings.rate_hz if settings.rate_hz else saved.period_ns)
        self.queue = SampleQueue(self.counts)
        self.clock = ClockTracker(self.queue, self.meter, self.counts)
        layout = (saved.shape, saved.kind) if saved.shape is not None else None
        self.front_end = FrontEnd(settings, self.reception, self.counts, layout)
        self.grid: WindowResampler | None = None
        self.tap: Callable[[Stamps, Array], None] | None = None
        """Shown every sample as it leaves the queue."""

        self.newest_ns = LONG_AGO_NS
        """The latest stamp that is believed."""
        self.heard_ns: int | None = None
        """When a sound sample last arrived, on the driver's clock."""
        self.message_ns = 0
        """The time that the latest message spanned."""
        self.lateness_ns = 0
        """How far behind the lead its samples have lately been when they arrived."""
        self.stale = self.reported_stale = False

        self._stamps_only = stamps_only
        self._stages = stamping.stages(settings)
        self._filtered = bool(settings.band_hz or settings.notch_hz) and not self.window_ns
        self._filter: Filter | None = None
        self._grid_hz = settings.grid_hz or (saved.grid_hz if saved.window_ns == self.window_ns else None)
        self._grid_count = 0
        self._arrivals: deque[tuple[int, int]] = deque(maxlen=MOST_ARRIVALS)  # (newest stamp, driver's time)

    @property
    def delay_ns(self) -> int:
        """The driver's clock minus the time of the promptest recent samples, as they arrived."""
        return -self.clock.skew_ns - self.offset_ns

    def push(self, block: Block, now_ns: int, rig_ns: int | None) -> int | None:
        """Takes a block in, and returns the time of its first sound sample. `rig_ns` is that of the latest tuple."""
        t_ns, layout = block.t_ns, self.front_end.layout
        if not len(t_ns) or not (self._stamps_only or self.front_end.accepts(block, now_ns)):
            return None
        if layout and layout is not self.front_end.layout:
            self._reshape()
        self.counts.received += len(t_ns)
        for stage in self._stages:
            t_ns = stage(t_ns)
        self.meter.add(t_ns)
        if self._stamps_only:
            data: Array = np.empty((len(t_ns), 0), np.float32)
        else:
            t_ns, data = self.front_end.prepare(t_ns, block.data)
            if not len(t_ns):
                return None
        self.clock.admit(t_ns, data, block.messages, now_ns, None if rig_ns is None else rig_ns - self.offset_ns)
        self.heard_ns, first_ns = now_ns, t_ns.item(0) + self.offset_ns
        before_ns = self.newest_ns
        self._note_arrival(now_ns)
        if not before_ns < first_ns <= self.newest_ns:
            return None
        self.message_ns = (self.newest_ns - first_ns) // block.messages
        return first_ns

    def arrival_ns(self, time_ns: int) -> int:
        """When the sensor reached that time, on the driver's clock."""
        index = bisect_left(self._arrivals, time_ns - self.offset_ns, key=itemgetter(0))
        return self._arrivals[min(index, len(self._arrivals) - 1)][1]

    def reached_ns(self, by_ns: int) -> int:
        """The time that the sensor had reached when the driver's clock showed `by_ns`."""
        index = bisect_right(self._arrivals, by_ns, key=itemgetter(1))
        return self._arrivals[index - 1][0] + self.offset_ns if index else LONG_AGO_NS

    def first_after(self, time_ns: int) -> int | None:
        index = self.count_until(time_ns)
        return self.queue.stamps.rows.item(index) + self.offset_ns if index < len(self.queue) else None

    def take(self, count: int) -> SensorBatch:
        """The first samples, one for each tuple."""
        t_ns, samples = self._release(count)
        self.counts.used += count
        self.counts.tuples += count
        return SensorBatch(
            _spec(samples.shape[1:]), samples, _each(count), t_ns + self.offset_ns if self.offset_ns else t_ns
        )

    def pick(self, partners: NDArray[np.intp], spent_ns: int, late_ns: int) -> SensorBatch | None:
        """The samples at those indices. All before them or before `spent_ns` go too: as late, if before `late_ns`."""
        present = partners >= 0
        chosen = partners[present]
        bounds_ns = (max(late_ns - self.offset_ns, LONG_AGO_NS), spent_ns - self.offset_ns)
        late, spent = self.queue.stamps.rows.searchsorted(bounds_ns).tolist()
        count = max(spent, chosen.item(-1) + 1 if len(chosen) else 0)
        t_ns, samples = self._release(count)
        late = min(late, count, *chosen[:1].tolist())
        self.counts.dropped[DropReason.LATE] += late
        self.counts.unmatched += count - late - len(chosen)
        if not len(chosen):
            return None
        self.counts.used += len(chosen)
        self.counts.tuples += len(chosen)
        ends = np.where(present, present.cumsum() - 1, -1)
        return SensorBatch(_spec(samples.shape[1:]), samples[chosen], ends, t_ns[partners] + self.offset_ns)

    def skip(self, until_ns: int) -> None:
        """Lets go of the samples up to a time that tuples have already passed."""
        count = self.count_until(until_ns)
        self._release(count)
        self.counts.dropped[DropReason.LATE] += count

    def cut(self, times_ns: Stamps) -> SensorBatch | None:
        """The windows that end at those times."""
        count = self.count_until(times_ns.item(-1))
        if not (self.grid and self.grid.period_ns == self.meter.period_ns) and not self._lay_grid(count):
            return None
        assert self.grid
        self.counts.used += count
        batch = self.grid.cut(times_ns - self.offset_ns, *self._release(count))
        self._grid_count = self.grid.count
        if batch is None:
            return None
        self.counts.tuples += int(np.count_nonzero(batch.present))
        return batch._replace(t_ns=batch.t_ns + self.offset_ns) if self.offset_ns else batch

    def count_until(self, time_ns: int) -> int:
        return int(self.queue.stamps.rows.searchsorted(max(time_ns - self.offset_ns, LONG_AGO_NS), "right"))

    def shift(self, offset_ns: int) -> None:
        if self.newest_ns != LONG_AGO_NS:
            self.newest_ns += offset_ns - self.offset_ns
        self.offset_ns = offset_ns

    def restart(self, now_ns: int) -> None:
        """Begins anew, from the samples that the clock holds."""
        self.clear()
        self._arrivals.clear()
        self.clock.restart(now_ns)
        self._note_arrival(now_ns)

    def clear(self) -> None:
        self.counts.unmatched += self.queue.forget()
        self.grid = self._filter = None

    def shed(self, most_bytes: int) -> None:
        """Drops the oldest samples beyond that size."""
        if self.clock.held_bytes > most_bytes:
            self.clock.discard(DropReason.OVERFLOW)
        if self.queue.nbytes > most_bytes:
            count = len(self.queue) - len(self.queue) * most_bytes // self.queue.nbytes
            self.queue.pop(count)
            self.counts.dropped[DropReason.OVERFLOW] += count

    def state(self) -> StreamState:
        shape, kind = self.front_end.layout or (None, "")
        period_ns = self.meter.period_ns if self.meter.settled else None
        return StreamState(shape, kind, period_ns, self.window_ns, self._grid_hz, self.offset_ns)

    def _note_arrival(self, now_ns: int) -> None:
        newest_ns = self.clock.newest_ns
        if newest_ns is not None:
            self.newest_ns = newest_ns + self.offset_ns
            self._arrivals.append((newest_ns, now_ns))

    def _release(self, count: int) -> tuple[Stamps, Array]:
        t_ns, samples = self.queue.pop(count)
        if count:
            while len(self._arrivals) > 1 and self._arrivals[0][0] < self.queue.gone_ns[1]:
                self._arrivals.popleft()
            if self._filtered and self.meter.period_ns:
                rate_hz = NS_PER_S / self.meter.period_ns
                if self._filter is None or self._filter.rate_hz != rate_hz:
                    self._filter = Filter(self.settings, rate_hz)
                samples = self._filter(samples)
            if self.tap:
                self.tap(t_ns, samples)
        return t_ns, samples

    def _lay_grid(self, count: int) -> bool:
        """Makes the grid, if the first `count` samples are enough to choose its rate."""
        if not count or not self.meter.period_ns:
            return False
        t_ns, sample = self.queue.stamps.rows[:count], self.queue.samples.rows[0]
        window_s = self.window_ns / NS_PER_S
        if not self._grid_hz:
            needed_ns = t_ns[0] + self.window_ns // 2
            estimate = measure(t_ns[: min(max(2, int(t_ns.searchsorted(needed_ns))), 8 * MOST_STAMPS)])
            if t_ns[-1] < needed_ns or not estimate:
                return False
            rate_hz = self.settings.rate_hz or estimate.round_hz
            self._grid_hz = choose_grid_hz(window_s, rate_hz, sample.size)
        spec = InputSpec(sample.shape, max(1, round(window_s * self._grid_hz)), self._grid_hz)
        self.grid = WindowResampler(self.settings, spec, self.meter.period_ns, self._grid_count)
        return True

    def _reshape(self) -> None:
        self.clock.discard(DropReason.RESHAPED)
        self.counts.dropped[DropReason.RESHAPED] += len(self.queue)
        self.queue.pop(len(self.queue))
        self.grid = self._filter = None
        self._grid_hz = self.settings.grid_hz


_spec = lru_cache(maxsize=256)(InputSpec)


@lru_cache(maxsize=16)
def _each(count: int) -> NDArray[np.intp]:
    ends = np.arange(count)
    ends.flags.writeable = False
    return ends
