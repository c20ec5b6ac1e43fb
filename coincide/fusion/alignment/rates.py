"""A sensor's period and jitter: the trimmed mean and the standard deviation of the intervals between its stamps.

Trimming leaves out the intervals in which samples were lost, so loss does not pass for a slower rate.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coincide.fusion.values import NS_PER_S, Stamps

MAX_STAMP_NS = 1 << 62
"""Within this, the difference of any two stamps fits in int64."""

STAMPS_TO_SETTLE = 17
STAMPS_TO_REVISE = 64
MAX_STAMPS = 512
RATE_CHANGE = 1.5
"""The steady period is replaced only by one that differs by this ratio."""
STEADY_SHARE = 1e-3
STEADY_TURNS = 4
"""A rate that keeps within that share is measured at only one of so many turns."""
EVEN_SHARE = 0.7
"""Stamps are even if this share of their intervals is within half of the median."""


class RateEstimate(NamedTuple):
    """How a run of stamps is spaced."""

    period_ns: float
    jitter_ns: float
    """Of one stamp, as a standard deviation."""
    intervals: int
    spacing: Literal["even", "bunched", "irregular"] = "even"

    @property
    def round_hz(self) -> float:
        """The roundest rate that the stamps allow: most sensors run at one."""
        rate_hz = NS_PER_S / self.period_ns
        tolerance = min(0.05, 1e-4 + 4 * self.jitter_ns / (self.period_ns * self.intervals))
        candidates = (float(f"{rate_hz:.{digits}g}") for digits in range(1, 7))
        return next(hz for hz in candidates if abs(hz / rate_hz - 1) <= tolerance)


def is_possible(t_ns: Stamps) -> NDArray[np.bool_]:
    return (t_ns > -MAX_STAMP_NS) & (t_ns < MAX_STAMP_NS)


def measure(t_ns: Stamps) -> RateEstimate | None:
    """Lost samples and jumps are left out. A stream of bursts has no usual interval, and gets its mean."""
    steps = np.diff(np.sort(t_ns[is_possible(t_ns)])).astype(np.float64)
    steps = steps[steps > 0]
    if not len(steps):
        return None
    ordered = np.sort(steps)
    ninth_decile_ns = ordered[int(0.9 * (len(steps) - 1))]
    median_ns = ordered[(len(steps) - 1) // 2]
    steps = steps[steps <= max(NS_PER_S, 100 * ninth_decile_ns)]
    usual = steps[steps < 1.75 * median_ns]
    if usual.sum() > 0.5 * steps.sum() or len(usual) >= len(steps) - 1:
        steps = usual
    # Each interval has the jitter of two stamps in it.
    jitter_ns = float(steps.std() / np.sqrt(2))
    return RateEstimate(float(steps.mean()), jitter_ns, len(steps), _spacing(ordered))


def _spacing(ordered: NDArray[np.float64]) -> Literal["even", "bunched", "irregular"]:
    """Bunched stamps lie close together, with short and even pauses between the bunches."""
    pauses = ordered[ordered.searchsorted(10 * ordered[len(ordered) // 2]) : ordered.searchsorted(NS_PER_S)]
    if len(pauses) >= 3 and pauses.sum() > 0.8 * ordered.sum() and _are_even(pauses):
        return "bunched"
    return "even" if _are_even(ordered) else "irregular"


def _are_even(ordered: NDArray[np.float64]) -> bool:
    median = ordered.item(len(ordered) // 2)
    start, stop = ordered.searchsorted((0.5 * median, 1.5 * median))
    return bool(stop - start >= EVEN_SHARE * len(ordered))


class RateMeter:
    """Keeps a steady period for the rules that depend on one, and a fresh estimate for reports.

    The period comes from the first stamps alone, however they were split. Only a real change of rate revises it.
    """

    def __init__(self, period_ns: float | None) -> None:
        self.period_ns = 0
        """0 while it is unknown."""
        self.round_period_ns = 0.0
        self.settled = bool(period_ns)
        self.estimate = RateEstimate(period_ns, 0.0, 1) if period_ns else None
        self._adopt()
        self._stamps: list[Stamps] = []
        self._count = self._steady_turns = 0
        self._trusted = self.settled

    def add(self, t_ns: Stamps) -> None:
        if self._count >= MAX_STAMPS:
            return
        self._stamps.append(t_ns if len(t_ns) <= MAX_STAMPS else t_ns[:MAX_STAMPS])
        self._count += len(t_ns)
        if not self.settled:
            self._settle()

    def skip(self) -> None:
        """Leaves the latest stamps out of the next estimate, as when some of them were false."""
        if self.settled:
            self._stamps = []
            self._count = 0

    def forget(self) -> None:
        """After stamps that were all nonsense. The period goes too, unless it has been confirmed."""
        self._stamps = []
        self._count = 0
        if not self._trusted:
            self.period_ns = 0
            self.round_period_ns = 0.0
            self.settled = False
            self.estimate = None

    def review(self) -> None:
        if self._count < STAMPS_TO_REVISE or not self.estimate:
            return
        if self.estimate.intervals > STAMPS_TO_SETTLE:
            mean_ns = (self._stamps[-1].item(-1) - self._stamps[0].item(0)) / (self._count - 1)
            ratio = mean_ns / self.estimate.period_ns
            if self._count < MAX_STAMPS and 0.8 < ratio < 1.25:  # nothing has changed, so there is no hurry
                return
            self._steady_turns = self._steady_turns + 1 if abs(ratio - 1) < STEADY_SHARE else 0
            if self._steady_turns % STEADY_TURNS:
                self.skip()
                return
        estimate = measure(np.concatenate(self._stamps))
        self._stamps = []
        self._count = 0
        self._trusted = True
        if estimate:
            self.estimate = estimate
            if not 1 / RATE_CHANGE < estimate.period_ns / self.period_ns < RATE_CHANGE:
                self._adopt()

    def _settle(self) -> None:
        """Measures the period on the first distinct stamps. It is settled once there are enough of them."""
        first = np.concatenate(self._stamps)
        is_new = np.append(True, first[1:] != first[:-1])
        first = first[is_new & is_possible(first)][:STAMPS_TO_SETTLE]
        self._stamps = [first]
        self._count = len(first)
        self.estimate = measure(first)
        self.settled = len(first) == STAMPS_TO_SETTLE and self.estimate is not None
        self._adopt()

    def _adopt(self) -> None:
        if self.estimate:
            self.period_ns = max(1, round(self.estimate.period_ns))
            self.round_period_ns = NS_PER_S / self.estimate.round_hz
