"""How much each sensor's estimate moves, and whether the machine has stopped.

Estimates are watched, not readings: what goes on in front of one sensor alone does not make a machine busy. A sensor
is *quiet* when it moves much less than usual, and what is left is noise that the others do not follow. So a machine
at low load is not idle. Nor is one at a new operating point, beyond what the towers can read.

A plant's slow tags are as quiet at steady load as at rest. So such a rig is idle only where some tag has also fallen to
zero, or has left its usual range.
"""

import numpy as np

from coincide.fusion.analysis.sharing.history import EstimateHistory, EstimatePoints
from coincide.fusion.analysis.sharing.levels import Levels
from coincide.fusion.stats.average import Average, mean_and_count
from coincide.fusion.values import Array, SensorBatch

GLANCE_LAGS = 0.5
"""Motion is an estimate's variance over this long."""
MIN_GLANCE_POINTS = 4
QUIET_MOTION = 0.25
QUIET_COMMON_MOTION = 0.04
"""As shares of the sensor's usual motion."""
IDLE_AFTER_LAGS = 4
MAX_PATIENCE = 25
"""Slow signals pause by themselves, so they must be quiet for up to this many times as long."""
WAKING_SPEED = 3
"""A moment of motion undoes this many of quiet."""
MEMORY_LAGS = 300
MAX_SLOW_POINTS = 5
"""A slow rig has no more in a least lag."""


class IdleDetector:
    def __init__(self, sensors: int) -> None:
        self._motion = Average((sensors,), MEMORY_LAGS)
        self._idle_share = 0.0
        """Of the quiet time that it takes for the machine to count as idle."""
        self.quiet = np.zeros(sensors, bool)
        self.pace = np.zeros(sensors)
        """Roughly, the independent values that each estimate takes in a lag; at most one."""
        self.idle = False
        self.idle_lags = 0.0
        """For how long the machine has been idle. Infinite if that is not known."""
        self.levels = Levels(sensors)
        self.all_shared = np.zeros(sensors, bool)
        """The sensors that see little of their own, so that the machine is busy whenever their readings are."""
        self.has_only_tags = False
        self._stopped_lags = np.zeros(sensors)
        """For how long each has been quiet."""

    def dead(self, trusted: Array, window_lags: float) -> Array:
        """The sensors that fell to a constant by themselves, and not together with a stop of the others."""
        dropped = self.levels.dropped_out
        alive = trusted & ~dropped
        if not (dropped.any() and alive.any()):
            return np.zeros_like(dropped)
        apart_lags = np.abs(self.levels.flat_lags - GLANCE_LAGS - self._stopped_lags[alive].min())
        return dropped & (apart_lags > 1 + window_lags)

    def add(
        self, points: EstimatePoints, values: Array, history: EstimateHistory, variances: Array, trusted: Array
    ) -> None:
        """`variances` are the estimates' in the long run. Only `trusted` sensors, which share something, can idle."""
        glance = history.latest(max(MIN_GLANCE_POINTS, round(GLANCE_LAGS / points.lags_each)))
        seen, motion, common = _motion_in(glance, trusted)
        usual = self._motion.mean
        still = seen & (motion < QUIET_MOTION * usual) & (common < QUIET_COMMON_MOTION * usual)
        self.levels.add(values, points.lags_each, moving=~still & (not self.idle))
        self.quiet = still & ~(self.levels.lively & (self.levels.far | self.all_shared))

        lags = points.lags_each * len(points.t_ns)
        self._stopped_lags = (self._stopped_lags + lags) * (self.quiet | self.idle)
        self._motion.add(np.minimum(motion, self._motion.ceiling), lags * (seen & ~(still & trusted)))
        self.pace = np.minimum(2 * usual / (variances + 1e-30), 1)
        watched = seen & trusted
        if watched.any():
            self._add_idle_time(self._idling_speed(watched, points.lags_each) * lags)
        elif not trusted.any():
            self._add_idle_time(-1)
        self.idle_lags = self.idle_lags + lags if self.idle else 0.0

    def begin_idling(self) -> None:
        self._add_idle_time(1)
        self.idle_lags = np.inf

    def tables(self) -> dict[str, Array]:
        return self._motion.tables("motion") | self.levels.tables()

    def _idling_speed(self, watched: Array, lags_each: float) -> float:
        """The share of the way to being idle that one lag makes. It is negative while the machine moves."""
        slowest_pace = self.pace[watched].min() + 1e-12
        patience = 1 if self.idle else min(slowest_pace**-0.5, MAX_PATIENCE)
        is_plant = self.has_only_tags and lags_each * MAX_SLOW_POINTS >= 1
        is_at_steady_load = is_plant and not (self.levels.far | self.levels.near_zero)[watched].any()
        is_at_rest = self.quiet[watched].all() and not is_at_steady_load
        return (1 if is_at_rest else -WAKING_SPEED) / (patience * IDLE_AFTER_LAGS)

    def _add_idle_time(self, change: float) -> None:
        self._idle_share = min(max(self._idle_share + change, 0), 1)
        self.idle = bool(self._idle_share > 0 if self.idle else self._idle_share == 1)


def _motion_in(glance: Array, trusted: Array) -> tuple[Array, Array, Array]:
    """For each sensor: whether it was mostly present, its variance, and its mean covariance with the trusted others."""
    centre, count = mean_and_count(glance, axis=1)
    seen = count[:, 0] > glance.shape[1] // 2
    offsets = np.where(np.isnan(glance), 0, glance - centre[:, None]).reshape(len(glance), -1)
    covariance = offsets @ offsets.T / np.maximum(count[:, :1], 1)
    partners = (seen & trusted) & ~np.eye(len(seen), dtype=bool)
    common = (covariance * partners).sum(1) / np.maximum(partners.sum(1), 1)
    return seen, covariance.diagonal(), common


def fading(batch: SensorBatch | None) -> bool:
    """Whether the latest window ends in near silence. Its estimate will be quiet only a whole window later."""
    if batch is None or batch.spec.points < 3 * MIN_GLANCE_POINTS or not batch.present.any():
        return False
    window = batch.inputs(batch.ends.max(keepdims=True))[0].reshape(batch.spec.points, -1)
    window = window[:: len(window) // 1024 + 1, :: window.shape[1] // 16 + 1]
    return bool(np.median(window[-len(window) // 3 :].var(0) / (window.var(0) + 1e-30)) < QUIET_COMMON_MOTION)
