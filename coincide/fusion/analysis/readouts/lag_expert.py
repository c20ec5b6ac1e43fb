"""An expert on dead time and dynamics: a Gaussian process on a bank of filters of each input's past.

The relevance of one filter of one input is the product of three factors, each of which is learned: the input's, the
lag's over all inputs, and a smooth profile of the input's own. So an irrelevant tag fades, and each has its own delay.
"""

from typing import Self

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts import warps
from coincide.fusion.analysis.readouts.absence import PatternCache, permuted
from coincide.fusion.analysis.readouts.examples import Examples, evenly, patterns
from coincide.fusion.analysis.readouts.gaussian_process import Belief, GaussianProcess
from coincide.fusion.analysis.readouts.lags import BANKS, LOG_PRIOR_OF_LAGS, WINDOWS, Windows, filtered
from coincide.fusion.analysis.readouts.tuning import RelevancePrior, input_noise, tune
from coincide.fusion.stored.soft_sensors import Bank, LagExpertState, Observations, WarpState
from coincide.fusion.values import Array, Stamps

MAX_COLUMNS = 128
"""The least relevant of any more filters are left out."""

_PROBES = 48
"""The variance that some signals explain is measured at the moments of so many values."""
# The prior standard deviations of the logarithms of the three factors.
_INPUT_DEVIATION = 1.7
_LAG_DEVIATION = 2.0
_PROFILE_DEVIATION = 0.7
_PROFILE_KNOTS = 5


class LagExpert:
    """It never changes: `added` returns another."""

    def __init__(self, state: LagExpertState, process: GaussianProcess | None = None) -> None:
        self.state = state
        self.warp = state.warp
        self.process = GaussianProcess(state.kernel, state.observations) if process is None else process
        self._explained_variances = PatternCache()

    @classmethod
    def fit(
        cls, examples: Examples, windows: Windows, chosen: Array, bank: Bank, warp: WarpState, interval_s: float
    ) -> Self:
        """Of the signals in `windows`, it reads the `chosen` ones."""
        columns = (chosen[:, None] * WINDOWS + np.arange(WINDOWS)).ravel()
        points = filtered(windows.scores, bank)[:, columns]
        guessed = windows.guessed[:, chosen].repeat(WINDOWS, 1)
        targets = warps.to_targets(warp, examples.values)
        seen = Observations(examples.inputs.t_ns, points, targets, np.zeros(len(points)))
        prior = _prior(len(chosen))
        if examples.sides.any():
            # Tuning needs exact targets, so the bounds are first replaced by what the prior's settings make of them.
            kernel, gains = tune(seen, guessed, prior, interval_s, steps=0)
            process = GaussianProcess(kernel, replace(seen, points=points * gains))
            seen = replace(process.with_bounds(targets, examples.sides).observations, points=points)

        kernel, gains = tune(seen, guessed, prior, interval_s)
        kept = np.sort(np.argsort(-gains, kind="stable")[:MAX_COLUMNS])
        extra_noise = seen.extra_noise + input_noise(kernel, gains, guessed)
        process = GaussianProcess(kernel, replace(seen, points=points[:, kept] * gains[kept], extra_noise=extra_noise))
        process = process.with_bounds(targets, examples.sides).tempered()

        # The slopes are taken back through the filters, to show each signal's effect and its response over the lags.
        scores = windows.scores
        slopes = np.zeros((len(points), scores[0].size))
        slopes[:, columns[kept]] = process.slopes() * gains[kept]
        slopes = slopes.reshape(scores.shape) @ BANKS[bank].T
        contributions = (slopes * (scores - scores.mean(0))).sum(2)
        effects = np.sqrt(np.square(contributions).mean(0))
        responses = slopes.mean(0)
        state = LagExpertState(warp, kernel, process.observations, bank, columns[kept], gains[kept], effects, responses)
        return cls(state, process)

    def believe(self, t_ns: Stamps, windows: Windows, hidden: int) -> tuple[Belief, Array]:
        """Also returns, for each row, the share of the variance that comes of the signals that had to be guessed."""
        mean, variance = self.process.predict(t_ns, self._points(windows), hidden)
        loss = self._loss(windows)
        return Belief(mean, variance + loss), loss / (variance + loss)

    def added(self, t_ns: Stamps, windows: Windows, value: Array, side: int, max_size: int) -> "LagExpert":
        process = self.process.added(t_ns, self._points(windows), warps.to_targets(self.warp, value), side, max_size)
        return LagExpert(replace(self.state, observations=process.observations), process)

    def _loss(self, windows: Windows) -> Array:
        """For each row, the variance that is added because some signals had to be guessed."""
        losses = np.zeros(len(windows.guessed))
        weights = np.square(self.state.effects) + 1e-300
        for absent, rows in patterns(windows.guessed > 0):
            guessed_share = np.average(windows.guessed[rows[0], absent], weights=weights[absent])
            losses[rows] = guessed_share * self._explained_variances.get(absent, self._explained_variance)
        return losses

    def _explained_variance(self, signals: Array) -> float:
        """The variance that those signals explain together, by permutation. Slopes would miss what a switch does."""
        seen = self.process.observations
        probes = evenly(len(seen.t_ns), _PROBES)
        points = seen.points[probes]
        before = self.process.predict(seen.t_ns[probes], points).mean
        columns = signals[self.state.columns // WINDOWS]
        after = self.process.predict(seen.t_ns[probes], permuted(points, columns)).mean
        # Two draws differ by twice the variance of one.
        return float(np.square(before - after).mean() / 2)

    def _points(self, windows: Windows) -> Array:
        return filtered(windows.scores, self.state.bank)[:, self.state.columns] * self.state.gains


def _prior(channels: int) -> RelevancePrior:
    places = np.linspace(0, _PROFILE_KNOTS - 1, WINDOWS)
    profiles = np.exp(-np.square(places[:, None] - np.arange(_PROFILE_KNOTS)))
    effects = [
        _INPUT_DEVIATION * np.kron(np.eye(channels), np.ones((WINDOWS, 1))),
        _LAG_DEVIATION * np.tile(np.eye(WINDOWS), (channels, 1)),
        _PROFILE_DEVIATION * np.kron(np.eye(channels), profiles),
    ]
    return RelevancePrior(np.tile(LOG_PRIOR_OF_LAGS, channels) - np.log(channels), np.hstack(effects))
