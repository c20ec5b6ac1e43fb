"""Tells a machine that has moved to a state which the towers do not know from a sensor that has failed.

A tower is right only within its *applicability domain*: readings like those that it has learned from. Outside it, as in
a run-down, each tower extrapolates in its own way, and the estimates part although every sensor is sound. A
multivariate EWMA chart of a few raw values says when a sensor is outside (Lowry et al., 1992). It takes the Mahalanobis
distance of their recent level from their usual one.

A fault takes one sensor out of its domain, but it takes the machine to move two at once. A pair of which both are
outside is *excused* if its estimates have parted only by a steady offset. A frozen, noisy or late sensor also spoils
their movements.

Two sensors seldom leave at the same moment, and nonlinear towers distort their movements out there. So a pair that
comes near to an excuse is *deferred*: nothing counts against it until it is clear which way it goes.

Readings that are far beyond a tower's range are never excused, even on their way to a standstill. What is excused is
learned, and towers that have learned from such readings cannot be relearned if the rig then stays there.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.sharing.history import EstimateHistory
from coincide.fusion.analysis.sharing.levels import VALUES, Levels
from coincide.fusion.stats.average import Average, mean_and_count
from coincide.fusion.values import Array

MEMORY_LAGS = 300
LEVEL_LAGS = 3
"""The memory of the recent level."""
WARM_UP_LAGS = 3 * LEVEL_LAGS
RIDGE = 0.003
"""Of each value's variance. It keeps a direction in which nothing has moved from weighing without limit."""
MAX_DISTANCE_RATIO = 3
"""A sensor is outside its domain when its squared distance is over this many times its usual one."""
LEAVING_DISTANCE_RATIO = 1.5
"""Past this it may be on its way out. A sound sensor is there now and then, which delays an alarm for another."""
MAX_LEAD = 8
"""The machine takes two sensors out at a like pace. One whose ratio is so many times the other's has gone alone."""
OUTSIDE_WEIGHT = 0.02
"""States outside the domain are learned this slowly, so that a new operating point joins it and a run-down does not."""
MOTION_POINTS = 16
"""Motion is an estimate's variance over so many points."""
MAX_GAP_MOTION = 0.35
"""Of the gap between two estimates, as a share of what it would be if they were unrelated and moved as usual.

A frozen sensor gives 0.5, and a sound pair of nonlinear towers up to about 0.3.
"""
MAX_DEFERRED_GAP_MOTION = 0.5
"""This needs no margin under a frozen sensor's, because the readings of both must still move."""


class Excuses(NamedTuple):
    """Each marks pairs."""

    excused: Array
    """Their distance now says nothing of their sensors, and their movements speak for them."""
    deferred: Array
    """One sensor is outside and the other at least on its way, and they move roughly together."""


class Domains:
    """Every table is of towers."""

    def __init__(self, sensors: int) -> None:
        self._level = Average((sensors, VALUES), LEVEL_LAGS)
        # Raw values owe nothing to a model, so the first are as good as any.
        self._mean = Average((sensors, VALUES), MEMORY_LAGS, youth=1)
        self._covariance = Average((sensors, VALUES, VALUES), MEMORY_LAGS, youth=1)
        self._usual_distance = Average((sensors,), MEMORY_LAGS, youth=1)
        self._usual_motion = Average((sensors,), MEMORY_LAGS)
        self._ratios = np.zeros(sensors)
        """Of each sensor's distance to its usual one, or 0 while that is unknown."""

    def add(self, values: Array, history: EstimateHistory, lags_each: float, *, learning: bool) -> None:
        """`values` are raw, of shape (sensors, points, VALUES), and NaN where a sensor is absent."""
        level, count = mean_and_count(values, axis=1)
        lags = lags_each * count.min(1)
        self._level.add(level, lags[:, None])
        distance = self._distance()
        is_known = self._usual_distance.age_lags > WARM_UP_LAGS
        self._ratios = np.where(is_known, distance / (self._usual_distance.mean + 1e-30), 0)
        if not learning:
            return

        lags *= np.where(self._outside, OUTSIDE_WEIGHT, 1)
        self._mean.add(level, lags[:, None])
        offsets = np.nan_to_num(values - self._mean.mean[:, None])
        covariance = offsets.mT @ offsets / np.maximum(count, 1)[:, None]
        self._covariance.add(covariance, lags[:, None, None])
        is_warm = self._mean.age_lags[:, 0] > WARM_UP_LAGS
        limit = MAX_DISTANCE_RATIO * self._usual_distance.mean
        self._usual_distance.add(np.where(self._outside, limit, distance), lags * is_warm)
        motion = _motion(history.latest(MOTION_POINTS))
        self._usual_motion.add(np.minimum(motion, self._usual_motion.ceiling), lags)

    def excuses(self, history: EstimateHistory, levels: Levels) -> Excuses:
        if not self._outside.any():
            none = np.zeros((len(self._ratios), len(self._ratios)), bool)
            return Excuses(none, none)
        # A tower that sees only its limits is steady too, however its sensor moves.
        is_excusable = self._outside & ~(levels.far & levels.lively)
        is_deferrable = levels.lively & ~levels.far
        excusable = np.outer(is_excusable, is_excusable)
        deferrable = np.outer(is_deferrable, is_deferrable) & self._leave_together()
        estimates = history.latest(MOTION_POINTS)
        unrelated_motion = np.add.outer(self._usual_motion.mean, self._usual_motion.mean)
        gap_motion = _motion(_without_largest_step(estimates[:, None] - estimates))
        return Excuses(
            excused=excusable & (gap_motion < MAX_GAP_MOTION * unrelated_motion),
            deferred=deferrable & (gap_motion < MAX_DEFERRED_GAP_MOTION * unrelated_motion),
        )

    def tables(self) -> dict[str, Array]:
        return {
            **self._level.tables("domain_level"),
            **self._mean.tables("domain_mean"),
            **self._covariance.tables("domain_covariance"),
            **self._usual_distance.tables("domain_distance"),
            **self._usual_motion.tables("domain_motion"),
        }

    @property
    def _outside(self) -> Array:
        return self._ratios > MAX_DISTANCE_RATIO

    def _leave_together(self) -> Array:
        """Marks the pairs of which one is outside, and the other follows."""
        further = np.maximum.outer(self._ratios, self._ratios)
        nearer = np.minimum.outer(self._ratios, self._ratios)
        return (further > MAX_DISTANCE_RATIO) & (nearer > LEAVING_DISTANCE_RATIO) & (further < MAX_LEAD * nearer)

    def _distance(self) -> Array:
        spreads = np.sqrt(self._covariance.mean.diagonal(axis1=1, axis2=2)) + 1e-30
        correlation = self._covariance.mean / spreads[:, :, None] / spreads[:, None]
        scores = (self._level.mean - self._mean.mean) / spreads
        return np.vecdot(scores, np.linalg.solve(correlation + RIDGE * np.eye(VALUES), scores[..., None])[..., 0])


def _without_largest_step(series: Array) -> Array:
    """Each new model extrapolates in its own way, so outside the domain it makes a step that is no movement."""
    steps = np.nan_to_num(np.diff(series, axis=-2, prepend=series[..., :1, :]))
    sizes = np.vecdot(steps, steps)
    steps[sizes == sizes.max(-1, keepdims=True)] = 0
    return steps.cumsum(-2)


def _motion(series: Array) -> Array:
    """The variance of each series of shape (points, dims), summed over its dimensions."""
    centre, _ = mean_and_count(series, axis=-2)
    offsets = series - centre[..., None, :]
    return mean_and_count(np.vecdot(offsets, offsets))[0]
