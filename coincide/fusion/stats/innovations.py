"""Innovations: what a linear prediction from a series' own past leaves of each value."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.values import Array

MAX_ORDER = 6
POINTS_PER_WEIGHT = 16
RIDGE = 1e-12


def innovations(series: Array) -> Array:
    """Of each column, by its own autoregression. The first few rows have too little past, and are left out."""
    order = min(MAX_ORDER, len(series) // POINTS_PER_WEIGHT)
    runs = np.ascontiguousarray(sliding_window_view(series.T, order + 1, axis=1), np.float64)
    return prediction_errors(runs, RIDGE).T


def prediction_errors(runs: Array, ridge: float) -> Array:
    """Takes runs of successive values, as (series, runs, order + 1), to the errors in their last, as (series, runs).

    Each series gets its own autoregression. `ridge` is a share of its sum of squares.
    """
    order = runs.shape[-1] - 1
    moments = runs.swapaxes(1, 2) @ runs
    penalty = (ridge * moments[:, :1, :1] + 1e-30) * np.eye(order)
    weights = np.linalg.solve(moments[:, :-1, :-1] + penalty, moments[:, :-1, -1:])
    return (runs[..., -1:] - runs[..., :-1] @ weights)[..., 0]
