"""Innovations: what a linear prediction from a series' own past leaves of each value."""

import numpy as np

from coincide.fusion.values import Array


def innovations(runs: Array, ridge: float) -> Array:
    """Takes runs of successive values, as (series, runs, order + 1), to the errors in their last, as (series, runs).

    Each series gets its own autoregression. `ridge` is a share of its sum of squares.
    """
    order = runs.shape[-1] - 1
    moments = runs.swapaxes(1, 2) @ runs
    penalty = (ridge * moments[:, :1, :1] + 1e-30) * np.eye(order)
    weights = np.linalg.solve(moments[:, :-1, :-1] + penalty, moments[:, :-1, -1:])
    return (runs[..., -1:] - runs[..., :-1] @ weights)[..., 0]
