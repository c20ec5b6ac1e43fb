"""Alignment's part of the status."""

from typing import Literal

from msgspec import Struct

from coincide.fusion.alignment.counts import DropReason


class Finding(Struct, frozen=True):
    cause: str
    sensor: str
    message: str


class SensorTiming(Struct, kw_only=True):
    state: Literal["waiting", "live", "stale"]
    received: int
    used: int
    unmatched: int
    waiting: int
    dropped: dict[DropReason, int]
    rejected: dict[str, int]
    lost_messages: int | None
    tuples: int
    shape: list[int] | None
    rate_hz: float | None
    jitter_s: float | None
    newest_ns: int | None
    delay_s: float | None
    wait_s: float
    offset_s: float
    offset_estimate_s: float | None
    drift_ppm: float | None


class TimelineStatus(Struct, kw_only=True):
    tuples: int
    segment: int
    lead: str | None
    hop_s: float | None
    diagnosis: list[Finding]
    sensors: dict[str, SensorTiming]
