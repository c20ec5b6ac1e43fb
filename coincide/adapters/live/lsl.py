"""Lab Streaming Layer: an inlet for each stream, with its stamps moved to this machine's Unix time."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.lsl_library import epoch_ns, pylsl
from coincide.adapters.live.offers import Offer
from coincide.adapters.wire import native
from coincide.adapters.wire.limits import Rejected
from coincide.config.rig import SensorConfig
from coincide.config.text import suggestion
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array

RESOLVE_S = 1.0
TIMEOUT_S = 5.0
POLL_S = 0.02
SILENCE_S = 10.0
BUFFER_S = 30
BUFFER_BYTES = 64 << 20
"""What liblsl may hold for each inlet. Beyond that it drops the oldest samples, which shows as a gap."""
CHUNK_VALUES = 1 << 18
CHUNK_MARKERS = 64
GAP_S = 1.0
GAP_PERIODS = 10
SLEW = 1e-3
STEP_S = 0.1
"""A new clock correction is eased in at this rate, so that stamps keep rising, unless it differs by a step."""

_PROPERTIES = ("name", "type", "source_id", "hostname")
_LINK_ERRORS = (pylsl.util.LostError, pylsl.util.TimeoutError)

Query = tuple[tuple[str, str], ...]


class Client:
    def __init__(self, endpoint: str, sensors: Mapping[str, SensorConfig], security: SecuritySettings) -> None:
        self._takers: dict[Query, dict[str, SensorConfig]] = {}
        for name, sensor in sensors.items():
            wrong = set(sensor.match) - set(_PROPERTIES)
            if wrong:
                raise UserError(f"sensors.{name}.match: a stream has no {min(wrong)}. Use {', '.join(_PROPERTIES)}")
            wanted = ({"name": sensor.topic or name} if sensor.topic or not sensor.match else {}) | sensor.match
            query = tuple(sorted((key, str(value)) for key, value in wanted.items()))
            self._takers.setdefault(query, {})[name] = sensor
        self._resolving: asyncio.Task[list[Any]] | None = None

    async def receive(self, inbox: Inbox) -> None:
        self._resolving = None
        inbox.connected = True
        await asyncio.gather(*(self._follow(query, sensors, inbox) for query, sensors in self._takers.items()))

    async def browse(self, topic: str | None, listen_s: float, *, each: bool) -> list[Offer]:
        streams = await asyncio.to_thread(pylsl.resolve_streams, min(max(listen_s, RESOLVE_S), 2.0))
        names = Counter(stream.name() for stream in streams)
        offers = []
        for stream in sorted(streams, key=lambda stream: (stream.name(), stream.hostname(), stream.source_id())):
            if fnmatchcase(stream.name(), topic or "*"):
                with suppress(*_LINK_ERRORS):
                    offers += _offers(pylsl.StreamInlet(stream, recover=False).info(TIMEOUT_S), names, each=each)
        return offers

    async def _follow(self, query: Query, sensors: dict[str, SensorConfig], inbox: Inbox) -> None:
        while True:
            try:
                stream = _only(await self._resolve(), query)
                inlet = await asyncio.to_thread(Inlet, stream, sensors, inbox)
                while True:
                    await asyncio.sleep(0 if inlet.pull() else POLL_S)
                    # Nothing tells of a host that has lost power, and a stream of markers may rightly be silent.
                    if time.monotonic() - inlet.heard_s > SILENCE_S:
                        inlet.heard_s = time.monotonic()
                        await self._confirm(stream, inlet)
            except UserError as error:
                inbox.link(sensors, str(error))
            except _LINK_ERRORS:
                inbox.link(sensors, f"the LSL stream with {_words(query)} was lost. Check its sender and the firewall")

    async def _confirm(self, stream: Any, inlet: "Inlet") -> None:
        """Raises LostError unless the stream still answers or sends."""
        asked_s = inlet.heard_s
        search = asyncio.create_task(asyncio.to_thread(pylsl.resolve_byprop, "uid", stream.uid(), 1, TIMEOUT_S))
        while not search.done():
            await asyncio.sleep(0 if inlet.pull() else POLL_S)
        if not search.result() and inlet.heard_s == asked_s:
            raise pylsl.util.LostError

    async def _resolve(self) -> list[Any]:
        """All who are looking share one search. It takes its full time, so that a second stream of a name is seen."""
        if self._resolving is None or self._resolving.done():
            self._resolving = asyncio.create_task(asyncio.to_thread(pylsl.resolve_streams, RESOLVE_S))
        return await self._resolving


class Inlet:
    def __init__(self, stream: Any, sensors: dict[str, SensorConfig], inbox: Inbox) -> None:
        """Blocks while it connects."""
        self._inbox = inbox
        self._rate_hz = stream.nominal_srate()
        width = stream.channel_count()
        self._is_text = stream.channel_format() == pylsl.cf_string
        self._most = CHUNK_MARKERS if self._is_text else min(max(CHUNK_VALUES // max(width, 1), 1), 4096)
        buffer_s = min(max(int(BUFFER_BYTES / (8 * max(width, 1) * (self._rate_hz or 100))), 1), BUFFER_S)
        # Recovery would hide the loss, and go over to any stream with the same source_id.
        self._inlet = pylsl.StreamInlet(stream, max_buflen=buffer_s, recover=False, as_numpy=True)
        names, units = _channels(self._inlet.info(TIMEOUT_S))
        self._columns: dict[str, list[int] | slice] = {}
        for name, sensor in sensors.items():
            wrong = [channel for channel in sensor.value_fields if channel not in names]
            if wrong:
                problem = f"{stream.name()!r} has no channel {wrong[0]!r}. {suggestion(wrong[0], filter(None, names))}"
                inbox.link([name], problem.rstrip(". "))
                continue
            columns = self._columns[name] = [names.index(each) for each in sensor.value_fields] or slice(None)
            inbox.describe(name, np.array(names)[columns].tolist(), np.array(units)[columns].tolist())
        self._target_s = self._correction_s = self._inlet.time_correction(TIMEOUT_S)
        self._inlet.open_stream(TIMEOUT_S)
        self._inlet.was_clock_reset()
        self._last_s: float | None = None
        self.heard_s = time.monotonic()
        inbox.link(self._columns, None)

    def pull(self) -> bool:
        """Passes on what has come, and says whether there may be more."""
        most = self._most if self._is_text else min(self._inlet.samples_available() + 1, self._most)
        data, times_s = self._inlet.pull_chunk(0.0, most)
        if not len(times_s):
            return False
        is_full = len(times_s) == self._most
        self.heard_s = time.monotonic()
        possible = np.abs(times_s) < 4e9
        if not possible.all():
            self._inbox.reject(
                self._columns, Rejected("a stamp is not LSL's seconds. Mend its sender"), int((~possible).sum())
            )
            data = data[possible]
            times_s = times_s[possible]
        if len(times_s):
            self._count_gaps(times_s)
            self._post(np.rint(self._corrected(times_s) * NS_PER_S).astype(np.int64) + epoch_ns(), data)
            self._last_s = times_s.item(-1)
        return is_full

    def _post(self, t_ns: Array, data: Array) -> None:
        stamps = t_ns.tolist()
        for name, columns in self._columns.items():
            chosen = data[:, columns]
            chosen = chosen[:, 0] if chosen.shape[1] == 1 else chosen
            if not self._is_text:
                self._inbox.put(native.encode(name, chosen, t_ns=stamps))
                continue
            for stamp, marker in zip(stamps, chosen.reshape(len(stamps), -1).tolist(), strict=True):
                texts = [raw.decode(errors="replace") for raw in marker]
                self._inbox.sample(name, stamp, texts[0] if len(texts) == 1 else texts)

    def _corrected(self, times_s: Array) -> Array:
        if self._inlet.was_clock_reset():
            raise pylsl.util.LostError
        with suppress(pylsl.util.TimeoutError):
            self._target_s = self._inlet.time_correction(0.0)
        change_s = self._target_s - self._correction_s
        if self._last_s is None or abs(change_s) > STEP_S or not change_s:
            self._correction_s = self._target_s
            return times_s + self._correction_s
        eased_s = math.copysign(1, change_s) * np.clip(SLEW * (times_s - self._last_s), 0, abs(change_s))
        corrections_s = self._correction_s + eased_s
        self._correction_s = corrections_s.item(-1)
        return times_s + corrections_s

    def _count_gaps(self, times_s: Array) -> None:
        """LSL numbers no samples, so only a long gap in a regular stream tells of a loss."""
        if self._rate_hz and self._last_s is not None:
            steps_s = np.diff(times_s, prepend=self._last_s)
            gaps_s = steps_s[steps_s > max(GAP_S, GAP_PERIODS / self._rate_hz)]
            if len(gaps_s):
                self._inbox.lose(self._columns, min(round(gaps_s.sum() * self._rate_hz) - len(gaps_s), 1 << 62))


def _only(streams: list[Any], query: Query) -> Any:
    fitting = [stream for stream in streams if all(getattr(stream, key)() == value for key, value in query)]
    if len(fitting) > 1:
        places = ", ".join(sorted(f"{each.hostname()} (source_id {each.source_id()!r})" for each in fitting[:8]))
        remedy = "Stop one, or choose with match = { hostname = ... } or { source_id = ... }"
        raise UserError(f"{len(fitting)} LSL streams have {_words(query)}, on {places}. {remedy}")
    if not fitting:
        seen = ", ".join(sorted(f"{each.name()!r} of type {each.type()!r}" for each in streams)[:8])
        remedy = f"These were seen: {seen}. Set topic or match" if seen else "Check its sender, and the firewall"
        raise UserError(f"no LSL stream has {_words(query)}. {remedy}")
    return fitting[0]


def _words(query: Query) -> str:
    return " and ".join(f"the {key} {value!r}" for key, value in query)


def _channels(info: Any) -> tuple[list[str], list[str]]:
    """Names and units, with "" where the stream gives none."""
    names = []
    units = []
    channel = info.desc().child("channels").child("channel")
    for _ in range(info.channel_count()):
        names.append(channel.child_value("label")[:64])
        units.append(channel.child_value("unit")[:64])
        channel = channel.next_sibling()
    return names, units


def _offers(info: Any, names: Counter[str], *, each: bool) -> list[Offer]:
    settings: dict[str, object] = {"topic": info.name()}
    if names[info.name()] > 1:
        settings["match"] = {"hostname": info.hostname(), "source_id": info.source_id()}
    if info.channel_format() == pylsl.cf_string or info.type().casefold() == "markers":
        return [Offer(info.name(), settings | {"role": "label"}, f"{info.type()} on {info.hostname()}, as a label")]
    labels, units = _channels(info)
    if each and len(labels) > 1:
        if all(labels) and len(set(labels)) == len(labels):
            return [
                Offer(label, settings | {"value_fields": [label]}, unit)
                for label, unit in zip(labels, units, strict=True)
            ]
        return [Offer(f"{info.name()}_{at}", settings | {"channels": [at]}, unit) for at, unit in enumerate(units)]
    rate = f"{info.nominal_srate():g} Hz" if info.nominal_srate() else "irregular"
    listed = ", ".join(
        f"{label} [{unit}]" if unit else label for label, unit in zip(labels, units, strict=True) if label
    )
    about = f"{info.type()} on {info.hostname()}, {rate}, {len(labels)} channels: {listed[:400]}"
    return [Offer(info.name(), settings, about.removesuffix(": "))]
