"""Interim analyses: the test of a whole recording, held now and then on a stream's latest points.

Input: the level of each channel at one scale's points. Output: whether the sensors are related.

A direction among hundreds of features must be learned before it can be tested, which takes many points if the relation
is weak. This test learns nothing, so it is often the first to show sleep stages or a delayed pulse. The risk is spent
over the looks in shares that sum to one.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.sharing.risks import INTERIM_RISK
from coincide.fusion.analysis.sharing.variables.independence import Series, p_values_of_levels
from coincide.fusion.analysis.sharing.variables.proof import SCALE_COUNT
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

    def advanced(self, levels: Array, known: Array, channels: Sequence[int], span: int, spacing_ns: int) -> Self:
        """`levels` is (points, channels) and `known` is (points, sensors). It looks once a third of them are new."""
        untested = self.untested + len(levels)
        if self.points:
            levels = np.concatenate([self.points[0], levels])[-MAX_POINTS:]
            known = np.concatenate([self.points[1], known])[-MAX_POINTS:]
        if untested < (MAX_POINTS if len(levels) == MAX_POINTS else max(MIN_NEW_POINTS, len(levels) // 3)):
            return replace(self, points=[levels, known], untested=untested)
        t_ns = np.arange(len(levels)) * spacing_ns
        p_values = p_values_of_levels(Series(t_ns, levels, known, channels), span)
        return type(self)([levels, known], 0, self.looks + 1, min(1.0, len(p_values) * min(p_values)))
