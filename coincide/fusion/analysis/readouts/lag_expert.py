"""An expert on dead time and dynamics: a Gaussian process on a bank of filters of each input's past.

The relevance of one filter of one input is the product of three factors, each of which is learned: the input's, the
lag's over all inputs, and a smooth profile of the input's own. So an irrelevant tag fades, and each has its own delay.
"""

from typing import Self

import numpy as np
from msgspec.structs import astuple, replace

from coincide.fusion.analysis.readouts import warps
from coincide.fusion.analysis.readouts.absence import PatternCache, permuted
from coincide.fusion.analysis.readouts.examples import Examples, evenly, patterns
from coincide.fusion.analysis.readouts.gaussian_process import Belief, GaussianProcess, recent_and_spread
from coincide.fusion.analysis.readouts.lags import BANKS, EDGES, WINDOWS, Windows
from coincide.fusion.analysis.readouts.tuning import RelevancePrior, input_noise, tune
from coincide.fusion.stored.soft_sensors import Bank, LagExpertState, Observations, WarpState
from coincide.fusion.values import Array, Stamps

MAX_TUNING_VALUES = 200
"""Tuning costs the cube of their number, and more than these hardly move it."""
MAX_COLUMNS = 128
"""The least relevant of any more filters are left out."""

_PROBES = 48
"""The values at whose moments the worth of some signals is measured."""
_INPUT_DEVIATION = 1.7
_LAG_DEVIATION = 2.0
_PROFILE_DEVIATION = 0.7
_PROFILE_KNOTS = 5
_AGE_EXPONENT = -0.35
"""Before any value is seen, a lag's relevance falls with this power of its age."""


