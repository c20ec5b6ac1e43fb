"""A finished recording as a whole: one test of all of it, and variables that are fitted to all of it.

A stream must be tested again and again, and can learn only from its past. A recording need not. Its variables are
fitted to every point, and their strength is measured by cross-validation over stretches of time.
"""

import math
from collections.abc import Sequence

import numpy as np

from coincide.fusion.analysis.sharing.risks import RECORDING_RISK
from coincide.fusion.analysis.sharing.variables.catalogue import MAX_MOMENTS, values_of
from coincide.fusion.analysis.sharing.variables.independence import MAX_POINTS, MIN_POINTS, p_value, p_values_of_levels
from coincide.fusion.analysis.sharing.variables.scale import VariableScale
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
            self._parts.append(self._scale.sample(frames, rows, _NOBODY))

    def sample(self) -> list[Array]:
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
        tests = [[], *(_p_values(scale, sample) for scale, sample in zip(self.scales[1:], samples[1:], strict=True))]
        p_values = [sum(map(len, tests)) * min(each) if each else 1.0 for each in tests]
        is_proven = is_proven or min(p_values) < RECORDING_RISK

        for scale, sample, points, chance in zip(self.scales, samples, self._points, p_values, strict=True):
            if sample and len(sample[0]) >= MIN_POINTS:
                scale.fit_whole(sample, points.spacing_rows, is_proven, chance)
        if is_proven and not any(scale.proof.verdict == "shared" for scale in self.scales):
            best = int(np.argmin(p_values))
            if p_values[best] < RECORDING_RISK:
                self.scales[best].name_first()
        history = values_of(self.scales, [moments.sample() for moments in self._moments])
        return QuantitiesState({}, history, self._moment_rows)


def _spacing_rows(scale: VariableScale, total_rows: int, period_ns: int) -> int:
    """As in a stream, unless a brief recording needs all the points that it has."""
    return max(1, scale.rows // 2, min(scale.spacing_rows(period_ns), 2 * total_rows // MAX_POINTS))


def _p_values(scale: VariableScale, sample: Sequence[Array]) -> list[float]:
    """Of all features, and of the levels alone, which the noise of trends and bands would otherwise drown."""
    if not sample or len(sample[0]) < MIN_POINTS:
        return []
    values, known = sample
    terms = scale.layout.terms(scale.span).count
    of_levels = p_values_of_levels(values[:, ::terms], known, scale.layout.channels, scale.span)
    return [p_value(values, known, scale.model.sizes), *of_levels] if terms > 1 else of_levels
