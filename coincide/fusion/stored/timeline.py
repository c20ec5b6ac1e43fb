"""What alignment keeps over a restart. Checkpoints and captures both store it, so a new field needs a default."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace


class StreamState(Struct, frozen=True):
    shape: tuple[int, ...] | None = None
    """Of a sample as it is sent."""
    kind: str = ""
    period_ns: int | None = None
    window_ns: int = 0
    grid_hz: float | None = None
    offset_ns: int = 0
    undone_ns: int = 0
    """The steps of its clock that are being taken off its stamps."""


class TimelineState(Struct, frozen=True):
    lead: str | None = None
    hop_ns: int = 0
    windows: list[int] = []
    """Each sensor's, in nanoseconds. The lead and the hop hold only while these do."""
    segment: int = -1
    sensors: dict[str, StreamState] = {}

    def renamed(self, names: dict[str, str]) -> Self:
        """`names` leads from a sensor's old name to its new one."""
        sensors = {name: state for name, state in self.sensors.items() if name not in names}
        sensors |= {names[name]: state for name, state in self.sensors.items() if name in names}
        return replace(self, lead=self.lead and names.get(self.lead, self.lead), sensors=sensors)
