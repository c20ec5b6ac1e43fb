"""Whether a checkpoint can serve under a config."""

from coincide.config import RigConfig
from coincide.config.learning import TowerSettings
from coincide.config.timing import FrontEndSettings
from coincide.errors import UserError
from coincide.fusion.values import Tree

_SENSOR_KEYS = {*TowerSettings.model_fields, *FrontEndSettings.model_fields}


def imprint(config: RigConfig) -> Tree:
    """The settings that a model's weights depend on."""
    sensors = {name: sensor.model_dump(mode="json", include=_SENSOR_KEYS) for name, sensor in config.sensors.items()}
    return {"dims": config.learning.dims, "sensors": sensors}


def check_fit(saved: Tree, config: RigConfig) -> None:
    """Sensors may come and go while one stays to carry the coordinates. Nothing else in the imprint may change."""
    now, misfits = imprint(config), []
    if saved["dims"] != now["dims"]:
        misfits.append(f"learning.dims is {now['dims']}, but was {saved['dims']}")
    kept = sorted(saved["sensors"].keys() & now["sensors"].keys())
    if not kept:
        misfits.append(f"its sensors were {', '.join(saved['sensors'])}, and none of them is left")
    for name in kept:
        for key, was in saved["sensors"][name].items():
            if (value := now["sensors"][name].get(key, was)) != was:
                misfits.append(f"sensors.{name}.{key} is {_show(value)}, but was {_show(was)}")
    if misfits:
        remedy = "Restore those settings, or start afresh: with another state_dir, or without --model."
        raise UserError(f"The checkpoint does not fit this config: {'; '.join(misfits)}. {remedy}")


def _show(value: object) -> str:
    return "unset" if value is None else repr(value)
