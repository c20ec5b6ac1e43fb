"""Alignment's part of the status."""

from typing import Literal, Self

from msgspec import Struct

from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.alignment.rates import RateEstimate
from coincide.fusion.values import NS_PER_S, Reception

SensorState = Literal["waiting", "live", "stale"]


class Finding(Struct, frozen=True):
    cause: str
    sensor: str
    message: str


class SensorTiming(Struct, kw_only=True):
    state: SensorState
    received: int
    used: int
    unmatched: int
    waiting: int
    dropped: dict[DropReason, int]
    masked: int
    rejected: dict[str, int]
    lost_messages: int | None
    tuples: int
    shape: list[int] | None
    rate_hz: float | None
    jitter_s: float | None
    newest_ns: int | None
    delay_s: float | None = None
    wait_s: float = 0.0
    offset_s: float
    offset_source: Literal["set", "unmeasured", "guessed", "measured"] = "set"
    offset_estimate_s: float | None = None
    drift_ppm: float | None = None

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
    segment: int
    lead: str | None
    hop_s: float | None
    diagnosis: list[Finding]
    sensors: dict[str, SensorTiming]
