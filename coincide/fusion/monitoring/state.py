"""What the monitor keeps over a restart, and its part of the status."""

from msgspec import Struct

from coincide.fusion.values import Array


class AlarmState(Struct, frozen=True):
    changed: list[str] = []
    relearned: list[str | None] = []
    forgiven: list[str] = []


class MonitorState(Struct, frozen=True):
    sensors: list[str]
    tables: dict[str, Array]
    """One that is missing starts from zeros."""
    true_spreads: Array
    lagged_spreads: Array
    episodes: list[tuple[str | None, int]]
    idle: bool
    moments: dict[str, Array] = {}
    alarm: AlarmState = AlarmState()


class AlarmStatus(Struct, frozen=True):
    since_ns: int
    sensor: str | None


class PairStatus(Struct, frozen=True):
    sensors: list[str]
    verdict: str
    auc: float | None


class SensorTrust(Struct, frozen=True):
    weight: float
    shares: bool
    disagrees: bool
    changed: bool


class MonitorStatus(Struct, frozen=True, kw_only=True):
    verdict: str
    alarm: AlarmStatus | None
    armed: bool
    idle: bool
    pair_auc: float | None
    pair_accuracy: float | None
    agreement_threshold: float | None
    shared_dims: int
    hum_hz: int | None
    pairs: list[PairStatus]
    sensors: dict[str, SensorTrust]
