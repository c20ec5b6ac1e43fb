"""Interim analyses: the test of a whole recording, held now and then on a stream's latest points.

Input: the level of each channel at one scale's points. Output: whether the sensors are related.

A direction among hundreds of features must be learned before it can be tested, which takes many points if the relation
is weak. This test learns nothing, so it is often the first to show sleep stages or a delayed pulse. The risk is spent
over the looks in shares that sum to one.
"""

from typing import Self

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.sharing.risks import INTERIM_RISK
from coincide.fusion.analysis.sharing.variables.independence import Series, p_values_of_levels
from coincide.fusion.analysis.sharing.variables.proof import SCALE_COUNT
from coincide.fusion.analysis.sharing.variables.timing import sensors_showing_timing
from coincide.fusion.stored.variables import InterimState
from coincide.fusion.values import Array

MIN_NEW_POINTS = 96
MAX_POINTS = 1024
MIN_PROVING_POINTS = 512
"""With fewer, a common cycle may not have come round often enough to be known as one."""


class Interim(InterimState, frozen=True):
    @property
    def proves(self) -> bool:
        if not self.points or len(self.points[0]) < MIN_PROVING_POINTS:
            return False
        return self.p_value < INTERIM_RISK / SCALE_COUNT / (self.looks * (self.looks + 1))

    def emptied(self) -> Self:
        return type(self)(looks=self.looks)

    def advanced(self, new: Series, span: int, is_left_out: Array) -> Self:
        """It looks once a third of its points are new or, when it is full, all of them.

        `is_left_out` marks the sensors that show uneven timing.
        """
        untested = self.untested + len(new.t_ns)
        t_ns, levels, known, channels = new
        if self.points and self.t_ns is not None:
            t_ns = np.concatenate([self.t_ns, t_ns])[-MAX_POINTS:]
            levels = np.concatenate([self.points[0], levels])[-MAX_POINTS:]
            known = np.concatenate([self.points[1], known])[-MAX_POINTS:]
        shows_timing = sensors_showing_timing(levels, t_ns, channels)
        latest = replace(self, points=[levels, known], t_ns=t_ns, shows_timing=shows_timing)
        points_between_looks = MAX_POINTS if len(levels) == MAX_POINTS else max(MIN_NEW_POINTS, len(levels) // 3)
        if untested < points_between_looks:
            return replace(latest, untested=untested)
        if span > 1:
            known = known & ~(is_left_out | shows_timing)
        p_values = p_values_of_levels(Series(t_ns, levels, known, channels), span)
        return replace(latest, untested=0, looks=self.looks + 1, p_value=min(1.0, len(p_values) * min(p_values)))
