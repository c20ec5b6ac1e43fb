"""Fits a soft sensor to a reference's values. It is a pure function of those and of the unlabelled rows."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.kinds import ChannelKinds, Circle
from coincide.fusion.analysis.readouts import lags, signals, warps
from coincide.fusion.analysis.readouts.calibration import conformal_factor
from coincide.fusion.analysis.readouts.examples import Examples, blocks_of_time
from coincide.fusion.analysis.readouts.gaussian_process import Belief, recent_and_spread
from coincide.fusion.analysis.readouts.lag_expert import LagExpert
from coincide.fusion.analysis.readouts.screening import correlated_channels, telling_channels
from coincide.fusion.analysis.readouts.soft_sensor import SoftSensor, blend, held_out_log_weights, windows_of
from coincide.fusion.analysis.readouts.view_expert import ViewExpert
from coincide.fusion.analysis.readouts.warps import residuals
from coincide.fusion.stored.soft_sensors import LagScaling, SoftSensorState, WarpState
from coincide.fusion.stored.views import View
from coincide.fusion.values import NS_PER_S, Array

MAX_CHANNELS = 32
"""The lag experts read at most so many. Of a wider rig they take the most telling."""
SPARSE_CHANNELS = 4
"""One expert reads only so many. It wins where most tags are irrelevant."""
_MAX_ANGLE_ERROR_SHARE = 0.7
"""Values are taken for angles if that cuts the held-out error to this share."""


class Unlabelled(NamedTuple):
    """What is known of the rig without any value."""

    levels: Array
    """(n, channels): a sample of its rows. A channel that may not be used is NaN."""
    kinds: ChannelKinds
    views: list[View]
    probes: Array


class Fit(NamedTuple):
    sensor: SoftSensor
    kept: Array
    """The examples that the Gaussian processes hold."""
    misses: Array
    """For each of those, the least held-out error of any expert, in standardised targets."""
    residuals: Array
    """For each of those, the value less the blend's held-out guess."""


