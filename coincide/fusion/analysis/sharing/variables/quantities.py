"""Which of the variables are distinct things: forward selection, as Dsilva et al. (2018) use it to drop harmonics.

Input: a description of each variable, and their values at the same moments. Output: the few that stand for the rest.

One quantity gives many variables: its harmonics, its rate of change, and its mean over each span. So the variables are
taken in turn, the clearest scale first, and one is a new quantity only if those before it do not predict it. What a
single moment cannot predict is ruled out by its kind:

1. A variable that is forgotten within its own span is only a summary of something faster.
2. A trend is the rate of change of a level.
3. The strength in a band belongs to what swings in that band, unless it changes far more slowly, as a heart rate does.

Such a variable still counts where nothing else links its sensors.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import fft

from coincide.fusion.analysis.sharing.variables.evidence import centred_ranks
from coincide.fusion.values import Array

MAX_QUANTITIES = 16
MIN_MOMENTS = 32
MIN_STRENGTH = 0.25
MIN_LINK_STRENGTH = 0.1
"""So weak a variable counts only where none of its sensors sees any other quantity."""
MAX_PREDICTED_SHARE = 0.35
"""Of the part of a new quantity that is not noise."""
MIN_RANGE_RATIO = 0.1
"""The range of the middle four fifths of the values, per their standard deviation. Less means flat but for spikes."""
MIN_PACE_SPANS = 1.25
"""A mean of white noise has a pace of 0.6 spans."""
MIN_BAND_SLOWNESS = 3.0
"""The strength in a band is a quantity if it changes so many times more slowly than that of a steady noise."""
STRENGTH_PER_SCALE = 0.05
"""A slower scale lags more and blurs more, so it must be this much clearer for each step to come first."""
NEIGHBOURS = 8
POLYNOMIAL_DEGREE = 3


class CandidateVariable(NamedTuple):
    name: str
    scale: int
    """Its place, from the towers' at 0 and the readings' at 1 to the slowest."""
    span_rows: int
    pace_rows: float
    """How long it takes to change."""
    strength: float
    holds: bool
    """Whether its own test passes on the latest points. Drift can have any strength, and passes none."""
    feature: str
    """What follows it most closely: a `level`, a `trend` or a `band`."""
    sensors: frozenset[str]
    may_be_chance: bool = False
    """Whether it fails the test of `rank.py`: nothing shows it to be more than traces of clearer ones, and chance."""

    @property
    def reliability(self) -> float:
        """The share of its variance that is not noise, by Spearman and Brown's formula for two halves."""
        return 2 * self.strength / (1 + self.strength)

    @property
    def is_weak(self) -> bool:
        return self.strength < MIN_STRENGTH

    @property
    def is_summary(self) -> bool:
        return self.scale > 1 and (self.feature == "trend" or self.pace_rows < MIN_PACE_SPANS * self.span_rows)


def distinct(
    candidates: Sequence[CandidateVariable], values: dict[str, Array], *, are_tags: bool
) -> list[CandidateVariable]:
    """The clearest first. `candidates` come by scale, the most fundamental of each first. `values` may hold NaN."""
    usable = [each for each in candidates if each.strength >= MIN_LINK_STRENGTH and _varies(values.get(each.name))]
    usable = [each for each in usable if each.holds] or usable
    if are_tags:
        # Towers find little among tags that straight lines do not, and they mix machines that have nothing in common.
        linked = frozenset().union(*(each.sensors for each in usable if each.scale > 0))
        usable = [each for each in usable if each.scale > 0 or not each.sensors & linked]
    scales = [list(group) for _, group in groupby(usable, lambda each: each.scale)]
    scales.sort(key=_clarity, reverse=True)
    ordered = sorted((each for scale in scales for each in scale), key=lambda each: (each.is_weak, each.is_summary))
    chosen = _select(ordered, values)

    # Straight combinations of readings that bend can need more variables than there are quantities.
    towers_first = _select(sorted(ordered, key=lambda each: (each.is_weak, each.scale > 0)), values)
    if len(towers_first) < len(chosen) and len(_groups(towers_first)) >= len(_groups(chosen)):
        chosen = towers_first
    return sorted(chosen, key=lambda each: -each.strength)


def correlation_time(series: Array) -> float:
    """The lag, in points, at which a variable's shared part has fallen to 1/e. `series` is (points, 2): its halves.

    It is the halves' correlation with each other, so the noise of neither counts.
    """
    count = len(series)
    spectra = fft.rfft(centred_ranks(series), 2 * count, axis=0)
    covariances = fft.irfft((spectra[:, 0] * spectra[:, 1].conj()).real)[:count]
    threshold = covariances[0] / np.e
    lag = int((covariances < threshold).argmax())
    if not lag or threshold <= 0:
        return 0.0
    overshoot = threshold - covariances[lag]
    last_fall = covariances[lag - 1] - covariances[lag]
    return lag - float(overshoot / last_fall)


