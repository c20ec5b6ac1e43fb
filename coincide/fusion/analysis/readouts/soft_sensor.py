"""The soft sensor: a mixture of experts, weighted by how well each has predicted values before they came.

In goes the rig at some moments. Out come a guess at the quantity and a conformal interval. No one model suits every
plant, and a few dozen values cannot pick the best, so all are kept:

- Gaussian processes on each input's past, with different filters, warps and numbers of inputs (`lag_expert.py`);
- the ensemble of views, which draws on the unlabelled rows and on the towers (`view_expert.py`).

An expert's *doubt* is the standard deviation that it gives its own guess. The interval is a multiple of the blend's.

The tests of new values say how well an expert does one interval after the last value. Long after it, the drift terms
have faded, so the weights and the width go over to those that held-out blocks of time suggest. Neither says how
an expert does without an input that it leans on. As far as such a loss makes up the doubt, the experts count alike, and
the interval is at least as wide as their own doubt calls for.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.kinds import Circle
from coincide.fusion.analysis.readouts import lags, signals, warps
from coincide.fusion.analysis.readouts.examples import Inputs
from coincide.fusion.analysis.readouts.gaussian_process import Belief
from coincide.fusion.analysis.readouts.lag_expert import LagExpert
from coincide.fusion.analysis.readouts.view_expert import ViewExpert
from coincide.fusion.analysis.readouts.warps import Estimate
from coincide.fusion.stored.soft_sensors import LagScaling, SoftSensorState
from coincide.fusion.values import NS_PER_S, Array, Stamps

LAG_EXPERTS = 4
"""The view expert, if there is one, comes after them."""
HELD_OUT_SHARPNESS = 6
"""An expert's weight falls with this power of its held-out error."""
FADING_INTERVALS = 3.0
"""So many intervals after a value, the tests and the held-out blocks count the same."""


class TrackRecord(NamedTuple):
    """What the tests of new values have shown."""

    log_weights: Array
    """For each expert."""
    factor: Array
    """For each channel, the half-width of the interval per doubt."""


class Prediction(NamedTuple):
    estimate: Estimate
    factor: Array
    """(n, channels): the half-width of the interval per doubt."""
    guesses: Array
    """(experts, n, channels)."""
    beliefs: list[Belief]


