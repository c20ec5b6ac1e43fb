"""Reads a label: the ensemble of views on indicators of the classes, corrected by a Gaussian process on its residuals.

In goes the rig at some moments. Out come a class and a doubt from 0 to 1. The ensemble is fitted now and then. The
correction takes each label at once, and lets a class that has been shown only once hold its own ground.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts.absence import Absence
from coincide.fusion.analysis.readouts.ensemble import Blend, consult, fit_ensemble
from coincide.fusion.analysis.readouts.examples import Examples, Inputs, block_count, evenly
from coincide.fusion.analysis.readouts.gaussian_process import GaussianProcess, recent_and_spread
from coincide.fusion.analysis.readouts.views import project
from coincide.fusion.stored.soft_sensors import ClassifierState, Kernel, Observations
from coincide.fusion.stored.views import Ensemble, View
from coincide.fusion.values import Array

MAX_HELD_OUT = 512
_MIN_BOUTS_PER_CLASS = 4
_CORRECTED_VIEWS = 3
_RARE_EXAMPLES = 4
"""Of each class, so many are always among those that the correction holds."""
CORRECTION = Kernel(
    line=0, bend=1, reach=1, slow=0, slow_s=1, smooth=0, smooth_s=1, quick=0, quick_s=1, daily=0, noise=0.2
)


class Classification(NamedTuple):
    """Each of shape (n, 1), and NaN where nothing is known of a row."""

    guess: Array
    doubt: Array


class Classifier:
    """It never changes: `added` returns another."""

    def __init__(
        self, state: ClassifierState, process: GaussianProcess | None = None, absence: Absence | None = None
    ) -> None:
        self.state = state
        self._process = GaussianProcess(CORRECTION, state.observations) if process is None else process
        self.absence = absence or Absence(state.ensemble, state.probes)

    @classmethod
    def fit(cls, examples: Examples, views: Sequence[View], probes: Array, max_size: int) -> Self | None:
        """None without two classes, or without a view."""
        classes, members, counts = np.unique(examples.values[:, 0], return_inverse=True, return_counts=True)
        if len(classes) < 2 or not views:
            return None
        # Each class is cut into blocks of its own, since it may have been shown only once.
        ranks = np.empty(len(members), int)
        ranks[members.argsort(kind="stable")] = np.concatenate([np.arange(count) for count in counts])
        blocks = block_count(len(members))
        folds = (ranks * blocks // counts[members] + members) % blocks
        # A bout is a run of labels of one class. With few bouts, a long view could tell them apart by what happened
        # to come before each, and those folds would not show it. So such views are left out.
        bouts = 1 + np.count_nonzero(np.diff(members))
        if bouts < _MIN_BOUTS_PER_CLASS * len(classes):
            longest = max(views[0].span, np.ptp(examples.numbers) / bouts / 2)
            views = [view for view in views if view.span <= longest]
        indicators = np.eye(len(classes), dtype=np.float32)[members]
        ensemble, held_out = fit_ensemble(views, examples.inputs.rows, indicators, folds, classes=True)

        kept = np.union1d(recent_and_spread(len(members), max_size // 2), np.flatnonzero(ranks < _RARE_EXAMPLES))
        seen = _residuals(ensemble, examples.inputs.part(kept), indicators[kept])
        guess, doubt = _classify(held_out, classes)
        scored = np.flatnonzero(np.isfinite(doubt[:, 0]))
        scored = scored[evenly(len(scored), MAX_HELD_OUT)]
        state = ClassifierState(
            ensemble=ensemble,
            probes=probes,
            classes=classes,
            observations=seen,
            held_out_doubts=doubt[scored, 0],
            held_out_errors=(guess != examples.values)[scored, 0].astype(float),
        )
        return cls(state)

    def predict(self, inputs: Inputs) -> Classification:
        ensemble = self.state.ensemble
        blend = consult(ensemble, inputs.rows)
        correction = self._process.predict(inputs.t_ns, _points(ensemble, inputs.rows)).mean
        return _classify(blend._replace(guess=blend.guess + correction), self.state.classes)

    def added(self, inputs: Inputs, value: Array, max_size: int) -> "Classifier":
        """With one more label, of a class that it knows."""
        new = _residuals(self.state.ensemble, inputs, value == self.state.classes)
        process = self._process.added(new.t_ns, new.points, new.targets, 0, max_size)
        return Classifier(replace(self.state, observations=process.observations), process, self.absence)


def _classify(blend: Blend, classes: Array) -> Classification:
    """The doubt falls with the lead of the best class over the second, and rises far from all that was labelled."""
    margin = np.diff(np.sort(blend.guess, axis=1)[:, -2:]).clip(0, 1)
    guess = np.where(np.isnan(margin), np.nan, classes[blend.guess.argmax(1), None])
    return Classification(guess, 1 - margin / (1 + blend.excess[:, None]))


def _residuals(ensemble: Ensemble, inputs: Inputs, indicators: Array) -> Observations:
    residuals = np.nan_to_num(indicators - consult(ensemble, inputs.rows).guess).astype(float)
    return Observations(inputs.t_ns, _points(ensemble, inputs.rows), residuals, np.zeros(len(residuals)))


def _points(ensemble: Ensemble, rows: Array) -> Array:
    """The points of the best views, side by side."""
    members = ensemble.members[:_CORRECTED_VIEWS]
    points = np.hstack([project(member.view, rows) for member in members])
    return np.nan_to_num(points).astype(float) / np.sqrt(len(members))
