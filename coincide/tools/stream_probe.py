"""Listens to a rig for a moment, as the daemon would, and says what it heard. It learns and publishes nothing."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from coincide.config import RigConfig, SensorConfig
from coincide.daemon.listening import listen
from coincide.errors import UserError
from coincide.fusion.alignment.durations import pace, span
from coincide.fusion.alignment.status import SensorTiming, TimelineStatus
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.values import NS_PER_S
from coincide.text import printable

FEW_VALUES = 3
"""A sample with no more than this says little without its neighbours."""

ROUGH_JITTER = 0.25
"""Of a period."""


class StreamProbe(NamedTuple):
    config: RigConfig
    status: TimelineStatus


def probe_streams(config: RigConfig, listen_s: float = 5.0) -> StreamProbe:
    if not config.sensors:
        raise UserError("The config has no sensor to listen to. Add a [sensors.NAME] table, or run `coincide init`.")
    timeline = Timeline(config)
    unrecorded = config.record.model_copy(update={"folder": None})
    listen(config.model_copy(update={"record": unrecorded}), timeline, listen_s)
    status = timeline.status()
    if not status.diagnosis and not status.tuples:  # too brief for the running diagnosis
        timeline.finish()
        status = timeline.status()
    return StreamProbe(config, status)


def show(found: StreamProbe, console: Console) -> None:
    status = found.status
    table = Table("sensor", "samples", "rate", "shape", "jitter", "lost", "clock", box=None, pad_edge=False)
    for name, sensor in status.sensors.items():
        rate = pace(sensor.rate_hz) if sensor.rate_hz else "-"
        jitter = span(sensor.jitter_s * NS_PER_S) if sensor.jitter_s is not None else "-"
        lost = "unknown" if sensor.lost_messages is None else f"{sensor.lost_messages:,}"
        clock = _clock(sensor.delay_s, found.config.sensors[name].time_source)
        table.add_row(*map(Text, (name, f"{sensor.received:,}", rate, shape_words(sensor.shape), jitter, lost, clock)))
    console.print(table)
    lead = f", one each {span(status.hop_s * NS_PER_S)}" if status.hop_s else f", led by {status.lead}"
    shares = (f"{name} in {sensor.tuples / status.tuples:.0%}" for name, sensor in status.sensors.items())
    lines = [f"{status.tuples:,} tuples{lead}: {', '.join(shares)}." if status.tuples else "No tuples formed."]
    lines += [finding.message for finding in status.diagnosis]
    troubled = {finding.sensor for finding in status.diagnosis}
    lines += [f"{name}: {text}" for name in status.sensors if name not in troubled for text in _advice(found, name)]
    for line in lines:
        console.print(Text(printable(line)), soft_wrap=True)


def shape_words(shape: list[int] | None) -> str:
    return "-" if shape is None else " × ".join(map(str, shape)) or "number"


def suggested_window_s(sensor: SensorTiming, settings: SensorConfig) -> float | None:
    """For a sensor's status: a window, if it has few values a sample and many samples."""
    if settings.hold or settings.role != "input":
        return None
    if sensor.shape is None or math.prod(sensor.shape) > FEW_VALUES or not sensor.rate_hz or sensor.rate_hz < 10:
        return None
    return min(2.0, float(f"{2000 / sensor.rate_hz:.1g}"))


def _clock(delay_s: float | None, time_source: str) -> str:
    if delay_s is None or time_source != "stamp":
        return "-" if delay_s is None else time_source
    return f"{span(delay_s * NS_PER_S)} {'behind' if delay_s > 0 else 'ahead of'} ours"


def _advice(found: StreamProbe, name: str) -> Iterator[str]:
    sensor = found.status.sensors[name]
    settings = found.config.sensors[name]
    key = f"sensors.{name}"
    is_regular = settings.role == "input" and not settings.hold
    window_s = suggested_window_s(sensor, settings)
    if window_s and not settings.window_s:
        yield f"if it is a waveform, one sample says little. Then try {key}.window_s = {window_s}."
    if (sensor.jitter_s or 0) * (sensor.rate_hz or 0) > ROUGH_JITTER and is_regular and not settings.dejitter:
        yield f"its stamps are uneven. If it samples evenly and loses nothing, set {key}.dejitter = true."
    if sensor.lost_messages:
        yield "messages were lost on the way. Raise the sender's high-water mark or queue, or send blocks."
    for what, reasons in ("samples were dropped", sensor.dropped), ("messages were rejected", sensor.rejected):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        if counts:
            yield f"{what}: {counts}."
