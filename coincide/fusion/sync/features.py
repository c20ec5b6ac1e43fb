"""Prewhitening: resamples a trace onto an even grid, and makes it white in time and across channels.

The cross-correlation of coloured signals has broad peaks, and many. That of white ones has a single sharp peak.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
import scipy

from coincide.fusion.stats.cca import whiten
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.sync.traces import FLOW_SIDES, Trace
from coincide.fusion.values import Array, Stamps

COMPONENTS = 32
RIDGE = 1e-4
GAP_PERIODS = 8
MAX_FILTER = 1024
SPECTRUM_FLOOR = 1e-3
EDGE_DAMPING = 4
EVENT_STEPS = 8
MIN_EVENTS = 3
LEVEL_STEPS = 17
"""Loudness is measured over about two events."""
QUIET_FLOOR = 0.1
"""Added to a loudness before it divides or its logarithm is taken, as a share of the usual one."""
_TINY = 1e-30


class Aspect(NamedTuple):
    """A way of looking at a signal. Each shows matches that the others hide."""

    levelled: bool = False
    """Every moment counts alike, so that a long, quiet match outweighs a short, loud one. A few taps are lost so."""
    flow_side: int | None = None
    """A picture gives only its activity and its flow at that size, which its other channels drown in a short clip."""


class Signal:
    """The channels of a trace that vary, and two measures of its activity. The trace's stamps must rise."""

    def __init__(self, trace: Trace) -> None:
        self.t_ns = trace.t_ns
        self.period_ns = trace.period_ns
        self.start_ns = trace.t_ns.item(0)
        self.stop_ns = trace.t_ns.item(-1)
        self._times = (trace.t_ns - self.start_ns).astype(np.float64)
        self._levelled = False

        values = trace.values[:, np.ptp(trace.values, axis=0) > 0]
        values = values - np.median(values[:: 1 + len(values) // 4096], axis=0)
        activity = _magnitude(trace.powers)
        self._set_columns(np.column_stack([values, _magnitude(np.square(values, dtype=np.float64)), activity]))
        self.is_picture = trace.flows.shape[1] > 0
        self._flows = trace.flows
        self._activity = activity

    def _set_columns(self, columns: Array) -> None:
        columns = columns[:, np.ptp(columns, axis=0) > 0]
        columns -= columns.mean(axis=0)
        self.channels = columns.shape[1]
        self._columns = (columns / columns.std(axis=0)).astype(np.float32)
        self._areas = np.zeros(columns.shape)
        widths = np.diff(self._times)[:, None]
        np.cumsum((self._columns[1:] + self._columns[:-1]) * (widths / 2), axis=0, out=self._areas[1:])

    def seen_as(self, aspect: Aspect) -> "Signal":
        signal = copy(self)
        signal._levelled = aspect.levelled
        if aspect.flow_side and self.is_picture:
            flow = np.hsplit(self._flows, len(FLOW_SIDES))[FLOW_SIDES.index(aspect.flow_side)]
            signal._set_columns(np.column_stack([flow, _compressed(self._activity)]))
        return signal

    @property
    def duration_ns(self) -> int:
        return self.stop_ns - self.start_ns

    def features(self, start_ns: int, step_ns: float, count: int) -> Array:
        """A row for each step from `start_ns` on. Rows outside the trace or in its gaps are 0."""
        edges = (start_ns - self.start_ns) + np.arange(-1, count + 1) * step_ns
        inside = np.flatnonzero((edges >= 0) & (edges <= self._times[-1]))
        if len(inside) < 4 * EVENT_STEPS or not self.channels:
            return np.zeros((count, 1), np.float32)
        areas, known = self._integral(edges[inside], max(GAP_PERIODS * self.period_ns, 2 * step_ns))
        known = known[:-2] & known[1:-1] & known[2:]
        changes = (np.diff(areas, 2, axis=0) / step_ns).astype(np.float32) * known[:, None]
        white = _flatten_spectrum(_limit_glitches(changes), known)
        white /= white.std(axis=0) + _TINY
        matrix = whiten(RunningCovariance.of(white[:: 1 + len(white) // 2**17]).covariance, RIDGE, COMPONENTS).matrix
        rows = np.zeros((count, matrix.shape[1]), np.float32)
        rows[inside[0] : inside[-1] - 1] = white @ matrix.astype(np.float32)
        return _level(rows) if self._levelled else rows

    def means(self, edges_ns: Stamps) -> Array:
        """Each channel's mean from one stamp to the next, for drawing. NaN outside the trace."""
        edges = (edges_ns - self.start_ns).astype(np.float64)
        areas, _ = self._integral(edges.clip(0, self._times[-1]), np.inf)
        areas[(edges < 0) | (edges > self._times[-1])] = np.nan
        return np.diff(areas, axis=0) / np.diff(edges).clip(1)[:, None]

    def _integral(self, edges: Array, longest_gap_ns: float) -> tuple[Array, Array]:
        """The area under straight lines between the points up to each edge, and whether the edge is outside gaps."""
        left = (self._times.searchsorted(edges) - 1).clip(0)
        widths = self._times[left + 1] - self._times[left]
        past = edges - self._times[left]
        before = self._columns[left]
        after = self._columns[left + 1]
        means = before + (after - before) * (past / widths / 2)[:, None]
        return self._areas[left] + past[:, None] * means, widths <= longest_gap_ns


def _magnitude(powers: Array) -> Array:
    """One level for all channels, whatever their units."""
    return np.sqrt(powers @ (1 / (powers.mean(axis=0, dtype=np.float64) + _TINY)))


def _compressed(activity: Array) -> Array:
    return np.log(activity + QUIET_FLOOR * _usual(activity))


def _level(rows: Array) -> Array:
    """Automatic gain control: divides each row by the loudness round it."""
    energy = np.convolve(np.einsum("ij,ij->i", rows, rows), np.ones(LEVEL_STEPS) / LEVEL_STEPS, "same")
    return rows / np.sqrt(energy + QUIET_FLOOR * _usual(energy)).astype(np.float32)[:, None]


def _usual(loudness: Array) -> float:
    """The median; but well above the rounding errors of a signal that is mostly silent."""
    return max(float(np.median(loudness)), 0.01 * float(loudness.mean()), _TINY)


def _limit_glitches(x: Array) -> Array:
    """Clips each channel at its third largest event: a glitch would drown all else, but a few taps must stay whole."""
    whole = x[: len(x) // EVENT_STEPS * EVENT_STEPS]
    events = np.abs(whole).reshape(-1, EVENT_STEPS, x.shape[1]).max(axis=1)
    limits = np.partition(events, -MIN_EVENTS, axis=0)[-MIN_EVENTS]
    return x.clip(-limits, limits)


def _whitening_kernels(x: Array, length: int) -> Array:
    """A filter of that length for each row of `x`, whose gain is the inverse of that row's amplitude spectrum."""
    frames = np.lib.stride_tricks.sliding_window_view(x, length, axis=1)[:, :: length // 2]
    spectra = scipy.fft.rfft(frames * np.hanning(length).astype(np.float32))
    powers = np.square(np.abs(spectra)).mean(axis=1)
    amplitudes = np.sqrt(powers + SPECTRUM_FLOOR * powers.mean(axis=1, keepdims=True) + _TINY)
    # The top of the band is mostly aliases.
    roll_off = 1 - np.linspace(0, 1, powers.shape[1]) ** 4
    kernels = scipy.fft.fftshift(scipy.fft.irfft(roll_off / amplitudes), axes=1)
    return (kernels * np.hanning(length + 1)[:-1]).astype(np.float32)


def _flatten_spectrum(x: Array, known: Array) -> Array:
    """Divides by Welch's estimate of the amplitude spectrum, which shifts no phase and turns a steady rhythm down."""
    length = int(np.clip(len(x) // 16, 8, MAX_FILTER)) // 2 * 2
    x = np.ascontiguousarray((x - x.mean(axis=0)).T)
    x /= x.std(axis=1, keepdims=True) + _TINY
    kernels = _whitening_kernels(x, length)
    size = scipy.fft.next_fast_len(x.shape[1] + length, real=True)

    def convolved(rows: Array, kernels: Array) -> Array:
        spectra = scipy.fft.rfft(rows, size) * scipy.fft.rfft(kernels, size)
        return scipy.fft.irfft(spectra, size)[:, length // 2 :][:, : x.shape[1]]

    white = convolved(x, kernels)
    missing = np.ones(size, np.float32)
    missing[: len(known)] = ~known
    # A rhythm that breaks off at an end or a gap would look like an event there. Such rows are turned down.
    artefacts = convolved(missing, np.square(kernels)).clip(0)
    usual = np.square(white[:, length // 2 : -length // 2]).mean(axis=1, keepdims=True) + _TINY
    return (white * known * usual / (usual + EDGE_DAMPING * artefacts)).T
