"""`SimilarityNetwork`: the similarity network as an estimator."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.special import expit

from coincide.adapters.state_files import Format
from coincide.errors import UserError
from coincide.estimators.base import Estimator, RandomState, finite_numbers
from coincide.estimators.frames import Columns, columns_of, in_fitted_order, names_of, require_one_index
from coincide.fusion.analysis.readouts.constraints import Constraints, Contradiction, draw_constraints
from coincide.fusion.analysis.readouts.perceptron import Perceptron, train
from coincide.fusion.values import Array

_SCALED_RANGE = 3.5
"""A feature that is spread evenly over this range has a variance of about 1."""
_PAIRS_AT_ONCE = 8192
_MAX_REMEMBERED = 100_000  # pairs


class SimilarityNetworkState(Struct, frozen=True):
    params: dict[str, Any]
    sample_shape: tuple[int, ...]
    columns: Columns
    samples: Array
    """Each different one once, flattened."""
    marks: Constraints
    """As they were given."""
    centre: Array
    gain: Array
    network: Perceptron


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

    _FORMAT = Format("SimilarityNetwork", SimilarityNetworkState, "Use a file from SimilarityNetwork.save.")

    def fit(self, pairs: ArrayLike, alike: ArrayLike) -> Self:
        """Learns from pairs of shape (n, 2, ...), or a tuple of two frames, and n booleans. Equal samples are one."""
        columns = next(map(columns_of, _frames(pairs).values()), ())
        x = _checked_pairs(pairs, columns)
        return self._learn(x, _checked_answers(alike, pairs, len(x)), columns)

    def partial_fit(self, pairs: ArrayLike, alike: ArrayLike) -> Self:
        """Learns afresh from these pairs and the last 100,000 earlier ones, so that they imply more together."""
        if not self.__sklearn_is_fitted__():
            return self.fit(pairs, alike)
        x = self._read(pairs)
        earlier, answers = self.marks_
        alike = np.concatenate([answers[-_MAX_REMEMBERED:], _checked_answers(alike, pairs, len(x))])
        x = np.concatenate([self.samples_[earlier[-_MAX_REMEMBERED:]].reshape(-1, *x.shape[1:]), x])
        return self._learn(x, alike, self.columns_)

    def similarity(self, pairs: ArrayLike) -> NDArray[np.float64]:
        """A value from 0 (unlike) to 1 (alike) for each pair, whichever sample comes first."""
        return expit(self.sharpness * self.decision_function(pairs))

    def decision_function(self, pairs: ArrayLike) -> NDArray[np.float64]:
        """The output before its sigmoid. Rank by this: similarities near 0 and 1 round to ties."""
        pairs = self._read(pairs)
        pairs = pairs.reshape(len(pairs), 2, len(self.centre_))
        logits = np.empty(len(pairs))
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            one = _scaled(pairs[part, 0], self.centre_, self.gain_)
            other = _scaled(pairs[part, 1], self.centre_, self.gain_)
            logits[part] = self.network_.logits(one, other)
        return logits

    def predict(self, pairs: ArrayLike) -> NDArray[np.bool_]:
        """Whether each pair is alike."""
        return self.decision_function(pairs) > 0

    def score(self, pairs: ArrayLike, alike: ArrayLike) -> float:
        """The share of pairs that are predicted rightly."""
        predicted = self.predict(pairs)
        return float(np.mean(predicted == _checked_answers(alike, pairs, len(predicted))))

    @staticmethod
    def sample_constraints(
        classes: ArrayLike, kc: float, random_state: RandomState = None
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Supervision as the paper draws it from class labels: indices of shape (n, 2), and n booleans.

        Random alike pairs are added until their graph has `kc * len(classes)` components, and so are unlike pairs.
        The pairs that these imply are included.
        """
        classes = np.asarray(classes)
        rng = np.random.default_rng(random_state)
        marks = draw_constraints(classes, kc, rng)
        return marks.closure(marks.groups(len(classes)), rng)

    @property
    def feature_names_in_(self) -> Array:
        """The names of a sample's columns. Only there if they had names."""
        names = names_of(self.columns_)
        if names is None:
            raise AttributeError("feature_names_in_ is only there after a fit on named columns.")
        return names

    def _state(self, params: dict[str, Any]) -> SimilarityNetworkState:
        return SimilarityNetworkState(
            params,
            self.sample_shape_,
            self.columns_,
            self.samples_,
            self.marks_,
            self.centre_,
            self.gain_,
            self.network_,
        )

    def _restore(self, state: SimilarityNetworkState) -> None:
        self.sample_shape_ = state.sample_shape
        self.columns_ = state.columns
        self.samples_ = state.samples
        self.marks_ = state.marks
        self.centre_ = state.centre
        self.gain_ = state.gain
        self.network_ = state.network

    def _learn(self, pairs: Array, alike: NDArray[np.bool_], columns: Columns) -> Self:
        self._check_params()
        if alike.all() or not alike.any():
            raise UserError(f"alike holds {np.unique(alike).tolist()}. It must hold True and False.")
        rng = np.random.default_rng(self.random_state)
        samples, index = np.unique(pairs.reshape(2 * len(pairs), -1).astype(float), axis=0, return_inverse=True)
        given = Constraints(index.reshape(-1, 2), alike)
        marks = _closed(given, len(samples), rng) if self.closure else given
        if self.self_pairs:
            marks = marks.with_selves()
        centre = samples.mean(axis=0)
        spread = np.ptp(samples, axis=0)
        gain = np.divide(_SCALED_RANGE, spread, out=np.zeros_like(spread), where=spread > 0)
        scaled = _scaled(samples, centre, gain)
        self.network_ = train(
            scaled, marks, hidden=self.hidden, decay=self.weight_decay, iterations=self.max_iter, rng=rng
        )
        self.sample_shape_ = pairs.shape[2:]
        self.columns_ = columns
        self.centre_ = centre
        self.gain_ = gain
        self.samples_ = samples
        self.marks_ = given
        return self

    def _read(self, pairs: ArrayLike) -> Array:
        self._require_fitted()
        pairs = _checked_pairs(pairs, self.columns_)
        if pairs.shape[2:] != self.sample_shape_:
            raise UserError(f"These samples have the shape {pairs.shape[2:]}, but fit was given {self.sample_shape_}.")
        return pairs


