"""An expert on what the unlabelled rows and the towers show: the ensemble of views, and a bias that drifts.

The ensemble is fitted now and then. In between, a Gaussian process in time follows its residuals.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts import warps
from coincide.fusion.analysis.readouts.absence import Absence
from coincide.fusion.analysis.readouts.ensemble import Blend, consult, fit_ensemble
from coincide.fusion.analysis.readouts.examples import Examples, Inputs, blocks_of_time
from coincide.fusion.analysis.readouts.gaussian_process import Belief, GaussianProcess
from coincide.fusion.analysis.readouts.tuning import NO_FEATURES, tune
from coincide.fusion.stored.soft_sensors import Observations, ViewExpertState, WarpState
from coincide.fusion.stored.views import View
from coincide.fusion.values import Array

_DEVIATIONS_PER_EXCESS = 0.6
"""What is added to the doubt, in standardised targets, at twice the usual distance from all that was labelled."""


class ViewExpert:
    """It never changes."""

    def __init__(
        self, state: ViewExpertState, process: GaussianProcess | None = None, absence: Absence | None = None
    ) -> None:
        self.state = state
        self.warp = state.warp
        self.process = GaussianProcess(state.kernel, state.observations) if process is None else process
        self.absence = absence or Absence(state.ensemble, state.probes)

    @classmethod
    def fit(
        cls, examples: Examples, kept: Array, views: Sequence[View], probes: Array, warp: WarpState, interval_s: float
    ) -> tuple[Self, Belief]:
        """The bias is learned from the `kept` examples. Also returns the held-out belief about those."""
        rows = examples.inputs.rows
        targets = warps.to_targets(warp, examples.values).astype(np.float32)
        ensemble, held_out = fit_ensemble(views, rows, targets, blocks_of_time(len(rows)), classes=False)
        held_out = Blend(*(field[kept] for field in held_out))
        misses = targets[kept] - np.nan_to_num(held_out.guess).astype(float)

        # The held-out misses show how large the bias is, and how it drifts. What is to be corrected, though, is the
        # final ensemble, which has already taken up a part of each.
        size = np.sqrt(np.square(misses).mean()) + 1e-3
        seen = Observations(examples.inputs.t_ns[kept], np.zeros((len(kept), 0)), misses / size, np.zeros(len(kept)))
        kernel, _ = tune(seen, seen.points, NO_FEATURES, interval_s)
        variances = {name: getattr(kernel, name) * size**2 for name in ("slow", "smooth", "quick", "daily", "noise")}
        kernel = replace(kernel, bend=0.0, **variances)
        residuals = targets[kept] - np.nan_to_num(consult(ensemble, rows[kept]).guess).astype(float)
        process = GaussianProcess(kernel, replace(seen, targets=residuals)).tempered()

        expert = cls(ViewExpertState(warp, kernel, process.observations, ensemble, probes), process)
        return expert, Belief(targets[kept] - misses, size**2 + _unfamiliarity(held_out))

    def believe(self, inputs: Inputs, hidden: int) -> Belief:
        blend = consult(self.state.ensemble, inputs.rows)
        bias = self.process.predict(inputs.t_ns, inputs.rows[:, :0], hidden)
        variance = bias.variance + _unfamiliarity(blend) + self.absence.variance(inputs.rows)
        return Belief(bias.mean + np.nan_to_num(blend.guess), variance)

    def added(self, inputs: Inputs, value: Array, side: int, max_size: int) -> "ViewExpert":
        residual = warps.to_targets(self.warp, value) - np.nan_to_num(consult(self.state.ensemble, inputs.rows).guess)
        process = self.process.added(inputs.t_ns, inputs.rows[:, :0], residual, side, max_size)
        return ViewExpert(replace(self.state, observations=process.observations), process, self.absence)


def _unfamiliarity(blend: Blend) -> Array:
    """The variance that comes of the regressors' disagreement, and of lying outside all that was labelled."""
    variance = np.square(blend.disagreement).mean(1) + np.square(_DEVIATIONS_PER_EXCESS * blend.excess)
    return np.nan_to_num(variance, nan=1.0)
