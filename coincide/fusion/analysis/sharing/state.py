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
    """When it began."""
    sensor: str | None
    """The culprit, if one stands out."""


class PairStatus(Struct, frozen=True):
    sensors: list[str]
    """The two."""
    verdict: str
    """Their own."""
    auc: float | None
    """Their pair AUC."""


class SensorTrust(Struct, frozen=True):
    weight: float
    """Its share in `z`."""
    shares: bool
    """False if it shares nothing with any other."""
    disagrees: bool
    """The alarm names it."""
    changed: bool
    """Its relation to the others has changed for good."""


class MonitorStatus(Struct, frozen=True, kw_only=True):
    verdict: str
    """`learning`, `shared`, `nothing-shared` or `cannot-tell`."""
    alarm: AlarmStatus | None
    """The open episode, if any."""
    armed: bool
    """The alarm is calibrated."""
    idle: bool
    """All sensors have gone quiet."""
    pair_auc: float | None
    """The mean `agreement` of about two minutes."""
    pair_accuracy: float | None
    """The share of true and lagged tuples that one threshold tells apart."""
    agreement_threshold: float | None
    """That threshold. Single rows under it are normal."""
    shared_dims: int
    """Directions of `z` in which the sensors correlate by 0.5 or more, harmonics included."""
    hum_hz: int | None
    """Mains hum that the towers have learned."""
    pairs: list[PairStatus]
    """Each two sensors, as the towers judge them."""
    sensors: dict[str, SensorTrust]
