"""Hourly means of the last week, which tell a slow part of the day's cycle from a drift.

When rows come often, the history holds only some hours. A tag that alone feels the sun or the ambient temperature then
leaves the others as steadily as a drifting one does. But it comes back by itself, and a drift does not. So a suspect's
residuals are worked out for each of those hours, and its drift must be well beyond the furthest that they have
gradually come back within a day. A recalibration is no such return, since it is a step.

Until a whole day has been seen, only a drift that is faster than any daily cycle can be named.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.analysis.faults.readings.drift import MIN_DRIFT_SPREADS
from coincide.fusion.analysis.faults.readings.regression import Relation
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import NS_PER_S, Array

HOUR_NS = 3600 * NS_PER_S
DAY_HOURS = 24
KEPT_HOURS = 7 * DAY_HOURS
MAX_SPACING_NS = 600 * NS_PER_S
"""With points further apart, even the first fits span a day, so the cycle is part of each channel's usual error."""
MAX_SPREADS_PER_HOUR = 1.0
"""The day's cycle is taken to move a tag no faster. A sine wave with an amplitude of nearly four spreads does that."""
FILTERED_HOURS = 5
"""A step spoils the changes of two hours, and a median of so many leaves those out."""
MARGIN = 1.5
"""A drift must be so many times the furthest return, since one day is warmer than another."""


class HourlyMeans(NamedTuple):
    hours: Array
    """Since the epoch, in order. Hours in which nothing was learned are left out."""
    levels: Array
    """Of shape (hours, channels)."""
    spacing_ns: int
    """Between two points, of late."""

    @classmethod
    def blank(cls, channels: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, channels)), 0)

    def extended(self, t_ns: Array, levels: Array) -> "HourlyMeans":
        """With the hours that have been completed in this history."""
        spacing_ns = int(np.median(np.diff(t_ns))) if len(t_ns) > 1 else 0
        if not 0 < spacing_ns <= MAX_SPACING_NS:
            return HourlyMeans.blank(levels.shape[1])
        hours = t_ns // HOUR_NS
        # After a clock has been set back, the hours that seem to lie ahead are written anew.
        is_past = self.hours < hours[-1]
        new = np.setdiff1d(hours[hours < hours[-1]], self.hours)
        means = [_means(levels[hours == hour]) for hour in new]
        all_hours = np.append(self.hours[is_past], new)
        kept = np.argsort(all_hours)[-KEPT_HOURS:]
        return HourlyMeans(all_hours[kept], np.vstack([self.levels[is_past], *means])[kept], spacing_ns)

    def remapped(self, places: Array) -> "HourlyMeans":
        return self._replace(levels=rearranged(self.levels, places, np.nan))

    def max_rise_spreads(self, points: int) -> float:
        """How far the day's cycle may move a channel within so many points. It is 0 if the fits span a day anyway."""
        return MAX_SPREADS_PER_HOUR * points * self.spacing_ns / HOUR_NS

    def may_mislead(self, points: int) -> bool:
        """Whether the day's cycle has not yet been seen, and could pass for a drift within so many points."""
        has_seen_day = len(self.hours) > 0 and np.ptp(self.hours) + 1 >= DAY_HOURS
        return not has_seen_day and self.max_rise_spreads(points) > MIN_DRIFT_SPREADS

    def has_seen(self, relation: Relation, size: float) -> bool:
        """Whether the relation's channel has come back by itself from about such a departure."""
        if len(self.hours) <= FILTERED_HOURS:
            return False
        returns = np.nan_to_num(-np.sign(size) * np.diff(self._residuals(relation)))
        padded = np.pad(returns, FILTERED_HOURS // 2)
        gradual = np.median(sliding_window_view(padded, FILTERED_HOURS), axis=1)
        travelled = np.cumsum(np.pad(gradual, (DAY_HOURS, 0)))
        furthest = (travelled[DAY_HOURS:] - sliding_window_view(travelled, DAY_HOURS + 1).min(1)).max()
        return bool(abs(size) < MARGIN * furthest)

    def residual_a_day_ago(self, relation: Relation) -> float:
        """Of the relation's channel, in the hour that has now come round again. It is 0 if that hour is not known."""
        if not len(self.hours):
            return 0.0
        is_that_hour = self.hours == self.hours[-1] + 1 - DAY_HOURS
        return float(np.nansum(self._residuals(relation)[is_that_hour]))

    def _residuals(self, relation: Relation) -> Array:
        return self.levels[:, relation.columns[0]] - relation.predict(self.levels).expected


def _means(levels: Array) -> Array:
    """Of each channel. NaN for one that is absent for most of these points."""
    counts = (~np.isnan(levels)).sum(0)
    return np.nansum(levels, axis=0) / np.where(2 * counts > len(levels), counts, np.nan)
