"""The rig's sensors and towers, as they were when all else in a checkpoint was learned."""

from msgspec import Struct

from coincide.fusion.values import InputSpec, Tree


class Calibration(Struct, frozen=True):
    """`gain * reading + offset` takes a channel's readings back to the units in which the rig was learned."""

    channel: int
    gain: float
    offset: float


class SensorRecord(Struct, frozen=True, kw_only=True):
    """A sensor, for as long as its readings mean the same. After an edit that changes them, it gets a new record."""

    number: int
    """No other record ever gets it, so it outlasts a new name."""
    lineage: int
    """The number of the earliest record whose tower this one has inherited, or else its own."""
    name: str
    settings: Tree
    """The fields of `FrontEndSettings`."""
    spec: InputSpec | None = None
    """None until its first tuple."""
    feature_channels: int = 1
    """0 for a retired sensor that has given up its columns."""
    calibrations: list[Calibration] = []
    retired: bool = False
    """It has left the rig. Its columns stay, always absent, so that its return loses nothing."""


class TowerRecord(Struct, frozen=True):
    members: list[int]
    """The numbers of the sensors that it reads, in the order of its inputs."""
    bundle: int = 0
    """The number in a bundle's name, or 0 for a sensor's own tower."""


class SchemaState(Struct, frozen=True, kw_only=True):
    dims: int
    sensors: list[SensorRecord] = []
    """The retired ones stand in the order in which they left."""
    towers: list[TowerRecord] = []
    term_channels: int = 1
    """The number of channels that the features' terms were chosen for."""
    issued: int = 0
    """The last number that a record was given."""
