"""How the read-outs' share of the memory is divided between their models and the moments of their values."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from coincide.fusion.stored.soft_sensors import Observations

MAX_PROCESS_VALUES = 384
"""One Gaussian process holds at most so many. Each row costs the square of their number."""
MIN_PROCESS_VALUES = 64
MAX_MOMENTS = 8192
MIN_MOMENTS = 64
"""So many are kept whatever the memory budget."""
MIN_MOMENTS_SHARE = 0.25
HEADROOM_SHARE = 0.1
"""For what is added before the room is reckoned again."""
_PROCESSES_SHARE = 0.35
_BYTES_PER_SQUARED_VALUE = 64
"""A soft sensor has five factors of 8-byte numbers, and its points take about as much as three more."""


def process_values(share_bytes: int, read_outs: int) -> int:
    """How many values each Gaussian process may hold."""
    affordable = math.isqrt(int(_PROCESSES_SHARE * share_bytes) // (_BYTES_PER_SQUARED_VALUE * max(1, read_outs)))
    return max(MIN_PROCESS_VALUES, min(MAX_PROCESS_VALUES, affordable))


def room_for_moments(share_bytes: int, models: object, moment_bytes: int) -> int:
    """The moments get what the models leave."""
    left = max((1 - HEADROOM_SHARE) * share_bytes - _size_bytes(models, set()), MIN_MOMENTS_SHARE * share_bytes)
    return max(MIN_MOMENTS, min(MAX_MOMENTS, int(left) // max(1, moment_bytes)))


def _size_bytes(stored: object, counted: set[int]) -> int:
    """Of the arrays in stored structs, each counted once, and of the Cholesky factors that are made from them."""
    match stored:
        case np.ndarray() if id(stored) not in counted:
            counted.add(id(stored))
            return stored.nbytes
        case Struct():
            factor_bytes = 8 * len(stored.t_ns) ** 2 if isinstance(stored, Observations) else 0
            return factor_bytes + _size_bytes(astuple(stored), counted)
        case dict():
            return _size_bytes(list(stored.values()), counted)
        case list() | tuple():
            return sum(_size_bytes(each, counted) for each in stored)
    return 0
