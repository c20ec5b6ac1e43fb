"""The whole config file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from coincide.config.alarm import AlarmSettings
from coincide.config.base import ConfigPath, Settings
from coincide.config.files import FileSettings
from coincide.config.fit import FitSettings
from coincide.config.learning import LearningSettings, TowerSettings
from coincide.config.memory import MemorySettings
from coincide.config.service import CheckpointSettings, HttpSettings, LogSettings
from coincide.config.timing import AlignSettings, ClockSettings, FrontEndSettings
from coincide.config.wire import LinkSettings, OutputSettings, RecordSettings, SecuritySettings

MAX_SENSORS = 1024
MAX_TOWERS = 64
BUNDLES = ("bundle+1", "bundle+2")
"""No sensor can have these names."""

SensorName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$", max_length=128)]


class SensorConfig(TowerSettings, FrontEndSettings, ClockSettings, FileSettings, LinkSettings):
    """One sensor. Its shape, type, rate and scale are learned from its stream."""

    bundle: bool | None = None
    """Share one of two towers with the other tags. Default: of over 64 sensors, all without a window or `tower`."""
    role: Literal["input", "reference", "label"] = "input"
    """A `reference` is a quantity to estimate, and a `label` a class. Neither has a tower or holds up a row."""


class RigConfig(Settings):
    """A rig: its sensors, and everything that is done with them."""

    state_dir: ConfigPath = Path("state")
    """The folder for checkpoints, relative to the config file."""
    sensors: dict[SensorName, SensorConfig] = Field(default={}, max_length=MAX_SENSORS)
    align: AlignSettings = AlignSettings()
    learning: LearningSettings = LearningSettings()
    fit: FitSettings = FitSettings()
    alarm: AlarmSettings = AlarmSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    output: OutputSettings = OutputSettings()
    http: HttpSettings = HttpSettings()
    record: RecordSettings = RecordSettings()
    security: SecuritySettings = SecuritySettings()
    memory: MemorySettings = MemorySettings()
    log: LogSettings = LogSettings()

    @property
    def inputs(self) -> dict[str, SensorConfig]:
        """The sensors that make the tuples, sorted by name."""
        return {name: sensor for name, sensor in sorted(self.sensors.items()) if sensor.role == "input"}

    @property
    def tower_members(self) -> dict[str, list[str]]:
        """The sensors that each tower reads, sorted by tower. Tags are dealt in turn into two bundles."""
        inputs = self.inputs
        is_plain = {
            name: len(inputs) > MAX_TOWERS and s.tower == "auto" and not s.window_s for name, s in inputs.items()
        }
        tags = [name for name, sensor in inputs.items() if (is_plain[name] if sensor.bundle is None else sensor.bundle)]
        bundles = dict(zip(BUNDLES, (tags[::2], tags[1::2]), strict=True)) if len(tags) > 1 else {}
        alone = {name: [name] for name in inputs.keys() - set(tags if bundles else ())}
        return dict(sorted((alone | bundles).items()))

    def of_the_towers(self) -> Self:
        """The rig as the towers see it, with each bundle in place of its tags."""
        sensors = {name: self.sensors.get(name) or SensorConfig() for name in self.tower_members}
        others = {name: sensor for name, sensor in self.sensors.items() if sensor.role != "input"}
        return self.model_copy(update={"sensors": sensors | others})

    def of_the_rows(self) -> dict[str, Any]:
        """The keys that were set and that bear on the rows, without those about this machine and its connections."""
        sensor = SensorConfig.model_fields.keys() - {*FileSettings.model_fields, *LinkSettings.model_fields}
        learning = LearningSettings.model_fields.keys() - {"device", "serve_device"}
        tables = {"sensors": {"__all__": sensor}, "learning": learning, "output": {"expected"}}
        keys: dict[str, Any] = tables | dict.fromkeys(("align", "alarm", "memory"), True)
        return self.model_dump(mode="json", include=keys, exclude_unset=True)

    @model_validator(mode="after")
    def _lead_is_a_sensor(self) -> Self:
        if self.sensors and self.align.lead not in (None, *self.sensors):
            raise ValueError(f"align.lead = {self.align.lead!r} is no sensor. Use one of: {', '.join(self.sensors)}")
        return self
