"""Alignment's part of the status."""

from typing import Literal, Self

from msgspec import Struct

from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.alignment.rates import RateEstimate
from coincide.fusion.values import NS_PER_S, Reception

SensorState = Literal["waiting", "live", "stale"]


class Finding(Struct, frozen=True):
    cause: str
    """The kind of problem."""
    sensor: str
    """Whose it is."""
    message: str
    """The same in words, with the remedy."""


class SensorTiming(Struct, kw_only=True):
    state: SensorState
    """`waiting`, `live` or `stale`."""
    received: int
    """Samples: the sum of the next four."""
    used: int
    """In a tuple or a window."""
    unmatched: int
    """Sound, but needed by no tuple."""
    waiting: int
    """Still queued."""
    dropped: dict[DropReason, int]
    """By reason."""
    masked: int
    """Unsound values in samples that were kept."""
    rejected: dict[str, int]
    """Messages, by reason."""
    lost_messages: int | None
    """Gaps in the sender's `seq`."""
    tuples: int
    """How many it was in."""
    shape: list[int] | None
    """Of one sample."""
    rate_hz: float | None
    """As measured."""
    jitter_s: float | None
    """The scatter of its stamps."""
    newest_ns: int | None
    """Its latest stamp."""
    delay_s: float | None = None
    """The daemon's clock less its stamps, as they arrive."""
    wait_s: float = 0.0
    """How long a tuple would wait for it."""
    offset_s: float
    """What is added to its stamps."""
    offset_source: Literal["set", "unmeasured", "guessed", "measured"] = "set"
    """`set`, `unmeasured`, `guessed` or `measured`."""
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
    """How many were made."""
    segment: int
    """Rises at each clock reset."""
    lead: str | None
    """The sensor whose samples make the tuples."""
    hop_s: float | None
    """Their spacing, if no sensor leads."""
    diagnosis: list[Finding]
    """Problems with the input."""
    sensors: dict[str, SensorTiming]
