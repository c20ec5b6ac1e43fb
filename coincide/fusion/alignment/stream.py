"""One sensor's way from blocks to its part in tuples: front end, clock, queue, and filter."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from coincide.config import SensorConfig
from coincide.fusion.alignment import stamping
from coincide.fusion.alignment.arrivals import Arrivals
from coincide.fusion.alignment.clock import ClockTracker
from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.alignment.durations import span
from coincide.fusion.alignment.filters import RateFollowingFilter
from coincide.fusion.alignment.front_end import FrontEnd, SampleLayout, describe
from coincide.fusion.alignment.matching import Partners
from coincide.fusion.alignment.queue import LONG_AGO_NS, SampleQueue
from coincide.fusion.alignment.rates import RateMeter
from coincide.fusion.events import EventKind
from coincide.fusion.stored.timeline import StreamState
from coincide.fusion.values import NS_PER_S, Array, Block, InputSpec, Reception, SensorBatch, Stamps, to_ns

MASKING_REPORTED_NS = 3600 * NS_PER_S
"""Masking is reported again once sound samples have come for this long."""

Report = Callable[[EventKind, "SensorStream", str, float | None], None]


class SensorStream:
    """Samples wait under the sensor's own stamps. Times that go in and out of here have its offset applied."""

    hold = False

    def __init__(
        self, name: str, settings: SensorConfig, saved: StreamState, report: Report, *, stamps_only: bool
    ) -> None:
        self.name = name
        self.settings = settings
        self.reception = Reception()
        self.counts = SampleCounts()
        self.window_ns = to_ns(settings.window_s or 0)
        self.automatic = settings.offset_s == "auto"
        self.offset_ns: int = saved.offset_ns if settings.offset_s == "auto" else to_ns(settings.offset_s)
        self.meter = RateMeter(NS_PER_S / settings.rate_hz if settings.rate_hz else saved.period_ns)
        self.queue = SampleQueue(self.counts)
        self.clock = ClockTracker(self.queue, self.meter, self.counts, self._report_step, irregular=self.hold)
        self.arrivals = Arrivals()
        layout = (saved.shape, saved.kind) if saved.shape is not None else None
        self.front_end = FrontEnd(settings, self.reception, self.counts, layout)
        self.tap: Callable[[Stamps, Array], None] | None = None
        """Shown every sample as it leaves the queue."""
        self.on_step: Callable[[SensorStream, int], None] | None = None
        """Told the size of each step of its stamps."""

        self.newest_ns = LONG_AGO_NS
        """The latest stamp that is believed."""
        self.heard_ns: int | None = None
        """When a sound sample last arrived, on the driver's clock."""
        self.message_ns = 0
        """The time that the latest message spanned."""
        self.lateness_ns = 0
        """How far behind the lead its samples have lately been when they arrived."""
        self.stale = self.reported_stale = False

        self._report = report
        self._stamps_only = stamps_only
        self._by_arrival = settings.time_source == "arrival"
        self._masked = 0
        self._masked_ns = LONG_AGO_NS
        self._stages = stamping.stages(settings)
        self._filtered = bool(settings.band_hz or settings.notch_hz) and not self.window_ns
        self._filter: RateFollowingFilter | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether the last value is known not to stand: the source says so, or a newer one's stamp is in doubt."""
        return self.reception.lapsed or bool(self.clock.held_samples)

    @property
    def delay_ns(self) -> int:
        """The driver's clock minus the time of the promptest recent samples, as they arrived."""
        return -self.clock.skew_ns - self.offset_ns

    def push(self, block: Block, now_ns: int, passed_ns: int | None, rig_ns: int | None) -> int | None:
        """Takes a block in, and returns the time of its first sound sample if that is in order.

        `passed_ns` is the time of the latest tuple, and `rig_ns` what the clock compares a jump with.
        """
        t_ns, data, messages = block
        front_end = self.front_end
        count = len(t_ns)
        layout = front_end.layout
        if not count or not (self._stamps_only or front_end.accepts(block, now_ns)):
            return None
        if layout is not front_end.layout and layout:
            self._reshape(layout)
        self.counts.received += count
        for stage in self._stages:
            t_ns = stage(t_ns)
        if self._by_arrival and count > 1:
            t_ns, data = self._newest_of_equals(t_ns, data)
        self.meter.add(t_ns)
        if self._stamps_only:
            data = _no_values(len(t_ns))
        else:
            t_ns, data = front_end.prepare(t_ns, data)
            if not len(t_ns):
                return None
        offset_ns = self.offset_ns
        before_ns = self.newest_ns
        self.clock.admit(t_ns, data, messages, now_ns, None if rig_ns is None else rig_ns - offset_ns)
        if self.counts.masked != self._masked:
            self._report_masking(now_ns)
        self.heard_ns = now_ns
        first_ns = t_ns.item(0) + offset_ns
        self._note_arrival(now_ns, passed_ns)
        if not before_ns < first_ns <= self.newest_ns:
            return None
        self.message_ns = (self.newest_ns - first_ns) // messages
        return first_ns

    def first_after(self, time_ns: int) -> int | None:
        index = self.count_until(time_ns)
        return self.queue.t_ns.item(index) + self.offset_ns if index < len(self.queue) else None

    def latest_until(self, time_ns: int) -> int:
        """The time of the latest sample at or before that one, whether it is waiting or has left."""
        count = self.count_until(time_ns)
        own_ns = self.queue.t_ns.item(count - 1) if count else self.queue.gone_ns[1]
        return own_ns if own_ns == LONG_AGO_NS else own_ns + self.offset_ns

    def take(self, count: int) -> SensorBatch:
        """The first samples, one for each tuple."""
        t_ns, samples = self._release(count)
        self.counts.used += count
        self.counts.tuples += count
        t_ns = t_ns + self.offset_ns if self.offset_ns else t_ns
        return SensorBatch(spec_of(samples.shape[1:]), samples, each(count), t_ns)

    def pick(self, partners: Partners, passed_ns: int | None, last_ns: int, tolerance_ns: int) -> SensorBatch | None:
        """The samples at those indices, for the tuples after `passed_ns` up to `last_ns`. Earlier samples go too."""
        late_ns = LONG_AGO_NS if passed_ns is None else passed_ns - tolerance_ns - 1
        if isinstance(partners, list):
            first = partners[0]
            if first >= 0 and partners == list(range(first, first + len(partners))):
                self._pass_over(first, late_ns)
                return self.take(len(partners))
            partners = np.array(partners)
        present = partners >= 0
        chosen = partners[present]
        if not len(chosen):
            self._pass_over(self.count_until(last_ns - tolerance_ns - 1), late_ns)
            return None
        first = chosen.item(0)
        self._pass_over(first, late_ns)
        count = max(chosen.item(-1) + 1 - first, self.count_until(last_ns - tolerance_ns - 1))
        t_ns, samples = self._release(count)
        self.counts.unmatched += count - len(chosen)
        self.counts.used += len(chosen)
        self.counts.tuples += len(chosen)
        ends = np.where(present, present.cumsum() - 1, -1)
        t_ns = t_ns.take(partners - first, mode="clip")
        return SensorBatch(spec_of(samples.shape[1:]), samples[chosen - first], ends, t_ns + self.offset_ns)

    def skip(self, until_ns: int) -> None:
        """Lets go of the samples up to a time that tuples have already passed."""
        self._pass_over(self.count_until(until_ns), until_ns)

    def cut(self, times_ns: Stamps, passed_ns: int | None) -> SensorBatch | None:
        """For a sensor that is not matched, but read at the tuples' times. `passed_ns` is that of the tuple before."""
        raise NotImplementedError

    def count_until(self, time_ns: int) -> int:
        return int(self.queue.t_ns.searchsorted(max(time_ns - self.offset_ns, LONG_AGO_NS), "right"))

    def needed(self, t_ns: Stamps) -> range:
        """Of the latest stamps that were pushed, which rise, the indices of those that bear on a coming tuple."""
        if self._stages:  # The queue has other stamps than were pushed, so only their number can be compared.
            return range(max(len(t_ns) - len(self.queue) - self.clock.held_samples, 0), len(t_ns))
        last_sound_ns = self.clock.held_at_ns if self.clock.held_samples else self.clock.newest_ns
        if last_sound_ns is None:
            return range(0)
        return range(*t_ns.searchsorted([self.queue.gone_ns[1], last_sound_ns], "right").tolist())

    def shift(self, offset_ns: int) -> None:
        self.arrivals.shift(offset_ns - self.offset_ns)
        self.newest_ns = self.arrivals.newest_ns
        self.offset_ns = offset_ns

    def restart(self, now_ns: int) -> None:
        """Begins anew, from the samples that the clock holds."""
        self.clear()
        self.arrivals.clear()
        self.newest_ns = LONG_AGO_NS
        self.clock.restart(now_ns)
        self._note_arrival(now_ns, None)

    def start_afresh(self, now_ns: int) -> None:
        """For another recording: nothing of the stamps or values so far carries over."""
        self._stages = stamping.stages(self.settings)
        self.front_end.forget_values()
        self.meter.skip()
        self.restart(now_ns)

    def clear(self) -> None:
        self.counts.unmatched += self.queue.forget()
        self._forget_signal()

    def shed(self, max_bytes: int) -> None:
        """Drops the oldest samples beyond that size."""
        if self.clock.held_bytes > max_bytes:
            self.clock.discard(DropReason.OVERFLOW)
        if self.queue.nbytes > max_bytes:
            count = len(self.queue) - len(self.queue) * max_bytes // self.queue.nbytes
            self.queue.pop(count)
            self.counts.dropped[DropReason.OVERFLOW] += count

    def state(self) -> StreamState:
        shape, kind = self.front_end.layout or (None, "")
        period_ns = self.meter.period_ns if self.meter.settled else None
        return StreamState(shape, kind, period_ns, window_ns=self.window_ns, offset_ns=self.offset_ns)

    def _newest_of_equals(self, t_ns: Stamps, data: Array) -> tuple[Stamps, Array]:
        """Of samples that could only be given the same time, the last is the current one."""
        last = np.append(t_ns[1:] != t_ns[:-1], True)
        self.counts.dropped[DropReason.REPEATED] += len(t_ns) - int(last.sum())
        return (t_ns, data) if last.all() else (t_ns[last], data[last])

    def _note_arrival(self, now_ns: int, passed_ns: int | None) -> None:
        newest_ns = self.clock.newest_ns
        if newest_ns is not None and newest_ns + self.offset_ns > self.newest_ns:
            self.newest_ns = newest_ns + self.offset_ns
            self.arrivals.add(self.newest_ns, now_ns, passed_ns)

    def _pass_over(self, count: int, late_ns: int) -> None:
        """Lets go of the first samples. Those up to that time were late, and the others were not needed."""
        if count:
            late = min(count, self.count_until(late_ns))
            self._release(count)
            self.counts.dropped[DropReason.LATE] += late
            self.counts.unmatched += count - late

    def _release(self, count: int) -> tuple[Stamps, Array]:
        t_ns, samples = self.queue.pop(count)
        if self._filtered and count and self.meter.period_ns:
            self._filter = self._filter or RateFollowingFilter(self.settings, NS_PER_S / self.meter.period_ns)
            samples = self._filter(t_ns, samples)
        if self.tap and count:
            self.tap(t_ns, samples)
        return t_ns, samples

    def _forget_signal(self) -> None:
        self._filter = None

    def _reshape(self, old: SampleLayout) -> None:
        self.clock.discard(DropReason.RESHAPED)
        self.counts.dropped[DropReason.RESHAPED] += len(self.queue)
        self.queue.pop(len(self.queue))
        self._forget_signal()
        change = f"from {describe(old)} to {describe(self.front_end.layout or old)}"
        self._report(EventKind.SHAPE, self, f"The shape of {self.name} changed {change}.", None)

    def _report_step(self, step_ns: int) -> None:
        if self.on_step:
            self.on_step(self, step_ns)
        step = f"The stamps of {self.name} stepped {'back' if step_ns < 0 else 'on'} by {span(step_ns)}"
        message = f"{step}. The diagnosis names it for as long as its clock may be that far off."
        self._report(EventKind.CLOCK_STEP, self, message, step_ns / NS_PER_S)

    def _report_masking(self, now_ns: int) -> None:
        heard_before_ns = now_ns if self.heard_ns is None else self.heard_ns
        if heard_before_ns > self._masked_ns + MASKING_REPORTED_NS:
            message = f"Some values of {self.name} are NaN, infinite or absurd. Their channels hold the last sound one."
            self._report(EventKind.MASKED, self, message, None)
        self._masked = self.counts.masked
        self._masked_ns = now_ns


spec_of = lru_cache(maxsize=256)(InputSpec)


@lru_cache(maxsize=64)
def _no_values(count: int) -> Array:
    return np.empty((count, 0), np.float32)


@lru_cache(maxsize=64)
def each(count: int) -> NDArray[np.intp]:
    """The `ends` of a sensor that has a sample of its own in each of that many tuples."""
    ends = np.arange(count)
    ends.flags.writeable = False
    return ends
