"""All that is fitted to the history of sound points. It is fitted afresh each time, and never changed.

So every learned quantity is a function of true readings, and stays within their bounds.
"""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.analysis.faults.readings.autoregression import Autoregression
from coincide.fusion.analysis.faults.readings.channels import Coding, Declared
from coincide.fusion.analysis.faults.readings.columns import medians, quantiles, robust_deviations
from coincide.fusion.analysis.faults.readings.gaps import filled
from coincide.fusion.analysis.faults.readings.habits import ARMING_POINTS, Habits
from coincide.fusion.analysis.faults.readings.history import ReadingHistory
from coincide.fusion.analysis.faults.readings.links import find_links, find_twins
from coincide.fusion.analysis.faults.readings.regression import Regression, Relation
from coincide.fusion.analysis.kinds import Kind
from coincide.fusion.values import Array

MIN_FITTED_POINTS = 16
MIN_RESIDUALS = 40
"""From which its usual error is known."""
RIDGE = 3e-4
RIDGE_PER_CHANNEL = 0.03
"""This is shared out over the points, and matters while there are few of them."""
WILD_RANGES = 3
"""The rarest readings are not learned if they lie so many times the range of the rest outside it."""
TOLERANCE_SPREADS = 0.2
UNPREDICTED_TOLERANCE_SPREADS = 0.4
"""The default tolerances. A smaller error is not worth a work order, least of all where nothing can confirm it."""
SWING_POINTS = 64
MAX_SPREAD_SWINGS = 3
"""A spread of more times the usual change over `SWING_POINTS` comes of a shift, which must not widen the tolerance."""
VOUCHED_SPREADS = 0.5
"""The others predict a channel if its usual error is smaller than this."""
UNPREDICTED_LIMITS = 1.5
"""A channel that nothing predicts must stray so many times further."""
RUNNING_SPREADS = 3
"""A channel whose mean is nearer to zero may be a flow that is off, and starts at any time."""
MIN_MOVING_SHARE = 0.3
"""A channel that moves at fewer points has no noise by which to judge a step."""
RECENT_POINTS = 48
RECENCY = 0.6
"""Plants foul and are washed, so expected values lean this far towards the residuals of the recent points."""
PEAK_POINTS = 32
"""Steps within one stretch of so many points are one event."""


