"""Every channel's level in each past row, from which the moment of a late value is worked out exactly.

When it is full, its older half is thinned, but only if the rows that go can be interpolated from the rest. Otherwise
its oldest rows go. So it reaches far back for a smooth plant, and never further than it is true.
"""

from itertools import pairwise

import numpy as np

from coincide.fusion.analysis.readouts.moments import Moments, row_bytes, take
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.columns import GrowingTable
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array, Stamps

DEPTH = SPANS[-1]
"""The rows that a moment looks back over."""
MAX_ROWS = 1 << 19
MIN_ROWS = DEPTH + DEPTH // 2
"""So many are kept whatever the memory budget."""
MAX_PERIODS_APART = 2
"""A value may lie so far from the row that it is matched with."""
MAX_THINNING_LOSS = 0.02
"""The share of a channel's variance, beyond its noise, that interpolation may miss."""
MAX_NOISE_SHARE = 0.3
"""A channel that changes more than this from row to row is a waveform, which thinning would destroy."""
_JUDGED_QUANTILE = 0.75
_JUDGED_ROWS = 1024


class LevelHistory:
    """Its columns are `t_ns`, `segment`, `number` (which tuple since the first) and `levels`, NaN where not read."""

    def __init__(self, rows: Moments, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._load(rows)

    def __len__(self) -> int:
        return len(self._table)

    @property
    def rows(self) -> Moments:
        return self._table.rows

    def reach_ns(self, period_ns: int) -> int:
        """How far back a moment can be found, once there have been so many rows."""
        if not len(self):
            return 0
        numbers = self.rows["number"]
        is_whole = numbers[0] == 0 and len(self) < self._room(self.rows)
        held = int(numbers[-1] - numbers[0])
        return period_ns * max(held, self._room(self.rows) * 3 // 4 if is_whole else 0)

    def add(self, new: Moments) -> None:
        """It makes room at the same rows, however they are cut into runs."""
        room = self._room(new)
        start = 0
        while start < len(new["t_ns"]):
            while len(self) >= room:
                self._make_room()
            part = take(new, slice(start, start + room - len(self)))
            before = self.rows["t_ns"][-1] if len(self) else part["t_ns"][0]
            restarts = np.flatnonzero(np.diff(part["t_ns"], prepend=before) <= 0)
            self._starts += (len(self) + restarts).tolist()
            self._table.add(part)
            start += len(part["t_ns"])

    def find(self, t_ns: Stamps, period_ns: int) -> Array:
        """The number of the tuple nearest each time, the latest if the clock has shown it twice; or else -1."""
        found = np.full(len(t_ns), -1)
        rows = self.rows
        for start, stop in pairwise([*self._starts, len(self)]):
            place = start + rows["t_ns"][start:stop].searchsorted(t_ns)
            around = np.stack([np.maximum(place - 1, start), np.minimum(place, stop - 1)])
            first, last = rows["number"][around]
            first_ns, last_ns = rows["t_ns"][around]
            step_ns = np.maximum(last_ns - first_ns, 1) / np.maximum(last - first, 1)
            since_ns = np.subtract(t_ns, first_ns, dtype=float)
            steps = np.rint(since_ns / step_ns).clip(0, last - first)
            is_near = np.abs(since_ns - steps * step_ns) <= MAX_PERIODS_APART * period_ns
            # Where thinning has met an outage, nothing says when the rows in between were.
            is_near &= (step_ns <= MAX_PERIODS_APART * period_ns) | (steps == 0) | (steps == last - first)
            found = np.where(is_near, first + steps.astype(int), found)
        return found

    def window(self, number: int) -> tuple[Stamps, Array, int]:
        """The stamps and levels of up to `DEPTH` rows that end with that tuple, and how many of the last are exact."""
        rows = self.rows
        numbers = rows["number"]
        stop = int(numbers.searchsorted(number)) + 1
        start = max(place for place in self._starts if place < stop)
        start = max(start, int(numbers.searchsorted(number - DEPTH + 1, "right")) - 1)
        numbers, t_ns, levels = (rows[name][start:stop] for name in ("number", "t_ns", "levels"))
        wanted = np.arange(max(numbers[0], number - DEPTH + 1), number + 1)
        if np.array_equal(wanted, numbers):
            return t_ns, levels, DEPTH
        before = numbers.searchsorted(wanted, "right") - 1
        after = numbers.searchsorted(wanted)
        shares = (wanted - numbers[before]) / np.maximum(numbers[after] - numbers[before], 1)
        t_ns = t_ns[before] + (shares * (t_ns[after] - t_ns[before])).astype(np.int64)
        levels = levels[before] + shares[:, None] * (levels[after] - levels[before])
        is_interpolated = before != after
        return t_ns, levels, int(is_interpolated[::-1].argmax())

    def segment_at(self, number: int) -> int:
        return int(self.rows["segment"][self.rows["number"].searchsorted(number)])

    def numbers_since(self, since_ns: int) -> Array:
        """Of the rows from then on, since the clock last began."""
        return self.rows["number"][self._first_since(since_ns) :]

    def withdraw(self, channels: list[int], since_ns: int) -> None:
        """Takes back those channels' readings from then on, which have turned out to be faulty."""
        if len(self):
            rows = self.rows
            levels = rows["levels"].copy()  # A checkpoint that is being written may still read the old ones.
            levels[self._first_since(since_ns) :, channels] = np.nan
            self._load(rows | {"levels": levels})

    def remap(self, channel_places: Array) -> None:
        if len(self):
            self._load(self.rows | {"levels": rearranged(self.rows["levels"], channel_places, np.nan)})

    def _first_since(self, since_ns: int) -> int:
        return self._starts[-1] + int(self.rows["t_ns"][self._starts[-1] :].searchsorted(since_ns))

    def _load(self, rows: Moments) -> None:
        self._table = GrowingTable(rows)
        self._starts = _starts_of(rows["t_ns"]) if len(self) else []
        """The places at which the clock began, or began again."""

    def _room(self, like: Moments) -> int:
        return max(MIN_ROWS, min(MAX_ROWS, self._limit_bytes // row_bytes(like)))

    def _make_room(self) -> None:
        rows = self.rows
        older = min(len(self) // 2, len(self) - DEPTH)
        candidates = np.arange(1, older - 1, 2)
        numbers = rows["number"]
        # The finer half goes first, so that the oldest rows are not thinned again and again.
        gaps = numbers[candidates + 1] - numbers[candidates - 1]
        widest_gap = np.quantile(gaps, 0.5, method="lower")
        dropped = candidates[gaps <= widest_gap]
        if not self._can_interpolate(candidates[gaps == widest_gap]):
            dropped = np.arange(older // 2)
        self._load({name: np.delete(column, dropped, 0) for name, column in rows.items()})

    def _can_interpolate(self, places: Array) -> bool:
        levels = self.rows["levels"]

        def missed(places: Array) -> Array:
            places = places[:: 1 + len(places) // _JUDGED_ROWS]
            interpolated = (levels[places - 1] + levels[places + 1]) / 2
            return _mean_square(levels[places] - interpolated)

        variance = variance_of(levels[:: 1 + len(levels) // _JUDGED_ROWS])
        noise = missed(np.arange(len(levels) - DEPTH, len(levels) - 1)) / variance
        loss = missed(places) / variance - noise
        is_smooth = np.quantile(noise, _JUDGED_QUANTILE) <= MAX_NOISE_SHARE
        return bool(is_smooth and np.quantile(loss, _JUDGED_QUANTILE) <= MAX_THINNING_LOSS)


def variance_of(levels: Array) -> Array:
    """Of each channel, as half the mean square of the differences between distant rows. It is never zero or NaN."""
    return _mean_square(levels - np.roll(levels, len(levels) // 3, 0)) / 2 + 1e-300


def _mean_square(differences: Array) -> Array:
    return np.nansum(np.square(differences), 0) / np.maximum(np.isfinite(differences).sum(0), 1)


def _starts_of(t_ns: Array) -> list[int]:
    restarts = np.flatnonzero(np.diff(t_ns) <= 0) + 1
    return [0, *restarts.tolist()]
