"""Estimates each sensor's clock offset against one reference sensor, and follows its drift.

1. The signals are tapped for a stretch of about 20 s, and each is scored against the reference's over a range of lags.
2. The scores of successive stretches add up. An offset is believed once one peak of their sum stands alone, which
   unrelated signals all but never bring about, and periodic ones seldom.
3. From then on, each stretch's own peak is a point on a line, whose slope is the drift.
4. Only `offset_s = "auto"` applies the estimate, since a delay may be physical. A rig without it is scanned seldom.
5. An automatic clock that is too far off for the scan is first brought near by its arrival times.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from coincide.config.timing import AlignSettings
from coincide.fusion.alignment.lag_scan import find_peak, scan
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.alignment.taps import STEPS_PER_STRETCH, Tap
from coincide.fusion.values import NS_PER_S, Array, to_ns

LEAST_REACH, GREATEST_REACH = 20, 150
"""In steps either way."""

EAGER_STRETCHES, RESTING_STRETCHES = 4, 9
EVIDENCE_KEPT = 0.85
SURE_SIGMAS, SURE_RIVAL = 6.0, 0.45
SURE_AT_ONCE_SIGMAS = 9.0
"""Chance reaches higher in one stretch than in a sum of several."""
FITTED_PEAKS = 32
LIKELY_DRIFT = 50e-6

Shift = tuple[SensorStream, int]


class LagScan(NamedTuple):
    """How well a sensor's signal agrees with the reference's at each offset."""

    sensor: str
    reference: str
    offsets_s: Array
    scores: Array


class Estimate:
    """One sensor's offset, from the scores of successive stretches."""

    def __init__(self) -> None:
        self.offset_ns: int | None = None
        self.drift: float | None = None
        """How much the offset grows in a second, in seconds."""
        self.stretches = 0
        self.evidence: tuple[int, Array, Array] | None = None
        """A centre, the lags around it, and the sum of their scores."""
        self._peaks: deque[tuple[int, int]] = deque(maxlen=FITTED_PEAKS)  # (time, lag)

    def add(self, scores: Array, time_ns: int, centre_ns: int, step_ns: int) -> None:
        """Takes the scores of the stretch around `time_ns`, and estimates the offset for the stretch after it."""
        self.stretches += 1
        lags_ns, evidence = (np.arange(len(scores)) - len(scores) // 2) * step_ns, scores
        if self.evidence:
            old_centre_ns, old_lags_ns, old = self.evidence
            evidence = scores + EVIDENCE_KEPT * np.interp(lags_ns + (centre_ns - old_centre_ns), old_lags_ns, old, 0, 0)
        self.evidence = centre_ns, lags_ns, evidence

        peak, overall = find_peak(scores), find_peak(evidence)
        if self.offset_ns is None or not peak or abs(peak.steps) > 2 or peak.sigmas < 3:
            least_sigmas = SURE_SIGMAS if self.stretches > 1 else SURE_AT_ONCE_SIGMAS
            sure = overall and overall.sigmas >= least_sigmas and overall.rival <= SURE_RIVAL
            if not overall or not sure or (self.offset_ns is not None and abs(overall.steps) <= 2):
                return
            peak = overall
            self._peaks.clear()
        self._peaks.append((time_ns, centre_ns + round(peak.steps * step_ns)))
        self._fit(time_ns + STEPS_PER_STRETCH * step_ns, step_ns)

    def _fit(self, at_ns: int, step_ns: int) -> None:
        base_ns, enough = self._peaks[-1][1], len(self._peaks) > 4
        times, lags = np.array([(t - at_ns, lag - base_ns) for t, lag in self._peaks], np.float64).T
        spread = times - times.mean()
        # The slope is shrunk towards none for as long as the scatter of the peaks could explain it.
        noise = np.diff(lags).var() / 2 if enough else (step_ns / 4) ** 2
        slope = spread @ lags / (spread @ spread + noise / LIKELY_DRIFT**2 + 1)
        self.offset_ns = base_ns + round(lags.mean() - slope * times.mean())
        self.drift = float(slope) if enough else None


class OffsetFinder:
    """The reference is the first sensor by name whose offset is fixed, or else the first."""

    def __init__(self, settings: AlignSettings, streams: list[SensorStream]) -> None:
        self.busy = False
        """Whether `work` has something to do."""
        self._streams = sorted(streams, key=lambda stream: stream.automatic) if len(streams) > 1 else []
        self._reach_ns = to_ns(settings.max_offset_s)
        self._estimates = {stream: Estimate() for stream in self._streams[1:]}
        self._taps: dict[SensorStream, Tap] = {}
        self._scans: Iterator[Shift | None] | None = None
        self._step_ns = self._stretches = 0
        self._rest_until_ns: int | None = None
        self._far_off: dict[SensorStream, int] = {}

    def estimate(self, stream: SensorStream) -> tuple[float | None, float | None]:
        """The sensor's offset in seconds and its clock's drift in ppm, as far as they are known."""
        estimate = self._estimates.get(stream) or Estimate()
        return (
            None if estimate.offset_ns is None else estimate.offset_ns / NS_PER_S,
            None if estimate.drift is None else -1e6 * estimate.drift,
        )

    def lag_scans(self) -> list[LagScan]:
        scans = []
        for stream, estimate in self._estimates.items():
            if estimate.evidence:
                centre_ns, lags_ns, scores = estimate.evidence
                scans.append(LagScan(stream.name, self._streams[0].name, (centre_ns + lags_ns) / NS_PER_S, scores))
        return scans

    def is_stuck(self, stream: SensorStream) -> bool:
        """Whether an automatic offset has been sought for a while in vain."""
        estimate = self._estimates.get(stream) or Estimate()
        return stream.automatic and estimate.offset_ns is None and estimate.stretches > EAGER_STRETCHES

    def restart(self) -> None:
        """Forgets what was learned, as a clock has been reset or a sensor has changed its shape."""
        self._close_taps()
        self._estimates = {stream: Estimate() for stream in self._estimates}
        self._scans = self._rest_until_ns = None
        self._stretches = 0

    def review(self) -> list[Shift]:
        """Starts the next stretch when it is due, and returns any offsets that arrival times call for."""
        if not self._streams or not self._streams[0].meter.period_ns:
            return []
        if not self._taps and (self._rest_until_ns is None or self._streams[0].newest_ns >= self._rest_until_ns):
            slowest_ns = max(stream.meter.period_ns for stream in self._streams)
            self._step_ns = max(slowest_ns, self._reach_ns // GREATEST_REACH)
            for stream in self._streams:
                stream.tap = self._taps[stream] = Tap(self._step_ns, stream.meter.period_ns, self._wake)
        return [shift for stream in self._estimates if stream.automatic and (shift := self._by_arrival(stream))]

    def work(self) -> list[Shift]:
        """Does one short piece of work, and returns the offset that it found, if that is to be applied."""
        for tap in self._taps.values():
            tap.thin()
        if any(tap.full for tap in self._taps.values()):
            self._end_stretch()
        elif self._scans:
            for shift in self._scans:
                return [shift] if shift else []
            self._scans = None
        self.busy = self._scans is not None
        return []

    def _wake(self) -> None:
        self.busy = True

    def _close_taps(self) -> None:
        for stream in self._taps:
            stream.tap = None
        self._taps = {}

    def _end_stretch(self) -> None:
        self._scans = self._scans or self._scan_all(self._taps, self._step_ns)
        self._close_taps()
        self._stretches += 1
        searching = self._stretches < EAGER_STRETCHES and any(e.offset_ns is None for e in self._estimates.values())
        if not searching and not any(stream.automatic for stream in self._estimates):
            self._rest_until_ns = self._streams[0].newest_ns + RESTING_STRETCHES * STEPS_PER_STRETCH * self._step_ns

    def _scan_all(self, taps: dict[SensorStream, Tap], step_ns: int) -> Iterator[Shift | None]:
        reference = self._streams[0]
        if not (one := taps[reference].trace()):
            return
        one, reach = one._replace(t_ns=one.t_ns + reference.offset_ns), max(LEAST_REACH, self._reach_ns // step_ns)
        for stream, estimate in self._estimates.items():
            other = taps[stream].trace()
            centre_ns = stream.offset_ns if estimate.offset_ns is None else estimate.offset_ns
            scores = (yield from scan(one, other, centre_ns, step_ns, reach)) if other else None
            if scores is not None:
                estimate.add(scores, (int(one.t_ns[0]) + int(one.t_ns[-1])) // 2, centre_ns, step_ns)
                if stream.automatic and estimate.offset_ns is not None:
                    yield stream, estimate.offset_ns

    def _by_arrival(self, stream: SensorStream) -> Shift | None:
        """The offset that makes the two sensors' promptest samples coincide, if it has been out of reach twice."""
        reference, before_ns = self._streams[0], self._far_off.pop(stream, None)
        silent = any(s.clock.newest_ns is None or s.stale for s in (stream, reference))
        if silent or self._estimates[stream].offset_ns is not None:
            return None
        offset_ns = stream.offset_ns + stream.delay_ns - reference.delay_ns
        if abs(offset_ns - stream.offset_ns) <= max(self._reach_ns, LEAST_REACH * self._step_ns):
            return None
        if before_ns is None or abs(offset_ns - before_ns) > self._reach_ns // 4:
            self._far_off[stream] = offset_ns
            return None
        self._close_taps()
        return stream, offset_ns
