"""Finds the analyses in a source that a historian has interpolated: they are the corners between its straight runs.

The values are cut into runs as they come. A run grows while it is straight to within the values' rounding, and is then
split in the two that fit best. Any curve can be cut like that, so a CUSUM weighs whether it is an interpolation:

1. They meet. Noise, a result that is filled forward and a sawtooth all jump from one run to the next.
2. Their corners are sharp. A smooth or coarsely rounded quantity bends by little more than its rounding.
3. Their slopes and turns are new. A quantised reading and a programmed ramp return to the same few.

Until that is shown, no value is held back. From then on only corners are used, each once a later value shows the bend.
"""

import math

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts.sifting import MAX_VALUES_PER_S
from coincide.fusion.stored.readouts import CornersState, Point, StraightRun
from coincide.fusion.values import NS_PER_S, Array, Stamps

TOLERANCE_STEPS = 1.2
"""In steps of the rounding. That of a value and that of the chord's ends add up to one."""
MAX_DIGITS = 7
"""Many historians store 32 bits, which hold no more."""
NEUTRAL_BEND = 4
"""In tolerances. A smooth curve's runs bend by about two, and a corner of twice this counts in full."""
FULL_STEPS = 4
"""Shorter runs are more often straight by chance, so their corners must be sharper, and count for less."""
FOUND_EVIDENCE = 3
MAX_EVIDENCE = 8
JUMP_EVIDENCE = -3
MAX_GAP_STEPS = 2.5
MAX_CORNER_SHARE = 0.1
"""Of the length of the runs about it."""
MAX_RUNS = 32
COMPARED_RUNS = 8
MAX_POINTS = 128


