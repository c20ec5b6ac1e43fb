"""A row's features at every time scale, side by side, and what each column of such a row means."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import MAX_STRETCH, SPANS, Features, Layout
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.stats.blocks import block_of_each
from coincide.fusion.stats.holding import held_forward
from coincide.fusion.values import Array, Stamps


class FeatureColumns(NamedTuple):
    """An entry for each column. A band covers the bins from `low` to `high`. Other terms have `low` 0."""

    span: Array
    sensor: Array
    place: Array
    """Of its channel, among those of all sensors."""
    low: Array
    high: Array
    """0 for the level, and the order of a trend."""

    @classmethod
    @lru_cache(8)
    def of(cls, layout: Layout) -> Self:
        owners = block_of_each(layout.channels).tolist()
        entries = []
        for span in SPANS:
            terms = layout.terms(span).keys
            entries += [(span, sensor, place, *term) for place, sensor in enumerate(owners) for term in terms]
        return cls(*np.array(entries).T)


def columns_of(layout: Layout, channels: Iterable[int]) -> Array:
    """Marks the columns of those channels."""
    is_chosen = np.zeros(sum(layout.channels), bool)
    is_chosen[list(channels)] = True
    return is_chosen[FeatureColumns.of(layout).place]


def row_columns_of(schema: Schema, part: Withheld) -> Array:
    """Marks the features of its channels, and the estimates of the towers that read any of its sensors."""
    towers = np.array([not part.sensors.isdisjoint(members) for members in schema.towers.values()], bool)
    return np.concatenate([columns_of(schema.features, part.channels), towers.repeat(schema.dims)])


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
        columns = FeatureColumns.of(layout)
        flat[~known[:, np.searchsorted(SPANS, columns.span), columns.sensor]] = np.nan
    return flat


def levels_of(layout: Layout, levels: Array, is_read: Array) -> Array:
    """A copy of the levels, with NaN where their sensor was not read."""
    return np.where(is_read.repeat(layout.channels, 1), levels, np.nan)


def described(layout: Layout, t_ns: Stamps, levels: Array, exact_rows: int, period_ns: int) -> Array:
    """The row of features that ends with those levels, as the feature bank would have made it then.

    Only the last `exact_rows` of the levels are as they were read. A longer span has lost its bands.
    """
    is_read = ~np.isnan(levels)
    held = held_forward(levels)
    held = np.vstack([np.full((SPANS[-1] - len(held), held.shape[1]), np.nan), held])
    parts = []
    is_known = []
    for span in SPANS:
        is_unbroken = t_ns[-1] - t_ns[-span:][0] <= MAX_STRETCH * span * period_ns
        is_known.append((2 * is_read[-span:].sum(0) >= span) & is_unbroken)
        parts.append(layout.terms(span).describe(held[None, -span:]))
    is_known[0] |= is_known[1]
    row = np.hstack(parts)
    columns = FeatureColumns.of(layout)
    is_lost = (columns.low > 0) & (columns.span > exact_rows)
    row[:, is_lost | ~np.array(is_known)[np.searchsorted(SPANS, columns.span), columns.place]] = np.nan
    return row
