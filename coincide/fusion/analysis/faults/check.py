"""Checks every sensor against the others, and keeps the baseline that this takes."""

from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.faults.baseline import VOUCHED_SHARE, Baseline, Fit
from coincide.fusion.analysis.faults.faults import FaultTracker
from coincide.fusion.analysis.faults.isolation import LIMIT, ResidualTest
from coincide.fusion.analysis.faults.links import Links
from coincide.fusion.analysis.faults.spans import Spans
from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

CREEP_SPREADS = 0.5
"""A channel that has crept this far from the reference, and twice the limit, is no longer followed."""
FAMILIAR = 2
"""The reference judges only while the other channels are this near to what it knew, so not in a new season."""


class CrossCheck(Struct):
    layout: ChannelLayout
    baseline: Baseline
    links: Links
    tracker: FaultTracker
    linked: Array
    sound: Array
    heard: Array
    """These two wait to be learned: the points that passed, and all of them."""
    reference: Fit | None = None
    """The baseline when it had first filled its memory. It shows a drift that is slow enough to be learned."""

    @classmethod
    def empty(cls) -> Self:
        nothing = np.empty((0, 0))
        return cls(
            ChannelLayout(), Baseline.empty(0), Links.empty(0), FaultTracker.empty(0), nothing > 0, nothing, nothing
        )

    def test(self, spans: Spans, sensitivity: float) -> ResidualTest | None:
        """None until some channel is old enough to be accused."""
        mature = self.baseline.ages >= spans.arming
        if not (self.baseline.fit and sensitivity and mature.any()):
            return None
        linked = self.linked if mature.all() else self.linked & mature & mature[:, None]
        return ResidualTest(self.baseline.fit, self.layout, linked, LIMIT / np.sqrt(sensitivity))

    def add(self, t_ns: Array, readings: Array, test: ResidualTest | None, spans: Spans, learning: bool) -> None:
        sound = self.tracker.add(t_ns, readings, test, spans.window)
        if learning:
            self.sound, self.heard = np.concatenate([self.sound, sound]), np.concatenate([self.heard, readings])
        else:
            self.tracker.is_lost = False

    def points_until_refit(self, spans: Spans) -> int:
        return spans.batch(self.baseline.moments.weight, self.layout.count) - len(self.heard)

    def learn(self, spans: Spans, sensitivity: float) -> None:
        baseline = self.baseline
        if 4 * len(self.sound) < len(self.heard):  # something strays at nearly every point, so that is how it now is
            self.sound = np.where(self.tracker.left_out(self.layout), np.nan, self.heard)
        expected = np.full(self.heard.shape, np.nan)
        if baseline.fit:
            expected = baseline.fit.regression.predict(self.heard, self.tracker.left_out(self.layout)).expected
        self.links.add(self.heard, expected)
        baseline.learn(self.sound, spans.memory)
        assert baseline.fit
        self.linked = self.links.linked(baseline.fit.regression.precision)
        if self.reference and (test := self.test(spans, sensitivity)):
            self._undo_creep(test, self.reference)
        elif baseline.moments.weight >= 0.63 * spans.memory:
            self.reference = baseline.fit
        self.sound, self.heard, self.tracker.is_lost = self.sound[:0], self.heard[:0], False

    def errors(self) -> Array:
        """How far each channel usually lies from its `expected` value."""
        fit = self.baseline.fit
        assert fit
        left_out, row = self.tracker.left_out(self.layout), fit.regression.mean[None]
        errors = fit.regression.predict(row, left_out).spread[0]
        for name, columns in self.layout.columns.items():
            if self.layout.widths[name] > 1:
                errors[columns] = fit.regression.predict(row, left_out | self.layout.mask([name])).spread[0, columns]
        return errors * fit.inflation

    def vouched(self, test: ResidualTest, share: float = VOUCHED_SHARE) -> Array:
        """The channels that the other sensors predict within that share of their spread."""
        return test.linked.any(1) & (self.errors() < share * test.fit.spread)

    def acquit(self, name: str) -> None:
        """The sensor has been recalibrated, so its relation to the others holds again."""
        own = self.layout.mask([name])
        self.tracker.window = np.where(own, np.nan, self.tracker.window)
        self.heard = np.where(own, np.nan, self.heard)
        self.tracker.drop(name)

    def accept(self, name: str) -> None:
        fit, tracker = self.baseline.fit, self.tracker
        if name not in self.layout.columns or not fit:
            return
        own, left_out = self.layout.mask([name]), tracker.left_out(self.layout)
        suspected = own & left_out if name in tracker.faults else own
        residuals = tracker.window - fit.regression.predict(tracker.window, left_out | suspected).expected
        self.baseline.relearn(own, np.ma.median(np.ma.masked_invalid(residuals), axis=0).filled(0) * suspected)
        tracker.drop(name)
        self.sound, self.heard, self.reference = self.sound[:0], self.heard[:0], None

    def rearrange(self, layout: ChannelLayout, places: Array, names: dict[str, str]) -> None:
        """`names` leads from the old name to the new, of the sensors that carry on."""
        self.baseline.rearrange(places)
        self.links.rearrange(places)
        self.tracker.rearrange(places, names)
        self.linked = rearranged(self.linked, places, axes=(0, 1))
        self.sound, self.heard = rearranged(self.sound, places, np.nan), rearranged(self.heard, places, np.nan)
        self.layout, self.reference = layout, None

    def _undo_creep(self, test: ResidualTest, reference: Fit) -> None:
        """Returns a channel that has crept to its old relation, by which it is then accused like any other."""
        left_out = self.tracker.left_out(self.layout)
        suspects = test._replace(fit=reference, limit=2 * test.limit).isolate(self.sound, left_out)
        if not (suspects and suspects.guilty.any()):
            return
        offsets = np.median(np.abs(np.nan_to_num(self.sound - suspects.prediction.expected)), axis=0)
        distance = np.median(reference.regression.distances(self.sound, left_out | suspects.guilty))
        if distance < FAMILIAR and (suspects.guilty & (offsets > CREEP_SPREADS * test.fit.spread)).any():
            self.baseline.return_to(reference, suspects.guilty)
