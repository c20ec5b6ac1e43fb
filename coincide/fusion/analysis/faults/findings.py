"""What the alarm and the status are told of the sensors at fault, and of novelty."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.analysis.faults.faults import Fault
from coincide.fusion.analysis.faults.isolation import MAX_PICKS_IN_SENSOR
from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.values import Array

MOST_CONTRIBUTORS = 5


class Finding(NamedTuple):
    sensors: tuple[str, ...]
    since_ns: int
    message: str
    offset: float | None = None
    """Its reading less its expected value. None if many of its channels are at fault."""
    channel: int | None = None


Findings = dict[str | None, Finding]
"""By sensor. None stands for two sensors of which either could be at fault."""


class NoveltyFinding(NamedTuple):
    novelty: float
    sensor: str
    """The one that contributes most."""
    channel: int | None
    message: str


class Coverage(NamedTuple):
    vouched: frozenset[str] = frozenset()
    """The other sensors predict these closely enough to judge them."""
    settled: frozenset[str] = frozenset()
    """These need no second opinion from the towers."""


class Comparison(NamedTuple):
    """The latest window of readings beside their expected values, each of shape (points, channels)."""

    columns: dict[str, slice]
    readings: Array
    expected: Array
    errors: Array
    """How far each channel usually lies from its expected value. NaN for one that the others cannot judge."""


class Episode(Struct, frozen=True):
    since_ns: int
    """When it began."""
    sensor: str | None
    """The culprit, if one stands out."""


class SensorAlarm(Struct, frozen=True):
    disagrees: bool
    """The alarm names it."""
    changed: bool
    """Its relation to the others has changed for good."""


class AlarmStatus(Struct, frozen=True):
    alarm: Episode | None
    """The open episode, if any."""
    sensors: dict[str, SensorAlarm]


class SensorCheck(Struct, frozen=True):
    vouched: bool
    """The others predict each of its channels to within half its spread."""
    deviation: float | None
    """Its reading less its expected value, while at fault."""
    faulty_channels: list[int]
    """Counted from 0."""


class FaultsStatus(Struct, frozen=True, kw_only=True):
    groups: list[list[str]]
    """Lists of sensors that move together."""
    novelty: float | None
    """The latest row's."""
    novel: bool
    """True from a `novel` event until `usual`."""
    novelty_shares: dict[str, float]
    """The five sensors that contribute most."""
    sensors: dict[str, SensorCheck]


def findings_of(faults: dict[str, Fault], schema: Schema, channels: Channels) -> Findings:
    findings: Findings = {}
    for name, fault in faults.items():
        if fault.rival:
            first, second = sorted([name, fault.rival])
            message = f"{first} and {second} disagree, and the other sensors cannot tell which is right."
            findings.setdefault(None, Finding((first, second), fault.since_ns, message))
        elif len(fault.channels) > MAX_PICKS_IN_SENSOR:
            findings[name] = Finding((name,), fault.since_ns, f"{name} disagrees with the others in many channels.")
        else:
            channel = fault.channels[0] if schema.readings.widths[name] > 1 else None
            fault = _as_read(fault, schema.readings.columns[name].start + fault.channels[0], schema)
            message = f"{_channel_name(name, channel, channels)} {_symptom(fault, _unit(name, fault, channels))}."
            findings[name] = Finding((name,), fault.since_ns, message, fault.offset, channel)
    return findings


def novelty_finding(novelty: float, causes: Array, layout: ChannelLayout, channels: Channels) -> NoveltyFinding:
    """`causes` is each channel's contribution."""
    leading = [layout.locate(place) for place in np.argsort(-causes)[:3]]
    names = ", ".join(_channel_name(*each, channels) for each in leading)
    return NoveltyFinding(round(novelty, 2), *leading[0], f"The rig is unlike its usual self, most of all in {names}.")


def novelty_shares(causes: Array | None, layout: ChannelLayout) -> dict[str, float]:
    if causes is None:
        return {}
    shares, names = np.bincount(layout.owners, causes) / (causes.sum() + 1e-30), list(layout.widths)
    return {names[i]: round(float(shares[i]), 3) for i in np.argsort(-shares)[:MOST_CONTRIBUTORS]}


def _as_read(fault: Fault, column: int, schema: Schema) -> Fault:
    """With its figures in the units that the sensor now sends."""
    gain, offset = (float(each[column]) for each in schema.gains_and_offsets)
    stuck_at = None if fault.stuck_at is None else (fault.stuck_at - offset) / gain
    return replace(fault, offset=fault.offset / gain, scatter=fault.scatter / abs(gain), stuck_at=stuck_at)


def _channel_name(sensor: str, channel: int | None, channels: Channels) -> str:
    if channel is None:
        return sensor
    names = channels.names(sensor)
    return f"{sensor}'s channel {names[channel] if channel < len(names) else channel}"


def _unit(sensor: str, fault: Fault, channels: Channels) -> str:
    return " ".join(["", *channels.units(sensor)[fault.channels[0] :][:1]]).rstrip()


def _symptom(fault: Fault, unit: str) -> str:
    size = f"{abs(fault.offset):.3g}{unit} {'above' if fault.offset > 0 else 'below'} what the others expect"
    if fault.stuck_at is not None:
        return f"is stuck at {fault.stuck_at:.6g}{unit}, {size}"
    if fault.scatter > abs(fault.offset):
        return f"scatters by {fault.scatter:.3g}{unit} about what the others expect"
    return f"reads {size}"
