"""What the alarm and the status are told of the sensors at fault, and of novelty."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.faults.readings.findings import Symptom
from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.scoring.withheld import Channel
from coincide.fusion.values import Array

MAX_CONTRIBUTORS = 5


class Accusation(NamedTuple):
    sensors: tuple[str, ...]
    since_ns: int
    message: str
    symptom: Symptom
    traced: dict[Channel, int]
    """The channels that may be wrong, each with the time since when."""
    size: float | None = None
    """Its reading less what that should be. None if many of its channels are at fault."""
    channel: int | None = None
    looks_dead: bool = False


Accusations = dict[str | None, Accusation]
"""By sensor. None stands for two sensors of which either could be at fault."""


class Ending(NamedTuple):
    """Of a fault in a sensor's readings."""

    since_ns: int
    until_ns: int | None
    """None if it has lapsed: nothing can tell any longer whether it is still there."""


class Release(NamedTuple):
    """What the towers say of those that are not their suspects."""

    sound_since_ns: int
    """For those that have just been cleared."""
    undecided: frozenset[str | None]
    """These have not been shown to agree. A suspect is let go in that state when the machine stops."""


class NoveltyFinding(NamedTuple):
    novelty: float
    sensor: str
    """The one that contributes most."""
    channel: int | None
    message: str


class Coverage(NamedTuple):
    is_armed: bool = False
    """Whether a bias would be named in some sensor, without the towers."""
    settled: frozenset[str] = frozenset()
    """These need no second opinion from the towers."""


class Comparison(NamedTuple):
    """The latest window of readings beside their expected values, each of shape (points, channels)."""

    columns: dict[str, slice]
    readings: Array
    expected: Array
    errors: Array
    """How far each channel usually lies from its expected value. NaN for one that the others cannot judge."""


class OpenAlarm(Struct, frozen=True):
    since_ns: int
    """When the oldest open episode began."""
    sensor: str | None
    """The sensor that is to blame, or null if none stands out."""


class SensorAlarm(Struct, frozen=True):
    disagrees: bool
    """Whether the alarm names this sensor as faulty."""
    disagrees_since_ns: int | None
    """When its fault began, while the alarm names it."""
    changed: bool
    """It has been off for long, or has stepped and not come back. This lasts until it returns or is accepted."""
    symptom: str | None
    """While its readings speak against it, the kind of fault, such as `bias`, `noise` or `stuck`."""
    finding: str | None
    """That symptom in a sentence, with its size when it was found."""
    is_offset: bool
    """Whether that symptom is a `bias` or a `drift`, so that `deviation` is the present size of the fault."""


class AlarmStatus(Struct, frozen=True):
    alarm: OpenAlarm | None
    """The present alarm, or null if there is none."""
    sensors: dict[str, SensorAlarm]


class SensorCheck(Struct, frozen=True):
    vouched: bool
    """The other sensors predict each of its channels to within half its spread, and a bias in it would be named."""
    detectable: list[float | None]
    """For each channel, the smallest lasting bias that would be named, in its units. Null if none would be."""
    kinds: list[str]
    """For each channel, whether it is a `level`, an `angle`, a `total`, a `switch` or a `set-point`."""
    deviation: float | None
    """While the sensor is at fault, how far its reading lies above its expected value, in its own units."""
    faulty_channels: list[int]
    """Which of the sensor's channels are at fault, counted from 0."""


class FaultsStatus(Struct, frozen=True, kw_only=True):
    groups: list[list[str]]
    """The groups of sensors that move together, each as a list of names."""
    novelty: float | None
    """How unlike its usual self the rig was in the latest row. Above 1 is unusual."""
    novel: bool
    """Whether the rig is in an unusual state: true from a `novel` event until the next `usual`."""
    novelty_shares: dict[str, float]
    """The five sensors that contribute most to the novelty, each with its share."""
    stopped_share: float
    """The share of this run's rows that were neither judged nor learned, because of `alarm.running`."""
    drift_deferred: bool
    """Whether a slow drift would not be named yet, since it takes a whole day to tell one from the day's cycle."""
    sensors: dict[str, SensorCheck]


def novelty_shares(causes: Array | None, layout: ChannelLayout) -> dict[str, float]:
    if causes is None:
        return {}
    shares = np.bincount(layout.owners, causes) / (causes.sum() + 1e-30)
    names = list(layout.widths)
    return {names[i]: round(float(shares[i]), 3) for i in np.argsort(-shares)[:MAX_CONTRIBUTORS]}
