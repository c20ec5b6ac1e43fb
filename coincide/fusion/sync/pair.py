"""Estimates how one signal's clock relates to another's: `search` finds a lag, and `tracking` refines it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.sync.features import Aspect, Signal
from coincide.fusion.sync.search import MIN_STEPS, RIVAL_SHARE, STEP_RATIO, MatchScan, search, search_rates
from coincide.fusion.sync.traces import FLOW_SIDES
from coincide.fusion.sync.tracking import LIKELY_DRIFT, Track, track
from coincide.fusion.values import NS_PER_S, Term

FIRST_REACH = 4096
LATER_REACH = 256
"""The largest clock step that tracking finds, in time steps: at the scan's own time step, and at finer ones."""
LEEWAY = 5 * STEP_RATIO
"""A finer step looks this far around the lag of a coarser one, which may have chosen the wrong beat."""
SPAN_RATIO = 4
AMPLE_EVIDENCE = 40.0
MIN_BROAD_SHARE = 0.5
MAX_RATE_ERROR = 0.01
"""The most by which a scan's ratio of rates differs from the true one."""

MAX_LISTED = 6

_Search = Callable[[Signal, Signal, int], Iterator[MatchScan]]


class Outcome(Term):
    """From the best to the least telling."""

    FOUND = "found", "one offset stands out"
    AMBIGUOUS = "ambiguous", "the signals fit several offsets about equally, as a steady rhythm does"
    UNRELATED = "unrelated", "the signals share nothing that stands out from chance, or overlap too briefly"
    SHORT = "short", f"the overlap is too short: it takes {2 * MIN_STEPS} samples of the slower sensor"
    CONSTANT = "constant", "a signal is constant"


class Match(NamedTuple):
    outcome: Outcome
    scan: MatchScan | None = None
    track: Track | None = None
    fitting_ns: tuple[int, ...] = ()
    """The offsets between which an ambiguous match cannot choose."""

    @property
    def candidates_ns(self) -> list[int]:
        """Of the offsets that fit, those nearest to 0."""
        return sorted(sorted(self.fitting_ns, key=abs)[:MAX_LISTED])

    @property
    def reason(self) -> str:
        listed = ", ".join(f"{offset_ns / NS_PER_S:+.2f}" for offset_ns in self.candidates_ns)
        return self.outcome.meaning + (f", among them {listed} s" if listed else "")


class _Candidate(NamedTuple):
    scan: MatchScan
    track: Track


def match(one: Signal, other: Signal, finest_ns: int = 0, *, any_rate: bool = False) -> Match:
    """How the other's stamps become the one's, if the signals tell. With `any_rate`, a stated rate may be wrong.

    The search ends at a match that covers most of the shorter signal. A briefer one may be a motif that both signals
    hold at unrelated moments, so it is believed only if the search finds nothing else that lasts about as long.
    """
    finest_ns = max(finest_ns, one.period_ns, other.period_ns)
    shorter_ns = min(one.duration_ns, other.duration_ns)
    if not one.channels or not other.channels:
        return Match(Outcome.CONSTANT)
    if shorter_ns < 2 * MIN_STEPS * finest_ns:
        return Match(Outcome.SHORT)

    broad_ns = MIN_BROAD_SHARE * shorter_ns
    candidates: list[_Candidate] = []
    strongest = None
    for method, aspect in _attempts(one, other, any_rate):
        seen = one.seen_as(aspect), other.seen_as(aspect)
        for scan in method(*seen, finest_ns):
            if method is search and (not strongest or scan.evidence > strongest.evidence):
                strongest = scan
                strongest_seen = seen
            if not scan.sure or any(_explains(known.track, scan) for known in candidates):
                continue
            found = _refine(*seen, scan, finest_ns)
            if found:
                candidates.append(_Candidate(scan, found))
            if found and found.matched_ns > broad_ns:
                return _choose(candidates)

    if strongest and strongest.ambiguous:
        # Signals that match plainly at many lags will match briefly at some lag, whether or not they are related.
        candidates = [
            each for each in candidates if each.scan.evidence > strongest.evidence or _explains(each.track, strongest)
        ]
    if strongest and strongest.likely and not candidates:
        found = _refine(*strongest_seen, strongest, finest_ns)
        if found and found.matched_ns > broad_ns:
            candidates = [_Candidate(strongest, found)]
    if candidates:
        return _choose(candidates)
    if strongest and strongest.ambiguous:
        return Match(Outcome.AMBIGUOUS, strongest, fitting_ns=tuple(strongest.peaks_ns()))
    return Match(Outcome.UNRELATED, strongest)


def _attempts(one: Signal, other: Signal, any_rate: bool) -> list[tuple[_Search, Aspect]]:
    coarse, fine = FLOW_SIDES
    aspects = [Aspect(), Aspect(levelled=True)]
    if one.is_picture or other.is_picture:
        # The loudest movements are those of the camera itself, and only the coarse picture can follow them.
        aspects += [Aspect(levelled=True, flow_side=fine), Aspect(flow_side=coarse)]
    attempts: list[tuple[_Search, Aspect]] = [(search, aspect) for aspect in aspects]
    if any_rate:
        attempts.append((search_rates, Aspect(levelled=True, flow_side=fine)))
    return attempts


