"""Finds the analyses in a source that a historian has interpolated: they are the corners between its straight runs.

The values are cut into the fewest runs that each lie on a line to within their rounding. For that, a run grows until a
value comes that no line through the others can reach. Any series can be cut so. Whether it is an interpolation is
decided by a CUSUM of the evidence of each corner, which `broken_line` weighs.

Until that is shown, no value is held back. From then on only corners are used, each once a later value shows the bend.

A run of only a few steps of the rounding may never show it, because a measured series can look exactly the same. Such
values are used, but each comes with the start of its run, so that it can be tested without the values between.
"""

import math
from fractions import Fraction

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts import broken_line
from coincide.fusion.analysis.readouts.sifting import MAX_FILLED_PERIODS, MAX_VALUES_PER_S
from coincide.fusion.stored.readouts import CornersState, Point, StraightRun
from coincide.fusion.values import NS_PER_S, Array, Stamps

MAX_DIGITS = 7
"""Many historians store 32 bits, which hold no more."""
FLOAT32_ERROR = 2.0**-22
"""Per the size of a value. It adds to the rounding of the export."""
FOUND_EVIDENCE = 15
"""In nats. `python -m benchmarks.interpolation` measures how often real series reach it."""
MAX_EVIDENCE = 18
"""Two jumps undo it, so a source that stops interpolating is soon used in full again."""
CORNER_EVIDENCE = (-9, 6)
"""The least and the most that one corner counts for, so that no single event decides."""
SHORT_RUN_EVIDENCE = -4
"""For a corner beside a run of only two values. Noise has many of those, and an interpolation few."""
CLEAR_BEND_STEPS = 2
"""A run ends at the slightest miss, which does not yet show where it turned. A miss of this size does."""
MAX_DOUBTFUL_STEPS = 16
"""An interpolation whose runs rise by more is soon found."""
MAX_GAP_STEPS = 2.5
MAX_RUNS = 64
COMPARED_RUNS = 8
SAME_SLOPE_SHARE = 0.03
"""Of the turn at a corner. Slopes or turns that differ by less are the same."""
MAX_POINTS = 128


