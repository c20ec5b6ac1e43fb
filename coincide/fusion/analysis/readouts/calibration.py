"""From a reader's doubt to an interval or a confidence, by how wrong it has been at such doubt."""

from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.values import Array

COVERAGE = 0.9
MOST_SCORES = 512
LEAST_SCORES = 9
"""With fewer, not even the worst of them bounds nine errors in ten."""
_UNTESTED_ALLOWANCE = 1.25
"""Held-out errors flatter a little, since the regressors were chosen by them."""
_FIRST_SCORES = 32
_DOUBTS = np.linspace(0, 1, 11)


class Scores(Struct, frozen=True):
    """Guesses at values that had no part in them. A label's error is 1 if it was wrong. Oldest first."""

    t_ns: Array
    doubt: Array
    """Like the errors, of shape (n, channels)."""
    error: Array
    baseline_error: Array
    """Of always guessing the mean, or the commonest class."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int64), *np.zeros((3, 0, 1)))

    def __len__(self) -> int:
        return len(self.t_ns)

    def part(self, rows: slice | Array) -> Self:
        return type(self)(self.t_ns[rows], self.doubt[rows], self.error[rows], self.baseline_error[rows])

    def joined(self, new: Self) -> Self:
        if not len(self):
            return new
        fields = (np.concatenate([getattr(self, name), getattr(new, name)]) for name in self.__struct_fields__)
        return type(self)(*fields)


def interval_factor(held_out: Scores, unseen: Scores) -> Array:
    """For each channel, the half-width of the interval per doubt.

    Values that were predicted before they came are the real test. But they may all be from one quiet hour, so the
    held-out blocks, which span all that was labelled, set a floor.
    """
    if len(unseen) < LEAST_SCORES:
        return _UNTESTED_ALLOWANCE * _conformal(held_out)
    # The first readers knew so few values that their doubt says little about this one's.
    later = unseen.part(slice(min(len(unseen) // 3, len(unseen) - LEAST_SCORES, _FIRST_SCORES), None))
    return np.maximum(_conformal(held_out), _conformal(later))


def _conformal(scores: Scores) -> Array:
    ordered = np.sort(scores.error / scores.doubt, axis=0)
    rank = min(len(ordered), int(np.ceil(COVERAGE * (len(ordered) + 1))))
    return ordered[rank - 1] * max(1, LEAST_SCORES / len(ordered))


def confidence_curve(held_out: Scores, unseen: Scores) -> tuple[Array, Array]:
    """Doubts from 0 to 1, and the share of labels that were right near each. It never rises."""
    scores = held_out.joined(unseen)
    nearness = np.exp(-0.5 * np.square((_DOUBTS - scores.doubt) / _DOUBTS[1]))
    prior = 0.7 - 0.4 * _DOUBTS  # worth one score
    right = ((nearness * (1 - scores.error)).sum(0) + prior) / (nearness.sum(0) + 1)
    return _DOUBTS, (np.minimum.accumulate(right) + np.maximum.accumulate(right[::-1])[::-1]) / 2
