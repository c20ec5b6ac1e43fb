"""Turns a list of edges or events into an evenly sampled signal. Such a list says all in its stamps."""

import numpy as np

from coincide.fusion.values import Array, Stamps

MIN_EDGES = 4
MIN_CHANGING_SHARE = 0.9
"""Of a list's rows, so many differ from the one before. The rest may follow an edge that was missed."""
MIN_GAP_RATIO = 1.5
"""Between a long and a short gap of events. Equal values at steadier gaps are a sensor that is stuck."""
BINS_PER_GAP = 32


def evenly_sampled(t_ns: Stamps, samples: Array, max_values: int) -> tuple[Stamps, Array] | None:
    """The mean of each channel in equal bins of time, or None if the samples are no such list."""
    if len(t_ns) < MIN_EDGES or samples.ndim > 2 or samples.dtype.kind == "c":
        return None
    x = samples.reshape(len(t_ns), -1).astype(np.float64)
    gaps_ns = np.diff(t_ns)
    short_ns, usual_ns, long_ns = np.quantile(gaps_ns, [0.1, 0.5, 0.9])
    has_two_levels = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all()
    if not has_two_levels or gaps_ns.min() < 0 or usual_ns <= 0:
        return None

    elapsed_ns = t_ns - t_ns[0]
    bin_ns = max(1, int(usual_ns) // BINS_PER_GAP, int(elapsed_ns[-1]) * x.shape[1] // max_values)
    bounds_ns = np.arange(0, elapsed_ns[-1] + 2 * bin_ns, bin_ns)
    changing_share = np.diff(x, axis=0).any(axis=1).mean()
    if changing_share >= MIN_CHANGING_SHARE:
        # Each state holds until the next edge.
        areas = np.vstack([np.zeros(x.shape[1]), np.cumsum(x[:-1] * gaps_ns[:, None], axis=0)])
        totals = np.column_stack([np.interp(bounds_ns, elapsed_ns, area) for area in areas.T])
        return t_ns[0] + bounds_ns[:-1] + bin_ns // 2, np.diff(totals, axis=0) / bin_ns
    if changing_share == 0 and long_ns > MIN_GAP_RATIO * short_ns:
        # Each event is shared between the two nearest bounds, which keeps its exact time.
        before, past_ns = np.divmod(elapsed_ns, bin_ns)
        counts = np.bincount(before, 1 - past_ns / bin_ns, len(bounds_ns))
        counts += np.bincount(before + 1, past_ns / bin_ns, len(bounds_ns))
        return t_ns[0] + bounds_ns, counts
    return None
