"""Warped regression (Snelson et al. 2004): values become targets in which the errors are nearer to normal.

| Kind | Targets | For |
|---|---|---|
| `linear` | The values | Most quantities |
| `compressed` | Their inverse hyperbolic sine, which is nearly a logarithm | Concentrations, flows and spikes |
| `angle` | Their cosine and sine | A direction that wraps |
"""

from typing import Literal, NamedTuple

import numpy as np

from coincide.fusion.analysis.kinds import Circle, circle_around
from coincide.fusion.analysis.readouts.gaussian_process import Belief
from coincide.fusion.stored.soft_sensors import WarpState
from coincide.fusion.values import Array

NORMAL_HALF_WIDTH = 1.645
"""Of a normal distribution's 90% interval, in standard deviations."""
_LOGARITHMIC_FROM = 0.05
"""Of the median. Values nearer to zero are not told apart by their ratios, since they are mostly noise."""
_MAX_OVERSHOOT = 0.5
"""Beyond the compressed targets that were seen. The way back is exponential, so a line would run far astray."""
_MIN_SKEW_EVIDENCE = 1.0
"""In nats."""
_MIN_TURN_SHARE = 0.75


class Estimate(NamedTuple):
    """Each of shape (..., n, channels), in the units of the values."""

    guess: Array
    below: Array
    """The standard deviation on the low side."""
    above: Array


def fit_warp(kind: Literal["linear", "compressed"], values: Array) -> WarpState:
    """`values` is of shape (n, channels)."""
    median = np.median(values, 0)
    is_positive = (values >= 0).all(0)
    near_zero = _LOGARITHMIC_FROM * np.where(median > 0, median, values.mean(0))
    usual = 1.5 * np.median(np.abs(values - median), 0) + _LOGARITHMIC_FROM * values.std(0)
    unit = np.maximum(np.where(is_positive, near_zero, usual), _least_scale(median))
    raw = WarpState(kind, np.where(is_positive, 0, median), unit, np.zeros(1), np.ones(1))
    targets = to_targets(raw, values)
    centre = targets.mean(0)
    return WarpState(kind, raw.origin, unit, centre, np.maximum(targets.std(0), _least_scale(centre)))


def fit_angle(circle: Circle, values: Array) -> WarpState:
    raw = WarpState("angle", np.array([circle.start]), np.array([circle.turn / (2 * np.pi)]), np.zeros(1), np.ones(1))
    targets = to_targets(raw, values)
    scale = max(np.sqrt(targets.var(0).mean()), 1e-6)
    return WarpState("angle", raw.origin, raw.unit, targets.mean(0), np.full(2, scale))


def to_targets(warp: WarpState, values: Array) -> Array:
    if warp.kind == "compressed":
        values = np.arcsinh((values - warp.origin) / warp.unit)
    elif warp.kind == "angle":
        values = np.hstack([np.cos(values / warp.unit), np.sin(values / warp.unit)])
    return (values - warp.centre) / warp.scale


def to_estimate(warp: WarpState, belief: Belief, seen: Array) -> Estimate:
    """`seen` holds the targets that were learned from. The guess is the median, which has the least absolute error."""
    mean = warp.centre + warp.scale * belief.mean
    deviation = warp.scale * np.sqrt(belief.variance)[:, None]
    if warp.kind == "linear":
        return Estimate(mean, deviation, deviation)
    if warp.kind == "angle":
        radius = np.hypot(mean[:, :1], mean[:, 1:])
        deviation = warp.unit * np.arctan2(deviation[:, :1], radius)
        return Estimate(warp.unit * np.arctan2(mean[:, 1:], mean[:, :1]), deviation, deviation)

    seen = warp.centre + warp.scale * seen
    mean = mean.clip(seen.min(0) - _MAX_OVERSHOOT, seen.max(0) + _MAX_OVERSHOOT)
    reach = np.minimum(NORMAL_HALF_WIDTH * deviation, 10)
    low, guess, high = warp.origin + warp.unit * np.sinh([mean - reach, mean, mean + reach])
    return Estimate(guess, (guess - low) / NORMAL_HALF_WIDTH, (high - guess) / NORMAL_HALF_WIDTH)


def circle_of(warp: WarpState) -> Circle | None:
    if warp.kind != "angle":
        return None
    turn = float(2 * np.pi * warp.unit[0])
    return Circle(float(warp.origin[0]), turn)


def difference(one: Array, other: Array, circle: Circle | None) -> Array:
    """For angles, the short way round."""
    return circle.around(one - other, 0) if circle else one - other


def residuals(values: Array, sides: Array, guesses: Array, circle: Circle | None) -> Array:
    """Value less guess. A guess on the right side of a bound has none."""
    differences = difference(values, guesses, circle)
    return np.where(sides[:, None] * differences < 0, 0, differences)


def possible_circle(values: Array) -> Circle | None:
    """The range of degrees or radians that the values nearly fill, if any.

    Lab values are too far apart in time to be seen to wrap, so only a fit can say whether they are angles.
    """
    if values.shape[1] != 1 or not len(values):
        return None
    circle = circle_around(values)
    return circle if circle.holds(values) and np.ptp(values) >= _MIN_TURN_SHARE * circle.turn else None


def is_skewed(values: Array) -> Array:
    """For each channel, whether it is never negative and its logarithm is clearly more normal (Box and Cox 1964)."""
    linear = fit_warp("linear", values)
    compressed = fit_warp("compressed", values)
    stretch = np.log(np.hypot(compressed.unit, values - compressed.origin)).mean(0)
    evidence = len(values) * (np.log(linear.scale) - np.log(compressed.scale) - stretch)
    return (values >= 0).all(0) & (evidence > _MIN_SKEW_EVIDENCE) & (np.ptp(values, axis=0) > 0)


def _least_scale(centre: Array) -> Array:
    return 1e-12 * np.abs(centre) + 1e-100
