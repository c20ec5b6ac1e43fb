"""What each column of a row of features means, so that stored rows stay usable when the rig changes."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from coincide.fusion.scoring.features import SPANS, Features, Layout
from coincide.fusion.values import Array, InputSpec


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
            terms = layout.terms(span)
            orders = [(0, order) for order in range(terms.polynomials.shape[1])]
            bins = [*orders, *pairwise([*terms.band_starts, span // 2 + 1])]
            for sensor, count in enumerate(layout.channels):
                entries += [(span, sensor, channel, *term) for channel in range(count) for term in bins]
        return cls(*np.array(entries).T)


class Schema(Struct, frozen=True):
    layout: Layout
    columns: Columns
    specs: dict[str, InputSpec]
    """Of the sensors that have been seen."""
    front_ends: dict[str, list[str]]
    """Each sensor's name and settings, or those of a bundle's tags. Under others, its readings mean something else."""
    has_inputs: bool
    """Whether moments hold the towers' inputs too."""

    @property
    def input_specs(self) -> dict[str, InputSpec]:
        return self.specs if self.has_inputs else {}

    def equals(self, other: "Schema") -> bool:
        same_rig = (self.layout, self.specs, self.front_ends) == (other.layout, other.specs, other.front_ends)
        return same_rig and self.has_inputs == other.has_inputs and np.array_equal(self.columns, other.columns)

    def kept(self, other: "Schema") -> set[str]:
        """The sensors that are the same in both."""
        return {
            name
            for name, spec in self.specs.items()
            if other.specs.get(name) == spec and other.front_ends.get(name) == self.front_ends.get(name)
        }

    def converted(self, rows: Array, old: "Schema") -> Array:
        """Rows of another schema in this one's columns, with NaN for what it lacked."""
        old_places = {key: place for place, key in enumerate(old._keys())}
        places = np.array([old_places.get(key, -1) for key in self._keys()])
        return np.where(places >= 0, rows[:, places], np.nan)

    def _keys(self) -> Iterator[tuple[object, ...]]:
        """A tag is known by its name, whichever bundle it is in."""
        for span, sensor, channel, low, high in zip(*(entry.tolist() for entry in self.columns), strict=True):
            name = self.layout.sensors[sensor]
            tags = self.front_ends[name]
            is_tag = len(tags) == self.layout.channels[sensor]
            yield span, low, high, tags[channel] if is_tag else (*tags, self.specs.get(name), channel)


def flattened(features: Features, rows: Array) -> Array:
    """Those rows' features at every scale, side by side. NaN where they are unknown."""
    places = [(scale, scale.index(rows)) for scale in features.scales]
    return side_by_side(features.layout, [(scale.values[place], scale.known[place]) for scale, place in places])


def side_by_side(layout: Layout, scales: list[tuple[Array, Array]]) -> Array:
    """Of each scale's values, and of which sensors were known."""
    flat, known = np.concatenate([values for values, _ in scales], axis=1), np.stack([each for _, each in scales], 1)
    known[:, 0] |= known[:, 1]  # a sample or two that went missing are bridged by the reading before them
    if not known.all():
        columns = Columns.of(layout)
        flat[~known[:, np.searchsorted(SPANS, columns.span), columns.sensor]] = np.nan
    return flat
