"""Settings of a reference or a label."""

from typing import Self

from pydantic import Field, model_validator

from coincide.config.base import Settings

MAX_DELAY_S = 1e9


class ReadOutSettings(Settings):
    """What a read-out may use, and what it publishes."""

    inputs: tuple[str, ...] = ()
    """The sensors that a read-out may use, by name or by a pattern such as `FT*`. Default: all."""
    lower_limit: float | None = Field(default=None, allow_inf_nan=False)
    """With either limit, a reference also gives `beyond.NAME`: the probability that it lies outside them."""
    upper_limit: float | None = Field(default=None, allow_inf_nan=False)
    """See `lower_limit`."""
    delay_s: float = Field(default=0, ge=0, le=MAX_DELAY_S)
    """In a replay or a `Pipeline`, each value becomes known so long after its stamp. The daemon ignores this."""
    known_at_last: bool = False
    """The sensor's last channel is the time at which each value became known, as a date or in the stamps' seconds."""

    @model_validator(mode="after")
    def _limits_are_in_order(self) -> Self:
        if self.lower_limit is not None and self.upper_limit is not None and self.lower_limit >= self.upper_limit:
            raise ValueError(f"lower_limit = {self.lower_limit:g} must lie below upper_limit = {self.upper_limit:g}")
        return self
