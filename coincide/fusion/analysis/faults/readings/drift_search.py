"""Runs the two tests for slow drift at each fit, and keeps what they need from before the history.

`drift.py` holds the latest points against old regressions, and `trend.py` tests a slope within the history. What either
finds is dropped if `daily_cycle.py` shows that the day's cycle could have done it.
"""

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.daily_cycle import HourlyMeans
from coincide.fusion.analysis.faults.readings.drift import Anchor, Drift, find_drift, with_anchor
from coincide.fusion.analysis.faults.readings.trend import find_trend
from coincide.fusion.values import Array

MAX_SUSPECTS = 8
"""At one fit, since each costs a search of its own."""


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

    def find(self, levels: Array, is_measured: Array, baseline: Baseline, strictness: float) -> Drift | None:
        """A channel that only follows its daily cycle is passed over, so that it does not hide another that drifts.

        `levels` are the sound points of the history. `is_measured` marks those that may show a trend.
        """
        if not self.anchors or self.hourly.is_too_short:
            return None
        levels = levels.copy()
        for _ in range(MAX_SUSPECTS):
            found = find_drift(self.anchors, levels, baseline, strictness)
            found = found or find_trend(levels, is_measured, baseline, strictness)
            if not (found and self.hourly.has_seen(found.relation, found.size)):
                return found
            levels[:, found.channel] = np.nan
        return None
