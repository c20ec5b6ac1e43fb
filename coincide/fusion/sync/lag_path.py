"""Finds the likeliest line with steps through the pieces' matches, by Viterbi's algorithm.

Lags are in rows. A piece's place runs from -0.5 to 0.5 along the stretch.
"""

from typing import NamedTuple

import numpy as np
import scipy

from coincide.fusion.sync.search import PEAK_STEPS, RIVAL_SHARE
from coincide.fusion.values import Array

MAX_GAIN = 18.0
STEP_COST = 30.0
"""In log likelihood. No piece can pay for a step alone."""
LEFT_BEHIND = 1 / 3
"""The most that may remain of the match at the old lag after a step."""


class LagPath(NamedTuple):
    levels: Array
    """Each piece's lag, without the drift."""
    tilt: float
    """What the drift adds to the lag from the first place to the last."""


def coarse_path(sigmas: Array, places: Array, max_tilt: int, free: Array) -> LagPath:
    """The path through scores in units of chance. It leaves lag 0 only for a peak that stands alone, as in a search."""
    levels, tilt = best_path(_peak_gains(sigmas), places, max_tilt, free)
    reach = sigmas.shape[1] // 2
    shears = np.rint(places * tilt).astype(np.intp)
    distances = np.arange(-reach, reach + 1)
    sheared = np.take_along_axis(sigmas, (distances + reach + shears[:, None]).clip(0, 2 * reach), axis=1)
    near = levels[np.abs(levels) <= 2 * PEAK_STEPS]
    known = int(np.median(near)) if len(near) else 0
    for level in np.unique(levels[np.abs(levels) > 2 * PEAK_STEPS]):
        sums = sheared[levels == level].sum(axis=0)
        top = sums[level + reach]
        rival = sums[np.abs(distances - level) > 2 * PEAK_STEPS].max()
        if rival > np.sqrt(RIVAL_SHARE) * top or sums[reach + known] > LEFT_BEHIND * top:
            levels[levels == level] = known
    return LagPath(levels, tilt)


def _peak_gains(sigmas: Array) -> Array:
    """All peaks that rival a piece's best gain the same, or else a path would hop from beat to beat of a rhythm."""
    gains = np.square(sigmas.clip(0), dtype=np.float32) / 2
    ceilings = (RIVAL_SHARE**2 * gains.max(axis=1, keepdims=True)).clip(MAX_GAIN / 4, MAX_GAIN)
    return gains * ceilings / scipy.ndimage.maximum_filter1d(gains, 2 * PEAK_STEPS + 1).clip(ceilings)


def best_path(gains: Array, places: Array, max_tilt: int, free: Array) -> LagPath:
    """Viterbi's algorithm for each tilt. `gains` is (piece, lag around 0), and steps cost nothing where `free`."""
    width = gains.shape[1]
    tilts = np.arange(-max_tilt, max_tilt + 1)
    padded = np.pad(gains.astype(np.float32), ((0, 0), (max_tilt, max_tilt)))
    sheared = np.lib.stride_tricks.sliding_window_view(padded, width, axis=1)
    shears = np.rint(np.outer(places, tilts)).astype(np.intp) + max_tilt
    costs = np.where(free, 0, STEP_COST).tolist()
    # To begin far from the lag that is known is a step too.
    is_near = np.abs(np.arange(width) - width // 2) <= 4 * PEAK_STEPS
    opening = np.where(is_near, 0, -STEP_COST).astype(np.float32)

    def advance(total: Array, piece: int, shear: Array) -> Array:
        return np.maximum(total, total.max(axis=-1, keepdims=True) - costs[piece]) + sheared[piece, shear]

    # All tilts are scored at once, and the steep ones pay a little.
    totals = opening
    for piece, shear in enumerate(shears):
        totals = advance(totals, piece, shear)
    best = int((totals.max(axis=1) - 4 * np.square(tilts / max_tilt)).argmax())

    # Only the best tilt is run again with its history kept, and its path is traced back from the end.
    history = [opening]
    for piece, shear in enumerate(shears[:, best]):
        history.append(advance(history[-1], piece, shear))
    path = [int(history[-1].argmax())]
    for total, cost in zip(history[-2:0:-1], costs[:0:-1], strict=True):
        lag = path[-1]
        has_stayed = total[lag] >= total.max() - cost
        path.append(lag if has_stayed else int(total.argmax()))
    return LagPath(np.array(path[::-1]) - width // 2, int(tilts[best]))
