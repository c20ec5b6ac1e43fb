"""Carries arrays over to a new set of channels.

`places` has an entry for each new channel: the index that it had before, or -1 if it is new.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from coincide.fusion.values import Array


def places_of(new: Sequence[Hashable], old: Sequence[Hashable]) -> Array:
    """Where each of the `new` keys stands among the `old` ones."""
    index = {key: place for place, key in enumerate(old)}
    return np.array([index.get(key, -1) for key in new], np.intp)


def rearranged(values: Array, places: Array, new: float = 0, axes: tuple[int, ...] = (-1,)) -> Array:
    """`values` with the channels along `axes` taken from `places`, and filled with `new` where that is -1."""
    for axis in axes:
        padding = [(0, int(each == axis % values.ndim)) for each in range(values.ndim)]
        values = np.pad(values, padding, constant_values=new).take(places, axis)
    return values
