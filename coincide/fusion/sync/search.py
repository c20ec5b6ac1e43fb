"""Cross-correlates two signals by FFT at every lag at which they overlap, from coarse time steps to fine ones.

A lag is believed if it passes two tests, which fail in different cases:

1. It stands alone: no other lag scores half as much. Noise and rhythms fail this, as they fit many lags about equally.
2. Its pieces vouch for it beyond chance. Rare events fail this, as any two of them can be made to coincide.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

from coincide.fusion.sync.features import COMPONENTS, Signal
from coincide.fusion.sync.pieces import Pieces, evidence, quiet_cuts
from coincide.fusion.values import Array

MIN_STEPS = 64
COARSEST_STEPS = 384
PROBE_STEPS = 4096
"""Over a probe, a drift of 250 ppm smears the peak by one step."""
STEP_RATIO = 3
"""Between one time step and the next finer one."""
MAX_PRODUCTS = 2**26
"""Steps times pairs of channels, in one scan."""
PEAK_STEPS = 4
"""Lags this near to a peak belong to it."""
RIVAL_SHARE = 0.5
MAX_LIKELY_RIVAL = 2 / 3
"""In unrelated hearts and gaits of about the same pace, the second peak had over three quarters of the first."""
MIN_EVIDENCE = 7.0
EVIDENCE_PER_RIVAL = 10.0
"""A peak that barely stands alone needs more."""
TESTED_PIECES = 128
TESTED_REACH = 1024

RATE_PROBE_STEPS = 384
MAX_RATE_PRODUCTS = 2**24
"""Steps times pairs of channels times ratios, in all. The coarsest step is tried whatever it costs."""
_NEAR_RATIOS = np.exp(np.arange(1, 21) * 2 / RATE_PROBE_STEPS)
"""Up to 11%, and so close together that the nearest leaves the ends of a probe within half a step."""
_NOMINAL_RATIOS = (30 / 25, 30 / 24, 128 / 100, 2.0)
RATE_RATIOS = [float(ratio**sign) for ratio in (*_NEAR_RATIOS, *_NOMINAL_RATIOS) for sign in (1, -1)]


class MatchScan(NamedTuple):
    """The match of one stretch at every lag."""

    first_ns: int
    """The offset of the first score: what would be added to the second signal's stamps."""
    step_ns: int
    scores: Array
    span_ns: tuple[int, int]
    """The stretch, on the second signal's clock at the best offset."""
    rival: float
    """The height of the second peak, as a share of the first's."""
    evidence: float
    """Minus the log of the chance of such a match at any lag. It is 0 if it was not worth testing."""
    ratio: float = 1.0
    """Seconds of the first signal's clock, for each of the second's. The offsets hold in the middle of the stretch."""

    @property
    def offset_ns(self) -> int:
        return self.first_ns + int(self.scores.argmax()) * self.step_ns

    @property
    def ambiguous(self) -> bool:
        """The signals plainly match, but at several lags."""
        return self.evidence >= 2 * MIN_EVIDENCE and self.rival > RIVAL_SHARE

    @property
    def sure(self) -> bool:
        return self.rival <= RIVAL_SHARE and self.evidence >= MIN_EVIDENCE + EVIDENCE_PER_RIVAL * self.rival

    @property
    def likely(self) -> bool:
        """The signals plainly match, and best at one lag. That will do for the strongest scan, if none is sure."""
        return self.evidence >= 2 * MIN_EVIDENCE and self.rival <= MAX_LIKELY_RIVAL

    def reversed(self) -> "MatchScan":
        """With the two signals exchanged."""
        middle_ns = sum(self.span_ns) // 2 + self.offset_ns
        half_ns = round((self.span_ns[1] - self.span_ns[0]) * self.ratio / 2)
        return self._replace(
            first_ns=-self.first_ns - (len(self.scores) - 1) * self.step_ns,
            scores=self.scores[::-1],
            span_ns=(middle_ns - half_ns, middle_ns + half_ns),
            ratio=1 / self.ratio,
        )

    def peaks_ns(self) -> list[int]:
        """The offsets that fit about as well as the best."""
        tops = self.scores == scipy.ndimage.maximum_filter1d(self.scores, 2 * PEAK_STEPS + 1)
        peaks = np.flatnonzero(tops & (self.scores > RIVAL_SHARE * self.scores.max()))
        return [self.first_ns + peak * self.step_ns for peak in peaks.tolist()]


def search(one: Signal, other: Signal, finest_ns: int) -> Iterator[MatchScan]:
    """A scan of each probe at each step, the cheapest first. Each is computed only when it is asked for."""
    swapped = other.duration_ns > one.duration_ns
    long, short = (other, one) if swapped else (one, other)
    for step_ns in _steps(long, short, finest_ns):
        x = _whole(long, step_ns)
        y = _whole(short, step_ns)
        for number, (start, stop) in enumerate(_probes(y)):
            probe = _Probe(y[start:stop], short.start_ns + start * step_ns, step_ns)
            scores = _correlate(x, probe.rows)
            # One test at each step tells a rhythm from nothing.
            scan = _judge(x, long.start_ns, probe, scores, always_test=not number)
            yield scan.reversed() if swapped else scan


