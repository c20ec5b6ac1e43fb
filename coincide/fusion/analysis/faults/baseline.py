"""How the channels depend on each other while they are sound, and how far each usually strays from that."""

from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.ndimage import median_filter

from coincide.fusion.analysis.faults.regression import Prediction, Regression
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

RIDGE, RIDGE_PER_CHANNEL = 3e-4, 0.03
"""The second is shared out over the points learned, and matters while there are few of them."""
SWING_POINTS = 64
"""A channel's scale is its usual change over so many points. Unlike its spread, that ignores a shutdown."""
WILD_SWINGS = 20
"""A lone reading this far from its neighbours in time is not learned."""
VOUCHED_SHARE = 0.5
"""Of its own spread: the others vouch for a channel if they predict it more closely than this."""
USUAL_RANGE = 2.5
"""In spreads. A straight line is trusted less and less for expected values further out."""
NEWCOMER_POINTS = 512
RECENCY = 0.6
"""How far the expected values lean towards the latest points."""
YOUTH = 3
"""A young average reaches back over this part of its life only, since the first fits are the worst."""


class Fit(Struct, frozen=True):
    """The regression, and how it did on points that it had not seen."""

    regression: Regression
    spread: Array
    """Of each channel's readings."""
    inflation: Array
    """How many times larger than the regression's spread each channel's residuals are."""

    def strays(self, prediction: Prediction) -> Array:
        """How far each reading lies from its expected value, in usual residuals."""
        beyond = np.abs(prediction.expected - self.regression.mean) / (USUAL_RANGE * self.spread)
        return np.abs(prediction.scores) / (self.inflation * np.maximum(beyond, 1) ** 2)

    def vouches(self, prediction: Prediction) -> Array:
        """For each reading, whether the others predict it closely enough to judge it."""
        return prediction.spread * self.inflation < VOUCHED_SHARE * self.spread