class Corners:
    def __init__(self, saved: CornersState) -> None:
        self._points = list(saved.points)
        """Those of the run that is still growing."""
        self._ended = list(saved.ended)
        """Those of the run before it, until the corner between the two is placed."""
        self._before = list(saved.before)
        """Those of the run that ends at the latest corner."""
        self._runs = list(saved.runs)
        self._slopes = list(saved.slopes)
        self._grid = list(saved.grid)
        self._digits = saved.digits
        self._evidence = saved.evidence
        self.is_found = saved.is_found

    def fits(self, value: list[float]) -> bool:
        """Once all values are removed, new ones may have another number of channels."""
        return not self._points or len(self._points[-1].value) == len(value)

    def add(self, t_ns: int, value: list[float], *, is_used: bool) -> list[Point]:
        """Takes the source's next value. Returns those that are to be used now, and have not been.

        If that value is the one which shows the source to be interpolated, it is not used, whatever `is_used` said.
        """
        last = self._points[-1] if self._points else None
        if last and 0 <= t_ns - last.t_ns < NS_PER_S / MAX_VALUES_PER_S:
            return []
        point = Point(t_ns, last.number + 1 if last else 0, value, is_used)
        if not (last and self._grid and value == last.value):
            self._note_rounding(value)
        if last is None or t_ns < last.t_ns:
            return self._restart(point)

        points = _thinned([*self._points, point])
        is_level = len(points) == 2 and value == points[0].value
        is_straight = is_level or broken_line.is_straight(*self._in_steps(points))
        if self._follows_gap(point) and not (is_straight and _is_run(points[0], last)):
            return self._restart(point)

        was_found = self.is_found
        due = []
        if is_straight:
            self._points = points
        else:
            due = self._place_corner() if self._ended else []
            self._ended = self._points
            self._points = [point]
        if self._ended and self.is_found == was_found and self._has_left_line():
            due += self._place_corner()

        if was_found and not self.is_found:
            due += self._ended + self._points
        elif self.is_found and not was_found:
            # What came after the last corner is withdrawn, though the next corner may be among it.
            self._ended = [replace(each, is_used=False) for each in self._ended]
            self._points = [replace(each, is_used=False) for each in self._points]
        return self._use(due) if due else []

    def doubtful_since(self, period_ns: int) -> int | None:
        """Where the latest value's run starts, if it has a value in every row and may be interpolated all the same."""
        last = self._points[-1]
        if self.is_found or not _is_run(self._points[0], last):
            return None
        start = self._runs[-1].end if self._before and not self._ended else self._points[0]
        fills_rows = last.t_ns - start.t_ns <= MAX_FILLED_PERIODS * period_ns * _steps(start, last)
        _, values = self._in_steps([start, last])
        return start.t_ns if fills_rows and np.abs(values).max() <= MAX_DOUBTFUL_STEPS else None

    def straight_runs(self) -> list[StraightRun]:
        """The latest, and the way on from their last corner. What lies within them is no analysis."""
        corner = self._runs[-1].end
        runs = [run for run in self._runs if _is_run(run.start, run.end)]
        ends = [*self._ended[-1:], self._points[-1]]
        return runs + [self._run_of(corner, end, corner.t_ns) for end in ends]

    def state(self) -> CornersState:
        return CornersState(
            points=list(self._points),
            ended=list(self._ended),
            before=list(self._before),
            runs=list(self._runs),
            slopes=list(self._slopes),
            grid=list(self._grid),
            digits=self._digits,
            evidence=self._evidence,
            is_found=self.is_found,
        )

    def _follows_gap(self, point: Point) -> bool:
        if not self.is_found:
            return False
        runs = self._runs[-COMPARED_RUNS:]
        step_ns = np.median([(run.end.t_ns - run.start.t_ns) / _steps(run.start, run.end) for run in runs])
        return bool(point.t_ns - self._points[-1].t_ns > MAX_GAP_STEPS * step_ns)

    def _restart(self, point: Point) -> list[Point]:
        """A value that comes by itself is used at once. After two of them, the source no longer interpolates."""
        due = [point] if self.is_found else []
        if len(self._points) == 1 and not (self._before or self._ended):
            self._weigh(-math.inf)
        self._before = []
        self._ended = []
        self._points = [point]
        return self._use(due)

    def _has_left_line(self) -> bool:
        times, values = self._in_steps([self._ended[0], self._ended[-1], self._points[-1]])
        on_line = values[1] / times[1]
        return bool(np.abs(values[2] - on_line).max() > CLEAR_BEND_STEPS)

    def _place_corner(self) -> list[Point]:
        """That between the run which has ended and the growing one. Returns the values that it makes due."""
        ended = self._ended
        place = broken_line.best_corner(*self._in_steps(ended + self._points), len(ended))
        after_ns = self._runs[-1].end.t_ns if self._before else ended[0].t_ns
        was_found = self.is_found
        if self._before:
            self._weigh(self._evidence_of(self._before, ended[: place + 1]))
        self._runs = [*self._runs[1 - MAX_RUNS :], self._run_of(ended[0], ended[place], after_ns)]
        self._before = ended
        self._ended = []

        if was_found:
            return [ended[place]] if _is_run(ended[0], ended[-1]) else ended
        return [run.end for run in self._runs if _is_run(run.start, run.end)] if self.is_found else []

    def _use(self, due: list[Point]) -> list[Point]:
        new = [point for point in due if not point.is_used]
        used = {point.t_ns: replace(point, is_used=True) for point in new}
        self._ended = [used.get(point.t_ns, point) for point in self._ended]
        self._points = [used.get(point.t_ns, point) for point in self._points]
        self._runs = [replace(run, end=used[run.end.t_ns]) if run.end.t_ns in used else run for run in self._runs]
        return new

    def _weigh(self, evidence: float) -> None:
        self._evidence = min(max(self._evidence + evidence, 0.0), MAX_EVIDENCE)
        self.is_found = self._evidence > 0 if self.is_found else self._evidence >= FOUND_EVIDENCE

    def _evidence_of(self, before: list[Point], after: list[Point]) -> float:
        """A programmed ramp and a quantised reading are broken lines too, but they repeat their slopes or turns."""
        least, most = CORNER_EVIDENCE
        is_run = [_is_run(each[0], each[-1]) for each in (before, after)]
        if not any(is_run):
            return least
        points = before + after
        rows = np.array([point.number for point in points])
        fit = broken_line.weigh(*self._in_steps(points), rows, len(before))
        if fit.evidence <= least:
            return least
        slopes = fit.slopes * self._step(points) / (points[-1].t_ns - points[0].t_ns)
        is_familiar = _is_familiar(slopes, np.array(self._slopes).reshape(-1, *slopes.shape))
        self._slopes = [*self._slopes[1 - COMPARED_RUNS :], slopes.tolist()]
        if not all(is_run):
            return SHORT_RUN_EVIDENCE
        return min(fit.evidence, 0 if is_familiar else most)

    def _run_of(self, start: Point, end: Point, after_ns: int) -> StraightRun:
        return StraightRun(start, end, after_ns, self._step([start, end]).tolist())

    def _note_rounding(self, value: list[float]) -> None:
        """An export rounds to a number of digits, or to a grid such as 0.1 or 0.25, which divides all its values."""
        self._grid = self._grid or [0.0] * len(value)
        for channel, number in enumerate(value):
            written = f"{abs(number):.{MAX_DIGITS - 1}e}"
            self._digits = max(self._digits, len(written.partition("e")[0].rstrip("0")) - 1)
            self._grid[channel] = float(_common_divisor(Fraction(written), Fraction(repr(self._grid[channel]))))

    def _step(self, points: list[Point]) -> Array:
        """The step of each channel's rounding, at the size of those values."""
        size = np.abs([point.value for point in points]).max(0).clip(1e-290)
        last_digit = 10.0 ** (np.floor(np.log10(size)) - self._digits + 1)
        return np.maximum(self._grid, last_digit) + FLOAT32_ERROR * size

    def _in_steps(self, points: list[Point]) -> tuple[Array, Array]:
        """Their times, from 0 to 1, and their values in steps of the rounding."""
        elapsed_ns = np.array([point.t_ns - points[0].t_ns for point in points], float)
        values = np.array([point.value for point in points]) / self._step(points)
        return elapsed_ns / elapsed_ns[-1], values - values[0]


