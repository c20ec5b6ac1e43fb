"""Reads marks in a slow view where that tells their states apart better than `z`, which sees one moment at a time."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.constraints import Constraints
from coincide.fusion.analysis.readouts.detector import Detector
from coincide.fusion.analysis.readouts.moments import Moments, Table
from coincide.fusion.analysis.readouts.past import Past
from coincide.fusion.analysis.readouts.protocol import Job
from coincide.fusion.analysis.readouts.schema import Schema, flattened
from coincide.fusion.analysis.readouts.views import View, learn_views
from coincide.fusion.events import Event
from coincide.fusion.scoring.features import Features
from coincide.fusion.values import Array, Tuples

_GOOD_ENOUGH = 0.99
_MOST_VIEWS = 2


class Marked(NamedTuple):
    """What a `Detector` learns from."""

    moments: list[tuple[int, int]]
    """The segment and the stamp of each."""
    z: Array
    constraints: Constraints
    members: Array


class SlowMarksState(Struct, frozen=True):
    schema: Schema | None = None
    moments: Moments = {}
    views: list[View] = []
    chosen_at: int = 0
    """How many tuples there had been. 0 if the marks have changed since."""


class SlowMarks:
    def __init__(self, state: SlowMarksState, past: Past, seed: int) -> None:
        self._past, self._seed = past, seed
        self._schema, self._table = state.schema, Table(state.moments)
        self.views, self._chosen_at = state.views, state.chosen_at
        self._detector: Detector | None = None
        self._changes = 0

    def change(self, marked: set[tuple[int, int]]) -> None:
        """These are now the marked moments. New ones get their features from the history."""
        self._convert()
        known, history = self._places(), self._past.history
        self._table.keep(np.array([place for moment, place in known.items() if moment in marked], int))
        for segment, t_ns in sorted(marked - known.keys()):
            rows = history.find(np.array([t_ns]), self._past.period_ns)
            if rows[0] >= 0 and history.rows["segment"][rows] == segment:
                found = {name: history.rows[name][rows] for name in ("segment", "number", "features")}
                self._table.add(found | {"t_ns": np.array([t_ns])})
        self._forget_views()

    def scores(self, tuples: Tuples, features: Features) -> Array | None:
        """As a detector's, and NaN while the slow scales are still filling."""
        if self._detector is None or self._schema is not self._past.schema or not self._past.suits(tuples, features):
            return None
        return self._detector(_points(self.views, flattened(features, np.arange(features.length))))

    def take_jobs(self, marked: Marked, *, is_learning: bool) -> list[Job]:
        """The choice is made again each time that the rig has doubled its experience."""
        self._convert()
        must_choose = not self._chosen_at or (is_learning and self._past.tuples >= 2 * self._chosen_at)
        if self._schema is None or not len(self._table) or not (must_choose or (self.views and not self._detector)):
            return []
        places = self._places()
        rows = np.array([places.get(moment, -1) for moment in marked.moments])
        stored = moments.take(self._table.rows, rows)
        stored["features"][rows < 0] = np.nan
        schema, background, saved, seed = self._schema, self._past.background.rows, self.views, self._seed

        def compute() -> tuple[list[View], Detector | None]:
            views = _choose(marked, stored, background, schema) if must_choose else saved
            if not views:
                return [], None
            rng = np.random.default_rng(seed)
            return views, Detector(_points(views, stored["features"]), marked.constraints, marked.members, rng)

        return [Job(compute, partial(self._serve, self._changes))]

    def state(self) -> SlowMarksState:
        return SlowMarksState(self._schema, self._table.rows, self.views, self._chosen_at)

    def _serve(self, changes: int, result: tuple[list[View], Detector | None]) -> list[Event]:
        if changes == self._changes:
            (self.views, self._detector), self._chosen_at = result, max(1, self._past.tuples)
        return []

    def _places(self) -> dict[tuple[int, int], int]:
        columns = [self._table.rows.get(name, np.zeros(0)).tolist() for name in ("segment", "t_ns")]
        return {moment: place for place, moment in enumerate(zip(*columns, strict=True))}

    def _convert(self) -> None:
        old, new = self._schema, self._past.schema
        if new is None or new is old:
            return
        self._schema = new
        if old and len(self._table) and not new.equals(old):
            self._table = Table(self._table.rows | {"features": new.converted(self._table.rows["features"], old)})
            self._forget_views()

    def _forget_views(self) -> None:
        self.views, self._detector, self._chosen_at = [], None, 0
        self._changes += 1


def _choose(marked: Marked, stored: Moments, background: Moments, schema: Schema) -> list[View]:
    """None, unless some pairs are alike and some unlike: otherwise nothing tells one scale from another."""
    pairs, alike = marked.constraints
    rows_apart = np.abs(np.subtract(*stored["number"][pairs.T]))
    if alike.all() or not alike.any() or not background:
        return []
    to_beat, _ = _separation(marked.z, marked.constraints, np.ones(len(pairs), bool))
    if to_beat >= _GOOD_ENOUGH:
        return []
    # Alike moments whose spans overlap prove nothing.
    tried = [
        (_separation(view(stored["features"]), marked.constraints, rows_apart >= view.span), view)
        for view in learn_views(background, schema.columns)
    ]
    better = sorted((trial for trial in tried if trial[0][0] > to_beat), key=lambda trial: trial[0], reverse=True)
    return [view for _, view in better[:_MOST_VIEWS]]


def _separation(points: Array, constraints: Constraints, counted: Array) -> tuple[float, float]:
    """How often an alike pair is closer than an unlike one, and the ratio of their distances, to break ties.

    Pairs that cannot be judged count as chance.
    """
    apart = np.linalg.norm(np.subtract(*points[constraints.pairs.T]), axis=1)
    alike, unlike = np.where(counted, apart, np.nan)[constraints.alike], apart[~constraints.alike]
    if np.isnan(alike).all() or np.isnan(unlike).all():
        return 0.5, 0.0
    in_order = 0.5 + np.nan_to_num(np.sign(unlike - alike[:, None])).mean() / 2
    return float(in_order), float(np.nanmean(unlike) / (np.nanmean(alike) + 1e-9))


def _points(views: list[View], features: Array) -> Array:
    return np.hstack([view(features) for view in views])
