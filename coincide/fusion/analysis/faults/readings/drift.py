"""A test for slow drift: the latest points are held against regressions that were fitted long ago.

The baseline follows seasons and wear, so it would learn a slow drift too. A few earlier regressions are therefore kept
as anchors. An anchor may speak only of a channel that it has predicted well since it was fitted, and only while the
other channels are in a state that it knows. `trend.py` does not need that, but sees no further back than the history.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.columns import medians, robust_deviations
from coincide.fusion.analysis.faults.readings.findings import Suspicion, Symptom, onset_of
from coincide.fusion.analysis.faults.readings.history import MEMORY_POINTS
from coincide.fusion.analysis.faults.readings.regression import Regression, Relation
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

FIRST_ANCHOR_POINTS = 128
MAX_ANCHOR_SPACING = 2048
"""An anchor is taken each time that the points learned have doubled, and then at this spacing."""
MAX_ANCHORS = 4
WINDOW_POINTS = 96
MAX_ABSENT_SHARE = 0.25
LIMIT = 8.0
"""In the anchor's usual errors."""
AGREEING_ERRORS = 1.5
"""A season moves every relation a little, and a drift only one. So the others must have kept this close."""
SECOND_LIMIT = 3
"""In standard deviations, for the suspect's departure from its witnesses without the chief of them."""
MIN_DRIFT_SPREADS = 0.5
"""Sound tags of real plants creep by less against each other, with seasons and fouling."""
MAX_DISTANCE = 2
"""The witnesses' mean squared score, beyond which the anchor does not know their state."""
MAX_SCATTER_ERRORS = 2
"""A drift moves the residuals without scattering them. A relation that has changed shape does both."""


class Anchor(NamedTuple):
    regression: Regression
    errors: Array
    """NaN for a channel that it cannot judge."""
    known: Array
    """The channels that it has learned."""
    points: int
    """How many had been learned when it was taken."""

    def age(self, learned: int) -> int:
        """In points, since the middle of the history that it was fitted to. `learned` is their count by now."""
        return learned - self.points + min(self.points, MEMORY_POINTS) // 2

    def without(self, channel: int) -> "Anchor":
        is_other = np.arange(len(self.errors)) != channel
        return self._replace(errors=np.where(is_other, self.errors, np.nan), known=self.known & is_other)

    def remapped(self, places: Array) -> "Anchor":
        errors = rearranged(self.errors, places, np.nan)
        return Anchor(self.regression.remapped(places), errors, rearranged(self.known, places), self.points)


class Drift(NamedTuple):
    channel: int
    relation: Relation
    error: float
    size: float
    is_proven: bool
    """Whether a relation that had held for long has shown it. If not, it may be a filter that clogs, or the like."""

    def suspicion(self, history: Array) -> Suspicion:
        """With its onset among those points."""
        residuals = history[:, self.channel] - self.relation.predict(history).expected
        onset = onset_of(np.sign(self.size) * residuals, self.error)
        return Suspicion(self.channel, Symptom.DRIFT, onset, self.size)


def with_anchor(anchors: list[Anchor], baseline: Baseline, points: int) -> list[Anchor]:
    """The anchors, with this baseline among them if one is due."""
    latest = anchors[-1].points if anchors else 0
    if points < max(FIRST_ANCHOR_POINTS, latest + min(latest, MAX_ANCHOR_SPACING)):
        return anchors
    errors = np.where(baseline.predicted & baseline.armed, baseline.errors, np.nan)
    return [*anchors, Anchor(baseline.regression, errors, baseline.armed, points)][-MAX_ANCHORS:]


def find_drift(anchors: list[Anchor], history: Array, baseline: Baseline, strictness: float) -> Drift | None:
    """`history` holds the sound points as levels, and the channels that are accused already are absent at its end."""
    window = history[-WINDOW_POINTS:]
    for anchor in anchors:
        absent = (np.isnan(window).mean(0) > MAX_ABSENT_SHARE) | ~anchor.known
        prediction = anchor.regression.predict(window, absent)
        channel = int(np.where(absent, 0, np.abs(medians(prediction.scores))).argmax())
        residuals = (window - prediction.expected)[:, [channel]]
        size = medians(residuals).item()
        error = (
            anchor.errors[channel] * np.median(prediction.deviation[:, channel]) / anchor.regression.deviation[channel]
        )
        least = max(MIN_DRIFT_SPREADS * baseline.habits.spread[channel], baseline.tolerance[channel])
        if not (baseline.accusable[channel] and abs(size) > strictness * LIMIT * error and abs(size) > least):
            continue
        relation = anchor.regression.relation(channel, absent)
        is_familiar = np.median(relation.predict(window).distances) < MAX_DISTANCE
        is_even = robust_deviations(residuals - size).item() < MAX_SCATTER_ERRORS * error
        if is_familiar and is_even and _has_two_witnesses(anchor, window, absent, channel, baseline):
            return Drift(channel, relation, float(error), size, is_proven=True)
    return None


def _has_two_witnesses(anchor: Anchor, window: Array, absent: Array, channel: int, baseline: Baseline) -> bool:
    """Whether the others agree without the channel, and still tell against it without the chief of them."""
    without = absent | (np.arange(len(absent)) == channel)
    rest = np.abs(medians(anchor.regression.predict(window, without).scores)) * anchor.regression.deviation
    if (~without & baseline.linked[channel] & (rest > AGREEING_ERRORS * anchor.errors)).any():
        return False
    chief = np.where(without, 0, np.abs(medians(anchor.regression.predict(window, absent).scores))).argmax()
    second = anchor.regression.predict(window, absent | (np.arange(len(absent)) == chief))
    is_still_off = abs(np.median(second.scores[:, channel])) > SECOND_LIMIT
    return bool(is_still_off and baseline.linked[channel].sum() >= 2)