def _varies(values: Array | None) -> bool:
    known = np.zeros(0) if values is None else values[np.isfinite(values)]
    if len(known) < MIN_MOMENTS:
        return False
    low, high = np.quantile(known, [0.1, 0.9])
    return bool(high - low > MIN_RANGE_RATIO * known.std())


def _clarity(scale: list[CandidateVariable]) -> float:
    """The towers' variables may be curved, so they give way to straight ones that are as clear."""
    first = scale[0]
    return first.strength - STRENGTH_PER_SCALE * abs(first.scale - 1)


def _groups(chosen: list[CandidateVariable]) -> set[frozenset[str]]:
    return {each.sensors for each in chosen}


def _select(ordered: list[CandidateVariable], values: dict[str, Array]) -> list[CandidateVariable]:
    chosen: list[CandidateVariable] = []
    predictors: dict[tuple[str, ...], _Predictor] = {}
    for candidate in ordered:
        related = [each for each in chosen if each.sensors & candidate.sensors]
        if related and (candidate.is_weak or candidate.may_be_chance):
            continue
        if _is_linked(candidate, related) and _is_ruled_out(candidate, related):
            continue
        if related:
            names = tuple(each.name for each in related)
            if names not in predictors:
                predictors[names] = _Predictor(np.column_stack([values[name] for name in names]))
            predictable = candidate.reliability * np.mean([each.reliability for each in related])
            if predictors[names].share_of(values[candidate.name]) > MAX_PREDICTED_SHARE * predictable:
                continue
        chosen.append(candidate)
        if len(chosen) == MAX_QUANTITIES:
            break
    return chosen


def _is_linked(candidate: CandidateVariable, related: list[CandidateVariable]) -> bool:
    """Whether most of its sensors see a quantity already."""
    linked = frozenset().union(*(each.sensors for each in related))
    return 2 * len(candidate.sensors & linked) > len(candidate.sensors)


def _is_ruled_out(candidate: CandidateVariable, related: list[CandidateVariable]) -> bool:
    # Even a steady noise has a strength that comes and goes, over its own pace or the span, whichever is longer.
    by_chance_rows = max(candidate.span_rows, min(each.pace_rows for each in related))
    is_quick = candidate.pace_rows < MIN_BAND_SLOWNESS * by_chance_rows
    return candidate.is_summary or (candidate.feature == "band" and is_quick)


class _Predictor:
    """Predicts from some variables by nearest neighbours, which suit a few, and by polynomials, which suit many."""

    def __init__(self, values: Array) -> None:
        self._known = np.isfinite(values).all(axis=1)
        count = int(self._known.sum())
        ranks = 2 * centred_ranks(values[self._known]) / max(count, 1) if count else values[:0]
        self._terms = legvander(ranks, POLYNOMIAL_DEGREE).reshape(count, values.shape[1] * (POLYNOMIAL_DEGREE + 1))
        squares = np.square(ranks).sum(axis=1)
        self._distances = squares[:, None] + squares - 2 * ranks @ ranks.T
        # Neighbours in time resemble each other in everything.
        moments = np.arange(count)
        self._distances[np.abs(moments[:, None] - moments) <= max(2, count // 32)] = np.inf
        self._neighbours: dict[bytes, Array] = {}

    def share_of(self, values: Array) -> float:
        """The share of a variable's variance that is predicted. It is 1 while too few moments are known to tell."""
        values = values[self._known]
        rows = np.flatnonzero(np.isfinite(values))
        if len(rows) < MIN_MOMENTS:
            return 1.0
        target = centred_ranks(values[rows])
        if rows.tobytes() not in self._neighbours:
            nearest = self._distances[np.ix_(rows, rows)].argpartition(NEIGHBOURS)
            self._neighbours[rows.tobytes()] = nearest[:, :NEIGHBOURS].copy()
        by_neighbours = target[self._neighbours[rows.tobytes()]].mean(axis=1)
        by_polynomials = self._terms[rows] @ np.linalg.lstsq(self._terms[rows], target)[0]
        return max(_squared_correlation(target, guess) for guess in (by_neighbours, by_polynomials))


def _squared_correlation(target: Array, guess: Array) -> float:
    guess = guess - guess.mean()
    product = max(0.0, float(target @ guess))
    return product**2 / float((target @ target) * (guess @ guess) + 1e-30)
