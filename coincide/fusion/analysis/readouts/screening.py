"""Screening: which of many signals a lag expert should read, by orthogonal matching pursuit and by correlation.

In go the signals' windows, of shape (n, signals, windows), and the targets. Out come places of signals, the best first.
Both ways are far cheaper than to learn a relevance for every signal.
"""

import numpy as np

from coincide.fusion.analysis.readouts.lags import LOG_PRIOR_OF_LAGS, WINDOWS, filtered
from coincide.fusion.values import Array

_FAVOUR_OF_LAGS = np.exp(0.2 * LOG_PRIOR_OF_LAGS)
"""Of two filters that fit about as well, the younger is taken."""


def telling_channels(windows: Array, targets: Array, count: int) -> Array:
    """Forward selection: each next channel is the one with a filter that best fits what the chosen ones leave."""
    candidates = _centred_filters(windows)
    sizes = np.square(candidates).sum(0)
    favour = np.tile(_FAVOUR_OF_LAGS, windows.shape[1])
    left = targets - targets.mean(0)
    chosen: list[int] = []
    for _ in range(4 * count):
        # A filter that the chosen ones nearly repeat has little left but noise, so its size is not taken as zero.
        sizes_left = np.square(candidates).sum(0) + 0.1 * sizes + 1e-9
        gains = np.square(candidates.T @ left).sum(1) / sizes_left
        best = int((gains * favour).argmax())
        if best // WINDOWS not in chosen:
            if len(chosen) == count:
                break
            chosen.append(best // WINDOWS)
        direction = candidates[:, best] / (np.linalg.norm(candidates[:, best]) + 1e-9)
        left = left - np.outer(direction, direction @ left)
        candidates -= np.outer(direction, direction @ candidates)
    return np.array(chosen)


def correlated_channels(windows: Array, targets: Array) -> Array:
    """All channels, with the one first that has the filter most correlated with the targets."""
    candidates = _centred_filters(windows)
    fits = np.square(candidates.T @ targets).sum(1) / (np.square(candidates).sum(0) + 1e-9)
    best_fits = (fits.reshape(-1, WINDOWS) * _FAVOUR_OF_LAGS).max(1)
    return np.argsort(-best_fits, kind="stable")


def _centred_filters(windows: Array) -> Array:
    filters = filtered(windows, "delays")
    return filters - filters.mean(0)
