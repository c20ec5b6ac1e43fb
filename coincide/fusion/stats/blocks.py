"""Columns that lie side by side in blocks, as the features of several sensors do. `sizes` gives each block's width."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from coincide.fusion.values import Array


def block_of_each(sizes: Sequence[int]) -> Array:
    """For each column, the number of its block."""
    return np.repeat(np.arange(len(sizes)), sizes)


def block_starts(sizes: Sequence[int]) -> Array:
    """The first column of each block, as `reduceat` takes them."""
    return np.cumsum([0, *sizes[:-1]])


def block_slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]
