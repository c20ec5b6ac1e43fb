"""Scores how well two sensors' signals agree at each of a range of lags, by canonical correlation.

Both are averaged onto one grid and differenced, which sharpens the peak and removes drift, and then whitened. The score
of a lag is the fourth root of the sum of the canonical correlations' fourth powers. In that, a few strong ones outweigh
many that are chance, and chance has tails light enough for a peak's height in sigmas to mean something.
"""

from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from coincide.fusion.alignment.taps import STEPS_PER_STRETCH, Trace
from coincide.fusion.values import Array

COMPONENTS = 32
LAGS_PER_SLICE = 16
OUTLIER_SIGMAS = 5.0


class Peak(NamedTuple):
    steps: float
    """From the middle of the range."""
    sigmas: float
    """How far it stands above the other lags."""
    rival: float
    """The height of the next peak, as a share of this one's."""


def scan(one: Trace, other: Trace, centre_ns: int, step_ns: int, reach: int) -> Generator[None, None, Array | None]:
    """Scores `reach` steps either side of a lag, which is added to the other's stamps. It yields each few ms."""
    start_ns = max(int(one.t_ns[0]), int(other.t_ns[0]) + centre_ns)
    steps = (min(int(one.t_ns[-1]), int(other.t_ns[-1]) + centre_ns) - start_ns) // step_ns
    if steps < 4 * reach:
        return None
    edges, whitened = np.arange(min(steps, STEPS_PER_STRETCH) + 1.0), []
    for trace, origin_ns in (one, start_ns), (other, start_ns - centre_ns):
        averages = _averages((trace.t_ns - origin_ns) / step_ns, trace.values, edges)
        yield
        whitened.append(_whiten(averages))
        yield
    first, second = whitened
    if not first.size or not second.size:
        return None
    scores = np.empty(2 * reach + 1)
    for index, lag in enumerate(range(-reach, reach + 1)):
        shared = len(first) - abs(lag)
        correlations = first[max(lag, 0) :][:shared].T @ second[max(-lag, 0) :][:shared]
        # Scaled so that chance scores the same at every lag, although fewer points overlap towards the ends.
        scores[index] = (np.linalg.norm(correlations.T @ correlations) * len(first) / shared) ** 0.5
        if index % LAGS_PER_SLICE == 0:
            yield
    return scores - np.median(scores)


def find_peak(scores: Array) -> Peak | None:
    """The best lag, placed between steps by a parabola. One at the end of the range is no peak."""
    heights = scores - np.median(scores)
    best = int(heights.argmax())
    if not 0 < best < len(heights) - 1 or heights[best] <= 0:
        return None
    before, top, after = heights[best - 1 : best + 2].tolist()
    low = np.flatnonzero(heights < top / 4)
    left, right = low[low < best].max(initial=0), low[low > best].min(initial=len(heights) - 1)
    rival = max(heights[: left + 1].max(), heights[right:].max()) / top
    sigma = 1.4826 * np.median(np.abs(heights))
    steps = best - len(heights) // 2 + (after - before) / (2 * (2 * top - before - after))
    return Peak(steps, float(top / max(sigma, 1e-9)), float(rival))


def _averages(places: Array, values: Array, edges: Array) -> Array:
    """The mean of the signal, drawn as straight lines between its samples, from each edge to the next."""
    values = values - values.mean(axis=0, dtype=np.float64)
    widths = np.diff(places)[:, None]
    areas = np.cumsum((values[1:] + values[:-1]) * (widths / 2), axis=0)
    left = np.clip(places.searchsorted(edges) - 1, 0, len(places) - 2)
    short = (places[left + 1] - edges)[:, None]
    slopes = (values[left + 1] - values[left]) / widths[left]
    return np.diff(areas[left] - short * (values[left + 1] - slopes * short / 2), axis=0)


def _whiten(values: Array) -> Array:
    """The strongest components of the changes, uncorrelated and each of unit length."""
    changes = np.diff(values, axis=0)
    changes -= changes.mean(axis=0)
    spreads = changes.std(axis=0)
    changes = np.clip(changes[:, spreads > 0] / spreads[spreads > 0], -OUTLIER_SIGMAS, OUTLIER_SIGMAS)
    if not changes.size:
        return changes
    powers, axes = np.linalg.eigh(changes.T @ changes)
    kept = np.flatnonzero(powers > 1e-6 * powers[-1])[-COMPONENTS:]
    return (changes @ (axes[:, kept] / np.sqrt(powers[kept]))).astype(np.float32)