class Corners:
    def __init__(self, saved: CornersState) -> None:
        self._points = list(saved.points)
        """Those of the run that is still growing."""
        self._runs = list(saved.runs)
        self._places = list(saved.places)
        self._digits = saved.digits
        self._evidence = saved.evidence
        self.is_found = saved.is_found

    def fits(self, value: list[float]) -> bool:
        """Once all values are removed, new ones may have another number of channels."""
        return len(self._places) in (0, len(value))

    def add(self, t_ns: int, value: list[float], *, is_used: bool) -> list[Point]:
        """Takes the source's next value. Returns those that are to be used now, and have not been.

        If that value is the one which shows the source to be interpolated, it is not used, whatever `is_used` said.
        """
        last = self._points[-1] if self._points else None
        if last and 0 <= t_ns - last.t_ns < NS_PER_S / MAX_VALUES_PER_S:
            return []
        point = Point(t_ns, last.number + 1 if last else 0, value, is_used)
        if last and t_ns > last.t_ns and self._stays_level(point):
            self._points[-1] = point
            return []

        self._note_rounding(value)
        if last is None or t_ns < last.t_ns:
            return self._restart(point)
        points = [*self._points, point]
        is_straight = _distances(self._run_of(points), *_arrays(points)).max() <= 1
        if self._follows_gap(point) and not (is_straight and len(self._points) > 2):
            return self._restart(point)
        if is_straight:
            self._points = _thinned(points)
            return []
        return self._split(points)

    def straight_runs(self) -> list[StraightRun]:
        """The latest, with the one that is still growing. What lies within them is no analysis."""
        runs = []
        for before, run in zip([None, *self._runs], [*self._runs, self._run_of(self._points)], strict=True):
            is_second = before is not None and _steps(before) == 1 and before.end.t_ns == run.start.t_ns
            runs.append(replace(run, after_ns=before.start.t_ns) if before and is_second else run)
        return [run for run in runs if _steps(run) > 1]

    def state(self) -> CornersState:
        return CornersState(
            points=list(self._points),
            runs=list(self._runs),
            places=list(self._places),
            digits=self._digits,
            evidence=self._evidence,
            is_found=self.is_found,
        )

    def _stays_level(self, point: Point) -> bool:
        """The inside of a level stretch tells nothing, and a source that is filled forward has little else."""
        return len(self._points) > 2 and point.value == self._points[-1].value == self._points[-2].value

    def _follows_gap(self, point: Point) -> bool:
        if not self.is_found:
            return False
        step_ns = np.median([_duration_ns(run) / _steps(run) for run in self._runs[-COMPARED_RUNS:]])
        return bool(point.t_ns - self._points[-1].t_ns > MAX_GAP_STEPS * step_ns)

    def _restart(self, point: Point) -> list[Point]:
        """A value that comes by itself is used at once. After two of them, the source no longer interpolates."""
        due = [point] if self.is_found else []
        if len(self._points) == 1:
            self._weigh(-math.inf)
        self._points = [point]
        return self._use(due)

    def _split(self, points: list[Point]) -> list[Point]:
        was_found = self.is_found
        corner = _best_corner(*_arrays(points), self._tolerance(points))
        run = self._run_of(points[: corner + 1])
        self._runs = [*self._runs[1 - MAX_RUNS :], run]
        self._points = points[corner:]
        self._weigh(self._latest_evidence())

        if was_found and not self.is_found:
            due = [each.end for each in self._runs[-COMPARED_RUNS:]] + self._points[1:]
        elif not self.is_found:
            due = []
        elif not was_found:
            due = [each.end for each in self._runs if _steps(each) > 1]
            self._points[-1] = replace(self._points[-1], is_used=False)
        else:
            due = [run.end] if self._ends_at_new_corner() else []
        return self._use(due)

    def _ends_at_new_corner(self) -> bool:
        """An analysis between two rows makes a corner of both, and rounding blurs it further. It must count once."""
        before, run = self._runs[-2:]
        return run in self._main_runs() or (_steps(run) > 1 and _bend(before, run) > NEUTRAL_BEND)

    def _main_runs(self) -> list[StraightRun]:
        """The latest, without those that are so short that they may be part of a corner."""
        runs = self._runs[-COMPARED_RUNS:]
        corner_steps = max(1, MAX_CORNER_SHARE * max(map(_steps, runs)))
        return [run for run in runs if _steps(run) > corner_steps]

    def _use(self, due: list[Point]) -> list[Point]:
        new = [point for point in due if not point.is_used]
        used = {point.t_ns: replace(point, is_used=True) for point in new}
        self._points = [used.get(point.t_ns, point) for point in self._points]
        self._runs = [replace(run, end=used[run.end.t_ns]) if run.end.t_ns in used else run for run in self._runs]
        return new

    def _weigh(self, evidence: float) -> None:
        self._evidence = min(max(self._evidence + evidence, 0.0), MAX_EVIDENCE)
        self.is_found = self._evidence > 0 if self.is_found else self._evidence >= FOUND_EVIDENCE

    def _latest_evidence(self) -> float:
        """What the corner before the latest run says for interpolation: from -1 to 1, unless it is a jump."""
        if [_steps(each) for each in self._runs[-2:]] == [1, 1]:
            return JUMP_EVIDENCE
        main = self._main_runs()
        if len(main) < 2 or main[-1] != self._runs[-1] or main[-1].start.t_ns < main[-2].end.t_ns:
            return 0.0
        *earlier, run = main
        before = earlier[-1]
        if _is_jump(before, run):
            return JUMP_EVIDENCE

        steps = min(_steps(before), _steps(run))
        weight = min(1, (steps - 1) / (FULL_STEPS - 1))
        neutral_bend = NEUTRAL_BEND * (1 + (FULL_STEPS / steps) ** 2)
        evidence = weight * math.log2(min(max(_bend(before, run) / neutral_bend, 0.5), 2))
        return min(evidence, 0.0) if _is_familiar(run, earlier) else evidence

    def _run_of(self, points: list[Point]) -> StraightRun:
        return StraightRun(points[0], points[-1], points[0].t_ns, self._tolerance(points))

    def _note_rounding(self, value: list[float]) -> None:
        """An export rounds to a decimal place or to a number of digits, and the finest that it has shown is its own."""
        self._places = self._places or [0] * len(value)
        for channel, number in enumerate(value):
            digits, exponent = _written(number)
            self._digits = max(self._digits, digits)
            self._places[channel] = min(self._places[channel], exponent - digits + 1)

    def _tolerance(self, points: list[Point]) -> list[float]:
        tolerance = []
        for place, first, last in zip(self._places, points[0].value, points[-1].value, strict=True):
            exponent = _written(max(abs(first), abs(last)))[1]
            tolerance.append(TOLERANCE_STEPS * 10.0 ** max(place, exponent - self._digits + 1, -300))
        return tolerance


