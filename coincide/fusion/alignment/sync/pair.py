"""The whole estimator for two signals: search, then track."""

from typing import Literal, NamedTuple

from coincide.fusion.alignment.sync.clock_map import ClockMap
from coincide.fusion.alignment.sync.features import Signal
from coincide.fusion.alignment.sync.search import LEAST_STEPS, STEP_RATIO, Scan, search
from coincide.fusion.alignment.sync.tracking import LIKELY_DRIFT, Track, track
from coincide.fusion.alignment.sync.work import Work

FIRST_REACH, LATER_REACH = 4096, 256
SPAN_RATIO = 4
AMPLE_EVIDENCE = 40.0

Outcome = Literal["found", "constant", "short", "ambiguous", "unrelated"]


class Match(NamedTuple):
    outcome: Outcome
    scan: Scan | None = None
    track: Track | None = None


def match(one: Signal, other: Signal, finest_ns: int = 0) -> Work[Match]:
    """How the other's stamps become the one's, if the signals tell."""
    finest_ns = max(finest_ns, one.period_ns, other.period_ns)
    if not one.channels or not other.channels:
        return Match("constant")
    if min(one.duration_ns, other.duration_ns) < 2 * LEAST_STEPS * finest_ns:
        return Match("short")
    scan = yield from search(one, other, finest_ns)
    if not scan.sure:
        return Match("ambiguous" if scan.ambiguous else "unrelated", scan)

    (start_ns, stop_ns), step_ns = scan.span_ns, scan.step_ns
    clock, best = ClockMap((start_ns + stop_ns) // 2, scan.offset_ns, slope_error=LIKELY_DRIFT), None
    # The stretch grows by stages, as each stage's drift says where to look in the next.
    while True:
        whole = start_ns <= other.start_ns and stop_ns >= other.stop_ns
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
    return Match("found" if best else "unrelated", scan, best)


def _is_better(finer: Track, coarser: Track) -> bool:
    """A faint match at a fine step may be chance, and would look precise all the same."""
    clear = finer.evidence >= min(AMPLE_EVIDENCE, coarser.evidence / 2)
    return clear and finer.clock.error_ns < 1.5 * coarser.clock.error_ns
