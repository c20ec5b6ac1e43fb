"""What a model loses without some of its features: the change in its guesses at probe rows that lack them."""

from collections.abc import Callable

import numpy as np

from coincide.fusion.analysis.readouts.ensemble import consult
from coincide.fusion.analysis.readouts.examples import patterns
from coincide.fusion.stored.views import Ensemble
from coincide.fusion.values import Array

MAX_CACHED_PATTERNS = 256


class PatternCache:
    """Remembers a measure for each pattern of flags, since the same inputs are absent row after row."""

    def __init__(self) -> None:
        self._known: dict[bytes, float] = {}

    def get(self, flags: Array, measure: Callable[[Array], float]) -> float:
        key = np.packbits(flags).tobytes()
        if key not in self._known:
            if len(self._known) >= MAX_CACHED_PATTERNS:
                self._known.clear()
            self._known[key] = measure(flags)
        return self._known[key]


class Absence:
    """Of the ensemble of views."""

    def __init__(self, ensemble: Ensemble, probes: Array) -> None:
        self._ensemble = ensemble
        self._probes = probes
        self._costs = PatternCache()
        self._effects = PatternCache()

    def variance(self, rows: Array) -> Array:
        """For each row, the mean squared change of a quantity's guess, or about the share of labels that change."""
        costs = np.zeros(len(rows))
        for unknown, alike in patterns(np.isnan(rows)):
            costs[alike] = self._costs.get(unknown, lambda flags: self._change(np.where(flags, np.nan, self._probes)))
        return costs

    def effect(self, columns: Array) -> float:
        """The same change when those columns are permuted."""
        return self._effects.get(columns, lambda flags: self._change(permuted(self._probes, flags)))

    def _change(self, altered: Array) -> float:
        before, after = np.split(np.nan_to_num(consult(self._ensemble, np.vstack([self._probes, altered])).guess), 2)
        squares = np.square(before - after)
        return float(np.minimum(squares.sum(1) / 2, 1).mean() if self._ensemble.classes else squares.mean())


def permuted(probes: Array, columns: Array) -> Array:
    """Each probe takes those columns from another that is far from it in time, as in permutation importance."""
    others = np.roll(probes, max(1, len(probes) // 3), 0)
    return np.where(columns, others, probes)
