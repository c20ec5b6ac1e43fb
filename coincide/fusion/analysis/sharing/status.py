"""What the status says of the towers' estimates."""

from msgspec import Struct


class PairStatus(Struct, frozen=True):
    sensors: list[str]
    """The names of the two sensors."""
    verdict: str
    """Whether these two sensors share anything."""
    auc: float | None
    """How often their estimates of one moment lie closer than those of different moments. 0.5 is chance."""


class SensorTrust(Struct, frozen=True):
    weight: float
    """Its share in `z`."""
    shares: bool
    """False if it shares nothing with any other."""


class MonitorStatus(Struct, frozen=True, kw_only=True):
    verdict: str
    """`learning`, `shared`, `nothing-shared` or `cannot-tell`."""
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
