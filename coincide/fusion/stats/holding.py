"""Sample and hold: a missing reading is replaced by the latest one before it."""

import numpy as np

from coincide.fusion.values import Array


def held_forward(table: Array, before: Array | float = np.nan) -> Array:
    """`table` has a row for each time, and NaN where a reading is missing. `before` is what held until it began."""
    numbers = np.arange(len(table))[:, None]
    last_read = np.maximum.accumulate(np.where(np.isnan(table), -1, numbers))
    return np.where(last_read >= 0, np.take_along_axis(table, last_read, 0), before)
