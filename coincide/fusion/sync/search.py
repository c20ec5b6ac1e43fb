"""Looks for one lag at which two signals match, among all at which they overlap.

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
from coincide.fusion.sync.work import Work
from coincide.fusion.values import Array

LEAST_STEPS, COARSEST_STEPS, PROBE_STEPS = 64, 384, 4096
"""Over a probe, a drift of 250 ppm smears the peak by one step."""
STEP_RATIO = 3
MOST_PRODUCTS = 2**26
"""Steps times pairs of channels, in one scan."""
PEAK_STEPS, RIVAL_SHARE = 4, 0.5
LEAST_EVIDENCE, EVIDENCE_PER_RIVAL = 7.0, 10.0
"""A peak that barely stands alone needs more."""
TESTED_PIECES, TESTED_REACH = 128, 1024


class Scan(NamedTuple):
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

    @property
    def offset_ns(self) -> int:
        return self.first_ns + int(self.scores.argmax()) * self.step_ns

    @property
    def ambiguous(self) -> bool:
        """The signals plainly match, but at several lags."""
        return self.evidence >= 2 * LEAST_EVIDENCE and self.rival > RIVAL_SHARE

    @property
    def sure(self) -> bool:
        return self.rival <= RIVAL_SHARE and self.evidence >= LEAST_EVIDENCE + EVIDENCE_PER_RIVAL * self.rival

    def peaks_ns(self) -> list[int]:
        """The offsets that fit about as well as the best."""
        tops = self.scores == scipy.ndimage.maximum_filter1d(self.scores, 2 * PEAK_STEPS + 1)
        peaks = np.flatnonzero(tops & (self.scores > RIVAL_SHARE * self.scores.max()))
        return [self.first_ns + peak * self.step_ns for peak in peaks.tolist()]


def search(one: Signal, other: Signal, finest_ns: int) -> Work[Scan]:
    """The first scan that is sure, or else the one with the most evidence."""
    swapped = other.duration_ns > one.duration_ns
    long, short = (other, one) if swapped else (one, other)
    scans = []
    for step_ns in _steps(long, short, finest_ns):
        x = long.features(long.start_ns, step_ns, long.duration_ns // step_ns)
        yield
        y = short.features(short.start_ns, step_ns, short.duration_ns // step_ns)
        yield
        for number, (start, stop) in enumerate(_probes(y)):
            scores = yield from _correlate(x, y[start:stop])
            best = int(scores.argmax())
            rivals = np.concatenate([scores[: max(0, best - PEAK_STEPS)], scores[best + PEAK_STEPS + 1 :]])
            rival = float(rivals.max() / scores[best]) if scores[best] > 0 else 1.0
            lag = best - (stop - start - 1)
            tested = rival <= RIVAL_SHARE or not number  # one test at each step tells a rhythm from nothing
            found = (yield from _evidence(x, y[start:stop], lag)) - math.log(len(scores)) if tested else 0.0
            first_ns = long.start_ns - short.start_ns - (stop - 1) * step_ns
            from_ns = long.start_ns + lag * step_ns if swapped else short.start_ns + start * step_ns
            if swapped:
                first_ns, scores = -first_ns - (len(scores) - 1) * step_ns, scores[::-1]
            scans.append(Scan(first_ns, step_ns, scores, (from_ns, from_ns + (stop - start) * step_ns), rival, found))
            if scans[-1].sure:
                return scans[-1]
            yield
    return max(scans, key=lambda scan: scan.evidence)


def _steps(long: Signal, short: Signal, finest_ns: int) -> list[int]:
    """From coarse to fine. A coarse step is cheap, forgives drift, and leaves fast noise out."""
    pairs = min(long.channels, COMPONENTS) * min(short.channels, COMPONENTS)
    affordable_ns = min(long.duration_ns * pairs // MOST_PRODUCTS, short.duration_ns // LEAST_STEPS)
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
        length, energy = min(third, PROBE_STEPS), np.append(0, np.einsum("ij,ij->i", y, y).cumsum(dtype=np.float64))
        for first in range(0, 3 * third, third):
            start = first + int((energy[length:] - energy[:-length])[first : first + third - length + 1].argmax())
            yield start, start + length


def _correlate(x: Array, y: Array) -> Work[Array]:
    """The sum of the squared correlations of all pairs of channels, less what chance gives, at every lag."""
    count = len(x) + len(y) - 1
    size = scipy.fft.next_fast_len(count, real=True)
    x_spectra, squares = scipy.fft.rfft(x.T, size), np.zeros(count)
    for channel in y[::-1].T:
        products = scipy.fft.irfft(x_spectra * scipy.fft.rfft(channel, size), size)[:, :count]
        squares += np.einsum("ij,ij->j", products, products)
        yield
    x_energy, y_energy = (np.einsum("ij,ij->i", rows, rows, dtype=np.float64) for rows in (x, y[::-1]))
    # Chance gives more where loud parts meet.
    chance = scipy.fft.irfft(scipy.fft.rfft(x_energy, size) * scipy.fft.rfft(y_energy, size), size)[:count].clip(1e-9)
    overlaps = np.minimum(np.arange(1, count + 1), np.arange(count, 0, -1)).clip(len(y) / 2, len(y))
    # Between the power 1, under which chance is level, and 2, under which the peaks of a rhythm are.
    return (squares - chance * np.median(squares / chance)) / overlaps**1.5


def _evidence(x: Array, y: Array, lag: int) -> Work[float]:
    start, stop = max(0, -lag), min(len(y), len(x) - lag)
    if stop - start < LEAST_STEPS:
        return 0.0
    cuts, reach = start + quiet_cuts(y[start:stop], TESTED_PIECES), min(TESTED_REACH, (len(x) - 1) // 2)
    scores = yield from Pieces(x, y, cuts, np.full(len(cuts) - 1, lag)).scores(reach)
    return evidence(scores, scores[:, reach])