class Baseline(NamedTuple):
    habits: Habits
    fitted_range: Array
    """Of shape (2, channels): each channel's low and high in this history, without the records from before it."""
    regression: Regression
    centre: Array
    """The regression's mean, drawn towards the recent points."""
    errors: Array
    """How far each channel lies from its expected value, as a standard deviation that allows for heavy tails."""
    calibrated: Array
    """The channels whose errors have been measured on enough points that the fit had not seen."""
    linked: Array
    """Which two channels move together."""
    twins: dict[int, int]
    """For a channel that is only another one in other units, that other one."""
    autoregression: Autoregression
    usual_steps: Array
    """The step test's ratio that each channel has reached in two separate stretches of its history."""
    known: Array
    """The channels that have been learned well enough to have expected values, and to give others theirs."""
    armed: Array
    """Those that may be witnesses in a test."""
    accusable: Array
    needs_witness: Array
    """The channels that may change by themselves at any moment, such as a wind's direction or a waveform."""
    tolerances: Array
    """Of shape (2, channels): for a channel that is predicted, and for one that is not."""

    @classmethod
    def fit(
        cls, points: ReadingHistory, held: dict[int, Relation], coding: Coding, said: Declared, earlier: Habits | None
    ) -> Self:
        """`held` has the relations that are kept for channels which are accused or silent."""
        residuals = points.residuals
        history = without_wild_values(coding.levels(points.sound))
        is_held = np.isin(np.arange(history.shape[1]), list(held))
        current = Habits.of(history)
        habits = current.after(earlier) if earlier else current
        table = filled(history, held)
        scale = habits.scale_for(table)
        regression = Regression.fit(table, scale, ridge_for(table))
        armed = habits.counts >= ARMING_POINTS
        linked = find_links(np.where(is_held, table, history), history - residuals, regression.precision)
        return cls(
            habits,
            np.array([current.low, current.high]),
            regression,
            centre=regression.mean + RECENCY * (table[-RECENT_POINTS:].mean(0) - regression.mean),
            errors=np.fmax(_tail_deviation(residuals), regression.deviation),
            calibrated=armed & ((~np.isnan(residuals[len(residuals) // 3 :])).sum(0) >= MIN_RESIDUALS),
            linked=linked,
            twins=find_twins(table, armed & (habits.moving_share > MIN_MOVING_SHARE)),
            autoregression=Autoregression.fit(table, scale, np.flatnonzero(armed)),
            usual_steps=_second_peaks(points.step_scores),
            known=is_held | (habits.counts >= MIN_FITTED_POINTS),
            armed=armed,
            accusable=habits.is_mature & said.accusable & ~coding.of_kind(Kind.SWITCH, Kind.SET_POINT),
            needs_witness=said.needs_witness | coding.of_kind(Kind.ANGLE, Kind.TOTAL),
            tolerances=np.where(np.isnan(said.tolerance), _default_tolerances(table, habits.reach), said.tolerance),
        )

    def uncalibrated(self, channel: int) -> "Baseline":
        return self._replace(calibrated=self.calibrated & (np.arange(len(self.errors)) != channel))

    def relation_of(self, channel: int, left_out: Array, siblings: Array | None = None) -> tuple[Relation, float]:
        """The channel's present relation to its best witnesses, and its usual error by that."""
        relation = self.regression._replace(mean=self.centre).relation(channel, left_out, siblings)
        return relation, float(self.inflation[channel] * relation.regression.deviation[0])

    @property
    def tolerance(self) -> Array:
        return np.where(self.predicted, self.tolerances[0], self.tolerances[1])

    @property
    def inflation(self) -> Array:
        """How many times larger each channel's true error is than the regression says."""
        return self.errors / self.regression.deviation

    @property
    def predicted(self) -> Array:
        """The channels whose level the others predict."""
        return self.calibrated & self.linked.any(1) & (self.errors < VOUCHED_SPREADS * self.habits.spread)

    @property
    def level_limits(self) -> Array:
        """By how much the limit of the level test is multiplied for each channel. Infinite if it does not apply.

        A channel that nothing predicts is still at fault far from where it always is, unless that is at rest at zero.
        """
        habits = self.habits
        is_running = np.abs(self.regression.mean) > RUNNING_SPREADS * habits.spread
        limits = np.select(
            [self.predicted, self.calibrated & self.lively & is_running & ~self.needs_witness],
            [1, UNPREDICTED_LIMITS],
            np.inf,
        )
        return np.where(self.accusable, limits, np.inf)

    @property
    def lively(self) -> Array:
        return self.habits.moving_share > MIN_MOVING_SHARE


def ridge_for(table: Array) -> float:
    points, channels = table.shape
    return RIDGE + RIDGE_PER_CHANNEL * float(channels / points)


def _default_tolerances(table: Array, reach: Array) -> Array:
    swing = medians(np.abs(table[SWING_POINTS::4] - table[:-SWING_POINTS:4]))
    unshifted = np.fmin(np.maximum(MAX_SPREAD_SWINGS * swing, reach / 2), reach)
    return np.array([TOLERANCE_SPREADS * unshifted, UNPREDICTED_TOLERANCE_SPREADS * reach])


def without_wild_values(levels: Array) -> Array:
    share = max(0.01, 2 / len(levels))
    low, high = quantiles(levels, [share, 1 - share])
    margin = WILD_RANGES * (high - low)
    return np.where((levels < low - margin) | (levels > high + margin), np.nan, levels)


def _tail_deviation(residuals: Array) -> Array:
    """The larger of the standard deviations that the middle and the tail imply. The first fits are the worst."""
    later = np.abs(residuals[len(residuals) // 3 :])
    # Only what lasts is accused, so lone spikes need not count.
    lasting = np.minimum(later[1:], later[:-1])
    return np.fmax(robust_deviations(later), quantiles(lasting, [0.98])[0] / 2.3)


def _second_peaks(scores: Array) -> Array:
    """Once may have been a fault. Twice is a habit."""
    peaks = np.maximum.reduceat(scores, np.arange(0, len(scores), PEAK_POINTS))
    return np.sort(peaks, axis=0)[-2] if len(peaks) > 1 else np.zeros(scores.shape[1])