def _explains(known: Track, scan: MatchScan) -> bool:
    """Whether the scan's peak lies where the track runs, somewhere in the scan's stretch."""
    t_ns = np.linspace(*scan.span_ns, 33).astype(np.int64)
    distances_ns = np.abs(known.clock(t_ns) - t_ns - scan.offset_ns)
    same_rate = abs(1 + known.clock.slope - scan.ratio) < MAX_RATE_ERROR
    is_near = bool(distances_ns.min() <= LEEWAY * max(scan.step_ns, known.step_ns))
    return is_near and (same_rate or scan.ratio == 1)


def _choose(candidates: list[_Candidate]) -> Match:
    longest, *others = sorted(candidates, key=lambda each: -each.track.matched_ns)
    rivals = [
        each
        for each in others
        if each.track.matched_ns > RIVAL_SHARE * longest.track.matched_ns and not _explains(longest.track, each.scan)
    ]
    if rivals:
        fitting_ns = tuple(each.scan.offset_ns for each in (longest, *rivals))
        return Match(Outcome.AMBIGUOUS, longest.scan, fitting_ns=fitting_ns)
    return Match(Outcome.FOUND, *longest)


def _refine(one: Signal, other: Signal, scan: MatchScan, finest_ns: int) -> Track | None:
    """Follows a scan's peak through the whole overlap, and then at ever finer steps."""
    slope_error = LIKELY_DRIFT if scan.ratio == 1 else MAX_RATE_ERROR / 2
    rough = ClockMap(sum(scan.span_ns) // 2, scan.offset_ns, scan.ratio - 1, slope_error=slope_error)
    best = None
    for span_ns in _growing_spans(one, other, scan):
        best = track(one, other, best.clock if best else rough, span_ns, scan.step_ns, FIRST_REACH) or best
    step_ns = scan.step_ns
    doubt_ns = 0.0
    confirmed = False
    while step_ns > finest_ns:
        step_ns = max(finest_ns, step_ns // STEP_RATIO)
        finer = track(one, other, best.clock if best else rough, span_ns, step_ns, LATER_REACH, LEEWAY)
        if not best:
            best = finer
        elif finer and _is_better(finer, best):
            apart_ns = _apart_ns(finer, best)
            # A finer step may overrule a lag, unless two have already agreed on it.
            if not apart_ns or not confirmed:
                best = finer
                doubt_ns = max(doubt_ns, apart_ns)
                confirmed = not apart_ns
    if not best:
        return None
    return best._replace(clock=replace(best.clock, error_ns=max(best.clock.error_ns, doubt_ns)))


def _growing_spans(one: Signal, other: Signal, scan: MatchScan) -> Iterator[tuple[int, int]]:
    """From the stretch that was searched to the whole, since each one's drift says where to look in the next."""
    first_ns = max(other.start_ns, one.start_ns - scan.offset_ns)
    last_ns = min(other.stop_ns, one.stop_ns - scan.offset_ns)
    start_ns, stop_ns = scan.span_ns
    while 2 * (stop_ns - start_ns) < last_ns - first_ns:
        yield start_ns, stop_ns
        margin_ns = (stop_ns - start_ns) * (SPAN_RATIO - 1) // 2
        start_ns -= margin_ns
        stop_ns += margin_ns
    # Twice, as the channels were first weighed under a drift and steps that were not yet known.
    yield from [(other.start_ns, other.stop_ns)] * 2


def _apart_ns(finer: Track, coarser: Track) -> float:
    """Where slow and fast parts of the signals lie at different lags, as in an ECG and a pulse, neither is right."""
    middles_ns = finer.t_ns[:-1] + np.diff(finer.t_ns) // 2
    is_clear = finer.sigmas >= np.median(finer.sigmas[finer.sigmas > 0])
    t_ns = middles_ns[is_clear]
    low_ns, high_ns = np.quantile(finer.clock(t_ns) - coarser.clock(t_ns), [0.1, 0.9]).tolist()
    apart_ns = max(low_ns, -high_ns)  # a step that was taken for a drift differs both ways
    return apart_ns if apart_ns > max(coarser.step_ns / 2, 4 * coarser.clock.error_ns) else 0.0


def _is_better(finer: Track, coarser: Track) -> bool:
    """A faint match at a fine step may be chance, however precise it looks."""
    clear = finer.evidence >= min(AMPLE_EVIDENCE, coarser.evidence / 2)
    allowed = 1.5 if len(finer.clock.steps) > len(coarser.clock.steps) else 1.0  # each step costs precision
    return clear and finer.clock.error_ns < allowed * coarser.clock.error_ns
