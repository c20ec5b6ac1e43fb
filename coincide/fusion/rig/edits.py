"""Makes the next schema: after an edit of the config, when a sensor sends something new, or when one is accepted.

One rule covers them all. A record stands for readings with one meaning, so when that meaning ends the record is
retired, and the sensor goes on under another: a retired one that had just that meaning, or else a new one.
"""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from coincide.config import RigConfig, SensorConfig
from coincide.config.timing import FrontEndSettings
from coincide.errors import UserError
from coincide.fusion.rig.dealing import deal_towers
from coincide.fusion.rig.schema import Schema, is_scalar
from coincide.fusion.scoring.feature_channels import channel_count
from coincide.fusion.stored.rig import Calibration, SchemaState, SensorRecord
from coincide.fusion.stored.timeline import StreamState
from coincide.fusion.values import InputSpec, Tree

MAX_RETIRED_SENSORS = 256
MAX_RETIRED_CHANNELS = 32
"""Of the retired sensors, the latest keep their columns up to this many. A tag keeps its own while its bundle lives."""


def first_schema(config: RigConfig, specs: Mapping[str, InputSpec] | None = None) -> Schema:
    """Of a rig that has learned nothing. `specs` are those of the sensors that have been seen."""
    nothing = Schema(SchemaState(dims=config.learning.dims))
    return SchemaEditor(config, nothing).follow_config({}).meet(specs or {}).schema()


def require_same_rig(saved: Schema, config: RigConfig) -> None:
    """Raises UserError where carrying on would throw a whole model away, most likely by mistake."""
    names = {*config.inputs, *(sensor.was for sensor in config.inputs.values())}
    if saved.dims != config.learning.dims:
        misfit = f"learning.dims is {config.learning.dims}, but was {saved.dims}"
    elif names.isdisjoint(saved.active):
        misfit = f"its sensors were {', '.join(saved.active)}, and none of them is left"
    else:
        return
    raise UserError(
        f"The checkpoint does not fit this config: {misfit}. Restore those settings, give a renamed sensor its old "
        "name as `was`, or start afresh: with another state_dir, or without --model."
    )


