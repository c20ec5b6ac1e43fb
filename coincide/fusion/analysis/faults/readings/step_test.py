"""Decides which of the steps that the autoregression sees are faults, and whose."""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.columns import medians
from coincide.fusion.analysis.faults.readings.findings import Suspicion, Symptom, onset_of
from coincide.fusion.analysis.faults.readings.steps import CALM_POINTS, WINDOWS, Steps, find_steps
from coincide.fusion.values import Array

STEP_LIMIT = 5.8
"""In standard errors. On the real plants of docs/results/plant.md, chance passes it once in some 3,000 rows."""
PROOF_LIMIT = 2 * STEP_LIMIT
"""No sound tag that others predict took a lasting step of so many standard errors, in 14 real recordings."""
HABIT_MARGIN = 1.7
MAX_HABIT_LIMITS = 4
"""A tag that often steps by itself, as one that operators move does, must step so many times further than it usually
does. That may raise its limit only so many times, or repeated faults would hide the next."""
PAIR_WINDOWS = 2
"""Two channels that step at once are looked for in so many of the shortest windows."""
PARTNER_SHARE = 0.6
"""Of the limit, which the weaker of the two must reach."""
CHECKED_ERRORS = 3
"""A step of fewer usual errors cannot be seen in the channel's level."""


class StepTest(NamedTuple):
    baseline: Baseline
    applies: Array
    """The channels that it may accuse."""
    limit: float

    @property
    def limits(self) -> Array:
        """Of each channel, in standard errors."""
        return self.limit * self._habits

    @property
    def _habits(self) -> Array:
        return np.clip(HABIT_MARGIN * self.baseline.usual_steps / STEP_LIMIT, 1, MAX_HABIT_LIMITS)

    def peaks(self, found: Steps) -> Array:
        """Each reading's largest ratio in any window, before its channel's habit is allowed for."""
        return self._ratios(found.sizes, found.errors).max(0) * self._habits

    def scores(self, levels: Array, distances: Array) -> Steps:
        """Of as many of the last points as there are `distances`, which say how unfamiliar each one is."""
        model = self.baseline.autoregression
        blocks = [block for block in model.blocks if self.applies[block.columns].any()]
        found = find_steps(model._replace(blocks=blocks), levels, len(distances))
        # An error in the fitted coefficients recurs at each point of a long window, the more so far from the history.
        leverage = distances * self.baseline.armed.sum() / np.maximum(self.baseline.habits.counts, 1)
        repeats = (np.array(WINDOWS) - min(WINDOWS))[:, None, None]
        return found._replace(errors=found.errors * np.sqrt(1 + repeats * leverage / 2))

    def screened(self, found: Steps) -> Array:
        """The points at which `suspicions` might find something."""
        is_single = self._ratios(found.sizes, found.errors) > self.limit
        is_paired = self._ratios(found.sizes[:PAIR_WINDOWS], found.own_errors[:PAIR_WINDOWS]) > self.limit
        return np.any(np.concatenate([is_single, is_paired]), axis=(0, 2))

    def suspicions(self, past: Array, residuals: Array, found: Steps) -> list[Suspicion]:
        """`found` is for the last point of `past`, so its arrays have the shape (windows, channels)."""
        ratios = self._ratios(found.sizes, found.errors)
        place, channel = divmod(int(ratios.argmax()), ratios.shape[1])
        if ratios[place, channel] > self.limit:
            return self._unless_mended(residuals, channel, WINDOWS[place], found.sizes[place, channel])

        # Two channels that step at once hide each other. So each is tested without the other.
        ratios = self._ratios(found.sizes[:PAIR_WINDOWS], found.own_errors[:PAIR_WINDOWS])
        place, first = divmod(int(ratios.argmax()), ratios.shape[1])
        second_ratios, second_sizes = self._without(past, first, place)
        second = int(second_ratios.argmax())
        if second_ratios[second] < PARTNER_SHARE * self.limit:
            return []
        first_ratios, first_sizes = self._without(past, second, place)
        weaker, stronger = sorted([first_ratios[first], second_ratios[second]])
        if weaker < PARTNER_SHARE * self.limit or stronger < self.limit:
            return []
        suspicions = self._unless_mended(residuals, first, WINDOWS[place], first_sizes[first])
        return suspicions + self._unless_mended(residuals, second, WINDOWS[place], second_sizes[second])

    def _ratios(self, sizes: Array, errors: Array) -> Array:
        is_material = self.applies & (np.abs(sizes) > self.baseline.tolerance)
        return np.abs(sizes) / (errors * self._habits) * is_material

    def _without(self, past: Array, channel: int, place: int) -> tuple[Array, Array]:
        """Each channel's ratio and size in one window that ends with `past`, as if that channel were absent."""
        table = past.copy()
        table[:, channel] = np.nan
        sizes, errors, _ = find_steps(self.baseline.autoregression, table, 1).at(0)
        return self._ratios(sizes[place], errors[place]), sizes[place]

    def _unless_mended(self, residuals: Array, channel: int, window: int, size: float) -> list[Suspicion]:
        """A channel that steps towards its expected value has been mended, of a fault that was never named."""
        error = self.baseline.errors[channel]
        onset = len(residuals) - window
        before = np.nan_to_num(medians(residuals[onset - CALM_POINTS : onset, [channel]])).item()
        if abs(before) > CHECKED_ERRORS * error and abs(before + size) < abs(before) / 2:
            return []
        if not (self.baseline.predicted[channel] and abs(size) > CHECKED_ERRORS * error):
            return [Suspicion(channel, Symptom.JUMP, onset, float(size))]
        if window > min(WINDOWS):
            onset = onset_of(np.sign(size) * (residuals[:, channel] - before), abs(size) / 2)
        return [Suspicion(channel, Symptom.BIAS, onset, float(size))]
