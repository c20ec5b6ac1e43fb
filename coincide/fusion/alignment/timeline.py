"""Blocks of samples and the time go in; coincident tuples, events and the next deadline come out."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from coincide.config import RigConfig
from coincide.config.rig import MAX_SENSORS
from coincide.fusion.alignment.aligner import MAX_HELD_HOPS, Aligner
from coincide.fusion.alignment.clock import JUMP_PERIODS, NEAR_NS
from coincide.fusion.alignment.counts import DropReason
from coincide.fusion.alignment.diagnosis import Diagnostics
from coincide.fusion.alignment.durations import span
from coincide.fusion.alignment.election import LeadElection
from coincide.fusion.alignment.held import HeldStream
from coincide.fusion.alignment.lead import LeadSelector
from coincide.fusion.alignment.offsets import LagScan, OffsetFinder, OffsetJob, OffsetResult
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.references import ReferenceStream
from coincide.fusion.alignment.status import SensorTiming, TimelineStatus
from coincide.fusion.alignment.steps import StepWatch
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.alignment.windowed import WindowedStream
from coincide.fusion.events import Event, EventKind
from coincide.fusion.stored.timeline import StreamState, TimelineState
from coincide.fusion.values import NS_PER_S, Block, Stamps, Tuples

REVIEW_NS = NS_PER_S
"""How often rates and findings are renewed. In a slow rig it is half a period."""

LATENESS_KEPT = 0.97
"""At each review, a sensor's worst lateness fades to this share."""

OVERSLEPT_NS = NS_PER_S
GRACE_NS = NS_PER_S // 10
"""A driver that comes this long after its deadline was paused, and gets this long to drain its input."""

MAX_EVENTS = 8 * MAX_SENSORS
"""Between two calls of `take_events`. One step can give several for each sensor, as when a whole plant falls silent."""


