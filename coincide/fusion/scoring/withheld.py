"""What is kept out of the features and the read-outs, mostly because the alarm holds it to be faulty.

A fault that has been traced to some of a sensor's channels costs only those. Its other channels are often the best
stand-ins for them, and may be all that tells a quantity.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

from coincide.fusion.rig.schema import Schema

Channel = tuple[str, int]
"""A sensor, and the number of one of its channels."""


class Withheld(NamedTuple):
    sensors: frozenset[str] = frozenset()
    """Those with a fault in any channel. A tower reads all of its sensor, so theirs are not to be trusted."""
    channels: Mapping[int, int] = {}
    """When each went wrong, by its place among the channels of the features."""

    @classmethod
    def of(cls, schema: Schema, faulty: Mapping[str, int], traced: Mapping[Channel, int]) -> Self:
        """The `faulty` sensors are withheld as a whole, but for those whose faults are `traced` to channels."""
        sensors = frozenset(name for name in faulty if name in schema.active)
        channels: dict[int, int] = {}
        for name in sensors & schema.feature_places.keys():
            places = schema.feature_places[name]
            own = {place: traced[name, number] for number, place in enumerate(places) if (name, number) in traced}
            channels |= own if own and schema.has_plain_features(name) else dict.fromkeys(places, faulty[name])
        return cls(sensors, channels)

    @classmethod
    def whole(cls, schema: Schema, sensors: frozenset[str]) -> Self:
        """Every channel of those sensors, for all time."""
        return cls(sensors, {place: 0 for name in sensors for place in schema.feature_places.get(name, ())})

    def whole_sensors(self, schema: Schema) -> frozenset[str]:
        """Those of which nothing is left."""
        places = schema.feature_places
        return frozenset(name for name in self.sensors if self.channels.keys() >= set(places.get(name, ())))

    def is_everything(self, schema: Schema) -> bool:
        return len(self.sensors) == len(schema.active) and self.whole_sensors(schema) == self.sensors


NOTHING = Withheld()
