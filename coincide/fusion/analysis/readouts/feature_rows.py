"""A row's features at every time scale, side by side, and what each column of such a row means."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.scoring.features import SPANS, Features, Layout
from coincide.fusion.values import Array


class Columns(NamedTuple):
    """An entry for each column. A band covers the bins from `low` to `high`. Other terms have `low` 0."""

    span: Array
    sensor: Array
    channel: Array
    low: Array
    high: Array
    """0 for the level, and the order of a trend."""

    @classmethod
    @lru_cache(8)
    def of(cls, layout: Layout) -> Self:
        entries = []
        for span in SPANS:
            terms = layout.terms(span).keys
            for sensor, count in enumerate(layout.channels):
                entries += [(span, sensor, channel, *term) for channel in range(count) for term in terms]
        return cls(*np.array(entries).T)


def columns_of(layout: Layout, sensors: frozenset[str]) -> Array:
    """Marks the columns of those sensors."""
    return np.array([sensor in sensors for sensor in layout.sensors])[Columns.of(layout).sensor]


def flattened(features: Features, rows: Array) -> Array:
    """Those rows' features at every scale, side by side. NaN where they are unknown."""
    places = [(scale, scale.index(rows)) for scale in features.scales]
    return side_by_side(features.layout, [(scale.values[place], scale.known[place]) for scale, place in places])


def side_by_side(layout: Layout, scales: list[tuple[Array, Array]]) -> Array:
    """Of each scale's values, and of which sensors were known."""
    flat = np.concatenate([values for values, _ in scales], axis=1)
    known = np.stack([each for _, each in scales], 1)
    known[:, 0] |= known[:, 1]  # A sample or two that went missing are bridged by the reading before them.
    if not known.all():
        columns = Columns.of(layout)
        flat[~known[:, np.searchsorted(SPANS, columns.span), columns.sensor]] = np.nan
    return flat
