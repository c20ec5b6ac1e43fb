"""The table of readings: the sensors' channels side by side, each in its own units."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion import runs
from coincide.fusion.stats.blocks import block_slices
from coincide.fusion.values import Array, Tuples

MAX_CHANNELS = 1024
"""Of the whole rig. Sensors that do not fit, the widest first, are left to their towers. A tag always fits."""
MAX_SENSOR_CHANNELS = 128


class ChannelLayout(Struct, frozen=True, dict=True):
    widths: dict[str, int] = {}
    """By sensor, in the order of the columns. 0 for one that is left out, such as a camera."""

    @cached_property
    def count(self) -> int:
        return sum(self.widths.values())

    @cached_property
    def columns(self) -> dict[str, slice]:
        columns = zip(self.widths, block_slices(self.widths.values()), strict=True)
        return {name: each for name, each in columns if self.widths[name]}

    @cached_property
    def owners(self) -> Array:
        """For each column, the place of its sensor in `widths`."""
        return np.repeat(np.arange(len(self.widths)), list(self.widths.values()))

    @classmethod
    def of(cls, shapes: dict[str, tuple[int, ...]]) -> Self:
        sizes = {name: int(np.prod(shape)) for name, shape in shapes.items()}
        widths = dict.fromkeys(sorted(sizes), 0)
        room = MAX_CHANNELS
        for name in sorted(widths, key=sizes.__getitem__):
            if sizes[name] <= max(1, min(room, MAX_SENSOR_CHANNELS)):
                widths[name] = sizes[name]
                room -= sizes[name]
        return cls(widths)

    def locate(self, place: int) -> tuple[str, int | None]:
        """A column's sensor, and its channel if that sensor has several."""
        name = list(self.widths)[self.owners[place]]
        return name, int(place - self.columns[name].start) if self.widths[name] > 1 else None

    def places_of(self, sensors: Iterable[str]) -> Array:
        """The columns of those sensors."""
        spans = [self.columns[name] for name in sensors if name in self.columns]
        return np.array([place for span in spans for place in range(span.start, span.stop)], np.intp)

    def mask(self, sensors: Iterable[str]) -> Array:
        return np.isin(np.arange(self.count), self.places_of(sensors))

    def wholly(self, mask: Array) -> frozenset[str]:
        """The sensors that have all of their channels in the mask."""
        return frozenset(name for name, columns in self.columns.items() if mask[columns].all())

    def readings(self, tuples: Tuples, rows: Array) -> Array:
        """Those rows side by side. A window gives its last sample."""
        table = np.full((len(rows), self.count), np.nan)
        tags = {self.columns[name].start: batch for name, batch in tuples.sensors.items() if self.widths.get(name) == 1}
        if tags:
            table[:, list(tags)] = runs.tag_table(tags.values())[rows]
        for name, batch in tuples.sensors.items():
            if self.widths.get(name, 0) > 1 and len(batch.samples):
                ends = batch.ends[rows]
                table[:, self.columns[name]] = batch.samples[ends].reshape(len(rows), self.widths[name])
                table[ends < 0, self.columns[name]] = np.nan
        return table
