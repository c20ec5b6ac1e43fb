"""Prequential testing (Dawid 1984): every value is predicted before it is learned from, and those errors are kept.

They give the verdict, the experts' weights, and the interval or confidence. The interval is conformal, with more weight
on the latest errors (Barber et al. 2023), so it needs no assumption about their distribution and follows a change.
Its half-width is a multiple of the *doubt*: the standard deviation that the model gives its own guess. A label's doubt
runs from 0 to 1 instead.
"""

import numpy as np
from msgspec.structs import astuple, replace
from scipy.special import stdtr, stdtrit

from coincide.fusion.analysis.readouts.warps import NORMAL_HALF_WIDTH
from coincide.fusion.stored.soft_sensors import ClassifierState, Tests
from coincide.fusion.values import Array

COVERAGE = 0.9
MAX_TESTS = 200
MIN_TESTS = 9
"""With fewer, not even the worst of them bounds nine errors in ten."""
MEMORY = 0.98
"""An error's weight, per that of the next."""
NEXT_WEIGHT = 0.5
"""The weight of the error that is still to come.

The textbook's 1 would cover 96% of the rows. A test is harder than the rows before it, as its last value is older.
"""
PRIOR_TESTS = 10
"""The experts' own doubt is worth so many tests. It keeps one large miss among a few from doubling the interval."""
UNTESTED_FACTOR = 2.5
"""The half-width per doubt until then: that of a normal distribution, and half as much again."""
SHARPNESS = 2
"""An expert's weight falls with its error to the power of this times the root of the number of tests."""
_TAIL_DEGREES = 5
"""Of the Student's t that gives probabilities. Real errors have heavier tails than a normal distribution."""
_DOUBTS = np.linspace(0, 1, 11)


def joined(tests: Tests | None, new: Tests) -> Tests:
    if tests is None:
        return new
    return Tests(*(np.concatenate(pair)[-MAX_TESTS:] for pair in zip(astuple(tests), astuple(new), strict=True)))


def selected(tests: Tests, kept: Array) -> Tests:
    return Tests(*(column[kept] for column in astuple(tests)))


def without_calibrating(tests: Tests, t_ns: list[int]) -> Tests:
    """Those values still count in the verdict, but no longer in the interval or the weights."""
    is_void = np.isin(tests.t_ns, t_ns)[:, None]
    doubt, expert_errors = (np.where(is_void, np.nan, column) for column in (tests.doubt, tests.expert_errors))
    return replace(tests, doubt=doubt, expert_errors=expert_errors)


def conformal_factor(scores: Array, memory: float = MEMORY) -> Array:
    """For each channel, the half-width of the interval per doubt. `scores` are errors per doubt, oldest first."""
    scores = scores[np.isfinite(scores).all(1)]
    if len(scores) < MIN_TESTS:
        return np.full(scores.shape[1], UNTESTED_FACTOR)
    weights = memory ** np.arange(len(scores))[::-1]
    wanted = COVERAGE * (weights.sum() + NEXT_WEIGHT)
    ranked = zip(scores.T, scores.argsort(0).T, strict=True)
    quantiles = np.array([np.interp(wanted, weights[order].cumsum(), own[order]) for own, order in ranked])
    trust = len(scores) / (len(scores) + PRIOR_TESTS)
    return quantiles**trust * NORMAL_HALF_WIDTH ** (1 - trust)


def expert_log_weights(errors: Array) -> Array:
    """From each expert's errors, of shape (tests, experts). Where one made no prediction, it gets the worst."""
    errors = errors[np.isfinite(errors[:, 0])]
    errors = np.where(np.isnan(errors), np.fmax.reduce(errors, axis=1, keepdims=True), errors)
    weights = MEMORY ** np.arange(len(errors))[::-1]
    return -SHARPNESS * np.sqrt(weights.sum()) * np.log(weights @ errors + 1e-300)


def probability_below(limit: float, guess: Array, low: Array, high: Array) -> Array:
    """Under a distribution whose median is the guess, and whose 90% interval is the one given."""
    half_width = np.where(limit < guess, guess - low, high - guess)
    edge = stdtrit(_TAIL_DEGREES, (1 + COVERAGE) / 2)
    return stdtr(_TAIL_DEGREES, edge * (limit - guess) / (half_width + 1e-300))


def confidence_curve(classifier: ClassifierState, tests: Tests | None) -> tuple[Array, Array]:
    """Doubts from 0 to 1, and the share of labels that were right near each. It never rises."""
    doubts = classifier.held_out_doubts
    errors = classifier.held_out_errors
    if tests is not None:
        doubts = np.append(doubts, tests.doubt)
        errors = np.append(errors, tests.error)
    nearness = np.exp(-0.5 * np.square((_DOUBTS - doubts[:, None]) / _DOUBTS[1]))
    prior = 0.7 - 0.4 * _DOUBTS  # It is worth one test.
    right = ((1 - errors) @ nearness + prior) / (nearness.sum(0) + 1)
    # The curve lies midway between the nearest falling curves below and above those shares.
    below = np.minimum.accumulate(right)
    above = np.maximum.accumulate(right[::-1])[::-1]
    return _DOUBTS, (below + above) / 2
