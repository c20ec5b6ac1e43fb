"""Reads a config file, applies `--set` overrides, and reports every mistake at once."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from coincide.config.keys import Keys, as_meant
from coincide.config.mistakes import explain, lines_of_keys, syntax_remedy, without_secret
from coincide.config.rig import RigConfig, SensorConfig
from coincide.config.text import encoding_of
from coincide.errors import UserError

MAX_CONFIG_BYTES = 1 << 20
EVERY_SENSOR = "*"


def load_config(path: Path | None = None, overrides: Iterable[str] = ()) -> RigConfig:
    """The file's settings, or the defaults without one, with each `dotted.key=value` set on top."""
    draft = Draft(path)
    draft.override(overrides)
    return draft.validated()


class Draft:
    """Settings that are not checked yet, and where each came from."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._table: dict[str, Any] = {}
        self._origins: dict[Keys, str] = {}
        self._for_every_sensor: list[tuple[Keys, object, str]] = []
        if path:
            text = _read(path)
            self._table = _parse(text, path)
            self._origins = {keys: f"{path}, line {line}" for keys, line in lines_of_keys(text).items()}

    @property
    def sensors(self) -> Mapping[str, Mapping[str, Any]]:
        """The sensors' tables so far. What is not a table is left for `validated` to report."""
        sensors = self._table.get("sensors")
        return {k: v for k, v in sensors.items() if isinstance(v, dict)} if isinstance(sensors, dict) else {}

    def override(self, overrides: Iterable[str], every_sensor: Mapping[str, object] | None = None) -> None:
        """Applies the command line: the settings that flags give to every sensor, and then each `--set KEY=VALUE`."""
        for key, setting in (every_sensor or {}).items():
            self.set(("sensors", EVERY_SENSOR, key), setting, "the command line")
        for override in overrides:
            key, equals, text = override.partition("=")
            keys = tuple(part.strip() for part in key.split("."))
            if not equals or not all(keys):
                raise UserError(
                    f"--set {without_secret(override)}: write it as KEY=VALUE, as in align.tolerance_s=0.01"
                )
            value = text.strip()
            with suppress(ValueError, RecursionError):  # what is not TOML is text that needs no quotes
                value = tomllib.loads(f"value = {text}")["value"]
            self.set(keys, value, "--set")

    def set(self, keys: Keys, value: object, origin: str) -> None:
        if keys[:2] == ("sensors", EVERY_SENSOR):
            self._for_every_sensor.append((keys[2:], value, origin))
            return
        table = self._table
        for depth, key in enumerate(keys[:-1], start=1):
            table = table.setdefault(key, {})
            if not isinstance(table, dict):
                raise UserError(f"{origin} {'.'.join(keys)}: {'.'.join(keys[:depth])} is a value, and has no keys")
        table[keys[-1]] = value
        self._origins[keys] = origin

    def for_sensor(self, name: str) -> SensorConfig:
        """The settings that a sensor of this name has, or would have."""
        draft = copy(self)
        draft._table = {"sensors": {name: dict(self.sensors.get(name, {}))}}
        draft._origins = dict(self._origins)
        return draft.validated().sensors[name]

    def validated(self, *, partial: bool = False) -> RigConfig:
        """With `partial`, sensors are still to be added, so `align`, which names one, is left out."""
        for keys, value, origin in self._for_every_sensor:
            for name in self.sensors:
                # A setting for one sensor on the command line is the more specific.
                if self._origins.get(("sensors", name, *keys)) != "--set":
                    self.set(("sensors", name, *keys), value, origin)
        table = self._table | {"align": {}} if partial else self._table
        try:
            return RigConfig.model_validate(
                as_meant(table), context={"folder": self._path.parent if self._path else Path()}
            )
        except ValidationError as error:
            raise UserError(explain(error, self._table, self._origins, str(self._path or "--set"))) from error


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot read the config: {error.strerror}. `coincide init` writes one.") from error
    if len(content) > MAX_CONFIG_BYTES:
        raise UserError(f"{path} is over {MAX_CONFIG_BYTES >> 20} MiB, too large for a config. Is it a recording?")
    return re.sub(r"\r+\n?", "\n", content.decode(encoding_of(content), errors="replace")).strip("\ufeff\x1a\0")


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise UserError(f"{path}: values are nested too deeply. No setting needs more than a list.") from error
    except ValueError as error:
        lines = text.rstrip("\n").split("\n")
        found = re.search(r"at line (\d+)", str(error))
        number = min(int(found[1]), len(lines)) if found else len(lines)
        line = lines[number - 1].strip()
        reason = str(error).partition(" (at ")[0]
        shown = without_secret(line)[:120]
        raise UserError(f"{path}, line {number}: {shown!r}: {reason}. {syntax_remedy(line, reason)}") from error
