"""What an estimate rests on: each sensor's share in it, how late it acts, and in which direction.

The lag experts say so by the slopes of their fits, and the ensemble of views by permutation importance. Like any
regression, they show what predicts the quantity, which need not be what causes it.
"""

from collections.abc import Set

import numpy as np
from scipy.special import softmax

from coincide.fusion.analysis.readouts import lags
from coincide.fusion.analysis.readouts.absence import Absence
from coincide.fusion.analysis.readouts.feature_rows import row_columns_of
from coincide.fusion.analysis.readouts.signals import Form
from coincide.fusion.analysis.readouts.soft_sensor import SoftSensor
from coincide.fusion.analysis.readouts.status import Driver
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.stats.blocks import block_of_each
from coincide.fusion.values import NS_PER_S, Array

MAX_DRIVERS = 8
MIN_SHARE = 0.02
MIN_LAG_SHARE = 0.25
"""Of a sensor's effect in the views. If its past levels explain less, it has no delay or sign to tell."""
MAX_PERMUTED_SENSORS = 32
"""Each costs a pass over the probes. Of a wider rig, only the sensors that the lag experts read are tried."""


def drivers_of_quantity(
    sensor: SoftSensor, log_weights: Array, schema: Schema, period_ns: int, absent: Set[str]
) -> list[Driver]:
    layout = schema.features
    signals = sensor.state.scaling.signals
    owners = block_of_each(layout.channels)[signals.channels]
    weights = softmax(log_weights[: len(sensor.lag_experts)])
    experts = list(zip(weights, sensor.lag_experts, strict=True))
    squares = np.sum([weight * np.square(expert.state.effects) for weight, expert in experts], axis=0)
    responses = np.sum([weight * expert.state.responses for weight, expert in experts], axis=0)
    by_lags = np.bincount(owners, squares, len(layout.sensors))

    by_views = np.zeros(len(layout.sensors))
    view_weight = 0.0
    if sensor.view_expert:
        view_weight = softmax(log_weights)[-1]
        tried = np.unique(owners) if len(layout.sensors) > MAX_PERMUTED_SENSORS else np.arange(len(layout.sensors))
        # Taking another probe's reading changes the guess by twice the variance that the sensor explains.
        by_views[tried] = _permuted(sensor.view_expert.absence, schema, tried) / 2

    drivers = []
    has_sign = sensor.circle is None and len(sensor.state.floor) == 1
    for place, share in _strongest((1 - view_weight) * by_lags + view_weight * by_views, schema, absent):
        delay_s = sign = None
        if by_lags[place] >= MIN_LAG_SHARE * view_weight * by_views[place]:
            strongest = np.where(owners == place, squares, -1).argmax()
            delay_rows, direction = lags.main_lobe(responses[strongest])
            delay_s = round(delay_rows) * period_ns / NS_PER_S
            is_plain = layout.channels[place] == 1 and signals.forms[strongest] in (Form.LEVEL, Form.RATE)
            sign = direction if has_sign and is_plain else None
        drivers.append(Driver(layout.sensors[place], share, delay_s, sign))
    return drivers


def drivers_of_label(absence: Absence, schema: Schema, absent: Set[str]) -> list[Driver]:
    sensors = schema.features.sensors
    if len(sensors) > MAX_PERMUTED_SENSORS:
        return []
    effects = _permuted(absence, schema, np.arange(len(sensors)))
    return [Driver(sensors[place], share, None, None) for place, share in _strongest(effects, schema, absent)]


def _permuted(absence: Absence, schema: Schema, places: Array) -> Array:
    sensors = [Withheld.whole(schema, frozenset([schema.features.sensors[place]])) for place in places]
    return np.array([absence.effect(row_columns_of(schema, each)) for each in sensors])


def _strongest(effects: Array, schema: Schema, absent: Set[str]) -> list[tuple[int, float]]:
    """The others stand in for the sensors that are absent, so they share the whole."""
    effects = np.where([sensor in absent for sensor in schema.features.sensors], 0, effects)
    shares = effects / (effects.sum() + 1e-300)
    order = np.argsort(-shares, kind="stable")[:MAX_DRIVERS].tolist()
    return [(place, round(float(shares[place]), 3)) for place in order if shares[place] >= MIN_SHARE]
