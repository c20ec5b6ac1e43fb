"""Finds the few channels without which the rest agree.

One bad channel spoils the expected value of every channel that depends on it. Its own score is the largest, though, so
channels are left out one by one, the worst first, until none strays.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.baseline import USUAL_RANGE, Fit
from coincide.fusion.analysis.faults.regression import Prediction
from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.values import Array

LIMIT = 6.0
"""In usual residuals. The sound tags of a real plant reach 5 for hours, a few times a year."""
MAX_PICKS = 16
"""Of channels that go wrong at one moment. More are a change in the process."""
MAX_PICKS_IN_SENSOR = 3
"""With more, the whole sensor is left out."""
MARGIN, UNWITNESSED_MARGIN = 4, 16
"""In squared scores. With less of a lead, the worst channel cannot be told from the next. If they have only each other,
the lead says no more than which reading is the more usual, and the second margin holds."""


class Suspects(NamedTuple):
    guilty: Array
    """The channels that stray, less those that nobody vouches for."""
    prediction: Prediction
    """Without all that stray."""
    rival: int | None
    """A channel of another sensor that would explain the readings about as well as a lone suspect does."""


def persistent(strikes: Array) -> Array:
    """The channels that are struck at most points."""
    return 2 * strikes.sum(0) > len(strikes)


class ResidualTest(NamedTuple):
    fit: Fit
    layout: ChannelLayout
    linked: Array
    """Which channels move together, of those that are old enough to accuse."""
    limit: float

    def strays(self, readings: Array, left_out: Array) -> Array:
        return self.fit.strays(self.fit.regression.predict(readings, left_out))

    def vouched(self, prediction: Prediction) -> Array:
        return self.linked.any(1) & persistent(self.fit.vouches(prediction))

    def isolate(self, readings: Array, left_out: Array) -> Suspects | None:
        """None if no few channels explain the readings."""
        if (picked := self._pick(readings, left_out)) is None:
            return None
        owners, regression = self.layout.owners, self.fit.regression
        guilty = np.zeros_like(picked)
        for owner in np.unique(owners[picked]):
            own = picked & (owners == owner)
            prediction = regression.predict(readings, left_out | (picked & ~own))
            if (persistent(self.fit.strays(prediction) > self.limit) & self.vouched(prediction) & own).any():
                guilty |= own
        # A culprit is believed only if its sound partners outnumber those that are guilty or far from usual too.
        upset = guilty | persistent(np.abs(readings - regression.mean) > 2 * USUAL_RANGE * self.fit.spread)
        partners = self.linked[guilty] & (owners != owners[guilty, None]) & ~left_out
        if ((partners & upset).sum(1) > np.maximum((partners & ~upset & ~picked).sum(1) - 1, 0)).any():
            return None
        rival = self._rival(readings, guilty, left_out) if picked.sum() == guilty.sum() == 1 else None
        return Suspects(guilty, regression.predict(readings, left_out | picked), rival)

    def _pick(self, readings: Array, left_out: Array) -> Array | None:
        picked, owners = np.zeros_like(left_out), self.layout.owners
        for _ in range(MAX_PICKS):
            prediction, rest = self.fit.regression.predict(readings, left_out | picked), ~left_out & ~picked
            if not (persistent(self.fit.strays(prediction) > self.limit) & rest).any():
                return picked if (rest & ~np.isnan(readings).all(0)).any() else None
            picked[worst := (_energy(prediction) * rest).argmax()] = True
            if picked[sensor := owners == owners[worst]].sum() > MAX_PICKS_IN_SENSOR:
                picked |= sensor & ~left_out
        return None

    def _rival(self, readings: Array, suspect: Array, left_out: Array) -> int | None:
        regression, owners = self.fit.regression, self.layout.owners
        energy = _energy(regression.predict(readings, left_out))
        others = energy * ~left_out * (owners != owners[suspect])
        rival = int(others.argmax())
        is_witnessed = self.vouched(regression.predict(readings, left_out | (np.arange(len(owners)) == rival)))[suspect]
        margin = (MARGIN if is_witnessed else UNWITNESSED_MARGIN) * self.fit.inflation[suspect].item() ** 2
        return rival if others.any() and energy[suspect].item() - others[rival] < margin else None


def _energy(prediction: Prediction) -> Array:
    """How far the Mahalanobis distance would fall without each channel."""
    energy: Array = np.median(prediction.scores**2, axis=0)
    return energy
