"""Settings of time: each sensor's clock, its front end and window, and the alignment of all."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from coincide.config.base import Seconds, Settings

MAX_WINDOW_POINTS = 65_536

Hertz = Annotated[float, Field(ge=1e-9, le=1e9)]
"""A rate whose period fits in int64 nanoseconds."""


class ClockSettings(Settings):
    """Where a sensor's time comes from."""

    time_source: Literal["stamp", "arrival", "counter"] = "stamp"
    """Take time from the sender's stamp, from the moment of arrival, or by counting samples at `rate_hz`."""
    time_unit: Literal["s", "ms", "us", "ns", "min", "h", "days", "samples"] | None = None
    """The unit of the stamps; `samples` needs `rate_hz`. Default: what the message format or the file says."""
    rate_hz: Hertz | None = None
    """The nominal sample rate. Default: measured."""
    offset_s: Annotated[float, Field(ge=-4e9, le=4e9)] | Literal["auto"] = 0.0
    """Added to this sensor's stamps. `"auto"` finds the offset from the signals and follows its drift."""
    dejitter: bool = False
    """Replace the stamps by a line fitted through the latest ones. For sensors that sample evenly and lose nothing."""
    hold: bool = False
    """It reports only on change, so its last value stands. Its silence is not `stale`, and a regular sensor leads."""

    @model_validator(mode="after")
    def _a_held_sensor_is_not_resampled(self) -> Self:
        keys = [key for key in ("dejitter", "window_s", "band_hz", "notch_hz") if getattr(self, key, None)]
        if self.hold and keys:
            raise ValueError(f"{keys[0]} needs evenly spaced samples, but hold is true. Remove it, or set hold = false")
        return self

    @model_validator(mode="after")
    def _counting_needs_a_rate(self) -> Self:
        if self.rate_hz is None and (self.time_source == "counter" or self.time_unit == "samples"):
            raise ValueError("time that is counted in samples needs their rate. Set rate_hz")
        return self


class FrontEndSettings(Settings):
    """What is done to a sensor's samples before its tower sees them."""

    window_s: Seconds | None = None
    """Give the tower this much signal, ending at the tuple's time. Default: single samples."""
    grid_hz: Hertz | None = None
    """The rate that windows are resampled to. Default: the sensor's own, lowered to fit 2,048 points in a window."""
    max_gap_s: Seconds | None = None
    """A window with a longer gap is absent; without one, no effect. Default: a tenth of the window, or four periods."""
    channels: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] | None = None
    """Keep only these positions along a sample's last axis, counted from 0. Default: all."""
    band_hz: tuple[NonNegativeFloat, Hertz] | None = None
    """Keep only this band, as in `[0.1, 0.7]`. A lower edge of 0 makes it a low-pass."""
    notch_hz: Hertz | None = None
    """Remove this frequency and its first harmonics: 50 or 60 for mains hum."""
    image_px: PositiveInt = 80
    """Pictures are shrunk by a whole factor until their long side has at most this many pixels."""

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            raise ValueError(f"band_hz = {list(self.band_hz)} is empty. Give the lower edge first")
        if self.window_s is None and self.grid_hz:
            raise ValueError("grid_hz applies to windows only. Set window_s, or remove it")
        if self.window_s and self.grid_hz and not 1 <= self.window_s * self.grid_hz <= MAX_WINDOW_POINTS:
            points = self.window_s * self.grid_hz
            raise ValueError(f"window_s × grid_hz gives {points:g} points. Keep it from 1 to {MAX_WINDOW_POINTS}")
        return self


class AlignSettings(Settings):
    """How samples become tuples."""

    lead: str | None = None
    """The sensor whose samples each make a tuple. Default: the slowest that has no window and is not held."""
    tolerance_s: Seconds | None = None
    """How far a sample's stamp may lie from the lead's. Default: 0.9 longer periods, but at most 2 shorter ones."""
    hop_s: Seconds | None = None
    """The spacing of tuples if all sensors have windows or are held. Default: a fiftieth of the shortest window."""
    max_wait_s: Seconds | None = None
    """How long a tuple waits for a late sensor. Default: twice its lateness, 0.2 to 3 s, once its sample is due."""
    stale_s: Seconds | None = None
    """A sensor is stale after this long without a sample. Default: 2 s, four periods or three messages."""
    max_offset_s: Seconds = 3.0
    """A live search for a clock's offset reaches at least this far either way. A recording is searched whole."""
