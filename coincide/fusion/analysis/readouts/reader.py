"""A reader: all that is fitted to one reference or label. Fitting is a pure function, and may run on any thread."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.analysis.readouts.calibration import MOST_SCORES, Scores
from coincide.fusion.analysis.readouts.ensemble import Blend, Ensemble, evenly, fit_ensemble
from coincide.fusion.analysis.readouts.views import View, patterns
from coincide.fusion.values import Array, Stamps

LEAST_VALUES = 3

_MOST_CACHED_PATTERNS = 256
_SPREADS_PER_EXCESS = 0.5
_LEAST_BOUTS_PER_CLASS = 4
_FENCE_RANGES = 3
_FEW = 12
"""So few values say little of what is usual."""


class Examples(NamedTuple):
    """In order of time."""

    t_ns: Stamps
    numbers: Array
    """Of their tuples."""
    rows: Array
    """Features, and then any estimates. NaN where unknown."""
    values: Array
    """(n, channels). For a label, the number of its class."""

    def part(self, rows: Array) -> "Examples":
        return Examples(*(field[rows] for field in self))


class Reading(NamedTuple):
    """Each of shape (n, channels), and NaN where nothing is known of a row."""

    guess: Array
    doubt: Array
    """In proportion to the likely error. For a label, from 0 to 1."""


class Reader(Struct, frozen=True, dict=True):
    ensemble: Ensemble
    classes: Array
    """The numbers of those that it can tell. Empty for a quantity."""
    centre: Array
    """The mean, or the commonest class."""
    spread: Array
    usual_error: Array
    """In spreads."""
    probes: Array
    """Some rows that it was not fitted to, whose answers it does not know by heart."""
    held_out: Scores
    wild_ns: Stamps
    """The values that were left out, since they are far from what all others imply."""

    def __call__(self, rows: Array) -> Reading:
        return self.reading(self.ensemble(rows))

    def reading(self, blend: Blend) -> Reading:
        excess = blend.excess[:, None]
        if self.ensemble.classes:
            margin = np.diff(np.sort(blend.guess, axis=1)[:, -2:]).clip(0, 1)
            guess = np.where(np.isnan(margin), np.nan, self.classes[blend.guess.argmax(1), None])
            return Reading(guess, 1 - margin / (1 + excess))
        doubt = np.sqrt(self.usual_error**2 + blend.disagreement**2 + (_SPREADS_PER_EXCESS * excess) ** 2)
        return Reading(self.centre + self.spread * blend.guess, self.spread * doubt)

    def errors(self, guess: Array, values: Array) -> Array:
        return (guess != values).astype(float) if self.ensemble.classes else np.abs(guess - values)

    def score(self, reading: Reading, t_ns: Stamps, values: Array) -> Scores:
        """Leaves out the rows that it could not read, and classes that it has never been shown."""
        fair = np.isfinite(reading.doubt[:, 0]) & (np.isin(values[:, 0], self.classes) | (not self.ensemble.classes))
        return Scores(t_ns, reading.doubt, self.errors(reading.guess, values), self.errors(self.centre, values)).part(
            fair
        )

    def lost(self, rows: Array) -> Array:
        """What each row's unknown features cost: the mean change in the guesses at the probes, when they lack them."""
        lost, costs = np.zeros((len(rows), len(self.centre))), self._costs
        for pattern, alike in patterns(np.isnan(rows)):
            if (key := np.packbits(pattern).tobytes()) not in costs:
                if len(costs) >= _MOST_CACHED_PATTERNS:
                    costs.clear()
                whole, lacking = np.split(
                    self(np.vstack([self.probes, np.where(pattern, np.nan, self.probes)])).guess, 2
                )
                costs[key] = self.errors(*(np.where(np.isnan(g), self.centre, g) for g in (whole, lacking))).mean(0)
            lost[alike] = costs[key]
        return lost

    @cached_property
    def _costs(self) -> dict[bytes, Array]:
        return {}


def fit_label(views: Sequence[View], examples: Examples) -> Reader | None:
    classes, members, counts = np.unique(examples.values[:, 0], return_inverse=True, return_counts=True)
    if len(classes) < 2:
        return None
    # Each class is cut into blocks of its own, since it may have been shown only once.
    ranks = np.empty(len(members), int)
    ranks[members.argsort(kind="stable")] = np.concatenate([np.arange(count) for count in counts])
    blocks = _block_count(len(members))
    folds = (ranks * blocks // counts[members] + members) % blocks
    # Then a scale that outlasts the bouts would pass, by telling them apart by what happened to come before them.
    bouts = 1 + np.count_nonzero(np.diff(members))
    if bouts < _LEAST_BOUTS_PER_CLASS * len(classes):
        longest = max(views[0].span, np.ptp(examples.numbers) / bouts / 2)
        views = [view for view in views if view.span <= longest]
    ensemble, blend = fit_ensemble(views, examples.rows, np.eye(len(classes), dtype="f")[members], folds, classes=True)
    return _reader(ensemble, blend, examples, classes, classes[[counts.argmax()]], np.ones(1), np.ones(1))


def fit_quantity(views: Sequence[View], examples: Examples) -> Reader:
    """A wild value is one far outside the range of the rest, or one that makes a quarter of all held-out error."""
    kept = ~_beyond_fence(examples.values)
    reader, misses = _fit_quantity(views, examples.part(kept))
    wild = (misses > 2) & (misses > 6 * np.quantile(misses, 0.8)) & (misses**2 > np.square(misses).sum() / 4)
    if wild.any() and len(misses) > _FEW:
        kept[np.flatnonzero(kept)[wild]] = False
        reader, _ = _fit_quantity(views, examples.part(kept))
    return replace(reader, wild_ns=examples.t_ns[~kept])


def _fit_quantity(views: Sequence[View], examples: Examples) -> tuple[Reader, Array]:
    """With each value's held-out error, in spreads."""
    values, count = examples.values, len(examples.values)
    centre = values.mean(0)
    spread = np.maximum(values.std(0), 1e-12 * np.abs(centre) + 1e-100)
    targets = ((values - centre) / spread).astype(np.float32)
    folds = np.arange(count) * _block_count(count) // count
    ensemble, blend = fit_ensemble(views, examples.rows, targets, folds, classes=False)
    misses = np.abs(blend.guess - targets)
    return _reader(ensemble, blend, examples, np.zeros(0), centre, spread, misses.mean(0) + 1e-3), misses.max(1)


def _reader(
    ensemble: Ensemble, blend: Blend, examples: Examples, classes: Array, centre: Array, spread: Array, error: Array
) -> Reader:
    reader = Reader(ensemble, classes, centre, spread, error, examples.rows[:0], Scores.none(), examples.t_ns[:0])
    held_out = reader.score(reader.reading(blend), examples.t_ns, examples.values)
    return replace(reader, held_out=held_out.part(evenly(len(held_out), MOST_SCORES)))


def _beyond_fence(values: Array) -> Array:
    if len(values) < LEAST_VALUES + 2:
        return np.zeros(len(values), bool)
    ends = 1 + len(values) // 50
    low, high = np.sort(values, axis=0)[[ends, -1 - ends]]
    reach = np.where(high > low, _FENCE_RANGES * (1 + (_FEW / len(values)) ** 2) * (high - low), np.inf)
    beyond = ((values < low - reach) | (values > high + reach)).any(1)
    return beyond & ((~beyond).sum() >= LEAST_VALUES)


def _block_count(values: int) -> int:
    """Few values cannot spare a fifth."""
    return 5 if values > 100 else 10
