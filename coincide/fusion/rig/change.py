"""A change of the rig, as the one value that every part's `remap` is given.

A sensor may join, leave, return, be renamed, be edited, change its shape or be accepted in new units. All of those are
just two schemas, the old and the new, so no part needs to know which it was.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np

from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import SPANS, Layout
from coincide.fusion.stats.places import places_of
from coincide.fusion.values import Array, Tuples

Item = TypeVar("Item")


class RigChange:
    """Each kind of `places` has an entry for each new column: the index that it had before, or -1."""

    def __init__(self, old: Schema, new: Schema) -> None:
        self.old = old
        self.new = new
        keys = {sensor.number: key for key, sensor in new.sensors.items()}
        self.sensors = {key: keys[sensor.number] for key, sensor in old.sensors.items() if sensor.number in keys}
        """From the old key to the new, of the sensors whose stored readings still hold. Some may be retired."""
        self.towers = inherited_towers(old.lineages, new)
        """From the old name to the new, of the towers that can serve on."""
        self.tower_inputs = {was: now for was, now in self.towers.items() if self._reads_the_same(was, now)}
        """Those of them whose stored inputs still hold, too."""

    @cached_property
    def has_other_towers(self) -> bool:
        """Whether any tower has come, gone, been renamed, or lost the use of its stored inputs."""
        return self.old.towers.keys() != self.new.towers.keys() or self.tower_inputs != {n: n for n in self.old.towers}

    @cached_property
    def has_other_inputs(self) -> bool:
        """Whether any sensor has joined, left or returned, or sends something else. A new name changes nothing."""
        return _inputs(self.old) != _inputs(self.new)

    @cached_property
    def has_other_features(self) -> bool:
        return self.old.features != self.new.features or bool((self.channel_places < 0).any())

    @cached_property
    def reading_places(self) -> Array:
        return self._places(self.old.readings.widths, self.new.readings.widths)

    @cached_property
    def channel_places(self) -> Array:
        """Of the channels that the features are made from."""
        return self._places(_widths(self.old.features), _widths(self.new.features))

    @cached_property
    def sensor_places(self) -> Array:
        """Of the sensors in the features' layout."""
        return places_of(self.new.features.sensors, [self.sensors.get(key) for key in self.old.features.sensors])

    @cached_property
    def tower_places(self) -> Array:
        return places_of(list(self.new.towers), [self.towers.get(name) for name in self.old.towers])

    def feature_places(self, spans: Sequence[int] = SPANS) -> Array:
        """Of the features of those time scales, side by side."""
        parts = []
        start = 0
        for span in spans:
            old_terms = self.old.features.terms(span)
            terms = places_of(self.new.features.terms(span).keys, old_terms.keys)
            channels = self.channel_places[:, None]
            is_kept = (channels >= 0) & (terms >= 0)
            parts.append(np.where(is_kept, start + channels * old_terms.count + terms, -1).ravel())
            start += sum(self.old.features.sizes(span))
        return np.concatenate(parts)

    def by_sensor(self, items: Mapping[str, Item]) -> dict[str, Item]:
        """Under their new keys, without those of sensors that have left or mean something else now."""
        renamed = {self.sensors[key]: item for key, item in items.items() if key in self.sensors}
        return {key: item for key, item in renamed.items() if key in self.new.active}

    def tuples(self, stored: Tuples) -> Tuples:
        """Tuples that were stored for the towers, with only the inputs that still hold."""
        kept = self.tower_inputs
        return stored._replace(sensors={kept[name]: batch for name, batch in stored.sensors.items() if name in kept})

    def _places(self, old_widths: Mapping[str, int], new_widths: Mapping[str, int]) -> Array:
        old = [(self.sensors.get(key), width, channel) for key, width in old_widths.items() for channel in range(width)]
        new = [(key, width, channel) for key, width in new_widths.items() for channel in range(width)]
        return places_of(new, old)

    def _reads_the_same(self, old_tower: str, new_tower: str) -> bool:
        old = self.old.sensors[self.old.towers[old_tower][0]]
        new = self.new.sensors[self.new.towers[new_tower][0]]
        return old.number == new.number or (old.spec, old.settings) == (new.spec, new.settings)


def inherited_towers(lineages: Mapping[str, Sequence[int]], schema: Schema) -> dict[str, str]:
    """The present names of the towers that had those names and lineages. Those that are gone are left out."""
    names = {tuple(lineage): name for name, lineage in schema.lineages.items()}
    return {name: names[tuple(lineage)] for name, lineage in lineages.items() if tuple(lineage) in names}


def _inputs(schema: Schema) -> set[tuple[int, int]]:
    return {(sensor.number, sensor.feature_channels) for sensor in schema.active.values()}


def _widths(layout: Layout) -> dict[str, int]:
    return dict(zip(layout.sensors, layout.channels, strict=True))
