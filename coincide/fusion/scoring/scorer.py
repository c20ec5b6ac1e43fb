"""The Scorer turns tuples into rows. It is all that stands between a sample and its subscriber.

It fits nothing. It reads one snapshot, and its own state is only that of causal filters, so the rows are the same
however the tuples are cut into runs.
"""

from copy import copy

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.analysis.faults.novelty import NoveltyFilter
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.bundles import tower_inputs
from coincide.fusion.scoring.features import FeatureBank
from coincide.fusion.scoring.frames import NO_POINTS, Frames, Points
from coincide.fusion.scoring.snapshot import Snapshot
from coincide.fusion.stats.decimation import Decimator
from coincide.fusion.stored.scoring import ScorerState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Rows, Tuples


class Scorer:
    def __init__(self, config: RigConfig, schema: Schema, saved: ScorerState) -> None:
        """`saved` is laid out by that `schema`."""
        self.makes_rows = True
        """Without rows it still makes frames, which is all that learning needs."""
        self._config = config
        self._schema = schema
        self._features = FeatureBank(schema.features, saved.features)
        self._novelty = NoveltyFilter(schema.readings.count, saved.novelty)
        self._points = Decimator()
        self._pace: tuple[int, int] | None = None
        self._spacing_ns = 1
        self._withheld: frozenset[int] = frozenset()

    def score(self, tuples: Tuples, snapshot: Snapshot) -> tuple[Rows | None, Frames]:
        """The tuples' sensors must all be as the snapshot's schema knows them. There are no rows without a model."""
        self._follow(snapshot)
        schema = snapshot.schema
        tuples = schema.calibrated(tuples)
        due = self._decimator(tuples).take(tuples.t_ns, self._spacing_ns, slack=tuples.period_ns // 2)
        readings = None
        if schema.bundles or self._config.output.expected:
            readings = schema.readings.readings(tuples, np.arange(len(tuples.t_ns)))

        inputs = tower_inputs(tuples, readings, schema, snapshot.expected)
        estimates, z, agreement = snapshot.embedding(inputs)
        novelty, points = self._score_points(tuples, due, readings, snapshot)
        frames = Frames(inputs, estimates, z, self._features.add(tuples, self._withheld), points)
        if snapshot.embedding.model is None or not self.makes_rows:
            return None, frames

        columns = {"novelty": novelty}
        if readings is not None and self._config.output.expected:
            columns |= snapshot.expected.columns(readings, estimates)
        for read_out in snapshot.read_outs:
            columns |= read_out.columns(frames)
        own = dict(zip(schema.towers, estimates, strict=True))
        origin = snapshot.version, snapshot.space, tuples.segment, snapshot.verdict
        return _with_estimates(Rows(tuples.t_ns, z, agreement, own, *origin, columns)), frames

    def preview(self, tuples: Tuples, schema: Schema) -> Points:
        """The points that `score` would log for these tuples, with their readings. It consumes nothing."""
        due = copy(self._decimator(tuples)).take(tuples.t_ns, self._spacing_ns, slack=tuples.period_ns // 2)
        if not len(due):
            return NO_POINTS
        return Points(due, {"readings": schema.readings.readings(schema.calibrated(tuples), due)})

    def state(self, snapshot: Snapshot) -> ScorerState:
        """As that snapshot's schema lays it out."""
        self._follow(snapshot)
        return ScorerState(self._features.state(), self._novelty.history)

    def _follow(self, snapshot: Snapshot) -> None:
        if snapshot.schema is not self._schema:
            change = RigChange(self._schema, snapshot.schema)
            self._schema = snapshot.schema
            self._novelty.remap(change.reading_places)
            if change.has_other_features:
                self._features.remap(change.new.features, change.channel_places, change.sensor_places)
                self._withheld = frozenset()
        channels = snapshot.withheld.channels
        if channels.keys() != self._withheld:
            self._features.withdraw({place: channels[place] for place in channels.keys() - self._withheld})
            self._withheld = frozenset(channels)

    def _decimator(self, tuples: Tuples) -> Decimator:
        if (tuples.segment, tuples.period_ns) != self._pace:
            self._pace = tuples.segment, tuples.period_ns
            self._spacing_ns = TimeScale.of(self._config, tuples.period_ns).point_spacing_ns(tuples.period_ns)
            self._points = Decimator()
        return self._points

    def _score_points(
        self, tuples: Tuples, due: Array, readings: Array | None, snapshot: Snapshot
    ) -> tuple[Array, Points]:
        """The column `novelty`, which holds from one point to the next, and the points."""
        latest = self._novelty.history.latest
        novelty = np.full(len(tuples.t_ns), np.nan if latest is None else latest, np.float32)
        if not (len(due) and snapshot.schema.readings.count):
            return novelty, NO_POINTS
        readings = snapshot.schema.readings.readings(tuples, due) if readings is None else readings[due]
        scores = self._novelty.score(readings, snapshot.novelty)
        novelty[due[0] :] = scores.novelty.repeat(np.diff(due, append=len(novelty)))
        return novelty, Points(due, {"readings": readings} | scores._asdict())


def _with_estimates(rows: Rows) -> Rows | None:
    """Leaves out the rows in which only sensors without a tower were present."""
    lacking = np.isnan(rows.z[:, 0])
    if not np.count_nonzero(lacking):
        return rows
    return None if lacking.all() else rows.part(~lacking)
