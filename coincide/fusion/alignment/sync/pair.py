"""The whole estimator for two signals: search, then track."""

from typing import NamedTuple

from coincide.fusion.alignment.sync.clock_map import ClockMap
from coincide.fusion.alignment.sync.features import Signal
from coincide.fusion.alignment.sync.search import LEAST_STEPS, STEP_RATIO, Scan, search
from coincide.fusion.alignment.sync.tracking import LIKELY_DRIFT, Track, track
from coincide.fusion.alignment.sync.work import Work
from coincide.fusion.values import NS_PER_S, Term

FIRST_REACH, LATER_REACH = 4096, 256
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

    (start_ns, stop_ns), step_ns = scan.span_ns, scan.step_ns
    clock, best = ClockMap((start_ns + stop_ns) // 2, scan.offset_ns, slope_error=LIKELY_DRIFT), None
    first_ns, last_ns = (
        max(other.start_ns, one.start_ns - scan.offset_ns),
        min(other.stop_ns, one.stop_ns - scan.offset_ns),
    )
    # The stretch grows by stages, as each stage's drift says where to look in the next.
    while True:
        whole = 2 * (min(stop_ns, last_ns) - max(start_ns, first_ns)) > last_ns - first_ns
        if whole:
            start_ns, stop_ns = other.start_ns, other.stop_ns
        if found := (yield from track(one, other, clock, (start_ns, stop_ns), step_ns, FIRST_REACH)):
            best, clock = found, found.clock
        if whole:
            break
        margin_ns = (stop_ns - start_ns) * (SPAN_RATIO - 1) // 2
        start_ns, stop_ns = start_ns - margin_ns, stop_ns + margin_ns
    while step_ns > finest_ns:
        step_ns = max(finest_ns, step_ns // STEP_RATIO)
        found = yield from track(one, other, clock, (start_ns, stop_ns), step_ns, LATER_REACH)
        if found and (not best or _is_better(found, best)):
            best, clock = found, found.clock
    return Match(Outcome.FOUND if best else Outcome.UNRELATED, scan, best)


def _is_better(finer: Track, coarser: Track) -> bool:
    """A faint match at a fine step may be chance, and would look precise all the same."""
    clear = finer.evidence >= min(AMPLE_EVIDENCE, coarser.evidence / 2)
    return clear and finer.clock.error_ns < 1.5 * coarser.clock.error_ns
