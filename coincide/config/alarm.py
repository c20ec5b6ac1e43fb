"""Settings of the alarm."""

from pydantic import Field

from coincide.config.base import Settings


class AlarmSettings(Settings):
    """When the daemon says that the sensors disagree."""

    sensitivity: float = Field(default=1.0, ge=0, le=10)
    """2 raises the alarm on half the evidence, sooner and more often falsely; 0.5 waits for twice as much; 0 is off."""
