"""Writes a first, commented config, from what is heard on endpoints or found in a recording."""

import json
import os
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from itertools import repeat
from pathlib import Path

from pydantic import BaseModel, SecretStr

from coincide.adapters.live.offers import Offer
from coincide.adapters.recordings import open_recording
from coincide.adapters.recordings.names import sensor_name, unused
from coincide.config import RigConfig, SensorConfig
from coincide.config.live import ZEROMQ, protocol_of
from coincide.config.load import Draft
from coincide.config.rig import MAX_SENSORS
from coincide.errors import UserError
from coincide.fusion.alignment.durations import pace
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.values import NS_PER_S, Tree
from coincide.text import printable
from coincide.tools.browsing import browse, tags_of, topics_on
from coincide.tools.stream_probe import probe_streams, shape_words, suggested_window_s

FIRST_PORT = 5601
DISCOVERY_S = 4.0
"""The least time for which an endpoint is listened to, to find what it has."""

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

    def __init__(self, every_sensor: Mapping[str, object], overrides: Sequence[str], *, each: bool = False) -> None:
        self._every_sensor = every_sensor
        self._overrides = overrides
        self._each = each
        self._about: dict[str, str] = {}
        self.skipped: list[Offer] = []
        self.sensors: dict[str, Tree] = {}
        self.status = Timeline(RigConfig()).status()

    def listen(self, sources: Iterable[str], listen_s: float, topic: str | None = None) -> None:
        """Each source is `NAME=ENDPOINT`, or an endpoint whose topics (those that fit `topic`) all become sensors."""
        unnamed = []
        for source in sources:
            name, _, endpoint = source.partition("=") if "=" in source.partition("://")[0] else ("", "", source)
            if name in self.sensors:
                raise UserError(f"{name}=: another sensor is called {name}. Give each its own name.")
            if protocol_of(endpoint) != ZEROMQ and (self._each or not name):
                wanted = topic or name or None
                self._add(endpoint, browse(endpoint, wanted, self._overrides, listen_s or DISCOVERY_S, each=self._each))
            elif name:
                self.sensors[name] = {"connect": endpoint} | ({"topic": topic} if topic else {})
            else:
                unnamed.append(endpoint)
        if unnamed:
            self._discover(unnamed, listen_s, topic or "*")
        if self._each:
            self._split_messages(listen_s or DISCOVERY_S)
        if listen_s:
            self.status = probe_streams(self._config(self.sensors), listen_s).status

    def read(self, files: Sequence[Path], sensors: Sequence[str]) -> None:
        """Takes the sensors of a recording, and gives them endpoints too."""
        recording = open_recording(files, None, self._overrides, sensors, self._every_sensor, each=self._each)
        for index, (name, settings) in enumerate(recording.config.sensors.items()):
            endpoint = f"tcp://127.0.0.1:{FIRST_PORT + (0 if self._each else index)}"
            file = {"file": files[0]} if len(files) == 1 else {}
            self.sensors[name] = {"connect": endpoint, **file} | ({"parts": settings.parts} if settings.parts else {})
        timeline = Timeline(recording.config)
        start_ns = None

        def step(now_ns: int) -> int:
            timeline.advance(now_ns)
            return now_ns

        for now_ns in recording.drive(timeline, step):
            start_ns = now_ns if start_ns is None else start_ns
            if now_ns - start_ns > SAMPLED_NS:
                break
        timeline.finish()
        self.status = timeline.status()

    def text(self, folder: Path) -> str:
        """For a file in that folder."""
        sensors = {name: dict(table) for name, table in self.sensors.items()}
        settings = self._config(self.sensors)
        for name, found in self.status.sensors.items():
            window_s = suggested_window_s(found, settings.sensors[name])
            if window_s and not self._each:
                sensors[name]["window_s"] = window_s
        config = self._config(sensors)
        tables = config.model_dump(exclude_unset=True)
        lines = ["# A rig for coincide. Check it with `coincide inspect`; docs/config.md lists every key.", ""]
        lines += _keys(RigConfig, {"state_dir": tables.pop("state_dir", "state")}, {}, set())
        explained: set[str] = set()
        for name, table in tables.pop("sensors").items():
            table |= {key: _seen_from(folder, path) for key, path in table.items() if isinstance(path, Path)}
            lines += ["", f"[sensors.{name}]", *self._remarks(name)]
            offered = {} if self._each or table.get("hold") else _OFFERED["sensors"]
            lines += _keys(SensorConfig, table, offered, explained)
        for name, group in config:
            if isinstance(group, BaseModel) and (name in tables or name in _OFFERED):
                given = tables.get(name, {}) | _secrets_in(group)
                lines += ["", f"[{name}]", *_keys(type(group), given, _OFFERED.get(name, {}), set())]
        return "\n".join(lines) + "\n"

    def _add(self, endpoint: str, offers: list[Offer], base: Tree | None = None) -> None:
        """Each sensor is named by as much of its path's end as tells it from the others."""
        self.skipped += [offer for offer in offers if not offer.is_usable]
        offers = [offer for offer in offers if offer.is_usable]
        if not offers:
            raise UserError(f"{endpoint} has no current numbers there. `coincide inspect {endpoint}` lists what it has")
        if len(self.sensors) + len(offers) > MAX_SENSORS:
            raise UserError(
                f"{endpoint} has {len(offers)} sensors, and a rig at most {MAX_SENSORS}. Choose with --topic"
            )
        endings = [_endings(offer.name) for offer in offers]
        counts = Counter(ending for each in endings for ending in each)
        for offer, each in zip(offers, endings, strict=True):
            name = unused(next((ending for ending in each if counts[ending] == 1), each[-1]), self.sensors)
            self.sensors[name] = (base or {"connect": endpoint}) | offer.settings
            if offer.settings == {"topic": name} and protocol_of(endpoint) == ZEROMQ:
                del self.sensors[name]["topic"]  # That is the default.
            self._about[name] = offer.about

    def _split_messages(self, listen_s: float) -> None:
        for name in [name for name, table in self.sensors.items() if protocol_of(table["connect"]) == ZEROMQ]:
            table = self.sensors.pop(name)
            self._add(table["connect"], tags_of(name, self._config({name: table}), listen_s), table)

    def _discover(self, endpoints: list[str], listen_s: float, pattern: str) -> None:
        with ThreadPoolExecutor(len(endpoints)) as listeners:
            heard = list(listeners.map(topics_on, endpoints, repeat(max(listen_s, DISCOVERY_S))))
        for endpoint, topics in zip(endpoints, heard, strict=True):
            offers = [topics[topic] for topic in sorted(topics) if fnmatchcase(topic, pattern)]
            if not offers:
                raise UserError(f"Nothing was heard on {endpoint}. Start its sender, or name it: NAME={endpoint}")
            named = [offer._replace(name=sensor_name(offer.name) if offer.name else "sensor") for offer in offers]
            self._add(endpoint, named)

    def _config(self, sensors: Mapping[str, Tree]) -> RigConfig:
        draft = Draft()
        for name, table in sensors.items():
            draft.set(("sensors", name), dict(table), "the command line")
        draft.override(self._overrides, self._every_sensor)
        return draft.validated()

    def _remarks(self, name: str) -> Iterator[str]:
        about = self._about.get(name)
        if about:
            yield from _comment(f"Found: {about}")
        found = self.status.sensors.get(name)
        if found and found.rate_hz:
            yield f"# Seen: {pace(found.rate_hz)}, shape: {shape_words(found.shape)}."
        for finding in self.status.diagnosis:
            if finding.sensor == name:
                yield from _comment(finding.message)


def _endings(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part] or ["sensor"]
    return [sensor_name("_".join(parts[-length:])) for length in range(1, len(parts) + 1)]


def _secrets_in(group: BaseModel) -> Tree:
    """A dump leaves them out, but the config must keep them like any other setting that was given."""
    return {key: value.get_secret_value() for key, value in group if isinstance(value, SecretStr)}


def _seen_from(folder: Path, path: Path) -> str:
    try:
        return os.path.relpath(path, folder)
    except ValueError:  # Windows has no way from one drive to another.
        return str(path.absolute())


def _keys(group: type[BaseModel], given: Tree, offered: Tree, explained: set[str]) -> Iterator[str]:
    """Each key under its entry in the reference, unless that has been given already."""
    for key, value in (given | {key: value for key, value in offered.items() if key not in given}).items():
        if key not in explained:
            explained.add(key)
            yield from _comment(group.model_fields[key].description or "")
        yield f"{'' if key in given else '# '}{key} = {_toml(value)}"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(" ".join(text.split())), 120, initial_indent="# ", subsequent_indent="# ")


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")
