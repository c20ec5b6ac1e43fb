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
from coincide.config.readouts import ReadOutSettings
from coincide.config.service import CheckpointSettings, HttpSettings, JournalSettings, LogSettings, NotifySettings
from coincide.config.tags import TagSettings
from coincide.config.timing import AlignSettings, ClockSettings, FrontEndSettings
from coincide.config.wire import LinkSettings, OutputSettings, RecordSettings, SecuritySettings

MAX_SENSORS = 1024

SensorName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$", max_length=128)]


class SensorConfig(
    TowerSettings, FrontEndSettings, ClockSettings, FileSettings, LinkSettings, ReadOutSettings, TagSettings
):
    """One sensor. Its shape, type, rate and scale are learned from its stream."""

    bundle: bool | None = None
    """Whether this tag shares a tower with other tags. Default: it does if the rig has more than 8 tags."""
    was: SensorName | None = None
    """The name that this sensor had before. It keeps all that was learned and entered under that name."""
    role: Literal["input", "reference", "label"] = "input"
    """A `reference` is a quantity to estimate, and a `label` a class. Neither has a tower or holds up a row."""


class RigConfig(Settings):
    """A rig: its sensors, and everything that is done with them."""

    state_dir: ConfigPath = Path("state")
    """The folder for checkpoints and the journal, relative to the config file."""
    sensors: dict[SensorName, SensorConfig] = Field(default={}, max_length=MAX_SENSORS)
    align: AlignSettings = AlignSettings()
    learning: LearningSettings = LearningSettings()
    fit: FitSettings = FitSettings()
    alarm: AlarmSettings = AlarmSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()
    journal: JournalSettings = JournalSettings()
    notify: NotifySettings = NotifySettings()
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
    def longest_window_s(self) -> float:
        return max((sensor.window_s or 0.0 for sensor in self.sensors.values()), default=0.0)

    @property
    def time_zone(self) -> str | None:
        """The sensors' own, if they name just one."""
        zones = {sensor.time_zone for sensor in self.sensors.values() if sensor.time_zone}
        return zones.pop() if len(zones) == 1 else None

    @property
    def date_order(self) -> str | None:
        """The sensors' own, if they name just one."""
        orders = {sensor.date_order for sensor in self.sensors.values() if sensor.date_order}
        return orders.pop() if len(orders) == 1 else None

    def tower_settings(self, tower: str) -> TowerSettings:
        """Those of the tower's own sensor. A bundle has the default ones."""
        return self.sensors.get(tower) or TowerSettings()

    def of_the_rows(self) -> dict[str, Any]:
        """The keys that were set and that bear on the rows, without those about this machine and its connections."""
        sensor = SensorConfig.model_fields.keys() - {*FileSettings.model_fields, *LinkSettings.model_fields}
        learning = LearningSettings.model_fields.keys() - {"device", "serve_device", "scheduler", "link_mib_per_s"}
        tables = {"sensors": {"__all__": sensor}, "learning": learning, "output": {"expected"}}
        keys: dict[str, Any] = tables | dict.fromkeys(("align", "alarm", "memory"), True)
        return self.model_dump(mode="json", include=keys, exclude_unset=True)

    @model_validator(mode="after")
    def _running_is_an_input(self) -> Self:
        if self.sensors and self.alarm.running not in (None, *self.inputs):
            raise ValueError(
                f"alarm.running = {self.alarm.running!r} is no input. Use one of: {', '.join(self.inputs)}"
            )
        return self

    @model_validator(mode="after")
    def _unlearned_spans_are_unambiguous(self) -> Self:
        zoneless = [moment for span in self.alarm.do_not_learn for moment in span if not moment.tzinfo]
        zones = sorted({sensor.time_zone for sensor in self.sensors.values() if sensor.time_zone} - {"UTC"})
        if zoneless and zones:
            raise ValueError(
                f"alarm.do_not_learn has {zoneless[0].isoformat()}, which could be in UTC or in {zones[0]}. "
                "End it with Z or with its offset, as in +01:00"
            )
        return self

    @model_validator(mode="after")
    def _lead_is_a_sensor(self) -> Self:
        if self.sensors and self.align.lead not in (None, *self.sensors):
            raise ValueError(f"align.lead = {self.align.lead!r} is no sensor. Use one of: {', '.join(self.sensors)}")
        return self

    @model_validator(mode="after")
    def _old_names_are_free(self) -> Self:
        taken = set(self.sensors)
        for name, sensor in self.sensors.items():
            if sensor.was in taken:
                raise ValueError(
                    f"sensors.{name}.was = {sensor.was!r} is the name or the `was` of another sensor. "
                    "Give a name that no sensor has any longer"
                )
            if sensor.was:
                taken.add(sensor.was)
        return self
