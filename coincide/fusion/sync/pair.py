"""The whole estimator for two signals: search, then track."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.search import LEAST_STEPS, STEP_RATIO, Scan, search
from coincide.fusion.sync.tracking import LIKELY_DRIFT, Track, track
from coincide.fusion.sync.work import Work
from coincide.fusion.values import NS_PER_S, Term

FIRST_REACH, LATER_REACH = 4096, 256
LEEWAY = 5 * STEP_RATIO
"""A finer step looks this far around the lag of a coarser one, which may have chosen the wrong beat."""
SPAN_RATIO = 4
AMPLE_EVIDENCE = 40.0

MOST_LISTED = 6


class Outcome(Term):
    """From the best to the least telling."""

    FOUND = "found", "one offset stands out"
    AMBIGUOUS = "ambiguous", "the signals fit several offsets about equally, as a steady rhythm does"
    UNRELATED = "unrelated", "the signals share nothing that stands out from chance, or overlap too briefly"
    SHORT = "short", f"the overlap is too short: it takes {2 * LEAST_STEPS} samples of the slower sensor"
    CONSTANT = "constant", "a signal is constant"


class Match(NamedTuple):
    outcome: Outcome
    scan: Scan | None = None
    track: Track | None = None

    @property
    def candidates_ns(self) -> list[int]:
        """Of the offsets that fit a rhythm, those nearest to 0."""
        peaks_ns = self.scan.peaks_ns() if self.scan and self.outcome == Outcome.AMBIGUOUS else []
        return sorted(sorted(peaks_ns, key=abs)[:MOST_LISTED])

    @property
    def reason(self) -> str:
        listed = ", ".join(f"{offset_ns / NS_PER_S:+.2f}" for offset_ns in self.candidates_ns)
        return self.outcome.meaning + (f", among them {listed} s" if listed else "")


def match(one: Signal, other: Signal, finest_ns: int = 0) -> Work[Match]:
    """How the other's stamps become the one's, if the signals tell."""
    finest_ns = max(finest_ns, one.period_ns, other.period_ns)
    if not one.channels or not other.channels:
        return Match(Outcome.CONSTANT)
    if min(one.duration_ns, other.duration_ns) < 2 * LEAST_STEPS * finest_ns:
        return Match(Outcome.SHORT)
    scan = yield from search(one, other, finest_ns)
    if not scan.sure:
        return Match(Outcome.AMBIGUOUS if scan.ambiguous else Outcome.UNRELATED, scan)

    rough = ClockMap(sum(scan.span_ns) // 2, scan.offset_ns, slope_error=LIKELY_DRIFT)
    best = None
    for span_ns in _growing_spans(one, other, scan):
        best = (yield from track(one, other, best.clock if best else rough, span_ns, scan.step_ns, FIRST_REACH)) or best
    step_ns, doubt_ns, confirmed = scan.step_ns, 0.0, False
    while step_ns > finest_ns:
        step_ns = max(finest_ns, step_ns // STEP_RATIO)
        finer = yield from track(one, other, best.clock if best else rough, span_ns, step_ns, LATER_REACH, LEEWAY)
        if not best:
            best = finer
        elif finer and _is_better(finer, best):
            apart_ns = _apart_ns(finer, best)
            # A finer step may overrule a lag, unless two have already agreed on it.
            if not apart_ns or not confirmed:
                best, doubt_ns, confirmed = finer, max(doubt_ns, apart_ns), not apart_ns
    if not best:
        return Match(Outcome.UNRELATED, scan)
    clock = replace(best.clock, error_ns=max(best.clock.error_ns, doubt_ns))
    return Match(Outcome.FOUND, scan, best._replace(clock=clock))


def _growing_spans(one: Signal, other: Signal, scan: Scan) -> Iterator[tuple[int, int]]:
    """From the stretch that was searched to the whole, since each one's drift says where to look in the next."""
    first_ns = max(other.start_ns, one.start_ns - scan.offset_ns)
    last_ns = min(other.stop_ns, one.stop_ns - scan.offset_ns)
    start_ns, stop_ns = scan.span_ns
    while 2 * (stop_ns - start_ns) < last_ns - first_ns:
        yield start_ns, stop_ns
        margin_ns = (stop_ns - start_ns) * (SPAN_RATIO - 1) // 2
        start_ns, stop_ns = start_ns - margin_ns, stop_ns + margin_ns
    # Twice, as the channels were first weighed under a drift and steps that were not yet known.
    yield from [(other.start_ns, other.stop_ns)] * 2


def _apart_ns(finer: Track, coarser: Track) -> float:
    """Where slow and fast parts of the signals lie at different lags, as in an ECG and a pulse, neither is right."""
    t_ns = (finer.t_ns[:-1] + np.diff(finer.t_ns) // 2)[finer.sigmas >= np.median(finer.sigmas[finer.sigmas > 0])]
    low_ns, high_ns = np.quantile(finer.clock(t_ns) - coarser.clock(t_ns), [0.1, 0.9]).tolist()
    apart_ns = max(low_ns, -high_ns)  # a step that was taken for a drift differs both ways
    return apart_ns if apart_ns > max(coarser.step_ns / 2, 4 * coarser.clock.error_ns) else 0.0


def _is_better(finer: Track, coarser: Track) -> bool:
    """A faint match at a fine step may be chance, however precise it looks."""
    clear = finer.evidence >= min(AMPLE_EVIDENCE, coarser.evidence / 2)
    allowed = 1.5 if len(finer.clock.steps) > len(coarser.clock.steps) else 1.0  # each step costs precision
    return clear and finer.clock.error_ns < allowed * coarser.clock.error_ns