def fit_soft_sensor(examples: Examples, unlabelled: Unlabelled, max_size: int, declared: Circle | None) -> Fit | None:
    """None if no input has varied. A quantity that is `declared` to be an angle lies on that circle."""
    kept = recent_and_spread(len(examples.values), max_size * 3 // 4)
    few = examples.part(kept)
    linear = warps.fit_warp("linear", few.values)
    scaling = _scaling(few, unlabelled, linear)
    if scaling is None:
        return None
    windows = windows_of(few.inputs, scaling)
    intervals_ns = np.diff(np.sort(few.inputs.t_ns)).astype(float)
    interval_s = max(float(np.median(intervals_ns)), 1.0) / NS_PER_S

    circle = declared or warps.possible_circle(few.values)
    if circle and (declared or _wraps(few, windows, circle, interval_s)):
        plain = compressed = usual = warps.fit_angle(circle, few.values)
        is_skewed = np.zeros(1, bool)
    else:
        plain = linear
        compressed = warps.fit_warp("compressed", few.values)
        is_skewed = warps.is_skewed(few.values)
        # Bounds pile up at their limit, which makes any values look skewed.
        usual = compressed if is_skewed.all() and not few.sides.any() else linear

    every = np.arange(windows.scores.shape[1])
    telling = telling_channels(windows.scores, warps.to_targets(usual, few.values), SPARSE_CHANNELS)
    lag_experts = [
        LagExpert.fit(few, windows, every, "delays", plain, interval_s),
        LagExpert.fit(few, windows, every, "decays", plain, interval_s),
        LagExpert.fit(few, windows, every, "delays", compressed, interval_s),
        LagExpert.fit(few, windows, telling, "dead times", usual, interval_s),
    ]
    beliefs = [expert.process.held_out(blocks_of_time(len(kept))) for expert in lag_experts]
    view_expert = None
    if unlabelled.views:
        filled = _without_bounds(examples, lag_experts[0], scaling)
        view_expert, belief = ViewExpert.fit(filled, kept, unlabelled.views, unlabelled.probes, usual, interval_s)
        beliefs.append(belief)

    has_floor = is_skewed | ((few.values >= 0).all(0) & (few.sides < 0).any())
    untested = SoftSensorState(
        scaling=scaling,
        lag_experts=[expert.state for expert in lag_experts],
        view_expert=view_expert.state if view_expert else None,
        interval_s=interval_s,
        floor=np.where(has_floor, 0, -np.inf),
        deviation=linear.scale,
        held_out_errors=np.zeros(0),
        held_out_factor=np.zeros(0),
        validation_error=0.0,
    )
    return _validated(SoftSensor(untested, lag_experts, view_expert), few, kept, beliefs)


def _validated(sensor: SoftSensor, few: Examples, kept: Array, beliefs: list[Belief]) -> Fit:
    """With what the experts' held-out `beliefs` about those examples say of their errors and of the interval."""
    estimates = sensor.estimates(beliefs)
    errors = np.abs(residuals(few.values, few.sides, estimates.guess, sensor.circle))
    held_out_errors = (errors / sensor.state.deviation).mean((1, 2))
    estimate = blend(estimates, held_out_log_weights(held_out_errors)[:, None], sensor.circle)
    misses = residuals(few.values, few.sides, estimate.guess, sensor.circle)
    doubts = np.where(misses > 0, estimate.above, estimate.below)
    state = replace(
        sensor.state,
        held_out_errors=held_out_errors,
        held_out_factor=conformal_factor(np.abs(misses) / doubts, memory=1.0),
        validation_error=float(np.abs(misses).mean()),
    )
    least_misses = sensor.misses(few.values, few.sides, beliefs).min(0)
    return Fit(SoftSensor(state, sensor.lag_experts, sensor.view_expert), kept, least_misses, misses)


def _scaling(examples: Examples, unlabelled: Unlabelled, warp: WarpState) -> LagScaling | None:
    every = signals.every_signal(unlabelled.kinds)
    labelled = signals.formed(examples.inputs.lags_of(every.channels), every)
    # The unlabelled rows have no past, so they show no rate.
    levels = unlabelled.levels[:, every.channels]
    levels = signals.formed(np.stack([levels, np.full_like(levels, np.nan)], axis=2), every)
    levels = np.vstack([levels[..., 0], labelled[..., 0]])
    varies = np.fmax.reduce(levels, axis=0) > np.fmin.reduce(levels, axis=0)
    chosen = np.flatnonzero(varies & np.isfinite(labelled[..., 0]).any(0))
    if not len(chosen):
        return None
    if len(chosen) > MAX_CHANNELS:
        own = levels[:, chosen]
        scores = (labelled[:, chosen] - np.nanmean(own, 0)[:, None]) / np.nanstd(own, 0)[:, None]
        windows = np.arcsinh(np.nan_to_num(scores))
        targets = warps.to_targets(warp, examples.values)
        ranked = [*telling_channels(windows, targets, MAX_CHANNELS // 4), *correlated_channels(windows, targets)]
        best = list(dict.fromkeys(ranked))[:MAX_CHANNELS]
        chosen = np.sort(chosen[best])
    return lags.scaling_of(levels[:, chosen], signals.selected(every, chosen))


def _wraps(examples: Examples, windows: lags.Windows, circle: Circle, interval_s: float) -> bool:
    """Whether the values are predicted much better as angles than along a line."""
    every = np.arange(windows.scores.shape[1])
    errors = []
    for warp in (warps.fit_angle(circle, examples.values), warps.fit_warp("linear", examples.values)):
        process = LagExpert.fit(examples, windows, every, "delays", warp, interval_s).process
        belief = process.held_out(blocks_of_time(len(process)))
        guess = warps.to_estimate(warp, belief, process.observations.targets).guess
        errors.append(np.abs(residuals(examples.values, examples.sides, guess, warps.circle_of(warp))).mean())
    return bool(errors[0] < _MAX_ANGLE_ERROR_SHARE * errors[1])


def _without_bounds(examples: Examples, expert: LagExpert, scaling: LagScaling) -> Examples:
    """The ensemble knows only exact values, so it is given that expert's guess on the right side of each bound."""
    if not examples.sides.any():
        return examples
    windows = windows_of(examples.inputs, scaling)
    belief, _ = expert.believe(examples.inputs.t_ns, windows, 0)
    guess = warps.to_estimate(expert.warp, belief, expert.process.observations.targets).guess
    values = guess + residuals(examples.values, examples.sides, guess, warps.circle_of(expert.warp))
    return examples._replace(values=values, sides=np.zeros_like(examples.sides))
