"""Remembers, across restarts, which OPC UA namespace each sensor's index stood for when it was first used."""

import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path

import msgspec

from coincide.adapters.state_files import Format
from coincide.config.rig import RigConfig

log = logging.getLogger(__name__)

FILE_NAME = "namespaces.safetensors"


class NamespacePin(msgspec.Struct, frozen=True):
    topic: str
    """As the config had it. A sensor that is given another topic is pinned anew."""
    uri: str


class StoredPins(msgspec.Struct):
    sensors: dict[str, NamespacePin]


FORMAT = Format(
    "list of namespaces",
    StoredPins,
    "Restore a backup. Or check each topic's ns= against `coincide inspect ENDPOINT`, and delete the file.",
)


class NamespacePins:
    """Any thread may use it. New pins are saved to `path`, if there is one."""

    def __init__(self, sensors: Mapping[str, NamespacePin] | None = None, path: Path | None = None) -> None:
        self._sensors = dict(sensors or {})
        self._path = path
        self._is_saved = True
        self._lock = threading.Lock()

    @classmethod
    def of(cls, config: RigConfig, *, saves: bool) -> "NamespacePins":
        """Those in `state_dir`, which only the daemon that holds its lock may save."""
        path = config.state_dir / FILE_NAME
        if not any(sensor.protocol == "opcua" for sensor in config.sensors.values()):
            return cls()
        # Another user's folder cannot be searched, and counts as empty.
        stored = FORMAT.read(path).sensors if os.path.exists(path) else {}  # noqa: PTH110
        pins = cls(stored, path if saves else None)
        for name, sensor in config.sensors.items():
            if name not in stored and sensor.was in stored:
                pins.add(name, stored[sensor.was])
        return pins

    def uri_of(self, name: str, topic: str) -> str | None:
        pin = self._sensors.get(name)
        return pin.uri if pin and pin.topic == topic else None

    def add(self, name: str, pin: NamespacePin) -> None:
        with self._lock:
            self._sensors[name] = pin
            self._is_saved = False

    def save(self) -> None:
        """A failure costs no sample, and the next call tries again."""
        with self._lock:
            if self._path and not self._is_saved:
                try:
                    FORMAT.write(self._path, StoredPins(self._sensors))
                    self._is_saved = True
                except OSError as error:
                    log.warning("%s cannot be saved: %s. Make room in state_dir", self._path, error.strerror)