class LagExpert:
    """It never changes: `added` returns another."""

    def __init__(self, state: LagExpertState, process: GaussianProcess | None = None) -> None:
        self.state = state
        self.warp = state.warp
        self.process = GaussianProcess(state.kernel, state.observations) if process is None else process
        self._worths = PatternCache()

    @classmethod
    def fit(
        cls, examples: Examples, windows: Windows, chosen: Array, bank: Bank, warp: WarpState, interval_s: float
    ) -> Self:
        """Of the signals in `windows`, it reads the `chosen` ones."""
        columns = (chosen[:, None] * WINDOWS + np.arange(WINDOWS)).ravel()
        points = _filtered(windows.scores, bank)[:, columns]
        guessed = windows.guessed[:, chosen].repeat(WINDOWS, 1)
        targets = warps.to_targets(warp, examples.values)
        seen = Observations(examples.inputs.t_ns, points, targets, np.zeros(len(points)))
        prior = _prior(len(chosen))
        if examples.sides.any():
            kernel, gains = tune(seen, guessed, prior, interval_s, steps=0)
            process = GaussianProcess(kernel, replace(seen, points=points * gains))
            seen = replace(process.with_bounds(targets, examples.sides).observations, points=points)

        some = recent_and_spread(len(points), MAX_TUNING_VALUES)
        kernel, gains = tune(
            Observations(*(column[some] for column in astuple(seen))), guessed[some], prior, interval_s
        )
        kept = np.sort(np.argsort(-gains, kind="stable")[:MAX_COLUMNS])
        extra_noise = seen.extra_noise + input_noise(kernel, gains, guessed)
        process = GaussianProcess(kernel, replace(seen, points=points[:, kept] * gains[kept], extra_noise=extra_noise))
        process = process.with_bounds(targets, examples.sides).tempered()

        scores = windows.scores
        slopes = np.zeros((len(points), scores[0].size))
        slopes[:, columns[kept]] = process.slopes() * gains[kept]
        slopes = slopes.reshape(scores.shape) @ BANKS[bank].T
        effects = np.sqrt(np.square((slopes * (scores - scores.mean(0))).sum(2)).mean(0))
        seen = process.observations
        return cls(
            LagExpertState(warp, kernel, seen, bank, columns[kept], gains[kept], effects, slopes.mean(0)), process
        )

    def believe(self, t_ns: Stamps, windows: Windows, hidden: int) -> tuple[Belief, Array]:
        """Also returns, for each row, the share of the variance that comes of the signals that had to be guessed."""
        mean, variance = self.process.predict(t_ns, self._points(windows), hidden)
        loss = self._loss(windows)
        return Belief(mean, variance + loss), loss / (variance + loss)

    def added(self, t_ns: Stamps, windows: Windows, value: Array, side: int, max_size: int) -> "LagExpert":
        process = self.process.added(t_ns, self._points(windows), warps.to_targets(self.warp, value), side, max_size)
        return LagExpert(replace(self.state, observations=process.observations), process)

    def _loss(self, windows: Windows) -> Array:
        losses = np.zeros(len(windows.guessed))
        weights = np.square(self.state.effects) + 1e-300
        for absent, rows in patterns(windows.guessed > 0):
            guessed_share = np.average(windows.guessed[rows[0], absent], weights=weights[absent])
            losses[rows] = guessed_share * self._worths.get(absent, self._worth)
        return losses

    def _worth(self, signals: Array) -> float:
        """The variance that those signals explain together, by permutation. Slopes would miss what a switch does."""
        seen = self.process.observations
        probes = evenly(len(seen.t_ns), _PROBES)
        points = seen.points[probes]
        before = self.process.predict(seen.t_ns[probes], points).mean
        after = self.process.predict(seen.t_ns[probes], permuted(points, signals[self.state.columns // WINDOWS])).mean
        # Two draws differ by twice the variance of one.
        return float(np.square(before - after).mean() / 2)

    def _points(self, windows: Windows) -> Array:
        return _filtered(windows.scores, self.state.bank)[:, self.state.columns] * self.state.gains


def telling_channels(windows: Array, targets: Array, count: int) -> Array:
    """Forward selection: each next channel is the one with a filter that best fits what the chosen ones leave."""
    candidates = _filtered(windows, "delays")
    candidates -= candidates.mean(0)
    sizes = np.square(candidates).sum(0)
    favour = np.tile(np.exp(0.2 * _log_prior_of_lags()), windows.shape[1])
    left = targets - targets.mean(0)
    chosen: list[int] = []
    for _ in range(4 * count):
        # A filter that the chosen ones nearly repeat has little left but noise, so its size is not taken as zero.
        sizes_left = np.square(candidates).sum(0) + 0.1 * sizes + 1e-9
        gains = np.square(candidates.T @ left).sum(1) / sizes_left
        best = int((gains * favour).argmax())
        if best // WINDOWS not in chosen:
            if len(chosen) == count:
                break
            chosen.append(best // WINDOWS)
        direction = candidates[:, best] / (np.linalg.norm(candidates[:, best]) + 1e-9)
        left = left - np.outer(direction, direction @ left)
        candidates -= np.outer(direction, direction @ candidates)
    return np.array(chosen)


def correlated_channels(windows: Array, targets: Array) -> Array:
    """All channels, with the one first that has the filter most correlated with the targets."""
    candidates = _filtered(windows, "delays")
    candidates -= candidates.mean(0)
    fits = np.square(candidates.T @ targets).sum(1) / (np.square(candidates).sum(0) + 1e-9)
    return np.argsort(-(fits.reshape(-1, WINDOWS) * np.exp(0.2 * _log_prior_of_lags())).max(1), kind="stable")


def _filtered(windows: Array, bank: Bank) -> Array:
    return (windows.reshape(-1, WINDOWS) @ BANKS[bank]).reshape(len(windows), -1)


def _log_prior_of_lags() -> Array:
    weights = (1.0 + EDGES[:-1]) ** _AGE_EXPONENT
    return np.log(weights / weights.sum())


def _prior(channels: int) -> RelevancePrior:
    places = np.linspace(0, _PROFILE_KNOTS - 1, WINDOWS)
    profiles = np.exp(-np.square(places[:, None] - np.arange(_PROFILE_KNOTS)))
    effects = [
        _INPUT_DEVIATION * np.kron(np.eye(channels), np.ones((WINDOWS, 1))),
        _LAG_DEVIATION * np.tile(np.eye(WINDOWS), (channels, 1)),
        _PROFILE_DEVIATION * np.kron(np.eye(channels), profiles),
    ]
    return RelevancePrior(np.tile(_log_prior_of_lags(), channels) - np.log(channels), np.hstack(effects))
