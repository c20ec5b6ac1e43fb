"""Takes the jumps out of angles that wrap, such as a heading that passes north."""

import math

import numpy as np

from coincide.fusion.values import Array

FULL_TURNS = (360.0, 2 * math.pi)
MIN_JUMP = 0.8
"""As a share of a turn. An angle changes by little more than nothing, or by little less than a turn."""
MAX_EXCESS = 1.001
"""Rounding may put an angle just outside its range."""


class Unwrapper:
    """Takes a channel for an angle from the first block in which it wraps. Each block repeats the last one's end."""

    def __init__(self, channels: int) -> None:
        self._turns = np.zeros(channels)
        self._added = np.zeros(channels)

    def __call__(self, x: Array) -> Array:
        """`x` is (sample, channel)."""
        for turn in FULL_TURNS:
            self._turns[(self._turns == 0) & _wraps(x, turn)] = turn
        angles = np.flatnonzero(self._turns)
        if not len(angles):
            return x
        unwrapped = x.copy()
        for channel in angles:
            unwrapped[:, channel] = np.unwrap(x[:, channel], period=self._turns[channel])
        unwrapped += self._added
        self._added = unwrapped[-1] - x[-1]
        return unwrapped


def _wraps(x: Array, turn: float) -> Array:
    lowest = x.min(axis=0)
    highest = x.max(axis=0)
    from_zero = (lowest >= 0) & (highest <= MAX_EXCESS * turn)
    round_zero = np.maximum(highest, -lowest) <= MAX_EXCESS * turn / 2
    wraps = (from_zero | round_zero) & (highest - lowest > MIN_JUMP * turn)
    if wraps.any():
        steps = np.abs(np.diff(x, axis=0)) / turn
        jumps = (steps > MIN_JUMP).sum(axis=0)
        unlike_angles = (steps > 1 - MIN_JUMP).sum(axis=0) - jumps
        is_switch = ((x == lowest) | (x == highest)).all(axis=0)
        wraps &= (jumps > 4 * unlike_angles) & ~is_switch
    return wraps
