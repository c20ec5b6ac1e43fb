"""A finished recording as a whole: one test of all of it, and variables that are fitted to all of it.

A stream must be tested again and again, and can learn only from its past. A recording need not. Its variables are
fitted to every point at which the rig moves, and their strength is measured by cross-validation over stretches of time.
"""

import math

import numpy as np

from coincide.fusion.analysis.sharing.risks import RECORDING_RISK
from coincide.fusion.analysis.sharing.variables.catalogue import MAX_MOMENTS, values_of
from coincide.fusion.analysis.sharing.variables.independence import (
    MAX_POINTS,
    MIN_POINTS,
    Series,
    p_value,
    p_values_of_levels,
)
from coincide.fusion.analysis.sharing.variables.scale import VariableScale
from coincide.fusion.analysis.sharing.variables.standstill import is_moving
from coincide.fusion.analysis.sharing.variables.timetable import may_hide_timetable
from coincide.fusion.analysis.sharing.variables.timing import sensors_showing_timing
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stats.decimation import Decimator
from coincide.fusion.stored.variables import QuantitiesState
from coincide.fusion.values import Array

BLOCK_POINTS = 256
"""Of a long recording, evenly spread blocks of so many consecutive points are kept."""

_NOBODY: frozenset[str] = frozenset()


class _Sampler:
    """Takes one scale's points from a recording of known length."""

    def __init__(self, scale: VariableScale, spacing_rows: int, total_rows: int) -> None:
        self.spacing_rows = spacing_rows
        self._scale = scale
        self._block_stride = max(1, math.ceil(total_rows / spacing_rows / MAX_POINTS))
        self._decimator = Decimator()
        self._count = 0
        self._parts: list[list[Array]] = []

    def add(self, frames: Frames, rows: Array, first_row: int) -> None:
        rows = rows[self._decimator.take(first_row + rows, self.spacing_rows)]
        blocks = (self._count + np.arange(len(rows))) // BLOCK_POINTS
        self._count += len(rows)
        rows = rows[blocks % self._block_stride == 0]
        if len(rows):
            self._parts.append([*self._scale.sample(frames, rows, _NOBODY), frames.tuples.t_ns[rows]])

    def sample(self) -> list[Array]:
        """The scale's own arrays, and then the points' times. It is empty if there were no points."""
        return [np.concatenate(parts) for parts in zip(*self._parts, strict=True)]


class Survey:
    """Give it the frames that the last model makes of the whole recording. It refits the `scales` that it is given."""

    def __init__(self, scales: list[VariableScale], total_rows: int, period_ns: int) -> None:
        self.scales = scales
        self._moment_rows = max(1, math.ceil(total_rows / MAX_MOMENTS))
        self._points = [_Sampler(scale, _spacing_rows(scale, total_rows, period_ns), total_rows) for scale in scales]
        self._moments = [_Sampler(scale, self._moment_rows, total_rows) for scale in scales]
        self._row_count = 0

    def add(self, frames: Frames) -> None:
        for scale, points, moments in zip(self.scales, self._points, self._moments, strict=True):
            scale.observe(frames)
            points.add(frames, scale.updates(frames), self._row_count)
            moments.add(frames, np.arange(frames.features.length), self._row_count)
        self._row_count += frames.features.length

    def conclude(self, is_proven: bool) -> QuantitiesState:
        """`is_proven` is what the stream has shown. Returns the history from which to choose the quantities."""
        samples = [scale.paired(points.sample()) for scale, points in zip(self.scales, self._points, strict=True)]
        # The towers' scale comes first. They have seen the whole recording, so it can prove nothing.
        linear = list(zip(self.scales, samples, strict=True))[1:]
        shows_timing = np.any([_shows_timing(scale, sample) for scale, sample in linear], axis=0)
        tests = [[], *(_p_values(scale, sample, shows_timing) for scale, sample in linear)]
        test_count = sum(map(len, tests))
        p_values = [test_count * min(each) if each else 1.0 for each in tests]
        is_proven = is_proven or min(p_values) < RECORDING_RISK

        for scale, sample, points, chance in zip(self.scales, samples, self._points, p_values, strict=True):
            fitted = sample[:-1] if scale is self.scales[0] else _while_moving(scale, sample[:-1])
            if fitted and len(fitted[0]) >= MIN_POINTS:
                scale.fit_whole(fitted, points.spacing_rows, is_proven, chance)
        if is_proven and not any(scale.proof.verdict == "shared" for scale in self.scales):
            best = int(np.argmin(p_values))
            if p_values[best] < RECORDING_RISK:
                self.scales[best].name_first()
        history = values_of(self.scales, [moments.sample()[:-1] for moments in self._moments])
        return QuantitiesState({}, history, self._moment_rows)


def _spacing_rows(scale: VariableScale, total_rows: int, period_ns: int) -> int:
    """As in a stream, unless a brief recording needs all the points that it has."""
    return max(1, scale.rows // 2, min(scale.spacing_rows(period_ns), 2 * total_rows // MAX_POINTS))


def _while_moving(scale: VariableScale, sample: list[Array]) -> list[Array]:
    """The points of a scale of features at which the rig moves. The towers never learn from an idle rig anyway."""
    if not sample or len(sample[0]) < MIN_POINTS:
        return sample
    values, known = sample
    is_kept = is_moving(values, known, scale.model.sizes)
    return [values[is_kept], known[is_kept]]


def _shows_timing(scale: VariableScale, sample: list[Array]) -> Array:
    if not sample:
        return np.zeros(len(scale.sets), bool)
    values, _, t_ns = sample
    return sensors_showing_timing(scale.levels(values), t_ns, scale.layout.channels)


def _p_values(scale: VariableScale, sample: list[Array], shows_timing: Array) -> list[float]:
    """Of all features, and of the levels alone, which the noise of trends and bands would otherwise drown."""
    if not sample or len(sample[0]) < MIN_POINTS:
        return []
    values, known, t_ns = sample
    if scale.span > 1 and may_hide_timetable(t_ns):
        return []
    if scale.span > 1:
        known = known & ~shows_timing
    levels = scale.levels(values)
    of_levels = p_values_of_levels(Series(t_ns, levels, known, scale.layout.channels), scale.span)
    if levels.shape == values.shape:
        return of_levels
    return [p_value(Series(t_ns, values, known, scale.model.sizes)), *of_levels]
