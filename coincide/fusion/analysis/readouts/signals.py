"""Inputs that are no plain levels: an angle is read as its cosine and sine, and a total also as its rate.

A channel may show its kind only after months, when it first wraps. So the stored means keep the channel's own units,
and those from before it wrapped or was reset stay true. They are turned into signals only as a model reads them.
"""

from enum import IntEnum

import numpy as np

from coincide.fusion.analysis.kinds import ChannelKinds, increments
from coincide.fusion.analysis.readouts import lags
from coincide.fusion.rig.schema import Schema
from coincide.fusion.stored.soft_sensors import Signals
from coincide.fusion.values import Array, Stamps

_ROWS_BETWEEN_WINDOWS = np.diff(lags.MIDDLES)


class Form(IntEnum):
    LEVEL = 0
    RATE = 1
    COSINE = 2
    SINE = 3


def kinds_of_features(of_readings: ChannelKinds, schema: Schema) -> ChannelKinds:
    """A channel that is the mean of a window, or of several readings, counts as a level."""
    kinds = ChannelKinds.plain(sum(schema.features.channels))
    for column in of_readings.special.tolist():
        name, channel = schema.readings.locate(column)
        if schema.has_plain_features(name):
            place = schema.feature_places[name][channel or 0]
            kinds.turns[place] = of_readings.turns[column]
            kinds.is_total[place] = of_readings.is_total[column]
    return kinds


def window_means(levels: Array, kinds: ChannelKinds, t_ns: Stamps, rows: Array, period_ns: int) -> Array:
    """As `lags.window_means`, but no wrap of an angle and no reset of a total shows in them."""

    def means_of(columns: Array) -> Array:
        return lags.window_means(columns, t_ns, rows, period_ns)

    means = means_of(levels)
    angles = np.flatnonzero(kinds.turns)
    if len(angles):
        units = kinds.turns[angles] / (2 * np.pi)
        phases = levels[:, angles] / units
        directions = np.arctan2(means_of(np.sin(phases)), means_of(np.cos(phases)))
        turns_apart = np.rint((means[:, angles, :1] / units[:, None] - directions) / (2 * np.pi))
        means[:, angles] = units[:, None] * (directions + 2 * np.pi * turns_apart)
    totals = np.flatnonzero(kinds.is_total)
    if len(totals):
        periods = np.maximum(np.diff(t_ns, prepend=t_ns[0]), 1) / period_ns
        rates = means_of(increments(levels[:, totals]) / periods[:, None])
        added = rates * np.append(_ROWS_BETWEEN_WINDOWS, 0)
        means[:, totals] = means[:, totals, :1] - (added.cumsum(2) - added)
    return means


def every_signal(kinds: ChannelKinds) -> Signals:
    """A total keeps its level beside its rate, since the hours since the last cleaning may be what tells."""
    is_angle = kinds.turns > 0
    has_form = np.column_stack([~is_angle, kinds.is_total, is_angle, is_angle])
    channels, forms = np.nonzero(has_form)
    return Signals(channels, forms, kinds.turns[channels])


def selected(signals: Signals, places: Array) -> Signals:
    return Signals(signals.channels[places], signals.forms[places], signals.turns[places])


def formed(means: Array, signals: Signals) -> Array:
    """`means` has the youngest two windows or more of each signal's channel, and is of shape (n, signals, windows)."""
    if not signals.forms.any():
        return means
    rates = -np.diff(means) / _ROWS_BETWEEN_WINDOWS[: means.shape[2] - 1]
    rates = np.concatenate([rates, rates[..., -1:]], axis=2)
    phases = 2 * np.pi * means / np.where(signals.turns, signals.turns, np.inf)[:, None]
    return np.choose(signals.forms[:, None], [means, rates, np.cos(phases), np.sin(phases)])
