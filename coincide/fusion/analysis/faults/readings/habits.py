"""Robust summaries of each channel alone, from its history: its range, its spread, and how it moves."""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.analysis.faults.readings.columns import as_scale, quantiles, streaks
from coincide.fusion.values import Array

ARMING_POINTS = 80
"""A channel is not accused, nor a witness, before so many of its readings have been learned."""
RECORD_FADING = 0.004
"""At each fit. A record is half forgotten after some 10,000 points."""

MIN_SCALE_DEVIATIONS = 0.3
"""A spread leaves out rare states, but a regression is fitted to them too, so its scale must not be far too small."""


class Habits(NamedTuple):
    """What each channel does, taken alone. Its records outlast the history."""

    counts: Array
    """Of its readings in the history."""
    is_mature: Array
    """Whether it has ever had `ARMING_POINTS` of them."""
    low: Array
    high: Array
    """The range of all readings that have lasted for more than a point."""
    spread: Array
    """Its standard deviation, but for what a rare state such as a shutdown adds."""
    widest_spread: Array
    moving_share: Array
    small_change: Array
    """A quarter of its changes from one point to the next are smaller."""
    large_change: Array
    """One in a hundred is larger."""
    longest_flat: Array
    """The most points for which it has stood exactly still, other than at zero or at an end of its range."""

    @classmethod
    def of(cls, history: Array) -> Self:
        counts = (~np.isnan(history)).sum(0)
        lower, median, upper = np.nan_to_num(quantiles(history, [0.25, 0.5, 0.75]))
        low = np.fmin(np.fmin.reduce(np.maximum(history[1:], history[:-1])), median)
        high = np.fmax(np.fmax.reduce(np.minimum(history[1:], history[:-1])), median)
        mean = np.nansum(history, axis=0) / np.maximum(counts, 1)
        deviation = np.sqrt(np.nansum((history - mean) ** 2, axis=0) / np.maximum(counts, 1))
        spread = np.clip(1.5 * (upper - lower), 0.1 * deviation, deviation)
        changes = np.abs(np.diff(history, axis=0))
        small_change, large_change = np.nan_to_num(quantiles(changes, [0.25, 0.99]))
        moving_share = (changes > 0).sum(0) / np.maximum((changes >= 0).sum(0), 1)
        # A valve at its end, or a flow at zero, may stand still for ever.
        later = history[1:]
        is_inside = (later > low) & (later < high) & (later != 0)
        flat = streaks((changes == 0) & is_inside)
        # A standstill that is still going on must not raise its own limit.
        longest_flat = np.max(flat[:-1] * (changes[1:] > 0), axis=0, initial=0).astype(float)
        is_mature = counts >= ARMING_POINTS
        return cls(
            counts,
            is_mature,
            low,
            high,
            spread,
            spread,
            moving_share,
            small_change,
            large_change,
            longest_flat,
        )

    def after(self, earlier: "Habits") -> "Habits":
        """With the earlier records, which fade slowly. A channel that has few readings now keeps its earlier habits."""
        joined = self._replace(
            low=np.minimum(self.low, earlier.low + RECORD_FADING * (self.low - earlier.low)),
            high=np.maximum(self.high, earlier.high + RECORD_FADING * (self.high - earlier.high)),
            widest_spread=np.maximum(self.spread, (1 - RECORD_FADING) * earlier.widest_spread),
            longest_flat=np.maximum(self.longest_flat, (1 - RECORD_FADING) * earlier.longest_flat),
        )
        choices = [~earlier.is_mature, ~self.is_mature]
        fields = (np.select(choices, [new, old], both) for new, old, both in zip(self, earlier, joined, strict=True))
        return Habits(*fields)._replace(counts=self.counts)

    def without_records(self, channels: Array) -> "Habits":
        """The next habits of the channels in that mask will owe nothing to these, as if they were new."""
        return self._replace(is_mature=self.is_mature & ~channels)

    def scale_for(self, table: Array) -> Array:
        """The unit in which a regression on that table measures each channel. The table has no gaps."""
        return as_scale(np.maximum(self.reach, MIN_SCALE_DEVIATIONS * table.std(0)), table[0])

    @property
    def reach(self) -> Array:
        """The spread, or some of the widest one while the channel is at rest."""
        return np.maximum(self.spread, self.widest_spread / 2)