def lie_within(runs: list[StraightRun], t_ns: Stamps, values: Array) -> Array:
    """Which values lie on one of those runs, between its corners. One that was typed meanwhile lies off it."""
    is_within = np.zeros(len(t_ns), bool)
    for run in runs:
        share = (t_ns - run.start.t_ns) / (run.end.t_ns - run.start.t_ns)
        chord = np.outer(share, np.subtract(run.end.value, run.start.value)) + run.start.value
        is_on_line = (np.abs(values - chord) <= 2 * broken_line.MAX_MISS_STEPS * np.array(run.tolerance)).all(1)
        is_within |= (run.after_ns < t_ns) & (t_ns < run.end.t_ns) & is_on_line
    return is_within


def _common_divisor(one: Fraction, other: Fraction) -> Fraction:
    numerator = math.gcd(one.numerator * other.denominator, other.numerator * one.denominator)
    return Fraction(numerator, one.denominator * other.denominator)


def _thinned(points: list[Point]) -> list[Point]:
    """The inside of a level stretch tells nothing. Of too many others the latest stay, for the next corner."""
    if len(points) > 2 and points[-1].value == points[-2].value == points[-3].value:
        return [*points[:-2], points[-1]]
    half = MAX_POINTS // 2
    return points if len(points) <= MAX_POINTS else points[:half:2] + points[half:]


def _steps(start: Point, end: Point) -> int:
    return end.number - start.number


def _is_run(start: Point, end: Point) -> bool:
    """Any two values lie on a line, so it takes a third between them."""
    return _steps(start, end) > 1


def _is_familiar(slopes: Array, earlier: Array) -> bool:
    """`slopes` are those before and after a corner, as (2, channels), and `earlier` has those of other corners."""
    turn = np.abs(slopes[1] - slopes[0])
    tolerance = SAME_SLOPE_SHARE * turn + 1e-9 * turn.max()
    has_same_slope = (np.abs(earlier[:, 0] - slopes[1]) <= tolerance).all(1)
    earlier_turns = np.abs(earlier[:, 1] - earlier[:, 0])
    has_same_turn = (np.abs(earlier_turns - turn) <= tolerance).all(1)
    return bool((has_same_slope | has_same_turn).any())
