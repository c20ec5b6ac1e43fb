"""What alignment keeps over a restart. Checkpoints and captures both store it, so a new field needs a default."""

from msgspec import Struct


class StreamState(Struct, frozen=True):
    shape: tuple[int, ...] | None = None
    """Of a sample as it is sent."""
    kind: str = ""
    period_ns: int | None = None
    window_ns: int = 0
    grid_hz: float | None = None
    offset_ns: int = 0


class TimelineState(Struct, frozen=True):
    lead: str | None = None
    hop_ns: int = 0
    windows: list[int] = []
    """Each sensor's, in nanoseconds. The lead and the hop hold only while these do."""
    segment: int = -1
    sensors: dict[str, StreamState] = {}
