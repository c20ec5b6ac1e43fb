"""Writes a first, commented config, from what is heard on endpoints or found in a recording."""

import json
import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from coincide.adapters.recordings import open_recording
from coincide.adapters.recordings.names import sensor_name
from coincide.config import RigConfig, SensorConfig
from coincide.config.load import EVERY_SENSOR, Draft
from coincide.errors import UserError
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.values import NS_PER_S, Tree
from coincide.text import printable
from coincide.tools.stream_probe import probe_streams, shape_words, suggested_window_s

FIRST_PORT = 5601
DISCOVERY_S = 4.0
"""A sensor that has heard nothing starts to note other topics after 2 s."""

SAMPLED_NS = 300 * NS_PER_S
"""How much of a recording is read."""

# The keys that are offered even where they are not set, with an example of each.
_OFFERED: dict[str, Tree] = {
    "sensors": {"window_s": 2.0, "offset_s": "auto"},
    "align": {"tolerance_s": 0.01, "max_wait_s": 0.5},
    "output": {"bind": "tcp://127.0.0.1:5700"},
    "http": {"listen": "127.0.0.1:9464"},
}


class FirstConfig:
    """`every_sensor` and `overrides` are the command line's settings, which the config keeps."""

    def __init__(self, every_sensor: Mapping[str, object], overrides: Sequence[str]) -> None:
        self._every_sensor, self._overrides = every_sensor, overrides
        self.sensors: dict[str, Tree] = {}
        self.status = Timeline(RigConfig()).status()

    def listen(self, sources: Iterable[str], listen_s: float) -> None:
        """Each source is `NAME=ENDPOINT`, or an endpoint whose topics all become sensors."""
        unnamed = []
        for source in sources:
            name, _, endpoint = source.partition("=") if "=" in source.partition("://")[0] else ("", "", source)
            if name in self.sensors:
                raise UserError(f"{source}: another sensor is called {name}. Give each its own name.")
            if name:
                self.sensors[name] = {"connect": endpoint}
            else:
                unnamed.append(endpoint)
        if unnamed:
            self._discover(unnamed, listen_s)
        if listen_s:
            self.status = probe_streams(self._config(self.sensors), listen_s).status

    def read(self, files: Sequence[Path], sensors: Sequence[str], folder: Path) -> None:
        """Takes the sensors of a recording, and gives them endpoints too. The config will lie in `folder`."""
        recording = open_recording(files, None, self._overrides, sensors, self._every_sensor)
        for port, (name, settings) in enumerate(recording.config.sensors.items(), FIRST_PORT):
            file = {"file": os.path.relpath(files[0], folder)} if len(files) == 1 else {}
            self.sensors[name] = {"connect": f"tcp://127.0.0.1:{port}", **file, "parts": settings.parts}
        timeline, start_ns = Timeline(recording.config), None

        def step(now_ns: int) -> int:
            timeline.advance(now_ns)
            return now_ns

        for now_ns in recording.drive(timeline, step):
            start_ns = now_ns if start_ns is None else start_ns
            if now_ns - start_ns > SAMPLED_NS:
                break
        timeline.finish()
        self.status = timeline.status()

    def text(self) -> str:
        sensors = {name: dict(table) for name, table in self.sensors.items()}
        for name, found in self.status.sensors.items():
            if window_s := suggested_window_s(found):
                sensors[name]["window_s"] = window_s
        config = self._config(sensors)
        tables = config.model_dump(mode="json", exclude_defaults=True)
        lines = ["# A rig for coincide. Check it with `coincide inspect`; docs/config.md lists every key.", ""]
        lines += _keys(RigConfig, {"state_dir": tables.pop("state_dir", "state")}, {}, set())
        explained: set[str] = set()
        for name, table in tables.pop("sensors").items():
            lines += ["", f"[sensors.{name}]", *self._remarks(name)]
            lines += _keys(SensorConfig, table, _OFFERED["sensors"], explained)
        for name, group in config:
            if isinstance(group, BaseModel) and (name in tables or name in _OFFERED):
                lines += ["", f"[{name}]", *_keys(type(group), tables.get(name, {}), _OFFERED.get(name, {}), set())]
        return "\n".join(lines) + "\n"

    def _discover(self, endpoints: list[str], listen_s: float) -> None:
        probes = {f"probe{index}": {"connect": endpoint, "topic": "\0"} for index, endpoint in enumerate(endpoints)}
        heard = probe_streams(self._config(probes, overridden=False), max(listen_s, DISCOVERY_S)).other_topics
        for endpoint, topics in zip(endpoints, (heard[probe] for probe in probes), strict=True):
            if not topics:
                raise UserError(f"Nothing was heard on {endpoint}. Start its sender, or name it: NAME={endpoint}")
            for topic in sorted(topics):
                name = sensor_name(topic) if topic else "sensor"
                name += f"_{len(self.sensors) + 1}" if name in self.sensors else ""
                self.sensors[name] = {"connect": endpoint} | ({} if name == topic else {"topic": topic})

    def _config(self, sensors: Mapping[str, Tree], *, overridden: bool = True) -> RigConfig:
        draft = Draft()
        for name, table in sensors.items():
            draft.set(("sensors", name), dict(table), "the command line")
        if overridden:
            for key, value in self._every_sensor.items():
                draft.set(("sensors", EVERY_SENSOR, key), value, "the command line")
            draft.override(self._overrides)
        return draft.validated()

    def _remarks(self, name: str) -> Iterator[str]:
        found = self.status.sensors.get(name)
        if found and found.rate_hz:
            yield f"# Seen: {found.rate_hz:.4g} Hz, shape: {shape_words(found.shape)}."
        for finding in self.status.diagnosis:
            if finding.sensor == name:
                yield from _comment(finding.message)


def _keys(group: type[BaseModel], given: Tree, offered: Tree, explained: set[str]) -> Iterator[str]:
    """Each key under its entry in the reference, unless that has been given already."""
    for key, value in (given | {key: value for key, value in offered.items() if key not in given}).items():
        if key not in explained:
            explained.add(key)
            yield from _comment(group.model_fields[key].description or "")
        yield f"{'' if key in given else '# '}{key} = {_toml(value)}"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), 120, initial_indent="# ", subsequent_indent="# ")


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
