"""Keeps the steps that came with a start from rest, and judges them again when the started channel stops.

Until a fit has learned such a start, the plant is in a state so new that hardly any test can fire. That fit would then
learn a fault of those points as one of the start's effects. Nothing tells the two apart while the standby pump runs,
since it may well give another pressure. But an effect ends with its cause, and a fault stays.

So each fit first looks for steps without the started channels. They are kept as findings with an excuse, which raise
no alarm. The input is the history of sound points, as levels.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.alone import LASTING_POINTS
from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.change_over import away_from_rest
from coincide.fusion.analysis.faults.readings.findings import MIN_SHARE_LEFT, Finding, Start, Suspicion
from coincide.fusion.analysis.faults.readings.levels import LevelTest
from coincide.fusion.values import Array

JUDGED_POINTS = 64
"""A step is judged again by so many points. When most of them have followed a change-over, the next fit learns that."""
RESTING_SHARE = 0.1
"""A channel is back at rest when no more than this share of its start is left."""


class Review(NamedTuple):
    """What has become of the excused findings."""

    standing: list[Finding]
    gone: list[int]
    faults: list[int]
    """The channels whose steps have ended, and those whose steps have outlasted their excuses."""


def find_starts(levels: Array, baseline: Baseline) -> list[Start]:
    """Of the channels that run at the last points, though the baseline has seen them only at rest."""
    started = np.flatnonzero(away_from_rest(levels[-LASTING_POINTS:], baseline).all(0)).tolist()
    rest = baseline.fitted_range.mean(0)
    return [Start(channel, float(rest[channel]), float(levels[-1, channel])) for channel in started]


def steps_beside(starts: list[Start], levels: Array, level_test: LevelTest) -> list[Suspicion]:
    """The channels that have stepped and are still off at the last point, by all but those that have started."""
    witnesses = np.where(level_test.baseline.known, levels, np.nan)
    witnesses[:, [start.channel for start in starts]] = np.nan
    # What comes slowly, as a stopped motor cools, also goes slowly, and would seem to outlast the stop.
    found = level_test.sudden(level_test.suspicions(witnesses), witnesses)
    return [each for each in found if each.symptom.is_step]


def review(excused: list[Finding], starts: list[Start], levels: Array) -> Review:
    latest = levels[-JUDGED_POINTS:]
    # The duty pump's stop was excused too. If its flow starts, the plant is as it was, and not on a second standby.
    stepped = {finding.channel for finding in excused}
    successors = [start for start in starts if start.channel not in stepped]
    outcome = Review([], [], [])
    for finding in excused:
        has_stopped = _is_back_at_rest(finding, latest)
        share = finding.share_left(latest)
        if share < MIN_SHARE_LEFT:
            outcome.gone.append(finding.channel)
        elif has_stopped[-1] and successors:
            outcome.standing.append(finding._replace(excuse=successors[0]))
        elif has_stopped.all() and not np.isnan(share):
            outcome.faults.append(finding.channel)
        else:
            outcome.standing.append(finding)
    return outcome


def _is_back_at_rest(finding: Finding, levels: Array) -> Array:
    """For each point, whether the channel whose start excuses the finding has stopped."""
    start = finding.excuse
    assert start
    return np.abs(levels[:, start.channel] - start.rest) < RESTING_SHARE * abs(start.running - start.rest)
