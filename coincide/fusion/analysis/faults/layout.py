"""Lays the sensors' channels side by side."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.values import Array, Tuples

MAX_CHANNELS = 1024
"""Of the whole rig. Sensors that do not fit, the widest first, are left to their towers."""
MAX_SENSOR_CHANNELS = 128


class ChannelLayout(Struct, frozen=True, dict=True):
    widths: dict[str, int] = {}
    """By sensor, in the order of the columns. 0 for one that is left out, such as a camera."""

    @cached_property
    def count(self) -> int:
        return sum(self.widths.values())

    @cached_property
    def columns(self) -> dict[str, slice]:
        ends = np.cumsum(list(self.widths.values())).tolist()
        return {
            name: slice(end - width, end) for (name, width), end in zip(self.widths.items(), ends, strict=True) if width
        }

    @cached_property
    def owners(self) -> Array:
        """For each column, the place of its sensor in `widths`."""
        return np.repeat(np.arange(len(self.widths)), list(self.widths.values()))

    @classmethod
    def of(cls, shapes: dict[str, tuple[int, ...]]) -> Self:
        sizes = {name: int(np.prod(shape)) for name, shape in shapes.items()}
        widths, room = dict.fromkeys(sorted(sizes), 0), MAX_CHANNELS
        for name in sorted(widths, key=sizes.__getitem__):
            if sizes[name] <= min(room, MAX_SENSOR_CHANNELS):
                widths[name], room = sizes[name], room - sizes[name]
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

    def places_in(self, earlier: "ChannelLayout") -> Array:
        """For each column, where it was before. -1 for a sensor that is new, or whose width is."""
        places, before = np.full(self.count, -1), earlier.columns
        for name, columns in self.columns.items():
            if earlier.widths.get(name) == self.widths[name]:
                places[columns] = np.arange(before[name].start, before[name].stop)
        return places

    def readings(self, tuples: Tuples, rows: Array) -> Array:
        """Those rows side by side. A window gives its last sample."""
        table = np.full((len(rows), self.count), np.nan)
        for name, batch in tuples.sensors.items():
            if name in self.columns and len(batch.samples):
                ends = batch.ends[rows]
                table[:, self.columns[name]] = batch.samples[ends].reshape(len(rows), -1)
                table[ends < 0, self.columns[name]] = np.nan
        return table


def rearranged(values: Array, places: Array, new: float = 0, axes: tuple[int, ...] = (-1,)) -> Array:
    """`values` with the channels along `axes` taken from `places`, and `new` where that is -1."""
    for axis in axes:
        padding = [(0, int(i == axis % values.ndim)) for i in range(values.ndim)]
        values = np.pad(values, padding, constant_values=new).take(places, axis)
    return values


def rearranged_moments(moments: RunningCovariance, places: Array) -> RunningCovariance:
    covariance = rearranged(moments.covariance, places, axes=(0, 1))
    return RunningCovariance(moments.weight, rearranged(moments.mean, places), covariance)
