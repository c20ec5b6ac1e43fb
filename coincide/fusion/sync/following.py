"""Follows one sensor's offset from stretch to stretch of a live signal.

While the offset is known, each new stretch is only tracked near it. When that fails, or until it is known, the
stretches since the last success are searched as a recording would be. Each success is a point on a line, whose slope is
the drift.
"""

from collections import deque

import numpy as np
from msgspec.structs import replace

from coincide.fusion.sync.clock_map import SIGNIFICANT_SIGMAS, ClockMap
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.pair import LATER_REACH, Match, Outcome, match
from coincide.fusion.sync.traces import Trace, joined
from coincide.fusion.sync.tracking import LIKELY_DRIFT, track

EAGER_STRETCHES = 3
"""Each of the first so many failures leads to a search. After that, only one in so many does."""
SEARCHED_STRETCHES = 6
MAX_SEARCHED_STEPS = 1 << 16
"""Stretches that span more have an outage in them, and searching through its silence could take minutes."""
FITTED_POINTS = 32
CLEAR_EVIDENCE = 20.0
STEP_SIGMAS = 5.0


class OffsetFollower:
    def __init__(self) -> None:
        self.clock: ClockMap | None = None
        self.failures = 0
        """Stretches since the last success."""
        self.last_search = Match(Outcome.SHORT)
        self._stretches: deque[tuple[Trace, Trace]] = deque(maxlen=SEARCHED_STRETCHES)
        self._points: deque[ClockMap] = deque(maxlen=FITTED_POINTS)

    @property
    def drift_ppm(self) -> float | None:
        """None until it has been measured, and 0 if chance could have given it."""
        if not self.clock or len(self._points) <= 4:
            return None
        return self.clock.significant_drift_ppm

    def departure_ns(self, t_ns: int, applied_ns: int) -> int:
        """How far the offset lies from the one that is applied, or 0 if chance could have put it there."""
        if not self.clock:
            return 0
        departure_ns = self.clock.at(t_ns) - applied_ns
        return departure_ns if abs(departure_ns) > SIGNIFICANT_SIGMAS * self.clock.error_at(t_ns) else 0

    def pause(self) -> None:
        """The next stretch will not follow on from the last."""
        self._stretches.clear()
        self.failures = 0

    def add(self, reference: Trace, own: Trace, step_ns: int) -> None:
        self._stretches.append((reference, own))
        pairs = zip(self._stretches[0], self._stretches[-1], strict=True)
        if max(last.t_ns[-1] - first.t_ns[0] for first, last in pairs) > MAX_SEARCHED_STEPS * step_ns:
            self.pause()
            return
        found = None
        if self.clock:
            one = Signal(reference)
            other = Signal(own)
            found = track(one, other, self.clock, (other.start_ns, other.stop_ns), step_ns, LATER_REACH)
        if found and (found.evidence < CLEAR_EVIDENCE or self._departs(_latest(found.clock), step_ns)):
            found = None  # only a search may move the offset far
        # A search costs the more the longer it has failed, and is the less likely to succeed.
        is_search_due = self.failures < EAGER_STRETCHES or (self.failures + 1) % EAGER_STRETCHES == 0
        if not found and is_search_due:
            one, other = (Signal(joined(list(traces))) for traces in zip(*self._stretches, strict=True))
            self.last_search = match(one, other, step_ns)
            found = self.last_search.track
        self.failures = 0 if found else self.failures + 1
        if found:
            self._stretches.clear()
            self._fit(_latest(found.clock), step_ns)

    def _departs(self, point: ClockMap, step_ns: int) -> bool:
        if not self.clock:
            return False
        error_ns = np.hypot(point.error_ns, self.clock.error_at(point.origin_ns))
        miss_ns = abs(point.offset_ns - self.clock.at(point.origin_ns))
        return bool(miss_ns > max(step_ns / 2, STEP_SIGMAS * error_ns))

    def _fit(self, point: ClockMap, step_ns: int) -> None:
        """Weighted least squares through the points since the last step, with a prior that draws the slope to 0."""
        at_ns = point.origin_ns
        if self._departs(point, step_ns):
            self._points.clear()
        self._points.append(point)
        times, offsets, errors = np.array(
            [(p.origin_ns - at_ns, p.offset_ns - point.offset_ns, p.error_ns) for p in self._points]
        ).T
        weights = 1 / (np.square(errors) + np.square(np.median(errors)))  # a small error may itself be luck
        centre = times @ weights / weights.sum()
        mean = offsets @ weights / weights.sum()
        precision = weights @ np.square(times - centre) + LIKELY_DRIFT**-2
        slope = float(weights @ ((times - centre) * offsets) / precision)
        self.clock = ClockMap(
            origin_ns=at_ns + round(centre),
            offset_ns=point.offset_ns + round(mean),
            slope=slope,
            error_ns=float(weights.sum() ** -0.5),
            slope_error=float(precision**-0.5),
        )


def _latest(clock: ClockMap) -> ClockMap:
    """The offset after the last step, as a point."""
    at_ns = max([clock.origin_ns, *(step.t_ns for step in clock.steps)])
    return replace(clock, origin_ns=at_ns, offset_ns=clock.at(at_ns), steps=(), error_ns=clock.error_at(at_ns))
