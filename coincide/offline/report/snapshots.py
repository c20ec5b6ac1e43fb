"""Keeps a model from shortly before the end of a replay, which can be tested on all that came after it."""

from collections import deque
from typing import NamedTuple

from coincide.config import RigConfig
from coincide.fusion.core import Core
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.model import Model
from coincide.fusion.values import Rows

TEST_SHARE = 0.25
MAX_TEST_LAGS = 60
LAGS_BETWEEN_SNAPSHOTS = 4


class DatedModel(NamedTuple):
    model: Model
    since_ns: int
    """It has learned from no tuple of this time or later."""


class ModelSnapshots:
    """The end is not known until it comes, so a few recent models are kept. Only the last segment counts."""

    def __init__(self, config: RigConfig) -> None:
        self._config = config
        self._kept: deque[DatedModel] = deque(maxlen=MAX_TEST_LAGS // LAGS_BETWEEN_SNAPSHOTS)
        self._segment: int | None = None
        self._start_ns = self._rows = 0
        self.segments = 0
        """How many segments have had rows."""
        self.end_ns = 0
        self.time_scale = TimeScale.of(config, 0)

    def observe(self, core: Core, rows: Rows) -> None:
        if rows.segment != self._segment:
            self._segment = rows.segment
            self._start_ns = int(rows.t_ns[0])
            self._rows = 0
            self.segments += 1
            self._kept.clear()
        self._rows += len(rows.t_ns)
        self.end_ns = int(rows.t_ns[-1])
        self.time_scale = TimeScale.of(self._config, (self.end_ns - self._start_ns) // self._rows)
        spacing_ns = LAGS_BETWEEN_SNAPSHOTS * self.time_scale.least_ns
        is_due = not self._kept or self.end_ns >= self._kept[-1].since_ns + spacing_ns
        if core.model and is_due:
            self._kept.append(DatedModel(core.model, self.end_ns + 1))

    def choose(self) -> DatedModel | None:
        """The latest that leaves the test its share of the recording, or else the oldest."""
        latest_ns = self.end_ns - TEST_SHARE * (self.end_ns - self._start_ns)
        early_enough = [snapshot for snapshot in self._kept if snapshot.since_ns <= latest_ns]
        return early_enough[-1] if early_enough else next(iter(self._kept), None)
