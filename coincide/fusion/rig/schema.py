"""The schema: the one place that says which channels the rig has, and which tower reads which.

Every part of the core lays its arrays out by the schema, and knows a sensor by its *key*. That is its name, or for a
retired sensor its name and number, as in `flow~7`. A schema never changes: `rig/edits.py` makes the next one.
"""

import math
from functools import cached_property

import numpy as np

from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.scoring.features import Layout
from coincide.fusion.stats.blocks import block_slices
from coincide.fusion.stored.rig import SchemaState, SensorRecord, TowerRecord
from coincide.fusion.values import Array, InputSpec, Tuples


def key_of(sensor: SensorRecord) -> str:
    return f"{sensor.name}~{sensor.number}" if sensor.retired else sensor.name


def is_scalar(spec: InputSpec | None) -> bool:
    """Whether the sensor is a *tag*: it gives one number for each tuple."""
    return spec is not None and not spec.points and math.prod(spec.shape) == 1


class Schema:
    def __init__(self, state: SchemaState) -> None:
        self.state = state
        self.dims = state.dims
        self.sensors = {key_of(sensor): sensor for sensor in sorted(state.sensors, key=key_of)}
        self.active = {key: sensor for key, sensor in self.sensors.items() if not sensor.retired}
        self._keys = {sensor.number: key for key, sensor in self.sensors.items()}
        named = {self._name_of(tower): tower for tower in state.towers}
        self.towers = {name: [self._keys[number] for number in named[name].members] for name in sorted(named)}
        """The keys of the sensors that each tower reads. Estimates come in this order."""
        self.bundles = {name: self.towers[name] for name, tower in named.items() if tower.bundle}
        """The towers that read many tags."""
        self._specs = {key: sensor.spec for key, sensor in self.active.items()}
        self._calibrated = {key: sensor for key, sensor in self.active.items() if sensor.calibrations}

    @cached_property
    def readings(self) -> ChannelLayout:
        """The columns of the table of readings."""
        seen = {key: sensor.spec for key, sensor in self.sensors.items() if sensor.feature_channels}
        return ChannelLayout.of({key: spec.shape for key, spec in seen.items() if spec})

    @cached_property
    def features(self) -> Layout:
        """The columns of the features. A sensor that has not been seen yet counts as one channel."""
        widths = {key: sensor.feature_channels for key, sensor in self.sensors.items() if sensor.feature_channels}
        return Layout(tuple(widths), tuple(widths.values()), self.state.term_channels)

    @cached_property
    def feature_places(self) -> dict[str, range]:
        """Where each sensor's channels stand among those of the features."""
        columns = zip(self.features.sensors, block_slices(self.features.channels), strict=True)
        return {key: range(each.start, each.stop) for key, each in columns}

    @cached_property
    def bundle_columns(self) -> dict[str, Array]:
        """Where each bundle's tags stand in the table of readings. -1 for one that has not been seen."""
        starts = {key: columns.start for key, columns in self.readings.columns.items()}
        return {name: np.array([starts.get(tag, -1) for tag in tags]) for name, tags in self.bundles.items()}

    @cached_property
    def retired(self) -> frozenset[str]:
        return frozenset(self.sensors.keys() - self.active.keys())

    @cached_property
    def tower_specs(self) -> dict[str, InputSpec]:
        """What each tower is given. One whose sensor has not been seen yet is left out."""
        specs = {
            name: InputSpec((len(tags),)) if name in self.bundles else self._specs[name]
            for name, tags in self.towers.items()
        }
        return {name: spec for name, spec in specs.items() if spec}

    @cached_property
    def tag_towers(self) -> frozenset[str]:
        """The towers that read nothing but tags."""
        return frozenset(name for name in self.towers if name in self.bundles or is_scalar(self._specs[name]))

    @property
    def has_only_tags(self) -> bool:
        return len(self.tag_towers) == len(self.towers)

    @cached_property
    def lineages(self) -> dict[str, list[int]]:
        """For each tower, what identifies it whatever its sensors are now called."""
        return {name: [self.sensors[key].lineage for key in keys] for name, keys in self.towers.items()}

    @cached_property
    def gains_and_offsets(self) -> tuple[Array, Array]:
        """The calibration of each column of the readings."""
        gains = np.ones(self.readings.count)
        offsets = np.zeros(self.readings.count)
        for key, sensor in self.sensors.items():
            if key not in self.readings.columns:
                continue
            for each in sensor.calibrations:
                column = self.readings.columns[key].start + each.channel
                gains[column] = each.gain
                offsets[column] = each.offset
        return gains, offsets

    def has_plain_features(self, key: str) -> bool:
        """Whether the sensor's channels in the features are its readings, and no means of windows or of neighbours."""
        sensor = self.sensors[key]
        is_sampled = sensor.spec is not None and not sensor.spec.points
        return is_sampled and sensor.feature_channels == self.readings.widths.get(key)

    def strangers(self, tuples: Tuples) -> dict[str, InputSpec]:
        """The sensors that send something other than what the schema says, with what they send."""
        return {name: batch.spec for name, batch in tuples.sensors.items() if batch.spec != self._specs[name]}

    def calibrated(self, tuples: Tuples) -> Tuples:
        """In the units in which the rig was learned. Nothing further down knows of any others."""
        if not self._calibrated:
            return tuples
        batches = dict(tuples.sensors)
        for name in self._calibrated.keys() & batches.keys():
            samples = batches[name].samples.astype(np.float64, order="C")
            channels = samples.reshape(len(samples), math.prod(samples.shape[1:]))
            for each in self._calibrated[name].calibrations:
                channels[:, each.channel] = each.gain * channels[:, each.channel] + each.offset
            batches[name] = batches[name]._replace(samples=samples)
        return tuples._replace(sensors=batches)

    def as_read(self, readings: Array) -> Array:
        """A table of calibrated readings, back in the units that the sensors now send."""
        if not self._calibrated:
            return readings
        gains, offsets = self.gains_and_offsets
        return (readings - offsets) / gains

    def _name_of(self, tower: TowerRecord) -> str:
        return f"bundle+{tower.bundle}" if tower.bundle else self._keys[tower.members[0]]