class SchemaEditor:
    """Takes edits one after another, and then gives the `schema` that they lead to."""

    def __init__(self, config: RigConfig, schema: Schema) -> None:
        self._config = config
        self._state = schema.state
        self._issued = schema.state.issued
        self._towers = schema.state.towers
        self._active = dict(schema.active)
        self._retired = [sensor for sensor in schema.state.sensors if sensor.retired]

    def follow_config(self, streams: Mapping[str, StreamState]) -> "SchemaEditor":
        """`streams` say how many channels each sensor sent, by its present name."""
        inputs = self._config.inputs
        for name, sensor in inputs.items():
            if sensor.was:
                self._rename(sensor.was, name)
        for name in sorted(self._active.keys() - inputs.keys()):
            self._retire(name)
        for name, sensor in inputs.items():
            self._configure(name, sensor, streams.get(name, StreamState()).shape)
        return self

    def meet(self, specs: Mapping[str, InputSpec]) -> "SchemaEditor":
        """Those sensors have sent their first tuple, or one of another shape."""
        for name, spec in specs.items():
            before = self._active[name]
            if before.spec not in (None, spec):
                self._succeed(name, before.settings, lambda old, spec=spec: old.spec == spec)  # type: ignore[misc]
                self._inherit_tower(name, before)
            self._active[name] = replace(self._active[name], spec=spec, feature_channels=0)
        return self

    def recalibrate(self, name: str, calibrations: Iterable[Calibration]) -> "SchemaEditor":
        """Those apply on top of the calibrations that the sensor has."""
        sensor = self._active[name]
        known = {each.channel: each for each in sensor.calibrations}
        for new in calibrations:
            old = known.get(new.channel, Calibration(new.channel, 1.0, 0.0))
            known[new.channel] = Calibration(new.channel, new.gain * old.gain, new.gain * old.offset + new.offset)
        self._active[name] = replace(sensor, calibrations=list(known.values()))
        return self

    def renew(self, name: str, *, keeps_tower: bool) -> "SchemaEditor":
        """The sensor's readings mean something else from now on, though they look the same."""
        before = self._active[name]
        self._succeed(name, before.settings, lambda _: False)
        self._active[name] = replace(self._active[name], spec=before.spec, feature_channels=0)
        if keeps_tower:
            self._active[name] = replace(self._active[name], calibrations=before.calibrations)
            self._inherit_tower(name, before)
        return self

    def schema(self, *, has_model: bool = False) -> Schema:
        """Until there is a model, nothing is lost by choosing the bundles and the features' terms anew."""
        active = self._with_feature_channels()
        towers = deal_towers(self._config, active, self._towers, has_model=has_model)
        retired = self._worth_keeping({number for tower in towers for number in tower.members})
        channels = sum(sensor.feature_channels for sensor in active)
        term_channels = self._state.term_channels
        if not (has_model and term_channels / 2 <= channels <= 2 * term_channels):
            term_channels = max(1, channels)
        state = SchemaState(
            dims=self._config.learning.dims,
            sensors=[*active, *retired],
            towers=towers,
            term_channels=term_channels,
            issued=self._issued,
        )
        return Schema(state)

    def _rename(self, old: str, new: str) -> None:
        """It works, too, if the sensor has already run under its new name without `was`."""
        if old in self._active:
            self._retire(old)
        if any(sensor.name == old for sensor in self._retired):
            if new in self._active:
                self._retire(new)
            earlier = [replace(sensor, name=new) for sensor in self._retired if sensor.name == old]
            self._retired = [sensor for sensor in self._retired if sensor.name != old] + earlier[:-1]
            self._active[new] = replace(earlier[-1], retired=False)

    def _configure(self, name: str, sensor: SensorConfig, shape: tuple[int, ...] | None) -> None:
        settings = sensor.model_dump(mode="json", include=set(FrontEndSettings.model_fields))
        before = self._active.get(name)
        if before is None or _meaning(before.settings, shape) != _meaning(settings, shape):
            self._succeed(name, settings, lambda old: _meaning(old.settings, shape) == _meaning(settings, shape))
            if before and _signal(before.settings, shape) == _signal(settings, shape):
                self._inherit_tower(name, before)
        self._active[name] = replace(self._active[name], settings=settings)

    def _succeed(self, name: str, settings: Tree, suits: Callable[[SensorRecord], bool]) -> None:
        """Retires the sensor's record, and goes on with the latest one that `suits`, or with a new one."""
        earlier = [sensor for sensor in self._retired if sensor.name == name and suits(sensor)]
        if name in self._active:
            self._retire(name)
        if earlier:
            self._retired.remove(earlier[-1])
            self._active[name] = replace(earlier[-1], retired=False)
        else:
            self._issued += 1
            self._active[name] = SensorRecord(number=self._issued, lineage=self._issued, name=name, settings=settings)

    def _inherit_tower(self, name: str, before: SensorRecord) -> None:
        """A bundle's input stays with the old record, so only a sensor's own tower is handed on."""
        if not any(tower.bundle and before.number in tower.members for tower in self._towers):
            sensor = self._active[name] = replace(self._active[name], lineage=before.lineage)
            self._towers = [
                replace(tower, members=[sensor.number]) if tower.members == [before.number] else tower
                for tower in self._towers
            ]

    def _retire(self, name: str) -> None:
        self._retired.append(replace(self._active.pop(name), retired=True))

    def _with_feature_channels(self) -> list[SensorRecord]:
        """The sensors with many channels share the features evenly. Each keeps the share that it was first given."""
        wide = sum(not is_scalar(sensor.spec) for sensor in self._active.values() if sensor.spec)
        sensors = []
        for _, sensor in sorted(self._active.items()):
            share = channel_count(sensor.spec, max(1, wide)) if sensor.spec else 1
            sensors.append(replace(sensor, feature_channels=sensor.feature_channels or share))
        return sensors

    def _worth_keeping(self, in_bundles: set[int]) -> list[SensorRecord]:
        kept = []
        room = MAX_RETIRED_CHANNELS
        for age, sensor in enumerate(reversed(self._retired)):
            if sensor.number in in_bundles:
                kept.append(sensor)
            elif sensor.spec and age < MAX_RETIRED_SENSORS:
                channels = sensor.feature_channels if sensor.feature_channels <= room else 0
                room -= channels
                kept.append(replace(sensor, feature_channels=channels))
        return kept[::-1]


def _signal(settings: Tree, shape: tuple[int, ...] | None) -> tuple[object, ...]:
    """What a tower cannot follow a change of: the choice of channels, and a filter that takes the level away."""
    every_channel = list(range(shape[-1])) if shape else None
    lowest_hz = settings["band_hz"][0] if settings["band_hz"] else 0
    return settings["channels"] or every_channel, lowest_hz


def _meaning(settings: Tree, shape: tuple[int, ...] | None) -> tuple[object, ...]:
    """The settings that change what a reading means without showing in its shape."""
    return *_signal(settings, shape), settings["band_hz"], settings["notch_hz"]
