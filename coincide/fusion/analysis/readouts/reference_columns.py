"""The Scorer's part of the references and labels: from frames to their columns."""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.kinds import ChannelKinds
from coincide.fusion.analysis.readouts import lags, signals
from coincide.fusion.analysis.readouts.examples import Inputs, inputs_without
from coincide.fusion.analysis.readouts.feature_rows import flattened
from coincide.fusion.analysis.readouts.target import TargetColumns
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.stats.blocks import block_of_each
from coincide.fusion.values import Array

_ROWS_AT_ONCE = 512


class ReferenceColumns(NamedTuple):
    targets: list[TargetColumns]
    suspicions: list[float]
    """Of each target."""
    schema: Schema
    kinds: ChannelKinds
    withheld: Withheld
    """It counts as absent."""

    def columns(self, frames: Frames) -> dict[str, Array]:
        count = len(frames.z)
        read = [target.channels for target in self.targets if target.channels is not None]
        if not read:
            return self._columns(None, count)
        channels = np.unique(np.concatenate(read))
        parts = []
        for rows in np.split(np.arange(count), range(_ROWS_AT_ONCE, count, _ROWS_AT_ONCE)):
            inputs = self._inputs(frames, rows, channels)
            inputs = inputs_without(self.withheld, self.schema, inputs, frames.estimates[:, rows])
            parts.append(self._columns(inputs, len(rows)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _columns(self, inputs: Inputs | None, count: int) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for target, suspicion in zip(self.targets, self.suspicions, strict=True):
            columns |= target.columns(inputs, count, suspicion)
        return columns

    def _inputs(self, frames: Frames, rows: Array, channels: Array) -> Inputs:
        features = frames.features
        recent = features.recent
        assert recent
        stop = len(recent.t_ns) - features.length + rows[-1] + 1
        span = slice(stop - len(rows) - lags.DEPTH + 1, stop)
        owners = block_of_each(features.layout.channels)[channels]
        levels = np.where(recent.present[span][:, owners], recent.levels[span][:, channels], np.nan)
        ends = lags.DEPTH - 1 + np.arange(len(rows))
        kinds = self.kinds.part(channels)
        means = signals.window_means(levels, kinds, recent.t_ns[span], ends, frames.tuples.period_ns)
        return Inputs(frames.tuples.t_ns[rows], flattened(features, rows), means, channels)
