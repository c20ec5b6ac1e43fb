"""Finds the stretches of a finished recording in which the rig stood still.

Input: one scale's points. Output: those at which some sensor moves.

A stream learns nothing while it is idle. A fit to a whole recording must leave such stretches out as well, or nights
and weekends would outweigh the work, and the variables would describe how the rig cools down.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from coincide.fusion.stats.blocks import block_starts
from coincide.fusion.values import Array

WINDOW_POINTS = 32
"""Motion is the mean squared step of a sensor's standardised features, over so many points."""
BUSY_QUANTILE = 0.9
MAX_STILL_MOTION = 0.04
"""As a share of the sensor's motion while it is busy: steps of a fifth the size."""


def is_moving(values: Array, known: Array, sizes: Sequence[int]) -> Array:
    """`values` is (points, features), with `sizes` features for each sensor, and `known` is (points, sensors)."""
    read = np.ma.masked_array(values, ~known.repeat(sizes, axis=1) | np.isnan(values))
    steps = np.ma.diff(read, axis=0, prepend=read[:1])
    squares = (steps**2 / read.var(axis=0)).filled(0)
    of_sensors = np.add.reduceat(squares, block_starts(sizes), axis=1)
    motion = ndimage.convolve1d(of_sensors, np.ones(WINDOW_POINTS), axis=0)
    busy = np.quantile(motion, BUSY_QUANTILE, axis=0)
    if not busy.any():
        return np.ones(len(values), bool)
    return (motion > MAX_STILL_MOTION * busy).any(axis=1)
