"""Finds the gain and offset that take a channel's changed readings back to what the other channels expect of it.

Three straight lines are tried by least squares: an offset alone, a gain alone (new units), and both. The Bayesian
information criterion chooses among them, since a second parameter that is not needed would spoil the first.
"""

import numpy as np

from coincide.fusion.analysis.faults.readings.findings import Symptom
from coincide.fusion.analysis.faults.readings.watch import Watch
from coincide.fusion.analysis.kinds import Kind
from coincide.fusion.stored.rig import Calibration
from coincide.fusion.values import Array

MIN_POINTS = 3
MAX_POINTS = 256
MAX_ERROR_RATIO = 3.0
"""Of the line's error to the channel's usual one. Beyond it, the change is more than a gain and an offset."""


def calibrations_of(watch: Watch, columns: Array) -> list[Calibration] | None:
    """For those of one sensor's `columns` that are accused. None unless a straight line does for each."""
    older = watch.history.rows(watch.history.t_ns < watch.recent.t_ns[0])
    points = older.joined(watch.recent)
    calibrations = []
    for channel, column in enumerate(columns.tolist()):
        finding = watch.cases.open.get(column)
        if not finding:
            continue
        since = points.rows(points.t_ns >= finding.since_ns).rows(slice(-MAX_POINTS, None))
        prediction = finding.relation.predict(watch.coding.levels(since.sound))
        # Some of its witnesses may be accused too, and without them its usual error is larger.
        error = finding.error * prediction.deviation.max(initial=0) / finding.relation.regression.deviation[0]
        line = recalibration(since.readings[:, column], prediction.expected, float(error))
        if line and finding.symptom == Symptom.JUMP:
            line = 1.0, -finding.size  # The jump was measured more closely than any witness could.
        if line is None or watch.coding.kinds[column] != Kind.LEVEL:
            return None
        calibrations.append(Calibration(channel, *line))
    return calibrations or None


def recalibration(readings: Array, expected: Array, usual_error: float) -> tuple[float, float] | None:
    """The gain and the offset, from one channel's points since it changed. None if no straight line will do."""
    known = np.isfinite(readings + expected)
    readings = readings[known]
    expected = expected[known]
    count = len(readings)
    if count < MIN_POINTS or not np.ptp(readings):
        return None
    # The reading is the one that is regressed, because its own noise would flatten the slope.
    slope, intercept = np.polyfit(expected - expected.mean(), readings, 1)
    lines = [
        (1, 1.0, np.mean(readings - expected)),
        (1, readings @ expected / (expected @ expected), 0.0),
        (2, slope, intercept - slope * expected.mean()),
    ]
    trials = []
    for parameters, slope, intercept in lines:
        if slope:
            error = np.sqrt(np.mean(np.square((readings - intercept) / slope - expected)))
            criterion = 2 * count * np.log(max(error, usual_error / 10)) + parameters * np.log(count)
            trials.append((criterion, error, float(1 / slope), float(-intercept / slope)))
    _, error, gain, offset = min(trials)
    return (gain, offset) if error <= MAX_ERROR_RATIO * usual_error else None