class Baseline(Struct):
    moments: RunningCovariance
    ages: Array
    """The points learned of each channel."""
    swings: Array
    misfits: Array
    """The mean squared score of each channel, before each point was learned."""
    latest: Array
    centre: Array
    """The mean, drawn towards that of the latest points."""
    fit: Fit | None = None
    since_newcomer: RunningCovariance | None = None
    """The points since a channel was added or accepted. The older ones say nothing true of it."""

    @classmethod
    def empty(cls, channels: int) -> Self:
        ages, swings, misfits, centre = np.zeros((4, channels))
        return cls(RunningCovariance.empty(channels), ages, swings, misfits, np.empty((0, channels)), centre)

    @property
    def unlearned(self) -> Array:
        """The channels that have never been read."""
        return (self.ages == 0) & (self.moments.mean == 0)

    def learn(self, readings: Array, memory_points: int) -> None:
        """A channel without a reading keeps its relation to the others."""
        heard = (~np.isnan(readings)).sum(0) > 0
        centres = np.nanmedian(np.where(heard, readings, 0), axis=0)
        known = self.ages > 0
        self.moments = replace(self.moments, mean=np.where(heard & ~known, centres, self.moments.mean))
        if known.any() and (heard & ~known).any():
            self.since_newcomer = RunningCovariance.empty(len(known))
        self._follow_swings(readings, memory_points)
        filled = np.where(np.isnan(readings), self.moments.mean, readings)
        if self.fit:
            prediction = self.fit.regression.predict(readings, ~known)
            filled = np.where(np.isnan(readings) & known, prediction.expected, filled)
            squares = np.where(np.isnan(readings) | ~known, np.nan, prediction.scores**2)
            self.misfits = self._averaged(self.misfits, squares, memory_points, 25 * np.maximum(self.misfits, 1))
        wild = np.abs(filled - median_filter(filled, (5, 1), mode="mirror")) > WILD_SWINGS * self._scale()
        tame = filled[~(wild & (self.swings > 0)).any(1)]
        self.moments = self.moments.updated(tame, memory_points)
        self.ages = self.ages + (~np.isnan(readings)).sum(0)
        if self.fit and (kept := known & ~heard).any():
            self.moments = self.fit.regression.imposed_on(self.moments, kept)
        self._learn_newcomers(tame, heard)
        whole = replace(self.fit.regression, mean=self.centre).completed(readings, ~known) if self.fit else filled
        self._refit()
        self.centre = self.centre + RECENCY * (whole.mean(0) - self.centre)

    def return_to(self, earlier: Fit, channels: Array) -> None:
        """Takes back what has been learned of these channels since."""
        self.moments = earlier.regression.imposed_on(self.moments, channels)
        self.misfits = np.where(channels, earlier.inflation**2, self.misfits)
        self._refit()

    def relearn(self, channels: Array, offsets: Array) -> None:
        """Learns these channels anew. Meanwhile they are taken to have moved by `offsets`, and no more."""
        self.moments = replace(self.moments, mean=self.moments.mean + np.where(channels, offsets, 0))
        self.ages, self.misfits = self.ages * ~channels, self.misfits * ~channels
        self._refit()

    def rearrange(self, places: Array) -> None:
        self.moments, self.latest = self.moments.rearranged(places), rearranged(self.latest, places, np.nan)
        self.ages, self.swings, self.misfits = (rearranged(v, places) for v in (self.ages, self.swings, self.misfits))
        self.since_newcomer = self.since_newcomer and self.since_newcomer.rearranged(places)
        self.centre = self.moments.mean
        if not len(places):
            self.fit = None
        elif self.fit:
            self._refit()

    def _learn_newcomers(self, rows: Array, heard: Array) -> None:
        if not (self.since_newcomer and len(rows)):
            return
        moments = self.since_newcomer.updated(rows)
        if (new := heard & (self.ages <= 1.1 * moments.weight + 8)).any():
            self.moments = self._regression(moments).imposed_on(self.moments, new)
        self.since_newcomer = moments if moments.weight < NEWCOMER_POINTS else None

    def _follow_swings(self, readings: Array, memory_points: int) -> None:
        joined = np.concatenate([self.latest, readings])
        apart = min(SWING_POINTS, len(joined) // 2)
        changes = np.abs(joined[apart:] - joined[: len(joined) - apart])[-len(readings) :]
        first = np.nanmedian(np.where(np.isnan(changes).all(0), 0, changes), axis=0) if not self.swings.all() else 0
        swings = np.where(self.swings > 0, self.swings, first)
        self.swings = self._averaged(swings, changes, memory_points, np.where(swings > 0, 4 * swings, np.inf))
        self.latest = joined[-SWING_POINTS:]

    def _averaged(self, mean: Array, values: Array, memory_points: int, most: Array) -> Array:
        count = (~np.isnan(values)).sum(0)
        total = np.nansum(np.minimum(values, most), axis=0)
        reach = np.maximum(np.minimum(self.ages / YOUTH, memory_points), count + 1e-9)
        return mean + (total - count * mean) / reach

    def _spread(self) -> Array:
        return np.sqrt(self.moments.covariance.diagonal().clip(0))

    def _scale(self) -> Array:
        return np.maximum(self.swings, 0.05 * self._spread()) + 1e-12 * np.abs(self.moments.mean) + 1e-30

    def _regression(self, moments: RunningCovariance) -> Regression:
        ridge = RIDGE + RIDGE_PER_CHANNEL * len(self.ages) / max(moments.weight, 1)
        return Regression.fit(moments, self._scale(), ridge)

    def _refit(self) -> None:
        regression, self.centre = self._regression(self.moments), self.moments.mean.copy()
        # A large ridge overstates the spreads, and only so may they be found smaller.
        inflation = np.sqrt(np.maximum(self.misfits, min(4 * RIDGE / regression.ridge, 1)))
        self.fit = Fit(regression, np.maximum(self._spread(), 1e-3 * regression.scale), inflation)
