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
    """This sensor's share in `z`."""
    shares: bool
    """Whether the towers have shown that this sensor shares something with another."""


class MonitorStatus(Struct, frozen=True, kw_only=True):
    verdict: str
    """Whether the sensors share anything: `learning`, `shared`, `nothing-shared` or `cannot-tell`."""
    armed: bool
    """Whether the alarm has learned what is normal, and is watching."""
    idle: bool
    """Whether all sensors have gone quiet, so that the towers neither learn nor judge."""
    pair_auc: float | None
    """The mean `agreement` of about the last two minutes. 0.5 is chance."""
    pair_accuracy: float | None
    """The share of true and lagged tuples that one threshold tells apart."""
    agreement_threshold: float | None
    """The `agreement` that best tells true tuples from lagged ones. Single rows under it are normal."""
    shared_dims: int
    """The number of directions of `z` in which the sensors correlate by 0.5 or more, harmonics included."""
    hum_hz: int | None
    """The frequency of the mains, if its hum is what the towers have learned."""
    pairs: list[PairStatus]
    """For each two sensors, whether their towers have found anything in common."""
    sensors: dict[str, SensorTrust]
