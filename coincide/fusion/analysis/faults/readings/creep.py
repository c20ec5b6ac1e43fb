"""Tells a channel that creeps for a reason from one that is at fault.

The tests for a step and for a level fire on any departure that outruns the fits, however smooth it is. But the process
can move one channel smoothly: the sun rises on it, it settles after a change-over, or a machine runs down. So a
suspect's residuals are matched against a step and against first-order lags, by least squares. If they show no step, and
one of those causes is at hand, the suspicion is dropped. The fits then learn the creep, and the tests for drift still
judge it. An effect follows its cause closely, so a change-over explains no creep that begins well after it.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.alone import LASTING_POINTS
from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.change_over import last_switch, lately_switched
from coincide.fusion.analysis.faults.readings.channels import Coding
from coincide.fusion.analysis.faults.readings.columns import interpolated, robust_deviations
from coincide.fusion.analysis.faults.readings.daily_cycle import HourlyMeans
from coincide.fusion.analysis.faults.readings.findings import Suspicion, Symptom
from coincide.fusion.analysis.faults.readings.history import ReadingHistory
from coincide.fusion.analysis.faults.readings.levels import SUDDEN_SHARE, LevelTest
from coincide.fusion.analysis.faults.readings.regression import Relation
from coincide.fusion.values import Array

LAG_POINTS = (8, 64)
"""The time constants of the smooth shapes. Within the points that are judged, the second is nearly a ramp."""
MAX_DEAD_POINTS = 12
"""A channel may take so long to begin to follow a change-over."""
JUMP_DEVIATIONS = 4
"""Noise alone makes so large a jump, in the right direction, at one point in 30,000."""
LATE_DEVIATIONS = 4
"""A later onset must fit better by the square of this, in variances of the noise: a likelihood-ratio test."""
RISE_DEVIATIONS = 2
"""What noise may add to a rise over the points that are judged, in its standard deviations."""


class SlowCauses(NamedTuple):
    baseline: Baseline
    coding: Coding
    fitted: ReadingHistory
    """The points on which the baseline rests."""
    hourly: HourlyMeans

    def explain(self, suspicion: Suspicion, past: Array) -> bool:
        """`past` has the levels up to the point at which the suspicion arose."""
        channel = suspicion.channel
        # The residuals of a channel that the others do not predict may wander so far that they hide a true step.
        if not (suspicion.symptom.is_step and self.baseline.predicted[channel]):
            return False
        switched = self.switched(past)
        if switched[channel]:
            return False
        relation, departures = self._departures(suspicion, past, switched)
        if _has_stepped(departures, abs(suspicion.size)):
            return False
        return self._has_cause(suspicion, relation, departures, past[:, switched])

    def late_creeps(self, past: Array, switched: Array, level_test: LevelTest) -> list[Suspicion]:
        """Those that began well after a change-over. A fit asks, since a point's own past is too short to show that."""
        found = []
        for suspicion in level_test.suspicions(np.where(switched | ~self.baseline.known, np.nan, past)):
            relation, departures = self._departures(suspicion, past, switched)
            if suspicion.symptom != Symptom.BIAS or _has_stepped(departures, abs(suspicion.size)):
                continue
            is_predicted = self.baseline.predicted[suspicion.channel]
            if not (is_predicted and self._has_cause(suspicion, relation, departures, past[:, switched])):
                found.append(suspicion)
        return found

    def switched(self, past: Array) -> Array:
        """Marks the channels that have had a part in a change-over of late."""
        return lately_switched(self.coding.levels(self.fitted.sound), past)

    def _has_cause(self, creep: Suspicion, relation: Relation, departures: Array, switching: Array) -> bool:
        """Whether a change-over, a load or the daily cycle may explain it. `switching` has the switched channels."""
        # A machine's load moves a fast sensor within seconds, through states that the fits have not seen.
        may_be_load = creep.symptom == Symptom.JUMP and self.baseline.needs_witness[creep.channel]
        may_be_settling = switching.size > 0 and not _begins_late(departures, switching)
        if may_be_settling or may_be_load:
            return True
        max_rise = self.hourly.max_rise_spreads(len(departures)) * self.baseline.habits.spread[creep.channel]
        is_slow = _least_rise(departures) < max_rise
        is_daily = self.hourly.may_mislead(len(self.fitted.t_ns)) or self.hourly.has_seen(relation, creep.size)
        return bool(is_slow and is_daily)

    def _departures(self, suspicion: Suspicion, past: Array, switched: Array) -> tuple[Relation, Array]:
        """The suspect's relation to the others, and its residuals in the direction of the suspicion."""
        channel = suspicion.channel
        # A witness that has switched would put its own step into the residuals of a channel that follows it slowly.
        relation, _ = self.baseline.relation_of(channel, switched | ~self.baseline.armed)
        residuals = interpolated(past[:, channel] - relation.predict(past).expected)
        return relation, np.sign(suspicion.size) * residuals


def _noise(series: Array) -> float:
    """As a standard deviation. It is taken from the changes, so that no slow movement counts."""
    return robust_deviations(np.diff(series)[:, None]).item() / 2**0.5


def _least_rise(series: Array) -> float:
    """Of a straight line from the first point to the last, less what noise may have added."""
    rise = np.polyfit(np.linspace(0, 1, len(series)), series, 1)[0]
    return float(rise - RISE_DEVIATIONS * _noise(series))


def _has_stepped(series: Array, size: float) -> bool:
    """Whether a step made most of a rise of that size. A wandering series shows it as a jump, a noisy one by shape."""
    return _has_jump(series, size) or _fitted_step(series) > size / 2


def _has_jump(series: Array, size: float) -> bool:
    means = np.convolve(series, np.full(LASTING_POINTS, 1 / LASTING_POINTS), "valid")
    jumps = means[LASTING_POINTS:] - means[:-LASTING_POINTS]
    deviation = _noise(series) * np.sqrt(2 / LASTING_POINTS)
    return bool(jumps.max() > max(SUDDEN_SHARE * size, JUMP_DEVIATIONS * deviation))


def _fitted_step(series: Array) -> float:
    """The size of the step that fits the series best, with any onset. It is 0 if a first-order lag fits better."""
    sizes, explained = _fitted_shapes(series)
    steps, lags = explained[0], explained[1:]
    return float(sizes[0, steps.argmax()]) if steps.max() >= lags.max() else 0.0


def _begins_late(series: Array, switching: Array) -> bool:
    """Whether its rise surely began too long after those channels last switched to be their doing."""
    by_onset = _fitted_shapes(series)[1].max(0)
    in_time = by_onset[: last_switch(switching) + MAX_DEAD_POINTS + 1]
    return bool(by_onset.max() - in_time.max() > (LATE_DEVIATIONS * _noise(series)) ** 2)


def _fitted_shapes(series: Array) -> tuple[Array, Array]:
    """The size of each shape, and the sum of squares that it explains. Both are (shapes, onsets), the step first."""
    points = np.arange(len(series))
    ages = np.maximum(points - points[:-1, None], 0)
    shapes = np.stack([1.0 * (ages > 0), *(1 - np.exp(-ages / lag) for lag in LAG_POINTS)])
    shapes -= shapes.mean(-1, keepdims=True)
    projections = shapes @ series
    sizes = projections / np.vecdot(shapes, shapes)
    return sizes, sizes * projections
