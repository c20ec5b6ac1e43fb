"""Runs the two tests for slow drift at each fit, and keeps what they need from before the history.

`drift.py` holds the latest points against old regressions, and `trend.py` tests a slope within the history. What either
finds is dropped if `daily_cycle.py` shows that the day's cycle could have done it.

That takes a whole day of readings. A slow drift that is found sooner is deferred, and judged again after the day.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.daily_cycle import HourlyMeans
from coincide.fusion.analysis.faults.readings.drift import WINDOW_POINTS, Anchor, Drift, find_drift, with_anchor
from coincide.fusion.analysis.faults.readings.findings import MIN_SHARE_LEFT, Finding
from coincide.fusion.analysis.faults.readings.trend import WINDOWS, find_trend
from coincide.fusion.values import Array

MAX_SUSPECTS = 8
"""At one fit, since each costs a search of its own."""


class DriftTests(NamedTuple):
    """What the tests need besides the readings."""

    baseline: Baseline
    strictness: float
    is_measured: Array
    """Marks the readings of the history that may show a trend."""


class DriftSearch:
    def __init__(self, channels: int) -> None:
        self.anchors: list[Anchor] = []
        self.hourly = HourlyMeans.blank(channels)

    def note_hours(self, t_ns: Array, levels: Array) -> None:
        self.hourly = self.hourly.extended(t_ns, levels)

    def note_fit(self, baseline: Baseline, learned: int) -> None:
        """`learned` counts all the points that have ever been learned."""
        self.anchors = with_anchor(self.anchors, baseline, learned)

    def forget_channel(self, channel: int) -> None:
        self.anchors = [anchor.without(channel) for anchor in self.anchors]

    def remap(self, places: Array) -> None:
        """`places` has the old column of each new one, or -1."""
        self.anchors = [anchor.remapped(places) for anchor in self.anchors]
        self.hourly = self.hourly.remapped(places)

    def find(self, levels: Array, tests: DriftTests, learned: int) -> Drift | None:
        """A drift that can be named now. `levels` are the sound points of the history."""
        anchors = [anchor for anchor in self.anchors if not self.hourly.may_mislead(anchor.age(learned))]
        windows = [points for points in WINDOWS if not self.hourly.may_mislead(points)]
        return self._search(levels, tests, anchors, windows)

    def find_to_defer(self, levels: Array, tests: DriftTests, learned: int, deferred: list[int]) -> Drift | None:
        """A drift that the day's cycle may yet explain, in a channel that is not among those `deferred` already."""
        if not self.hourly.may_mislead(learned):
            return None
        levels = levels.copy()
        levels[:, deferred] = np.nan
        return self._search(levels, tests, self.anchors, list(WINDOWS))

    def review(self, deferred: Iterable[Finding], levels: Array) -> tuple[list[Finding], list[Finding]]:
        """Those that are further off than a day ago, by more than the day's cycle, and those that cannot be judged."""
        faults = []
        undecided = []
        for finding in deferred:
            size = finding.size * finding.share_left(levels[-WINDOW_POINTS:])
            gain = size - self.hourly.residual_a_day_ago(finding.relation)
            if np.isnan(size):
                undecided.append(finding)
            elif gain / finding.size >= MIN_SHARE_LEFT and not self.hourly.has_seen(finding.relation, gain):
                faults.append(finding._replace(size=size, offset=size))
        return faults, undecided

    def _search(self, levels: Array, tests: DriftTests, anchors: list[Anchor], windows: list[int]) -> Drift | None:
        """A channel that only follows its daily cycle is passed over, so that it does not hide another that drifts."""
        if not self.anchors:
            return None
        levels = levels.copy()
        for _ in range(MAX_SUSPECTS):
            found = find_drift(anchors, levels, tests.baseline, tests.strictness)
            found = found or find_trend(windows, levels, tests.is_measured, tests.baseline, tests.strictness)
            if not (found and self.hourly.has_seen(found.relation, found.size)):
                return found
            levels[:, found.channel] = np.nan
        return None
