"""What an engineer knows of a sensor's readings."""

from typing import Literal

from pydantic import Field, field_validator

from coincide.config.base import Settings


class TagSettings(Settings):
    """Each key holds for every channel of the sensor, and is in the units that it sends."""

    unit: str | None = Field(default=None, max_length=32)
    """For the status, messages and the page. Default: what the file or the server says."""
    kind: Literal["level", "angle", "total", "switch", "set-point"] | None = None
    """A `switch` or a `set-point` explains others, and is never accused. Default: found from the readings."""
    range: tuple[float, float] | None = None
    """The lowest and highest possible reading. Three rows outside it are a fault. For an angle, its full turn."""
    tolerance: float | None = Field(default=None, gt=0)
    """A smaller error raises no alarm. Default: 0.2 of the reading's spread, or 0.4 if no other predicts it."""
    explains_only: bool = False
    """It helps to predict the others, and is accused only if it leaves its `range`."""

    @field_validator("range")
    @classmethod
    def _rises(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError(f"{list(ends)} is no range. Give the lowest reading first")
        return ends
