"""What has been fitted to the values of one reference, so that its rows go on after a restart as they would have."""

from typing import Literal

from msgspec import Struct

from coincide.fusion.stored.views import Ensemble
from coincide.fusion.values import Array, Stamps

Bank = Literal["delays", "dead times", "decays"]


class Kernel(Struct, frozen=True):
    """The variance of each term of a Gaussian process, in standardised targets, and the time constants of its drift."""

    line: float
    bend: float
    reach: float
    """The inverse square of the distance over which the bend turns."""
    slow: float
    slow_s: float
    smooth: float
    smooth_s: float
    quick: float
    quick_s: float
    daily: float
    noise: float


class Observations(Struct, frozen=True):
    """What a Gaussian process is conditioned on, in the order in which it came."""

    t_ns: Stamps
    points: Array
    """(n, features)."""
    targets: Array
    """(n, outputs)."""
    extra_noise: Array
    """(n,): the variance, beyond the kernel's noise, of a target that is doubtful or stands for a bound."""


class WarpState(Struct, frozen=True):
    """From values to standardised targets. `origin` and `unit` are by channel, `centre` and `scale` by output."""

    kind: Literal["linear", "compressed", "angle"]
    origin: Array
    unit: Array
    centre: Array
    scale: Array


class Signals(Struct, frozen=True):
    """What is read of some channels. Each array has an entry for each signal."""

    channels: Array
    forms: Array
    """0 for the level, 1 for the rate, and 2 and 3 for the cosine and the sine."""
    turns: Array
    """A full turn of an angle, and otherwise 0."""


class LagScaling(Struct, frozen=True):
    """The signals that the lag experts read, and how they usually vary."""

    signals: Signals
    mean: Array
    gain: Array
    correlation: Array


class LagExpertState(Struct, frozen=True):
    warp: WarpState
    kernel: Kernel
    observations: Observations
    bank: Bank
    columns: Array
    """Which of the filters' outputs it reads, counted signal by signal."""
    gains: Array
    """The square root of each one's relevance."""
    effects: Array
    """(signals,): by how much each moves the estimate, as a root mean square in standardised targets."""
    responses: Array
    """(signals, windows): the mean slope of the first output along each window of lags."""


class ViewExpertState(Struct, frozen=True):
    warp: WarpState
    kernel: Kernel
    observations: Observations
    ensemble: Ensemble
    probes: Array
    """Some rows of features, at which the cost of an absent sensor is measured."""


class SoftSensorState(Struct, frozen=True, kw_only=True):
    scaling: LagScaling
    lag_experts: list[LagExpertState]
    view_expert: ViewExpertState | None
    interval_s: float
    """The usual time from one value to the next."""
    floor: Array
    """For each channel, 0 if it is never negative, and otherwise minus infinity."""
    deviation: Array
    """The standard deviation of each channel's values."""
    held_out_errors: Array
    """Each expert's mean absolute error on blocks of time that it had not seen."""
    held_out_factor: Array
    """For each channel, the half-width per doubt that would have covered nine in ten of those values."""
    validation_error: float


class ClassifierState(Struct, frozen=True, kw_only=True):
    ensemble: Ensemble
    probes: Array
    classes: Array
    """The numbers of those that it can tell."""
    observations: Observations
    held_out_doubts: Array
    held_out_errors: Array


class Tests(Struct, frozen=True):
    """The latest values that were predicted before they were learned from, oldest first. A wrong label's error is 1."""

    t_ns: Stamps
    error: Array
    """(n, channels), like the next three."""
    mean_error: Array
    """Of guessing the mean, or the commonest class."""
    hold_error: Array
    """Of holding the last value, or of taking the label nearest in time."""
    doubt: Array
    """NaN for a value that says nothing of how to calibrate."""
    expert_errors: Array
    """(n, experts). NaN for an expert that made no prediction."""