def search_rates(one: Signal, other: Signal, finest_ns: int) -> Iterator[MatchScan]:
    """The same for a sensor whose stated rate is wrong. Each scan is of the ratio of rates that fits its probe best."""
    swapped = other.duration_ns > one.duration_ns
    long, short = (other, one) if swapped else (one, other)
    spent = 0
    for number, step_ns in enumerate(_steps(long, short, finest_ns)):
        spent += len(RATE_RATIOS) * _pairs(long, short) * (long.duration_ns // step_ns)
        if number and spent > MAX_RATE_PRODUCTS:
            return
        x = _whole(long, step_ns)
        y = _whole(short, step_ns)
        count = min(len(y), RATE_PROBE_STEPS)
        middle_ns = short.start_ns + (_liveliest(y, count) + count // 2) * step_ns

        tries = []
        for ratio in RATE_RATIOS:
            start_ns = middle_ns - round(count // 2 * step_ns / ratio)
            probe = _Probe(short.features(start_ns, step_ns / ratio, count), start_ns, step_ns, ratio)
            scores = _correlate(x, probe.rows)
            tries.append((scores.max() / (scores.std() + 1e-30), probe))
        _, probe = max(tries, key=lambda each: each[0])

        scores = _correlate(x, probe.rows)
        scan = _judge(x, long.start_ns, probe, scores, always_test=False)
        scan = scan._replace(evidence=scan.evidence - math.log(len(RATE_RATIOS)))
        yield scan.reversed() if swapped else scan


class _Probe(NamedTuple):
    """A stretch of the shorter signal, as rows that lie `step_ns` apart on the longer one's clock."""

    rows: Array
    start_ns: int
    step_ns: int
    ratio: float = 1.0
    """Seconds of the longer signal's clock, for each of its own."""


def _judge(x: Array, x_start_ns: int, probe: _Probe, scores: Array, *, always_test: bool) -> MatchScan:
    best = int(scores.argmax())
    rivals = np.concatenate([scores[: max(0, best - PEAK_STEPS)], scores[best + PEAK_STEPS + 1 :]])
    rival = float(rivals.max() / scores[best]) if scores[best] > 0 else 1.0
    count = len(probe.rows)
    found = 0.0
    if always_test or rival <= MAX_LIKELY_RIVAL:
        found = _evidence(x, probe.rows, best - (count - 1)) - math.log(len(scores))

    length_ns = round(count * probe.step_ns / probe.ratio)
    first_middle_ns = x_start_ns - (count - 1) * probe.step_ns + count * probe.step_ns // 2
    first_ns = first_middle_ns - (probe.start_ns + length_ns // 2)
    span_ns = probe.start_ns, probe.start_ns + length_ns
    return MatchScan(first_ns, probe.step_ns, scores, span_ns, rival, found, probe.ratio)


def _whole(signal: Signal, step_ns: int) -> Array:
    return signal.features(signal.start_ns, step_ns, signal.duration_ns // step_ns)


def _pairs(one: Signal, other: Signal) -> int:
    return min(one.channels, COMPONENTS) * min(other.channels, COMPONENTS)


def _steps(long: Signal, short: Signal, finest_ns: int) -> list[int]:
    """From coarse to fine. A coarse step is cheap, forgives drift, and leaves fast noise out."""
    affordable_ns = min(long.duration_ns * _pairs(long, short) // MAX_PRODUCTS, short.duration_ns // MIN_STEPS)
    steps_ns = [max(finest_ns, affordable_ns)]
    while short.duration_ns // (steps_ns[0] * STEP_RATIO) >= COARSEST_STEPS:
        steps_ns.insert(0, steps_ns[0] * STEP_RATIO)
    return steps_ns


def _probes(y: Array) -> Iterator[tuple[int, int]]:
    """All rows, and then the liveliest stretch of each third, since a step or a drift spoils the match of the whole."""
    if len(y) <= 4 * PROBE_STEPS:
        yield 0, len(y)
    third = len(y) // 3
    if third >= COARSEST_STEPS // 2:
        length = min(third, PROBE_STEPS)
        for first in range(0, 3 * third, third):
            start = first + _liveliest(y[first : first + third], length)
            yield start, start + length


def _liveliest(y: Array, length: int) -> int:
    """The first row of the stretch of that length that holds the most energy."""
    sums = np.append(0, np.einsum("ij,ij->i", y, y).cumsum(dtype=np.float64))
    return int((sums[length:] - sums[:-length]).argmax())


def _correlate(x: Array, y: Array) -> Array:
    """The sum of the squared correlations of all pairs of channels, less what chance gives, at every lag."""
    count = len(x) + len(y) - 1
    size = scipy.fft.next_fast_len(count, real=True)
    x_spectra = scipy.fft.rfft(x.T, size)
    squares = np.zeros(count)
    for channel in y[::-1].T:
        products = scipy.fft.irfft(x_spectra * scipy.fft.rfft(channel, size), size)[:, :count]
        squares += np.einsum("ij,ij->j", products, products)
    x_energy, y_energy = (np.einsum("ij,ij->i", rows, rows, dtype=np.float64) for rows in (x, y[::-1]))
    # Chance gives more where loud parts meet.
    chance_spectrum = scipy.fft.rfft(x_energy, size) * scipy.fft.rfft(y_energy, size)
    chance = scipy.fft.irfft(chance_spectrum, size)[:count].clip(1e-9)
    overlaps = np.minimum(np.arange(1, count + 1), np.arange(count, 0, -1)).clip(len(y) / 2, len(y))
    # Dividing by the overlap would make chance equal at all lags, and dividing by its square would make the peaks of a
    # rhythm equal. The power 1.5 is a compromise.
    return (squares - chance * np.median(squares / chance)) / overlaps**1.5


def _evidence(x: Array, y: Array, lag: int) -> float:
    start = max(0, -lag)
    stop = min(len(y), len(x) - lag)
    if stop - start < MIN_STEPS:
        return 0.0
    cuts = start + quiet_cuts(y[start:stop], TESTED_PIECES)
    reach = min(TESTED_REACH, (len(x) - 1) // 2)
    scores = Pieces(x, y, cuts, np.full(len(cuts) - 1, lag)).scores(reach)
    return evidence(scores, scores[:, reach])
