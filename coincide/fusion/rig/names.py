"""What the sensors' channels are called, and their units."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from coincide.config import RigConfig
from coincide.fusion.values import Reception


class SensorChannels(Struct, frozen=True):
    channels: list[str]
    """The names of the sensor's channels, as the file or the server gives them."""
    units: list[str]
    """The unit of each of the sensor's channels."""


class ChannelsStatus(Struct, frozen=True):
    sensors: dict[str, SensorChannels]


class Channels:
    """Both lists are empty for a sensor whose source does not say, or that is retired. A live one may say it late."""

    def __init__(self, config: RigConfig, reception: Mapping[str, Reception]) -> None:
        self._sensors = config.sensors
        self._reception = reception

    def names(self, sensor: str) -> list[str]:
        return self._chosen(sensor, self._reception[sensor].channels) if sensor in self._sensors else []

    def units(self, sensor: str) -> list[str]:
        """One that the config gives holds for every channel, whatever the source says."""
        if sensor not in self._sensors:
            return []
        units = self._chosen(sensor, self._reception[sensor].units)
        given = self._sensors[sensor].unit
        return [given] * max(len(units), len(self.names(sensor)), 1) if given else units

    def status(self) -> ChannelsStatus:
        return ChannelsStatus({name: SensorChannels(self.names(name), self.units(name)) for name in self._sensors})

    def _chosen(self, sensor: str, words: Sequence[str]) -> list[str]:
        channels = self._sensors[sensor].channels or range(len(words))
        return [words[index] for index in channels if index < len(words)]
