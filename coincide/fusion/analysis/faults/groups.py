"""Who shares something with whom."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.values import Array


def groups_of(layout: ChannelLayout, linked: Array, shared_pairs: Iterable[Sequence[str]]) -> list[list[str]]:
    """Sensors joined by linked channels or by towers that proved it, the largest group first. None has one member."""
    names = list(layout.widths)
    joined = np.zeros((len(names), len(names)), bool)
    joined[*layout.owners[np.array(linked.nonzero())]] = True
    for first, second in shared_pairs:
        if first in layout.widths and second in layout.widths:
            joined[names.index(first), names.index(second)] = True
    count, labels = connected_components(joined, directed=False) if names else (0, [])
    groups = [[names[place] for place in np.flatnonzero(labels == label)] for label in range(count)]
    return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