class SoftSensor:
    """It never changes: `added` returns another."""

    def __init__(
        self, state: SoftSensorState, lag_experts: list[LagExpert] | None = None, view_expert: ViewExpert | None = None
    ) -> None:
        self.state = state
        self.lag_experts = lag_experts or [LagExpert(expert) for expert in state.lag_experts]
        self.view_expert = view_expert or (ViewExpert(state.view_expert) if state.view_expert else None)
        self.experts: list[LagExpert | ViewExpert] = [*self.lag_experts, *filter(None, [self.view_expert])]
        self.circle = warps.circle_of(self.lag_experts[0].warp)

    def predict(self, inputs: Inputs, record: TrackRecord, hidden: int = 0) -> Prediction:
        """As if the last `hidden` values had not come yet."""
        windows = windows_of(inputs, self.state.scaling)
        answers = [expert.believe(inputs.t_ns, windows, hidden) for expert in self.lag_experts]
        beliefs = [belief for belief, _ in answers]
        if self.view_expert:
            beliefs.append(self.view_expert.believe(inputs, hidden))
        estimates = self.estimates(beliefs)

        faded = self._faded(inputs.t_ns)
        near = record.log_weights[: len(beliefs), None]
        far = held_out_log_weights(self.state.held_out_errors)[:, None]
        log_weights = (1 - faded) * near + faded * far
        factor = record.factor + faded[:, None] * np.maximum(self.state.held_out_factor - record.factor, 0)
        if windows.guessed.any():
            lost_share = np.mean([share for _, share in answers], axis=0)
            factor, trust = _allowing_for_loss(factor, lost_share)
            log_weights = trust * log_weights
        estimate = blend(estimates, log_weights, self.circle)
        estimate = estimate._replace(guess=np.maximum(estimate.guess, self.state.floor))
        return Prediction(estimate, factor, estimates.guess, beliefs)

    def added(self, inputs: Inputs, value: Array, side: int, max_size: int) -> "SoftSensor":
        """With one more value, of shape (1, channels)."""
        windows = windows_of(inputs, self.state.scaling)
        lag_experts = [expert.added(inputs.t_ns, windows, value, side, max_size) for expert in self.lag_experts]
        view_expert = self.view_expert and self.view_expert.added(inputs, value, side, max_size)
        state = replace(
            self.state,
            lag_experts=[expert.state for expert in lag_experts],
            view_expert=view_expert.state if view_expert else None,
            floor=np.where(value[0] < 0, -np.inf, self.state.floor),
        )
        return SoftSensor(state, lag_experts, view_expert)

    def estimates(self, beliefs: list[Belief]) -> Estimate:
        """Each expert's, stacked."""
        pairs = zip(self.experts, beliefs, strict=True)
        parts = [warps.to_estimate(expert.warp, belief, self._seen(expert)) for expert, belief in pairs]
        return Estimate(*map(np.array, zip(*parts, strict=True)))

    def misses(self, values: Array, sides: Array, beliefs: list[Belief]) -> Array:
        """How far each value lies from each expert's belief, in standardised targets, of shape (experts, n)."""
        parts = [
            warps.residuals(warps.to_targets(expert.warp, values), sides, belief.mean, None)
            for expert, belief in zip(self.experts, beliefs, strict=True)
        ]
        return np.abs(parts).max(2)

    def _seen(self, expert: LagExpert | ViewExpert) -> Array:
        """The view expert holds only residuals, so a lag expert with the same warp says what range was seen."""
        twin = next(each for each in self.lag_experts if each.warp.kind == expert.warp.kind)
        return twin.process.observations.targets

    @cached_property
    def _stamps(self) -> Stamps:
        return np.sort(self.lag_experts[0].process.observations.t_ns)

    def _faded(self, t_ns: Stamps) -> Array:
        """From 0 at the time of a value, to 1 far from any."""
        after = self._stamps.searchsorted(t_ns)
        neighbours = self._stamps.take([after - 1, after], mode="clip")
        intervals = np.abs(neighbours - t_ns).min(0) / (NS_PER_S * self.state.interval_s)
        return 1 - 1 / (1 + np.square(intervals / FADING_INTERVALS))


def windows_of(inputs: Inputs, scaling: LagScaling) -> lags.Windows:
    return lags.standardised(signals.formed(inputs.lags_of(scaling.signals.channels), scaling.signals), scaling)


def _allowing_for_loss(factor: Array, lost_share: Array) -> tuple[Array, Array]:
    """The half-width per doubt, and for each row the share of the squared width that the tests still account for."""
    tested = (1 - lost_share[:, None]) * np.square(factor)
    untested = lost_share[:, None] * np.square(np.maximum(factor, warps.NORMAL_HALF_WIDTH))
    untested_share = (untested / (tested + untested + 1e-300)).mean(1)
    return np.sqrt(tested + untested), 1 - untested_share


def held_out_log_weights(errors: Array) -> Array:
    return -HELD_OUT_SHARPNESS * np.log(errors + 1e-300)


def blend(estimates: Estimate, log_weights: Array, circle: Circle | None) -> Estimate:
    """Of the experts' stacked estimates. In each row, an expert counts for more the surer it is there."""
    log_doubts = np.log(estimates.below + estimates.above + 1e-300)
    # The view expert's doubt is a rule of thumb that can be far too small, so it may only lose weight by it.
    log_doubts[LAG_EXPERTS:] = np.maximum(log_doubts[LAG_EXPERTS:], log_doubts[:LAG_EXPERTS].mean(0))
    log_weights = log_weights[..., None] - 2 * log_doubts
    weights = np.exp(log_weights - log_weights.max(0))
    weights /= weights.sum(0)
    offsets = warps.difference(estimates.guess, estimates.guess[0], circle)
    offset = (weights * offsets).sum(0)
    disagreement = np.square(offsets - offset)
    below = np.sqrt((weights * (np.square(estimates.below) + disagreement)).sum(0))
    above = np.sqrt((weights * (np.square(estimates.above) + disagreement)).sum(0))
    guess = estimates.guess[0] + offset
    if circle:
        guess = circle.wrapped(guess)
    return Estimate(guess, below + 1e-300, above + 1e-300)
