"""Statistics down the columns of a table that has gaps, and over its latest rows."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.values import Array


def quantiles(table: Array, shares: list[float]) -> Array:
    """Of shape (shares, channels), and NaN for an empty column. NumPy's own takes each column in turn, slowly."""
    counts = (~np.isnan(table)).sum(0)
    if not len(table):
        return np.full((len(shares), table.shape[1]), np.nan)
    ranks = np.rint(np.outer(shares, np.maximum(counts - 1, 0))).astype(int)
    return np.take_along_axis(np.sort(table, axis=0), ranks, axis=0)


def medians(table: Array) -> Array:
    return quantiles(table, [0.5])[0]


def robust_deviations(table: Array) -> Array:
    """About zero. For a Gaussian column, its standard deviation."""
    return medians(np.abs(table)) / 0.67


def as_scale(size: Array, value: Array) -> Array:
    """`size`, but a channel that is constant at `value` gets a scale that rounding cannot reach."""
    return np.maximum(size, 1e-9 * np.abs(value) + 1e-30)


def delayed(values: Array, rows: int, before: float = 0) -> Array:
    """Each row holds what `values` held so many rows earlier."""
    later = np.full_like(values, before)
    later[rows:] = values[: max(len(values) - rows, 0)]
    return later


def moving_sums(values: Array, rows: int) -> Array:
    """Of each row and the `rows - 1` before it. Running sums would lose all precision after a wild value."""
    if rows == 1:
        return values
    half = moving_sums(values, rows // 2)
    sums = half + delayed(half, rows // 2)
    return sums + delayed(values, rows - 1) if rows % 2 else sums


def last_rows(values: Array, count: int, delay: int) -> Array:
    """What `values` held `delay` rows before each of its last `count`."""
    return values[len(values) - count - delay : len(values) - delay]


def last_sums(values: Array, rows: int, count: int) -> Array:
    """The last `count` of the `moving_sums`, at a cost that does not depend on the rows before."""
    return sliding_window_view(last_rows(values, count + rows - 1, 0), rows, axis=0).sum(-1)


def streaks(flags: Array) -> Array:
    """For how many rows in a row each flag has been set."""
    counts = np.cumsum(flags, axis=0)
    return counts - np.maximum.accumulate(np.where(flags, 0, counts), axis=0)


def interpolated(column: Array) -> Array:
    """With straight lines through its gaps. A column with no reading becomes zero."""
    known = np.flatnonzero(~np.isnan(column))
    return np.interp(np.arange(len(column)), known, column[known]) if len(known) else np.zeros(len(column))
