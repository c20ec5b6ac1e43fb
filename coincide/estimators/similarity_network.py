"""`SimilarityNetwork`: the similarity network as an estimator."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.special import expit

from coincide.errors import UserError
from coincide.estimators.base import Estimator, RandomState, finite_numbers
from coincide.fusion.readouts.constraints import Constraints, Contradiction, draw_constraints
from coincide.fusion.readouts.perceptron import train
from coincide.fusion.values import Array

_SCALED_RANGE = 3.5
"""A feature that is spread evenly over this range has a variance of about 1."""
_PAIRS_AT_ONCE = 8192


@dataclass(eq=False, repr=False)
class SimilarityNetwork(Estimator):
    """Learns a symmetric similarity, from 0 to 1, from pairs that are marked alike or unlike.

    >>> pairs = [[[0.0], [0.1]], [[1.0], [0.9]], [[0.1], [0.9]]]
    >>> network = SimilarityNetwork(random_state=0).fit(pairs, [True, True, False])
    >>> network.predict([[[0.05], [0.0]], [[0.05], [1.0]]]).tolist()
    [True, False]
    """

    hidden: Annotated[int, Field(gt=0, multiple_of=2)] = 10
    """Hidden units. They share their weights in twos."""
    closure: bool = True
    """Also learn from every pair that the marks imply, and refuse marks that contradict each other."""
    self_pairs: bool = True
    """Teach that each sample is alike to itself."""
    weight_decay: NonNegativeFloat = 0.3
    """The weight of the squared hidden weights beside the summed squared error."""
    sharpness: PositiveFloat = 10.0
    """Multiplies the trained output's logit, which pushes it towards 0 or 1. It changes no order and no decision."""
    max_iter: PositiveInt = 300
    """The most iterations of L-BFGS, over all its starts."""
    random_state: RandomState = None

    def fit(self, pairs: ArrayLike, alike: ArrayLike) -> Self:
        """Learns from pairs of shape (n, 2, ...) and n booleans. Equal samples count as one."""
        self._check_params()
        pairs = _checked_pairs(pairs)
        alike = _checked_answers(alike, len(pairs))
        rng = np.random.default_rng(self.random_state)
        samples, index = np.unique(pairs.reshape(2 * len(pairs), -1).astype(float), axis=0, return_inverse=True)
        marks = Constraints(index.reshape(-1, 2), alike)
        if self.closure:
            marks = _closed(marks, len(samples), rng)
        if self.self_pairs:
            marks = marks.with_selves()
        spread = np.ptp(samples, axis=0)
        self.sample_shape_, self.centre_ = pairs.shape[2:], samples.mean(axis=0)
        self.gain_ = np.divide(_SCALED_RANGE, spread, out=np.zeros_like(spread), where=spread > 0)
        self.network_ = train(
            self._scaled(samples), marks, hidden=self.hidden, decay=self.weight_decay, iterations=self.max_iter, rng=rng
        )
        return self

    def similarity(self, pairs: ArrayLike) -> NDArray[np.float64]:
        """A value from 0 (unlike) to 1 (alike) for each pair, whichever sample comes first."""
        return expit(self.sharpness * self.decision_function(pairs))

    def decision_function(self, pairs: ArrayLike) -> NDArray[np.float64]:
        """The output before its sigmoid. Rank by this: similarities near 0 and 1 round to ties."""
        self._require_fitted()
        pairs = _checked_pairs(pairs)
        if pairs.shape[2:] != self.sample_shape_:
            raise UserError(f"These samples have the shape {pairs.shape[2:]}, but fit was given {self.sample_shape_}.")
        pairs, logits = pairs.reshape(len(pairs), 2, len(self.centre_)), np.empty(len(pairs))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            logits[part] = self.network_.logits(self._scaled(pairs[part, 0]), self._scaled(pairs[part, 1]))
        return logits

    def predict(self, pairs: ArrayLike) -> NDArray[np.bool_]:
        """Whether each pair is alike."""
        return self.decision_function(pairs) > 0

    def score(self, pairs: ArrayLike, alike: ArrayLike) -> float:
        """The share of pairs that are predicted rightly."""
        return float(np.mean(self.predict(pairs) == np.asarray(alike)))

    @staticmethod
    def sample_constraints(
        classes: ArrayLike, kc: float, random_state: RandomState = None
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Supervision as the paper draws it from class labels: indices of shape (n, 2), and n booleans.

        Random alike pairs are added until their graph has `kc * len(classes)` components, and so are unlike pairs.
        The pairs that these imply are included.
        """
        classes, rng = np.asarray(classes), np.random.default_rng(random_state)
        marks = draw_constraints(classes, kc, rng)
        return marks.closure(marks.groups(len(classes)), rng)

    def _scaled(self, samples: Array) -> NDArray[np.float32]:
        return ((samples - self.centre_) * self.gain_).astype(np.float32)


def _closed(marks: Constraints, samples: int, rng: np.random.Generator) -> Constraints:
    try:
        return marks.closure(marks.groups(samples), rng)
    except Contradiction as error:
        unlike, *chain = error.marks
        reason = f"the alike pairs {chain} link its samples" if chain else "its samples are equal"
        remedy = "Mend that, or set closure=False to learn from the marks as they are."
        raise UserError(f"The marks contradict each other: pair {unlike} is unlike, but {reason}. {remedy}") from None


def _checked_pairs(pairs: ArrayLike) -> Array:
    pairs = finite_numbers(pairs, "pairs")
    if pairs.ndim < 2 or pairs.shape[1] != 2 or 0 in pairs.shape[2:]:
        raise UserError(f"pairs has the shape {pairs.shape}. Give (n, 2, features): np.stack([one, other], axis=1).")
    return pairs


def _checked_answers(alike: ArrayLike, count: int) -> NDArray[np.bool_]:
    alike = finite_numbers(alike, "alike")
    if alike.shape != (count,):
        raise UserError(f"alike has the shape {alike.shape}. Give one boolean for each of the {count} pairs.")
    if set(np.unique(alike).tolist()) != {0, 1}:
        raise UserError(f"alike holds {np.unique(alike)[:5].tolist()}. It must hold True and False, and nothing else.")
    return alike.astype(bool)