class Timeline:
    """Aligns a rig's sensors. `now_ns` is always the driver's clock, which must not run backwards.

    A driver pushes what has arrived, calls `advance`, sends the results on, and calls `digest`. Without input it calls
    `advance` again at `deadline_ns`. With `stamps_only` the samples themselves are ignored.
    """

    def __init__(self, config: RigConfig, saved: TimelineState | None = None, *, stamps_only: bool = False) -> None:
        saved = saved or TimelineState()
        self._streams: dict[str, SensorStream] = {}
        for name, settings in config.inputs.items():
            kind = HeldStream if settings.hold else WindowedStream if settings.window_s else SensorStream
            state = saved.sensors.get(name, StreamState())
            self._streams[name] = kind(name, settings, state, self._report, stamps_only=stamps_only)
        # Half of each share is room to grow, and rows that are spent but not yet freed.
        self._queue_bytes = config.memory.timeline_bytes // max(1, len(config.sensors)) // 2
        self._references = {
            name: ReferenceStream(settings, self._queue_bytes)
            for name, settings in sorted(config.sensors.items())
            if name not in self._streams
        }
        self.reception = {
            name: (self._streams.get(name) or self._references[name]).reception for name in sorted(config.sensors)
        }
        self.deadline_ns: int | None = None
        streams = list(self._streams.values())
        self._selector = LeadSelector(config.align, streams, saved)
        # Stamps may repeat after a restart, so that begins a segment too.
        self._aligner = Aligner(self._selector, saved.segment + 1)
        self._election = LeadElection(self._selector, self._aligner, self._report)
        self._offsets = OffsetFinder(config.align, [] if stamps_only else streams)
        self._steps = StepWatch(streams, saved.sensors)
        self._diagnostics = Diagnostics(self._selector, self._aligner, self._offsets, self._steps, config.align.lead)
        self._events: list[Event] = []
        self._backed_up: dict[SensorStream, None] = {}  # who holds samples after a jump, or has a full queue
        self._review_ns = LONG_AGO_NS
        self._now_ns = 0
        self._still_since_ns: int | None = None
        self._has_input = self._was_paused = self._ending = False

    @property
    def segment(self) -> int:
        return self._aligner.segment

    @property
    def passed_ns(self) -> int | None:
        """The time of the latest tuple."""
        return self._aligner.time_ns

    @property
    def is_slow(self) -> bool:
        """Whether tuples come about once a second, or more rarely."""
        lead = self._selector.leading
        return lead is not None and (self._selector.hop_ns or lead.meter.period_ns) >= 0.9 * NS_PER_S

    def push(self, sensor: str, block: Block, now_ns: int) -> None:
        stream = self._streams.get(sensor)
        if stream is None:
            self._references[sensor].push(block)
            return
        selector = self._selector
        self._now_ns = now_ns
        passed_ns = self._aligner.time_ns
        was_silent = stream.stale or stream.reported_stale or stream.heard_ns is None
        if was_silent or not stream.meter.settled or selector.leading is not selector.lead:
            self._election.newcomers[stream] = None
        rig_ns = max(selector.progress.present_ns(now_ns), now_ns) if stream.hold else passed_ns
        first_ns = stream.push(block, now_ns, passed_ns, rig_ns)
        if stream.heard_ns == now_ns:
            selector.hear(stream, first_ns, now_ns, passed_ns)
            if selector.are_all_held and selector.follow_pace(stream):
                self._aligner.reconsider()
                self._review_ns = self._election.due_ns = LONG_AGO_NS
            self._has_input = True
            if stream.clock.held_samples or stream.queue.nbytes > self._queue_bytes:
                self._backed_up[stream] = None

    def advance(self, now_ns: int) -> list[Tuples]:
        """The tuples that are complete, or have waited long enough."""
        self._now_ns = now_ns
        selector = self._selector
        election = self._election
        if self._ending:
            return self._end_segment()
        if self._has_input:
            self._has_input = self._was_paused = False
        else:
            paused = self.deadline_ns is not None and now_ns - self.deadline_ns > OVERSLEPT_NS
            self._was_paused = paused and not self._was_paused
            if self._was_paused or selector.heard_ns is None:
                self.deadline_ns = now_ns + (GRACE_NS if self._was_paused else REVIEW_NS)
                return []
        if election.newcomers:
            election.admit_newcomers(now_ns)
        runs = election.hold(now_ns) if now_ns >= election.due_ns else []
        for stream in self._backed_up:
            while stream.clock.reset_ns is not None:
                runs += self._reset(stream, now_ns)
        due_ns = selector.settling_until_ns
        if due_ns is None or now_ns >= due_ns:
            runs += self._aligner.advance(now_ns)
            due_ns = self._aligner.deadline_ns
        while self._backed_up:
            self._backed_up.popitem()[0].shed(self._queue_bytes)
        self.deadline_ns = election.due_ns if due_ns is None or due_ns > election.due_ns else due_ns
        return runs

    def end_segment(self) -> None:
        """The next `advance` gives all the tuples that remain. What is pushed after it may have any stamps."""
        self._ending = True

    def finish(self) -> list[Tuples]:
        """The tuples that remain at the end of the input. Afterwards no sample is waiting."""
        runs = self._drain()
        for stream in self._streams.values():
            stream.meter.review()
        self._diagnostics.conclude()
        for stream in self._streams.values():
            stream.clear()
        self.deadline_ns = None
        return runs

    def digest(self, now_ns: int) -> None:
        """Renews the rates and the findings, if that is due."""
        if now_ns < self._review_ns:
            return
        self._review_ns = now_ns + max(REVIEW_NS, self._election.pace_ns // 2)
        for stream in self._streams.values():
            stream.meter.review()
            stream.clock.review()
            stream.lateness_ns = int(stream.lateness_ns * LATENESS_KEPT)
        for stream, offset_ns in self._offsets.review():
            self._shift(stream, offset_ns)
        for stream, offset_ns in self._steps.review():
            stream.shift(offset_ns)
            self._start_segment(now_ns)
        self._watch_for_standstill(now_ns)
        for finding in self._diagnostics.review(now_ns):
            self._report(EventKind.DIAGNOSIS, self._streams[finding.sensor], finding.message, finding.cause)

    def step(self, now_ns: int) -> list[Tuples]:
        """`advance`, the work on offsets and `digest` in one call, for a driver whose rows need not hurry."""
        runs = self.advance(now_ns)
        job = self.take_job()
        if job:
            self.finish_job(job())
        self.digest(now_ns)
        return runs

    def take_job(self) -> OffsetJob | None:
        """Work on the clocks' offsets, which may run on another thread. Its result goes to `finish_job`."""
        return self._offsets.take_job()

    def finish_job(self, result: OffsetResult) -> None:
        for stream, offset_ns in self._offsets.finish_job(result):
            self._shift(stream, offset_ns)

    def steady_period_ns(self, stamps_ns: Mapping[str, int]) -> int:
        """The rig's period, if samples with these stamps would make the next tuple, and no sensor would be waited for.

        Further rows of the same sensors may then be pushed along with them, and give the same tuples. Otherwise 0.
        """
        lead = self._selector.leading
        time_ns = self._aligner.time_ns
        if not (lead and time_ns is not None and lead.meter.settled and stamps_ns.keys() <= self._streams.keys()):
            return 0
        period_ns = lead.meter.period_ns
        for name, stream in self._streams.items():
            if stream.hold or stream.window_ns or stream.automatic or stream.stale == (name in stamps_ns):
                return 0
            is_level = stream.newest_ns == time_ns and stream.meter.period_ns == period_ns
            if not (stream.stale or (is_level and stamps_ns[name] + stream.offset_ns == time_ns + period_ns)):
                return 0
        return period_ns

    def needed(self, sensor: str, t_ns: Stamps) -> range:
        """Of an input's latest pushed stamps, the indices of those that a new timeline would need to go on."""
        return self._streams[sensor].needed(t_ns)

    def resume_after(self, passed_ns: int | None) -> None:
        """For a new timeline that will be pushed those samples: the tuples up to that time have been made."""
        self._aligner.time_ns = passed_ns

    def take_events(self) -> list[Event]:
        events = self._events
        self._events = []
        return events

    def take_references(self) -> dict[str, Block]:
        """The samples of references and labels that came since the last call: offset applied, in any order of time."""
        blocks = {name: stream.take() for name, stream in self._references.items()}
        return {name: block for name, block in blocks.items() if block}

    def sensor_statuses(self) -> Iterator[tuple[str, SensorTiming]]:
        """One sensor's at a time, so that the driver of a wide rig can go on serving in between."""
        yield from ((name, self._sensor_status(stream)) for name, stream in self._streams.items())
        yield from ((name, stream.status()) for name, stream in self._references.items())

    def status(self, sensors: Iterable[tuple[str, SensorTiming]] = ()) -> TimelineStatus:
        """`sensors` are the `sensor_statuses`, if they have just been taken."""
        leading = self._selector.leading or self._selector.lead
        return TimelineStatus(
            tuples=self._aligner.tuples,
            segment=self.segment,
            lead=leading.name if leading else None,
            hop_s=self._selector.hop_ns / NS_PER_S or None,
            diagnosis=[finding for _, finding in sorted(self._diagnostics.findings.items())],
            sensors=dict(sorted(sensors or self.sensor_statuses())),
        )

    def lag_scans(self) -> list[LagScan]:
        return self._offsets.lag_scans()

    def state(self) -> TimelineState:
        sensors = {
            name: replace(stream.state(), undone_ns=self._steps.undone_ns(stream))
            for name, stream in self._streams.items()
        }
        return replace(self._selector.state(), segment=self.segment, sensors=sensors)

    def _watch_for_standstill(self, now_ns: int) -> None:
        """Where all sensors report on change, a rig that stands still makes no tuples that could show it."""
        selector = self._selector
        time_ns = self._aligner.time_ns
        if not selector.are_all_held or time_ns is None or selector.heard_ns in (None, self._still_since_ns):
            return
        silence_ns = now_ns - (selector.heard_ns or 0)
        if silence_ns > MAX_HELD_HOPS * selector.hop_ns:
            self._still_since_ns = selector.heard_ns
            self._events.append(Event(time_ns + silence_ns, EventKind.IDLE))

    def _drain(self) -> list[Tuples]:
        runs = self._election.hold(self._now_ns, ended=True) if self._selector.heard_ns is not None else []
        for stream in self._streams.values():
            while stream.clock.reset_ns is not None:
                runs += self._reset(stream, self._now_ns)
        for stream in self._streams.values():
            stream.clock.discard(DropReason.STRAY)
        return runs + self._aligner.advance(None)

    def _end_segment(self) -> list[Tuples]:
        runs = self._drain()
        self._ending = False
        for stream in self._streams.values():
            self._steps.forget(stream)
            stream.start_afresh(self._now_ns)
        self._start_segment(self._now_ns)
        self.deadline_ns = self._now_ns + REVIEW_NS
        return runs

    def _start_segment(self, now_ns: int) -> None:
        self._selector.restart(now_ns)
        self._aligner.restart()
        self._offsets.restart()

    def _reset(self, first: SensorStream, now_ns: int) -> list[Tuples]:
        """Ends the segment. Sensors that have just jumped to the same time reset along, so that no pair is lost."""
        runs = self._aligner.advance(None)
        target_ns = (first.clock.held_at_ns or 0) + first.offset_ns
        near_ns = max(NEAR_NS, JUMP_PERIODS * first.meter.period_ns)
        leading = self._selector.leading
        moves_rig = not leading or first is leading or leading.hold
        for stream in self._streams.values():
            held_at_ns = stream.clock.held_at_ns
            newest_ns = stream.clock.newest_ns
            if held_at_ns is None or newest_ns is None:
                if stream.hold and moves_rig and stream.newest_ns > target_ns + near_ns:
                    stream.restart(now_ns)  # its value belongs to a time that is now in the future
            elif stream.clock.reset_ns or stream.hold or abs(held_at_ns + stream.offset_ns - target_ns) < near_ns:
                jump_ns = stream.clock.reset_ns or held_at_ns - newest_ns
                message = f"The clock of {stream.name} jumped {'back' if jump_ns < 0 else 'on'} by {span(jump_ns)}."
                self._report(EventKind.CLOCK_RESET, stream, message, jump_ns / NS_PER_S)
                self._steps.forget(stream)
                stream.restart(now_ns)
        self._start_segment(now_ns)
        return runs

    def _shift(self, stream: SensorStream, offset_ns: int) -> None:
        """Applies an offset that was found. A large step is like a reset: tuples before it were not coincident."""
        step_ns = offset_ns - stream.offset_ns
        stream.shift(offset_ns)
        self._aligner.reconsider()
        if abs(step_ns) > max(NS_PER_S // 20, 2 * stream.meter.period_ns):
            self._aligner.restart()
            offset_s = offset_ns / NS_PER_S
            how = "guessed from arrival times" if self._offsets.source(stream) == "guessed" else "measured"
            message = f"The offset of {stream.name} is now {offset_s:+.4f} s, {how}."
            self._report(EventKind.OFFSET, stream, message, offset_s)

    def _report(self, kind: EventKind, stream: SensorStream, message: str, value: str | float | None = None) -> None:
        if kind is EventKind.SHAPE:
            self._offsets.restart()
        time_ns = self._aligner.time_ns
        if time_ns is None:
            time_ns = self._now_ns if stream.newest_ns == LONG_AGO_NS else stream.newest_ns
        if kind is EventKind.RESUMED:  # while all were silent, the tuples' time stood still
            time_ns = max(time_ns, stream.newest_ns)
        if len(self._events) < MAX_EVENTS:
            self._events.append(Event(time_ns, kind, stream.name, value, message))

    def _sensor_status(self, stream: SensorStream) -> SensorTiming:
        layout = stream.front_end.layout
        placed = stream.newest_ns != LONG_AGO_NS
        status = SensorTiming.of(
            stream.counts,
            stream.reception,
            stream.meter.estimate,
            state="waiting" if stream.heard_ns is None else "stale" if stream.reported_stale else "live",
            waiting=len(stream.queue) + stream.clock.held_samples,
            shape=layout[0] if layout else None,
            newest_ns=stream.newest_ns if placed else None,
            offset_ns=stream.offset_ns,
        )
        status.delay_s = stream.delay_ns / NS_PER_S if placed else None
        status.wait_s = self._selector.wait_ns(stream) / NS_PER_S
        status.offset_source = self._offsets.source(stream)
        status.offset_estimate_s, status.drift_ppm = self._offsets.estimate(stream)
        return status
