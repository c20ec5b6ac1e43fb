"""Automatic relevance determination: a Gaussian process's settings, at the mode of their posterior.

In go the observations and a prior for each feature's relevance. Out come a kernel and the relevances. Every setting
has a log-normal prior, since with thirty values the marginal likelihood alone overfits. The priors were chosen on the
development recordings of docs/results/soft-sensor.md.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from coincide.fusion.analysis.readouts.gaussian_process import (
    JITTER,
    KernelTerms,
    Lapses,
    observations_at,
    recent_and_spread,
    whitener_of,
)
from coincide.fusion.stored.soft_sensors import Kernel, Observations
from coincide.fusion.values import Array

MAX_TUNING_VALUES = 200
"""Tuning costs the cube of their number, and more than these hardly move it."""
MAX_STEPS = 12
"""Stopping early keeps the settings nearer to their priors. More steps predicted no better."""
MAX_DEVIATIONS = 4
"""How far a setting may move from its prior's median, in the prior's standard deviations."""

# The median, and the standard deviation of the logarithm. Times are in intervals from one value to the next.
PRIORS = {
    "line": (0.15, 1.5),
    "bend": (1.0, 1.0),
    "reach": (0.2, 1.0),
    "slow": (0.15, 1.5),
    "slow_s": (10.0, 1.0),
    "smooth": (0.03, 2.0),
    "smooth_s": (3.0, 1.0),
    "quick": (0.1, 1.5),
    "quick_s": (0.35, 0.0),
    "daily": (0.03, 2.0),
    "noise": (0.06, 1.5),
}


class RelevancePrior(NamedTuple):
    """The logarithms of the relevances are `centre + effects @ u`, for some u that is standard normal."""

    centre: Array
    effects: Array


NO_FEATURES = RelevancePrior(np.zeros(0), np.zeros((0, 0)))


def tune(
    observations: Observations, guessed: Array, prior: RelevancePrior, interval_s: float, steps: int = MAX_STEPS
) -> tuple[Kernel, Array]:
    """The kernel, and the gain by which each feature is to be multiplied. With no steps, they are the prior's.

    `guessed` has the shape of the points, and holds the variance of each feature that was not read but filled in.
    """
    some = recent_and_spread(len(guessed), MAX_TUNING_VALUES)
    posterior = _Posterior(observations_at(observations, some), guessed[some], prior, interval_s)
    scores = np.zeros(len(PRIORS) + prior.effects.shape[1])
    if steps:
        bounds = [(-MAX_DEVIATIONS, MAX_DEVIATIONS)] * len(scores)
        scores = minimize(posterior, scores, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": steps}).x
    return posterior.settings(scores)


def input_noise(kernel: Kernel, gains: Array, guessed: Array) -> Array:
    """The variance that guessed features add to each target, to first order (McHutchon and Rasmussen 2011)."""
    return (kernel.line + 3 * kernel.reach * kernel.bend) * guessed @ np.square(gains)


class _Posterior:
    """The negative log posterior, as a function of each setting's standard score under its prior."""

    def __init__(self, observations: Observations, guessed: Array, prior: RelevancePrior, interval_s: float) -> None:
        self._guessed = guessed
        self._observations = observations
        self._prior = prior
        self._lapses = Lapses.between(observations.t_ns, observations.t_ns)
        medians, self._deviations = np.array(list(PRIORS.values())).T
        self._medians = medians * [interval_s if name.endswith("_s") else 1 for name in PRIORS]

    def settings(self, scores: Array) -> tuple[Kernel, Array]:
        sizes = self._medians * np.exp(self._deviations * scores[: len(PRIORS)])
        log_relevances = self._prior.centre + self._prior.effects @ scores[len(PRIORS) :]
        return Kernel(**dict(zip(PRIORS, sizes.tolist(), strict=True))), np.exp(np.minimum(log_relevances, 8) / 2)

    def __call__(self, scores: Array) -> tuple[float, Array]:
        """The value and its gradient (Rasmussen and Williams 2006, equation 5.9).

        Each `by_x` is the derivative of the cost by x, or by its logarithm if x is a setting or a relevance.
        """
        kernel, gains = self.settings(scores)
        seen = self._observations
        points = seen.points * gains
        terms = KernelTerms.of(kernel, points, points, self._lapses)
        noise = kernel.noise + JITTER + seen.extra_noise + input_noise(kernel, gains, self._guessed)
        whitener = whitener_of(terms.total() + np.diag(noise))
        precision = whitener.T @ whitener
        weights = precision @ seen.targets

        # The outputs of one reference are far from independent, so together they count as one.
        outputs = seen.targets.shape[1]
        cost = np.vdot(seen.targets, weights) / outputs / 2 - np.log(whitener.diagonal()).sum()
        by_covariance = (precision - weights @ weights.T / outputs) / 2

        by_guesses = by_covariance.diagonal() @ self._guessed * np.square(gains)
        bend_slope = 3 * kernel.reach * kernel.bend
        by_bend = by_covariance * terms.bend / (1 + terms.distance)
        smooth_lapses = self._lapses.seconds / kernel.smooth_s
        by_setting = {
            "line": np.vdot(by_covariance, terms.line) + kernel.line * by_guesses.sum(),
            "bend": np.vdot(by_covariance, terms.bend) + bend_slope * by_guesses.sum(),
            "reach": -np.vdot(by_bend, np.square(terms.distance)) / 2 + bend_slope * by_guesses.sum(),
            "slow": np.vdot(by_covariance, terms.slow),
            "slow_s": np.vdot(by_covariance * terms.slow, self._lapses.seconds) / kernel.slow_s,
            "smooth": np.vdot(by_covariance, terms.smooth),
            "smooth_s": np.vdot(by_covariance * terms.smooth, np.square(smooth_lapses) / (1 + smooth_lapses)),
            "quick": np.vdot(by_covariance, terms.quick),
            "quick_s": 0.0,
            "daily": np.vdot(by_covariance, terms.daily),
            "noise": kernel.noise * by_covariance.trace(),
        }

        # A relevance acts through the squared distances between points, and through their inner products.
        by_square = -1.5 * kernel.reach * by_bend
        by_product = kernel.line * by_covariance - 2 * by_square
        by_relevance = (points * (by_product @ points)).sum(0) + 2 * by_square.sum(1) @ np.square(points)
        by_relevance += (kernel.line + bend_slope) * by_guesses

        by_kernel = self._deviations * [by_setting[name] for name in PRIORS]
        gradient = np.concatenate([by_kernel, by_relevance @ self._prior.effects])
        return float(cost + scores @ scores / 2), gradient + scores
