"""All that the read-outs learn from but the values themselves: the values' moments, and the unlabelled rows.

A moment is kept once, however many references have a value at it. It holds the towers' inputs and not their estimates,
so it outlives every model. A sensor that has left keeps its columns for its return, but no model is shown them.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.examples import Inputs, evenly, inputs_without
from coincide.fusion.analysis.readouts.feature_history import FeatureHistory
from coincide.fusion.analysis.readouts.feature_rows import FeatureColumns, columns_of
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.soft_sensor_fit import Unlabelled
from coincide.fusion.analysis.readouts.views import learn_views, tower_view
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.snapshot import Embedding
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.stats.columns import GrowingTable
from coincide.fusion.stored.readouts import LearnedViews, ReferencesState
from coincide.fusion.values import Array, Stamps

MAX_PROBES = 32
MIN_PROBES = 8
MAX_PROBES_BYTES = 1 << 18
VIEW_GROWTH = 1.5
"""The views are learned again when the rig has seen so many times more tuples, or `MAX_VIEW_AGE_TUPLES` more."""
MAX_VIEW_AGE_TUPLES = 1 << 16


class TrainingData:
    """`past` is fed and remapped by its owner, before this is."""

    embedding: Embedding

    def __init__(self, saved: ReferencesState, past: FeatureHistory) -> None:
        self.past = past
        self.space = ""
        self.views = dict(saved.views)
        self._moments = GrowingTable(saved.moments)

    @property
    def schema(self) -> Schema:
        return self.past.schema

    @property
    def moments(self) -> Moments:
        return self._moments.rows

    def holds(self, numbers: Array) -> Array:
        return np.isin(numbers, self.moments.get("number", []))

    def add(self, number: int) -> None:
        """Keeps the moment of a tuple that the level history holds."""
        if number not in self.moments.get("number", ()):
            self._moments.add(packed(self.past.moment_at(number), self.schema))

    def renew(self, numbers: Array, faulty: frozenset[str] = frozenset()) -> None:
        """Works out again those of these moments that are kept, without the towers that read a `faulty` sensor."""
        stale = numbers[self.holds(numbers)]
        if not len(stale):
            return
        self._moments.keep(~np.isin(self.moments["number"], stale))
        spoiled = [name for name in self.schema.tower_specs if not faulty.isdisjoint(self.schema.towers[name])]
        absent = {f"present.{name}": np.zeros(1, bool) for name in spoiled}
        for number in stale.tolist():
            self._moments.add(packed(self.past.moment_at(number) | absent, self.schema))

    def keep(self, numbers: Array) -> None:
        self._moments.keep(np.isin(self.moments["number"], numbers))

    def unusable(self, patterns: Sequence[str]) -> frozenset[str]:
        """The sensors that have left the rig, and those that a read-out's `inputs` leave out."""
        active = self.schema.active
        others = {name for name in active if patterns and not any(fnmatchcase(name, each) for each in patterns)}
        return self.schema.retired | others

    def inputs(self, t_ns: Stamps, numbers: Array, unusable: frozenset[str]) -> Inputs:
        """At moments that are kept."""
        stored = self.moments
        if len(numbers) == 1:
            places = np.flatnonzero(stored["number"] == numbers[0])
        else:
            order = stored["number"].argsort()
            places = order[stored["number"].searchsorted(numbers, sorter=order)]
        own = unpacked(moments.take(stored, places), self.schema)
        estimates = self.embedding(moments.as_tuples(own | {"t_ns": t_ns}, self.schema.tower_specs)).estimates
        channels = np.arange(own["lags"].shape[1])
        inputs = Inputs(t_ns, own["features"], own["lags"], channels)
        return inputs_without(Withheld.whole(self.schema, unusable), self.schema, inputs, estimates)

    def unlabelled(self, labelled: Inputs, unusable: frozenset[str]) -> Unlabelled:
        layout = self.schema.features
        unlabelled = self.past.unlabelled.rows
        columns = FeatureColumns.of(layout)
        features = unlabelled.get("features", np.zeros((0, len(columns.span))))
        features = np.where(columns_of(layout, Withheld.whole(self.schema, unusable).channels), np.nan, features)

        key = " ".join(sorted(unusable))
        learned = self.views.get(key)
        if not learned or self.past.tuples >= min(VIEW_GROWTH * learned.tuples, learned.tuples + MAX_VIEW_AGE_TUPLES):
            views = learn_views(unlabelled | {"features": features}, columns) if len(features) else []
            learned = self.views[key] = LearnedViews(views, self.past.tuples)
        towers = tower_view(labelled.rows, len(columns.span), self.schema.dims)

        # The probes are labelled rows that are spread over time, and lack the fewest features.
        count = max(MIN_PROBES, min(MAX_PROBES, MAX_PROBES_BYTES // labelled.rows[0].nbytes))
        probes = labelled.rows[evenly(len(labelled.rows), 4 * count)]
        fullest = np.isnan(probes).sum(1).argsort(kind="stable")[:count]
        probes = probes[np.sort(fullest)]
        views = [*learned.views, *filter(None, [towers])]
        return Unlabelled(features[:, : sum(layout.channels)], self.past.kinds, views, probes)

    def remap(self, change: RigChange) -> None:
        self._moments = GrowingTable(moments.remapped(self.moments, change, change.new.tower_specs))
        if change.has_other_features or change.has_other_inputs:
            self.views.clear()


def packed(moment: Moments, schema: Schema) -> Moments:
    """Half the size. Levels become differences from the present one, so a huge mean costs them no precision."""
    level = np.nan_to_num(moment["lags"][..., 0])
    features = moment["features"] - _origins(level, schema)
    lags = moment["lags"] - level[..., None]
    return moment | {"features": moments.in_float32(features), "lags": moments.in_float32(lags), "level": level}


def unpacked(stored: Moments, schema: Schema) -> Moments:
    level = stored["level"]
    return stored | {
        "features": stored["features"] + _origins(level, schema),
        "lags": stored["lags"] + level[..., None],
    }


def _origins(level: Array, schema: Schema) -> Array:
    columns = FeatureColumns.of(schema.features)
    return np.where(columns.high == 0, level[:, columns.place], 0)
