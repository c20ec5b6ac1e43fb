"""Stamps for sensors whose own are missing or rough. Each stage takes a block's times and returns better ones."""

from collections.abc import Callable

import numpy as np

from coincide.config import SensorConfig
from coincide.fusion.values import NS_PER_S, Stamps

BREAK_NS = NS_PER_S
"""A pause that is longer than this, and than several periods, is an interruption rather than jitter."""

OPENING_NS = NS_PER_S // 20
"""What comes together this soon after a sensor's first message had been queued, for an unknown time."""

DEJITTER_SAMPLES = 2048


def stages(settings: SensorConfig) -> list[Callable[[Stamps], Stamps]]:
    period_ns = NS_PER_S / settings.rate_hz if settings.rate_hz else 0.0
    if settings.time_source == "counter":
        return [SampleCounter(period_ns)]
    spreads = settings.time_source == "arrival" and settings.role == "input" and not settings.hold
    spread: list[Callable[[Stamps], Stamps]] = [ArrivalSpreader(period_ns)] if spreads else []
    return [*spread, Dejitter()] if settings.dejitter else spread


class SampleCounter:
    """Counts periods from the first arrival. If the count stays well behind the arrivals, samples were lost."""

    def __init__(self, period_ns: float) -> None:
        self._period_ns = period_ns
        self._slack_ns = max(2 * BREAK_NS, 4 * period_ns)
        self._origin_ns: int | None = None
        self._count = 0
        self._behind_since_ns: int | None = None

    def __call__(self, arrivals_ns: Stamps) -> Stamps:
        elapsed_ns = np.rint((self._count + np.arange(len(arrivals_ns))) * self._period_ns).astype(np.int64)
        self._count += len(arrivals_ns)
        origin_ns = int((arrivals_ns - elapsed_ns).min())
        now_ns = int(arrivals_ns[-1])
        if self._origin_ns is None:
            self._origin_ns = origin_ns
        if origin_ns - self._origin_ns < self._slack_ns:
            self._behind_since_ns = None
        elif self._behind_since_ns is None:  # a backlog looks the same at first, but soon catches up
            self._behind_since_ns = now_ns
        elif now_ns - self._behind_since_ns > self._slack_ns:
            self._origin_ns = origin_ns
            self._behind_since_ns = None
        return self._origin_ns + elapsed_ns


class ArrivalSpreader:
    """Spreads samples that arrived together back over the time since the arrival before.

    Without a rate, those at the opening cannot be placed, and keep their equal stamps.
    """

    def __init__(self, period_ns: float) -> None:
        self._period_ns = period_ns
        self._last_ns: int | None = None
        self._opened_ns = 0

    def __call__(self, arrivals_ns: Stamps) -> Stamps:
        if len(arrivals_ns) == 1 and self._last_ns is not None:
            self._last_ns = arrivals_ns.item(0)
            return arrivals_ns
        lasts = np.flatnonzero(np.append(arrivals_ns[1:] != arrivals_ns[:-1], True))
        sizes = np.diff(lasts, prepend=-1)
        if self._last_ns is None:
            self._opened_ns = int(arrivals_ns[0]) + (0 if self._period_ns else OPENING_NS)
            self._last_ns = int(arrivals_ns[0]) - round(sizes[0] * self._period_ns)
        spans_ns = np.maximum(0, np.diff(arrivals_ns[lasts], prepend=self._last_ns))
        spans_ns[arrivals_ns[lasts] < self._opened_ns] = 0
        steps_ns = np.minimum(spans_ns / sizes, self._period_ns or 10 * BREAK_NS / sizes)
        to_go = np.repeat(lasts, sizes) - np.arange(len(arrivals_ns))
        self._last_ns = int(arrivals_ns[-1])
        return arrivals_ns - np.rint(to_go * np.repeat(steps_ns, sizes)).astype(np.int64)


class Dejitter:
    """Puts each stamp on the least-squares line through it and those before. A break starts a new line."""

    def __init__(self) -> None:
        self._past = np.empty(0, np.int64)
        self._last_ns = 0

    def __call__(self, t_ns: Stamps) -> Stamps:
        smooth = []
        while len(t_ns):
            known = np.concatenate([self._past, t_ns[:DEJITTER_SAMPLES]])
            steps = np.diff(known)
            old = len(self._past)
            mean_steps = (known[:-1] - known[0]) / np.maximum(1, np.arange(len(steps)))
            limits = np.where(mean_steps > 0, np.maximum(BREAK_NS, 10 * mean_steps), np.inf)
            breaks = np.flatnonzero((steps > limits) | (steps < -BREAK_NS)) + 1
            breaks = breaks[breaks >= old]
            stop = int(breaks[0]) if len(breaks) else len(known)
            if stop > old:
                smooth.append(self._fit(known[:stop], old))
            self._past = known[:0] if len(breaks) else known[-DEJITTER_SAMPLES:]
            t_ns = t_ns[stop - old :]
        return np.concatenate(smooth)

    def _fit(self, known: Stamps, old: int) -> Stamps:
        index = np.arange(len(known))
        elapsed = (known - known[0]).astype(np.float64)
        sums, moments = (np.append(0, np.cumsum(terms)) for terms in (elapsed, index * elapsed))
        stop = index[old:] + 1
        start = np.maximum(0, stop - DEJITTER_SAMPLES)
        count = stop - start
        total = sums[stop] - sums[start]
        moment = moments[stop] - moments[start] - total * (start + stop - 1) / 2
        # This is the least-squares line's value at its last point: the mean, plus the slope times half the length.
        fitted = total / count + 6 * moment / (count * (count + 1))
        line = known[0] + np.rint(fitted).astype(np.int64)
        # A line through few stamps can move back by more than a period, so the result is forced to rise.
        least_ns = self._last_ns + 1 if old else line[0]
        ticks_ns = np.arange(len(line))
        rising = np.maximum.accumulate(np.append(least_ns, line - ticks_ns))
        line = rising[1:] + ticks_ns
        self._last_ns = int(line[-1])
        return line
