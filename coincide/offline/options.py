"""What the command line says about a replay, as plain values that can be sent to another machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coincide.adapters.recordings import Recording


@dataclass(frozen=True)
class ReadingOptions:
    """How files become sensors."""

    config: Path | None = None
    overrides: tuple[str, ...] = ()
    sensors: tuple[str, ...] = ()
    every_sensor: Mapping[str, object] = field(default_factory=dict)
    each: bool = False
    sessions: bool = False

    def open(self, files: Sequence[Path]) -> "Recording":
        from coincide.adapters.recordings import open_recording  # NumPy must wait until its threads have been set.

        return open_recording(
            files, self.config, self.overrides, self.sensors, self.every_sensor, each=self.each, sessions=self.sessions
        )


@dataclass(frozen=True)
class ReplayOptions:
    """Each is the flag of that name."""

    model: Path | None = None
    frozen: bool = False
    final: bool = False
    start: str | None = None
    stop: str | None = None
    marks: Path | None = None
    inject: tuple[str, ...] = ()
    negative_control: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Destinations:
    """The files that a replay writes, each by the name of its flag."""

    out: Path | None = None
    summary: Path | None = None
    report: Path | None = None
    episodes: Path | None = None
    save: Path | None = None
    residuals: Path | None = None