def _scaled(samples: Array, centre: Array, gain: Array) -> NDArray[np.float32]:
    return ((samples - centre) * gain).astype(np.float32)


def _closed(marks: Constraints, samples: int, rng: np.random.Generator) -> Constraints:
    try:
        return marks.closure(marks.groups(samples), rng)
    except Contradiction as error:
        unlike, *chain = error.marks
        reason = f"the alike pairs {chain} link its samples" if chain else "its samples are equal"
        remedy = "Mend that, or set closure=False to learn from the marks as they are."
        raise UserError(f"The marks contradict each other: pair {unlike} is unlike, but {reason}. {remedy}") from None


def _frames(pairs: object) -> dict[str, ArrayLike]:
    """By their names in errors. A tuple holds a frame for each half of the pairs, and a list one for each pair."""
    if isinstance(pairs, list | tuple) and pairs and hasattr(pairs[0], "columns"):
        return {f"pairs[{index}]": frame for index, frame in enumerate(pairs)}
    return {}


def _checked_pairs(pairs: ArrayLike, columns: Columns) -> Array:
    frames = _frames(pairs)
    parts = [in_fitted_order(finite_numbers(x, name), columns_of(x), columns, name) for name, x in frames.items()]
    x = finite_numbers(parts or pairs, "pairs")
    if len(frames) == 2 and isinstance(pairs, tuple):
        require_one_index(frames)
        x = x.swapaxes(0, 1)
    if x.ndim < 2 or x.shape[1] != 2 or 0 in x.shape[2:]:
        remedy = "Give (n, 2, features), as from np.stack([one, other], axis=1), or a tuple of two frames."
        raise UserError(f"pairs has the shape {x.shape}. {remedy}")
    return x if frames else in_fitted_order(x, (), columns, "pairs")


def _checked_answers(alike: ArrayLike, pairs: ArrayLike, count: int) -> NDArray[np.bool_]:
    answers = finite_numbers(alike, "alike")
    if answers.shape != (count,):
        raise UserError(f"alike has the shape {answers.shape}. Give one boolean for each of the {count} pairs.")
    if not np.isin(answers, (0, 1)).all():
        raise UserError(f"alike holds {np.unique(answers)[:5].tolist()}. It must hold only True and False.")
    require_one_index({"pairs": pairs[0] if isinstance(pairs, tuple) else pairs, "alike": alike})
    return answers.astype(bool)
