"""Alignment's part of the status."""

from typing import Literal, Self

from msgspec import Struct

from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.alignment.rates import RateEstimate
from coincide.fusion.values import NS_PER_S, Reception

SensorState = Literal["waiting", "live", "stale"]
OffsetSource = Literal["set", "unmeasured", "guessed", "measured"]


class Diagnosis(Struct, frozen=True):
    cause: str
    """A short name for the problem, such as `stale` or `wrong-unit`."""
    sensor: str
    """The sensor that has the problem."""
    message: str
    """The problem in words, with its remedy."""


class SensorTiming(Struct, kw_only=True):
    state: SensorState
    """`waiting` until the sensor's first sample, then `live`, or `stale` while it has been silent for too long."""
    received: int
    """How many samples have arrived. It is the sum of `used`, `unmatched`, `waiting` and `dropped`."""
    used: int
    """How many samples went into a tuple or a window."""
    unmatched: int
    """How many sound samples no tuple needed, as when this sensor is faster than the lead."""
    waiting: int
    """How many samples still wait for their partners."""
    dropped: dict[DropReason, int]
    """How many samples were dropped, for each reason."""
    masked: int
    """How many single values were NaN, infinite or absurd, in samples that were otherwise kept."""
    rejected: dict[str, int]
    """How many messages could not be used, for each reason."""
    lost_messages: int | None
    """How many messages never arrived, judged by the gaps in the sender's `seq`."""
    tuples: int
    """How many tuples this sensor was present in."""
    shape: list[int] | None
    """The shape of one sample, such as `[3]` for three channels."""
    rate_hz: float | None
    """The sensor's measured rate, in samples a second."""
    jitter_s: float | None
    """How far its stamps scatter about an even pace."""
    newest_ns: int | None
    """The stamp of its latest sample."""
    delay_s: float | None = None
    """How old its samples are when they arrive, by the daemon's clock."""
    wait_s: float = 0.0
    """How long a tuple would wait for this sensor's sample."""
    offset_s: float
    """The time that is added to this sensor's stamps."""
    offset_source: OffsetSource = "set"
    """Whether that offset was `set` in the config, is still `unmeasured`, or was `guessed` or `measured` from data."""
    offset_estimate_s: float | None = None
    """The offset that the signals suggest. It equals `offset_s` unless it differs by four standard errors."""
    drift_ppm: float | None = None
    """How much too fast the sensor's clock runs, in millionths. It is 0 unless it exceeds four standard errors."""

    @classmethod
    def of(
        cls,
        counts: SampleCounts,
        reception: Reception,
        rate: RateEstimate | None,
        *,
        state: SensorState,
        waiting: int,
        shape: tuple[int, ...] | None,
        newest_ns: int | None,
        offset_ns: int,
    ) -> Self:
        """The part that a sensor of any role has."""
        rate = None if state == "waiting" else rate
        return cls(
            state=state,
            received=counts.received,
            used=counts.used,
            unmatched=counts.unmatched,
            waiting=waiting,
            dropped={reason: counts.dropped[reason] for reason in DropReason},
            masked=counts.masked,
            rejected=dict(reception.rejected),
            lost_messages=reception.lost_messages,
            tuples=counts.tuples,
            shape=None if shape is None else list(shape),
            rate_hz=NS_PER_S / rate.period_ns if rate else None,
            jitter_s=rate.jitter_ns / NS_PER_S if rate else None,
            newest_ns=newest_ns,
            offset_s=offset_ns / NS_PER_S,
        )


class TimelineStatus(Struct, kw_only=True):
    tuples: int
    """How many tuples have been made. A tuple is the sensors' samples at one moment."""
    segment: int
    """The number of the present stretch of rising time. It goes up at each clock reset and each restart."""
    lead: str | None
    """The sensor whose samples make the tuples."""
    hop_s: float | None
    """The time between tuples, if no sensor leads."""
    diagnosis: list[Diagnosis]
    """The present problems with the input, each with its remedy."""
    sensors: dict[str, SensorTiming]
