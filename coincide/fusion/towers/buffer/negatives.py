"""False pairs: readings that lie a lag apart, and how well true pairs are told from them."""

from typing import TypeVar

import numpy as np

from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Stamps

_Times = TypeVar("_Times", bound=Array)


def are_apart(t_ns: _Times, time_scale: TimeScale) -> _Times:
    """Which two stamps along the last axis make a false pair. It takes tensors too."""
    lag_ns = abs(t_ns[..., :, None] - t_ns[..., None, :])
    return (lag_ns >= time_scale.least_ns) & (lag_ns <= time_scale.greatest_ns)  # type: ignore[return-value]


def lagged_rows(past_ns: Stamps, t_ns: Stamps, sensors: int, time_scale: TimeScale, rng: np.random.Generator) -> Array:
    """A false tuple for each time: each sensor's row in the past, as (sensors, n). -1 while the past is too short.

    The sensors are queued in a random order, each one random step further back. All fit within the greatest lag, even
    if with many sensors that brings neighbours in the queue nearer than the least.
    """
    least_ns, greatest_ns = time_scale
    span_ns = t_ns - past_ns[0]
    longest_ns = np.minimum(span_ns, greatest_ns) / (sensors - 1)
    step_ns = rng.uniform(np.minimum(least_ns, longest_ns / 2), longest_ns)
    places = rng.random((sensors, len(t_ns))).argsort(0)
    rows = np.searchsorted(past_ns, t_ns - (places * step_ns).astype(np.int64), side="right") - 1
    return np.where(span_ns >= min(2 * least_ns, greatest_ns // 2), np.maximum(rows, 0), -1)


def pair_auc(true: Array, false: Array) -> float:
    """How often a true pair lies closer than a false one, given the distances of each. A tie counts half."""
    ordered = np.sort(false)
    nearer = sum(np.searchsorted(ordered, true, side).mean() for side in ("left", "right")) / 2
    return float(1 - nearer / len(false))
