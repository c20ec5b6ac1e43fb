"""Settings of the alarm."""

from datetime import UTC, datetime

from pydantic import Field, field_validator

from coincide.config.base import Settings

MAX_SPANS = 1000


class AlarmSettings(Settings):
    """When the daemon says that the sensors disagree."""

    sensitivity: float = Field(default=1.0, ge=0, le=10)
    """2 raises the alarm on half the evidence, sooner and more often falsely; 0.5 waits for twice as much; 0 is off."""
    running: str | None = None
    """A tag that tells when the plant runs. While it does not, readings are neither judged nor learned."""
    running_above: float = 0.0
    """The plant runs while that tag reads more than this."""
    do_not_learn: list[tuple[datetime, datetime]] = Field(default=[], max_length=MAX_SPANS)
    """Spans of time that are judged but never learned as normal, each a start and an end. Without a zone, UTC.
    If a sensor has a `time_zone`, each needs its offset."""

    @field_validator("do_not_learn")
    @classmethod
    def _in_order(cls, spans: list[tuple[datetime, datetime]]) -> list[tuple[datetime, datetime]]:
        for start, end in spans:
            if _zoned(start) >= _zoned(end):
                raise ValueError(f"the span from {start} ends at {end}, which is no later. Give its start first")
        return spans

    @property
    def unlearned_spans_s(self) -> list[tuple[float, float]]:
        """In seconds since 1970."""
        return [(_zoned(start).timestamp(), _zoned(end).timestamp()) for start, end in self.do_not_learn]


def _zoned(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
