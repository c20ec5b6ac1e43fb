"""Measures each sensor's clock offset against one reference sensor while they run, and follows its drift.

1. The signals are tapped in stretches of about 20 s, and each sensor's follower compares its own with the reference's.
2. Only `offset_s = "auto"` applies the estimate, since a delay may be physical. Other sensors are measured seldom.
3. An automatic clock that is too far off for its stretches to overlap is first brought near by its arrival times.
4. All the arithmetic is done in jobs, one at a time, which a driver may run on another thread.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from coincide.config.timing import AlignSettings
from coincide.fusion.alignment.status import OffsetSource
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.alignment.taps import STEPS_PER_STRETCH, Raw, Tap
from coincide.fusion.sync.following import EAGER_STRETCHES, OffsetFollower
from coincide.fusion.sync.traces import Tracer
from coincide.fusion.values import NS_PER_S, Array, to_ns

MIN_REACH = 20
MAX_REACH = 150
"""In steps either way."""

RESTING_STRETCHES = 9
MAX_FIXED = 4
"""Of the sensors whose offset is fixed, so many are measured at a time, in turns."""

Shift = tuple[SensorStream, int]


class LagScan(NamedTuple):
    """How well a sensor's signal agrees with the reference's at each offset."""

    sensor: str
    reference: str
    offsets_s: Array
    scores: Array


class OffsetResult(NamedTuple):
    followers: dict[SensorStream, OffsetFollower]
    """As they were when the job began. After a restart they are others, and the result no longer counts."""
    compared: list[SensorStream]
    """Empty unless a stretch has ended."""
    shifts: list[Shift]


OffsetJob = Callable[[], OffsetResult]


class OffsetFinder:
    """The reference is the first sensor by name whose offset is fixed, or else the first."""

    def __init__(self, settings: AlignSettings, streams: list[SensorStream]) -> None:
        self._has_backlog = self._is_working = False
        streams = [stream for stream in streams if stream.automatic or not stream.settings.hold]
        self._streams = sorted(streams, key=lambda stream: stream.automatic) if len(streams) > 1 else []
        self._reach_ns = to_ns(settings.max_offset_s)
        self._followers = {stream: OffsetFollower() for stream in self._streams[1:]}
        self._automatic = [stream for stream in self._followers if stream.automatic]
        self._turns = deque(stream for stream in self._followers if not stream.automatic)
        self._tracers: dict[SensorStream, Tracer] = {}
        self._taps: dict[SensorStream, Tap] = {}
        self._step_ns = self._stretches = 0
        self._rest_until_ns: int | None = None
        self._far_off: dict[SensorStream, int] = {}
        self._guessed: set[SensorStream] = set()

    def estimate(self, stream: SensorStream) -> tuple[float | None, float | None]:
        """The sensor's offset in seconds and its clock's drift in ppm, as far as they are known."""
        follower = self._followers.get(stream)
        if not follower or not follower.clock:
            return None, None
        now_ns = stream.clock.newest_ns or follower.clock.origin_ns
        departure_ns = 0 if stream.automatic else follower.departure_ns(now_ns, stream.offset_ns)
        return (stream.offset_ns + departure_ns) / NS_PER_S, follower.drift_ppm

    def source(self, stream: SensorStream) -> OffsetSource:
        """Where the offset that is applied comes from."""
        if stream not in self._automatic:
            return "set"
        if self._followers[stream].clock:
            return "measured"
        return "guessed" if stream in self._guessed else "unmeasured"

    def lag_scans(self) -> list[LagScan]:
        """Of each sensor's latest search, within `max_offset_s` of the offset that it found or that is applied."""
        scans = []
        for stream, follower in self._followers.items():
            scan = follower.last_search.scan
            if scan:
                lags_ns = np.arange(len(scan.scores)) * scan.step_ns
                centre_ns = (scan.offset_ns if scan.sure else stream.offset_ns) - scan.first_ns
                near = np.abs(lags_ns - centre_ns) <= max(self._reach_ns, MIN_REACH * scan.step_ns)
                if near.any():
                    offsets_s = (scan.first_ns + lags_ns[near]) / NS_PER_S
                    scans.append(LagScan(stream.name, self._streams[0].name, offsets_s, scan.scores[near]))
        return scans

    def failure(self, stream: SensorStream, *, ended: bool = False) -> str | None:
        """Why an automatic offset is unknown, once it has been sought for a while or the input has ended."""
        if self.source(stream) in ("set", "measured"):
            return None
        follower = self._followers[stream]
        return follower.last_search.reason if ended or follower.failures >= EAGER_STRETCHES else None

    def restart(self) -> None:
        """Forgets what was learned, as a clock has been reset or a sensor has changed its shape."""
        self._close_taps()
        self._followers = {stream: OffsetFollower() for stream in self._followers}
        self._rest_until_ns = None
        self._tracers = {}
        self._stretches = 0

    def review(self) -> list[Shift]:
        """Starts the next stretch when it is due, and returns any offsets that arrival times call for."""
        if not self._streams or not self._streams[0].meter.period_ns:
            return []
        resting = self._rest_until_ns is not None and self._streams[0].newest_ns < self._rest_until_ns
        if not self._taps and (self._automatic or not (resting or self._is_working)):
            self._open_taps(fixed=[] if resting else list(self._turns)[:MAX_FIXED])
        shifts = [self._by_arrival(stream) for stream in self._automatic]
        return [shift for shift in shifts if shift]

    def take_job(self) -> OffsetJob | None:
        if self._is_working or not self._has_backlog:
            return None
        self._has_backlog = False
        self._is_working = True
        backlog = {stream: (tap, tap.take_raw()) for stream, tap in self._taps.items()}
        has_ended = any(tap.full for tap in self._taps.values())
        if has_ended:
            self._close_taps()
        return partial(_work, backlog, self._followers, self._step_ns, has_ended=has_ended)

    def finish_job(self, result: OffsetResult) -> list[Shift]:
        """Returns the offsets that are to be applied."""
        self._is_working = False
        if result.followers is not self._followers or not result.compared:
            return []
        fixed = [self._followers[stream] for stream in result.compared if not stream.automatic]
        if fixed:
            self._stretches += 1
            if self._stretches >= EAGER_STRETCHES or all(follower.clock for follower in fixed):
                rest_ns = RESTING_STRETCHES * STEPS_PER_STRETCH * self._step_ns
                self._rest_until_ns = self._streams[0].newest_ns + rest_ns
                self._turns.rotate(-len(fixed))
        for stream, follower in self._followers.items():
            if not stream.automatic and self._rest_until_ns is not None:
                follower.pause()
        return result.shifts

    def _wake(self) -> None:
        self._has_backlog = True

    def _open_taps(self, fixed: list[SensorStream]) -> None:
        """Begins a stretch of the reference, the automatic sensors and those fixed ones. The automatic set the step."""
        reference = self._streams[0]
        slowest_ns = max(stream.meter.period_ns for stream in [reference, *(self._automatic or fixed)])
        self._step_ns = max(slowest_ns, self._reach_ns // MAX_REACH)
        # A tracer lasts as long as its stretches are compared with each other, since it fixes their channels.
        watched = [reference, *self._automatic, *fixed]
        self._tracers = {stream: self._tracers.get(stream) or Tracer(stream.settings) for stream in watched}
        for stream, tracer in self._tracers.items():
            stream.tap = self._taps[stream] = Tap(self._step_ns, tracer, self._wake)

    def _close_taps(self) -> None:
        for stream in self._taps:
            stream.tap = None
        self._taps = {}

    def _by_arrival(self, stream: SensorStream) -> Shift | None:
        """The offset that makes the two sensors' promptest samples coincide, if it has been out of reach twice."""
        reference = self._streams[0]
        before_ns = self._far_off.pop(stream, None)
        silent = any(s.clock.newest_ns is None or s.stale for s in (stream, reference))
        if silent or self._followers[stream].clock:
            return None
        offset_ns = stream.offset_ns + stream.delay_ns - reference.delay_ns
        if abs(offset_ns - stream.offset_ns) <= max(self._reach_ns, MIN_REACH * self._step_ns):
            return None
        if before_ns is None or abs(offset_ns - before_ns) > self._reach_ns // 4:
            self._far_off[stream] = offset_ns
            return None
        self._close_taps()
        self._guessed.add(stream)
        return stream, offset_ns


def _work(
    backlog: dict[SensorStream, tuple[Tap, Raw]],
    followers: dict[SensorStream, OffsetFollower],
    step_ns: int,
    *,
    has_ended: bool,
) -> OffsetResult:
    """Thins what the taps have gathered. At the end of a stretch, it compares each sensor with the first."""
    for tap, raw in backlog.values():
        tap.thin(raw)
    if not has_ended:
        return OffsetResult(followers, [], [])
    reference, *others = backlog
    one = backlog[reference][0].trace()
    shifts = []
    for stream in others:
        follower = followers[stream]
        other = backlog[stream][0].trace()
        if one and other and min(len(one.t_ns), len(other.t_ns)) > 1:
            follower.add(one._replace(t_ns=one.t_ns + reference.offset_ns), other, step_ns)
            if stream.automatic and follower.clock:
                middle_of_next_ns = other.t_ns.item(-1) + STEPS_PER_STRETCH // 2 * step_ns
                shifts.append((stream, follower.clock.at(middle_of_next_ns)))
    return OffsetResult(followers, others, shifts)