def lie_within(runs: list[StraightRun], t_ns: Stamps, values: Array) -> Array:
    """Which values lie on one of those runs, between its corners. One that was typed meanwhile lies off it."""
    is_within = np.zeros(len(t_ns), bool)
    for run in runs:
        is_within |= (run.after_ns < t_ns) & (t_ns < run.end.t_ns) & (_distances(run, t_ns, values) <= 2)
    return is_within


def _written(number: float) -> tuple[int, int]:
    """How many significant digits it has, and the power of ten of the first."""
    mantissa, _, exponent = f"{abs(number):.{MAX_DIGITS - 1}e}".partition("e")
    return len(mantissa.rstrip("0")) - 1, int(exponent)


def _thinned(points: list[Point]) -> list[Point]:
    """The latest all stay, since the next corner is among them."""
    half = MAX_POINTS // 2
    return points if len(points) <= MAX_POINTS else points[:half:2] + points[half:]


def _arrays(points: list[Point]) -> tuple[Stamps, Array]:
    return np.array([point.t_ns for point in points]), np.array([point.value for point in points])


def _best_corner(t_ns: Stamps, values: Array, tolerance: list[float]) -> int:
    """The place of the value through which two chords fit all the values best, by least squares."""
    share = (t_ns - t_ns[0]) / (t_ns[-1] - t_ns[0])
    offsets = (values - values[0] - np.outer(share, values[-1] - values[0])) / tolerance
    corners = share[1:-1, None]
    tents = np.minimum(share / corners, (1 - share) / (1 - corners))
    misses = offsets - tents[:, :, None] * offsets[1:-1, None]
    return 1 + int(np.square(misses).sum((1, 2)).argmin())


def _steps(run: StraightRun) -> int:
    return run.end.number - run.start.number


def _duration_ns(run: StraightRun) -> int:
    return run.end.t_ns - run.start.t_ns


def _slope(run: StraightRun) -> Array:
    return np.subtract(run.end.value, run.start.value) / _duration_ns(run)


def _distances(run: StraightRun, t_ns: Stamps, values: Array) -> Array:
    """From the run's chord, in tolerances."""
    chord = np.outer(t_ns - run.start.t_ns, _slope(run)) + run.start.value
    return (np.abs(values - chord) / run.tolerance).max(1)


def _bend(one: StraightRun, other: StraightRun) -> float:
    """How far their directions part over the shorter of the two, in tolerances."""
    parting = np.abs(_slope(one) - _slope(other)) * min(_duration_ns(one), _duration_ns(other))
    return float((parting / np.maximum(one.tolerance, other.tolerance)).max())


def _is_familiar(run: StraightRun, earlier: list[StraightRun]) -> bool:
    """Whether its slope has been there before, or has changed by just as much before."""
    if any(_bend(other, run) <= 1 for other in earlier):
        return True
    runs = [*earlier, run]
    turns = np.abs(np.diff([_slope(each) for each in runs], axis=0))
    partings = np.abs(turns[:-1] - turns[-1]) * min(map(_duration_ns, runs))
    return bool((partings <= run.tolerance).all(1).any())


def _is_jump(before: StraightRun, after: StraightRun) -> bool:
    """If two runs meet, the way from the end of one to the start of the other is no steeper or flatter than both."""
    low, high = np.sort([_slope(before), _slope(after)], axis=0) * (after.start.t_ns - before.end.t_ns)
    rise = np.subtract(after.start.value, before.end.value)
    return bool((np.abs(rise - rise.clip(low, high)) / after.tolerance > NEUTRAL_BEND).any())
