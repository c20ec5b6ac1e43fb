"""Reads marks in a slow view where that tells their states apart better than `z`, which sees one moment at a time."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.constraints import Constraints
from coincide.fusion.analysis.readouts.detector import Detector
from coincide.fusion.analysis.readouts.feature_history import FeatureHistory
from coincide.fusion.analysis.readouts.feature_rows import FeatureColumns
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.views import learn_views, project
from coincide.fusion.rig.change import RigChange
from coincide.fusion.stats.columns import GrowingTable
from coincide.fusion.stored.marks import Moment, SlowMarksState
from coincide.fusion.stored.views import View
from coincide.fusion.values import Array

_GOOD_ENOUGH = 0.99
_MAX_VIEWS = 2


class Marked(NamedTuple):
    """What a `Detector` learns from."""

    moments: list[Moment]
    z: Array
    constraints: Constraints
    members: Array


class _Separation(NamedTuple):
    in_order: float
    """How often an alike pair is closer than an unlike one: the area under the ROC curve."""
    distance_ratio: float
    """Of the unlike pairs to the alike ones. It breaks ties."""


class SlowMarks:
    def __init__(self, state: SlowMarksState, past: FeatureHistory, seed: int) -> None:
        self._past = past
        self._seed = seed
        self._table = GrowingTable(state.moments)
        self._chosen_at = state.chosen_at
        self.views = state.views
        self.detector: Detector | None = None

    def change(self, marked: set[Moment]) -> None:
        """These are now the marked moments. New ones get their features from the history."""
        known = self._places()
        past = self._past
        self._table.keep(np.array([place for moment, place in known.items() if moment in marked], int))
        for segment, t_ns in map(astuple, sorted(marked - known.keys())):
            number = past.levels.find(np.array([t_ns]), past.period_ns).item()
            if number >= 0 and past.levels.segment_at(number) == segment:
                place = {"t_ns": np.array([t_ns]), "segment": np.array([segment]), "number": np.array([number])}
                self._table.add(place | {"features": past.features_at(number)})
        self._forget_views()

    def fit(self, marked: Marked, *, is_learning: bool) -> None:
        """The choice of views is made again each time that the rig has doubled its experience."""
        must_choose = not self._chosen_at or (is_learning and self._past.tuples >= 2 * self._chosen_at)
        if not len(self._table) or not (must_choose or (self.views and not self.detector)):
            return
        places = self._places()
        rows = np.array([places.get(moment, -1) for moment in marked.moments])
        stored = moments.take(self._table.rows, rows)
        stored["features"][rows < 0] = np.nan
        if must_choose:
            columns = FeatureColumns.of(self._past.schema.features)
            self.views = _choose(marked, stored, self._past.unlabelled.rows, columns)
        self.detector = None
        if self.views:
            rng = np.random.default_rng(self._seed)
            self.detector = Detector(points_in(self.views, stored["features"]), marked.constraints, marked.members, rng)
        self._chosen_at = max(1, self._past.tuples)

    def remap(self, change: RigChange) -> None:
        if change.has_other_features:
            self._table = GrowingTable(moments.remapped(self._table.rows, change, {}))
            self._forget_views()

    def state(self) -> SlowMarksState:
        return SlowMarksState(self._table.rows, self.views, self._chosen_at)

    def _places(self) -> dict[Moment, int]:
        columns = [self._table.rows.get(name, np.zeros(0)).tolist() for name in ("segment", "t_ns")]
        return {Moment(*moment): place for place, moment in enumerate(zip(*columns, strict=True))}

    def _forget_views(self) -> None:
        self.views = []
        self.detector = None
        self._chosen_at = 0


def _choose(marked: Marked, stored: Moments, unlabelled: Moments, columns: FeatureColumns) -> list[View]:
    """None, unless some pairs are alike and some unlike: otherwise nothing tells one scale from another."""
    pairs, alike = marked.constraints
    rows_apart = np.abs(np.subtract(*stored["number"][pairs.T]))
    if alike.all() or not alike.any() or not unlabelled:
        return []
    to_beat = _separation(marked.z, marked.constraints, np.ones(len(pairs), bool)).in_order
    if to_beat >= _GOOD_ENOUGH:
        return []
    better = []
    for view in learn_views(unlabelled, columns):
        # Alike moments whose spans overlap prove nothing.
        separation = _separation(project(view, stored["features"]), marked.constraints, rows_apart >= view.span)
        if separation.in_order > to_beat:
            better.append((separation, view))
    better.sort(key=itemgetter(0), reverse=True)
    return [view for _, view in better[:_MAX_VIEWS]]


def _separation(points: Array, constraints: Constraints, counted: Array) -> _Separation:
    """Pairs that cannot be judged count as chance."""
    apart = np.linalg.norm(np.subtract(*points[constraints.pairs.T]), axis=1)
    alike = np.where(counted, apart, np.nan)[constraints.alike]
    unlike = apart[~constraints.alike]
    if np.isnan(alike).all() or np.isnan(unlike).all():
        return _Separation(0.5, 0.0)
    in_order = 0.5 + np.nan_to_num(np.sign(unlike - alike[:, None])).mean() / 2
    return _Separation(float(in_order), float(np.nanmean(unlike) / (np.nanmean(alike) + 1e-9)))


def points_in(views: list[View], features: Array) -> Array:
    return np.hstack([project(view, features) for view in views])
