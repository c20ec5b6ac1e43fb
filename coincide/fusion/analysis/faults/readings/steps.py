"""Willsky and Jones's generalised likelihood ratio test for a step in one channel, on a vector autoregression.

A step in one channel leaves a known signature in the innovations that follow, and the test sums the evidence for it
over windows of several lengths. So it uses the channel's own past as well as the others' past and present, and finds a
step in a tag whose level nothing predicts.

Real plants are far from Gaussian: they are calm for hours, and then everything moves. So the evidence is divided by
what the step does *not* explain, as in Student's t: the channel's own restlessness around the step, and the surprise
in all other channels, at its onset and after it. A start or a new mode therefore accuses nobody. The weights of those
terms were chosen on the real plants of docs/results/plant.md, and halving or doubling one changes little.

The input is a table of recent points. The output is a size and its error for each point, channel and window.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.autoregression import LAGS, Autoregression, StepEvidence
from coincide.fusion.analysis.faults.readings.columns import last_rows, last_sums
from coincide.fusion.values import Array

WINDOWS = (3, 6, 24)
"""In points. The shortest tells a step from a spike."""
CALM_POINTS = 12
"""Before a window, over which the channel's restlessness is measured."""
LAST_CALM_POINTS = 4
"""The last few of those count again, since a real movement builds up and a fault does not."""
LEADING_POINTS = LAGS + CALM_POINTS + max(WINDOWS)
"""Of a table, which only lead up to the points that are tested."""
HABITUATION = 0.5
"""The power of the recent surprise by which that at an onset is discounted."""
TINY = 1e-12


class Steps(NamedTuple):
    """Each array has the shape (windows, points, channels), and is for the window that ends at the point."""

    sizes: Array
    """In the channel's units."""
    errors: Array
    """The standard error of each size. Infinite where the channel was not present throughout."""
    own_errors: Array
    """The same, were the other channels calm."""

    def at(self, point: int) -> "Steps":
        return Steps(*(each[:, point] for each in self))


def find_steps(model: Autoregression, readings: Array, count: int) -> Steps:
    """In the windows that end with the last `count` points. At least `LEADING_POINTS` must come before those."""
    found = np.full((len(Steps._fields), len(WINDOWS), count, readings.shape[1]), np.inf)
    found[0] = 0
    if model.blocks:
        sums = _Sums(model.evidence(readings[-(count + LEADING_POINTS) :]), count)
        columns = model.columns
        for place, window in enumerate(WINDOWS):
            found[:, place, :, columns] = np.moveaxis(sums.step_in(window) * model.scale[columns], 2, 0)
    return Steps(*found)


class _Sums:
    """What the windows have in common. A channel's *own* innovation is what a step of age 0 could explain."""

    def __init__(self, evidence: StepEvidence, count: int) -> None:
        self._evidence = evidence
        self._count = count
        self._present = 1.0 * (evidence.information[0] > 0)
        variance = 1 / np.maximum(evidence.information[0], TINY)
        self._own_squares = evidence.projections[0] ** 2 * variance
        # The last two give the sum of squares that is left of the own innovations, once a step is taken out.
        crossed = evidence.projections[0] * evidence.overlap * variance
        squared = evidence.overlap**2 * variance
        self._terms = np.stack([evidence.projections, evidence.information, crossed, squared], axis=2)
        self._restlessness = self._own_mean_square(CALM_POINTS) + self._own_mean_square(LAST_CALM_POINTS)
        # In a new mode the fit is steadily wrong until it is renewed. Only a surprise beyond that tells of a transient.
        excess = np.log(np.maximum(evidence.surprise / np.maximum(evidence.usual_surprise, TINY), 1))
        self._habituation = np.exp(HABITUATION * last_sums(excess, CALM_POINTS, count + max(WINDOWS)) / CALM_POINTS)

    def step_in(self, window: int) -> Array:
        """The fields of `Steps`, of shape (3, points, channels)."""
        count = self._count
        sums = last_sums(self._terms[LAGS], window - LAGS, count)
        for age in range(LAGS):
            sums += last_rows(self._terms[age], count, window - 1 - age)
        projection, information, crossed, squared = sums.swapaxes(0, 1)
        information = np.maximum(information, TINY)
        size = projection / information

        own_left = last_sums(self._own_squares, window, count) - 2 * size * crossed + size**2 * squared
        after = np.maximum(own_left, 0) / window
        before = last_rows(self._restlessness, count, window)
        # A channel that comes or goes changes the model, and with it the innovations, for a few points.
        is_whole = last_sums(self._present, window + LAGS, count) == window + LAGS
        own_error = np.where(is_whole, np.sqrt((2 * after + (1 + before) / 2) / information), np.inf)
        others = self._surprise_at_onset(window, size) + self._surprise_throughout(window, size * projection) / 2
        return np.stack([size, own_error * np.sqrt((1 + others) / 2.5), own_error])

    def _own_mean_square(self, points: int) -> Array:
        count = self._count + max(WINDOWS)
        return last_sums(self._own_squares, points, count) / np.maximum(last_sums(self._present, points, count), 1)

    def _surprise_at_onset(self, window: int, size: Array) -> Array:
        """That the step leaves unexplained, as a multiple of what has lately been usual."""
        evidence = self._evidence
        parts = (evidence.surprise, evidence.usual_surprise, evidence.projections[0], evidence.information[0])
        surprise, usual, projection, information = (last_rows(each, self._count, window - 1) for each in parts)
        left = np.maximum(surprise - 2 * size * projection + size**2 * information, 0)
        return left / (np.maximum(usual, TINY) * last_rows(self._habituation, self._count, window))

    def _surprise_throughout(self, window: int, explained: Array) -> Array:
        left = np.maximum(last_sums(self._evidence.surprise, window, self._count) - explained, 0)
        return left / np.maximum(last_sums(self._evidence.usual_surprise, window, self._count), TINY)
