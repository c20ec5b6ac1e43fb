"""From the pairs of towers that have stopped agreeing to the sensors that are to blame.

A sensor is *accused* when most of its armed pairs are broken. It is *named* when one of those partners is in the clear:
not accused itself, and calm with a third sensor. Accusations that nobody can back are held against the whole rig.
"""

import numpy as np

from coincide.fusion.analysis.faults.pair_cusum import PairCusum
from coincide.fusion.values import Array


def suspects_of(cusum: PairCusum, named: Array, proven: Array, dead_lags: Array) -> dict[int | None, float]:
    """The towers by their places, with None for the rig, and for how many least lags their pairs have been failing.

    `named` marks the towers that are singled out already, and `proven` those that their own readings speak against.
    `dead_lags` is for how long each sensor is known to have been dead, or 0.
    """
    broken_pairs = cusum.broken.sum(1)
    is_still_broken = (broken_pairs > 0) & (2 * broken_pairs >= cusum.comparable.sum(1))
    named = (named & is_still_broken) | (dead_lags > 0)
    # A known culprit's word against another sensor counts for nothing.
    known = named | proven
    against = cusum.broken & ~known
    comparable = cusum.comparable & ~known
    accused = (2 * against.sum(1) > comparable.sum(1)) & ~known
    clear = ~accused & ~known & (comparable & cusum.calm & ~accused).any(1)
    named |= accused & (against & clear).any(1)
    raised_lags = np.maximum((cusum.raised_lags * cusum.broken).max(1), dead_lags)
    found: dict[int | None, float] = {int(place): float(raised_lags[place]) for place in np.flatnonzero(named)}
    unproven = accused & ~named
    if unproven.any():
        found[None] = float(raised_lags[unproven].max())
    return found


def undecided_of(cusum: PairCusum) -> list[int | None]:
    """Those that cannot be cleared: the towers most of whose pairs have yet to mend, and None if any is suspended."""
    has_yet_to_mend = cusum.suspended | cusum.broken
    towers = np.flatnonzero(2 * has_yet_to_mend.sum(1) > cusum.armed.sum(1)).tolist()
    rig = [None] if cusum.suspended.any() else []
    return [*towers, *rig]
