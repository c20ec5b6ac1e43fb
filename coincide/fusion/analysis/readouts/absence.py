"""What an ensemble loses without some of its features: the change in its guesses at probe rows that lack them."""

import numpy as np

from coincide.fusion.analysis.readouts.ensemble import consult
from coincide.fusion.analysis.readouts.examples import patterns
from coincide.fusion.stored.views import Ensemble
from coincide.fusion.values import Array

MAX_CACHED_PATTERNS = 256


class Absence:
    def __init__(self, ensemble: Ensemble, probes: Array) -> None:
        self._ensemble = ensemble
        self._probes = probes
        self._costs: dict[bytes, float] = {}
        self._effects: dict[bytes, float] = {}

    def variance(self, rows: Array) -> Array:
        """For each row, the mean squared change of a quantity's guess, or about the share of labels that change."""
        costs = np.zeros(len(rows))
        for unknown, alike in patterns(np.isnan(rows)):
            key = np.packbits(unknown).tobytes()
            cost = self._costs.get(key)
            if cost is None:
                if len(self._costs) >= MAX_CACHED_PATTERNS:
                    self._costs.clear()
                cost = self._costs[key] = self._change(np.where(unknown, np.nan, self._probes))
            costs[alike] = cost
        return costs

    def effect(self, columns: Array) -> float:
        """The same change when those columns are taken from other probes (permutation importance)."""
        key = np.packbits(columns).tobytes()
        if key not in self._effects:
            others = np.roll(self._probes, max(1, len(self._probes) // 3), 0)
            self._effects[key] = self._change(np.where(columns, others, self._probes))
        return self._effects[key]

    def _change(self, altered: Array) -> float:
        before, after = np.split(np.nan_to_num(consult(self._ensemble, np.vstack([self._probes, altered])).guess), 2)
        squares = np.square(before - after)
        return float(np.minimum(squares.sum(1) / 2, 1).mean() if self._ensemble.classes else squares.mean())
