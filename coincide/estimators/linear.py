"""Linear towers, solved instead of trained.

Where a linear map is enough, gradient descent only creeps towards what canonical correlation analysis gives at once:
the sensors' own variables cancel exactly. Only the length of each direction is then left to the objective.
"""

import torch
from torch import Tensor

from coincide.config.learning import TowerSettings
from coincide.estimators.fitting import Fitting
from coincide.estimators.paper_training import lbfgs
from coincide.fusion.stats.cca import cca
from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.towers.batches import TrainingBatch
from coincide.fusion.towers.devices import generator_on
from coincide.fusion.towers.losses import Objective, Pairs
from coincide.fusion.towers.towers import Towers, to_array

_MAX_COMPONENTS = 256  # of one sensor
_MAX_JOINT_COMPONENTS = 2048
_MAX_ROWS = 16384
_MAX_VALUES = 1 << 26  # in the sample that is solved on
_RIDGE = 1e-4
_TUNING_ROWS = 2048
_TUNING_ITERATIONS = 30


def solve_linear(fitting: Fitting) -> Towers:
    """For examples in which every sensor is always present."""
    examples = fitting.examples
    towers = fitting.new_towers(dict.fromkeys(examples.specs, TowerSettings(tower="linear"))).requires_grad_(False)
    width = sum(tower.head.in_features for tower in towers)
    sample = fitting.sample(min(_MAX_ROWS, _MAX_VALUES // width))
    true = sample.together.flatten()
    _set_canonical_heads(towers, [x[true] for x in sample.inputs], generator_on(true.device, fitting.seed))
    _tune_lengths(towers, fitting.sample(_TUNING_ROWS), fitting.objective)
    return towers


def _set_canonical_heads(towers: Towers, inputs: list[Tensor], generator: torch.Generator) -> None:
    most = min(_MAX_COMPONENTS, _MAX_JOINT_COMPONENTS // len(inputs), len(inputs[0]))
    centres = []
    bases = []
    reduced = []
    for tower, raw in zip(towers, inputs, strict=True):
        x = tower.prepare(raw)
        centres.append(x.mean(0))
        x = x - centres[-1]
        bases.append(_leading_subspace(x, most, generator))
        reduced.append(x @ bases[-1])
    covariance = RunningCovariance.of(to_array(torch.cat(reduced, 1))).covariance
    canonical = cca(covariance, [basis.shape[1] for basis in bases], _RIDGE)
    for tower, centre, basis, directions in zip(towers, centres, bases, canonical.weights, strict=True):
        weight = (basis @ basis.new_tensor(directions[:, : tower.head.out_features])).T
        tower.head.weight.zero_()[: len(weight)] = weight
        tower.head.bias.copy_(-tower.head.weight @ centre)


def _leading_subspace(x: Tensor, most: int, generator: torch.Generator) -> Tensor:
    """An orthonormal basis, by subspace iteration: the covariance of all the pixels of an image would be too large."""
    basis = torch.randn(x.shape[1], min(most, x.shape[1]), generator=generator, device=x.device)
    for _ in range(2):
        basis = torch.linalg.qr(x.T @ (x @ basis)).Q
    return basis


def _tune_lengths(towers: Towers, batch: TrainingBatch, objective: Objective) -> None:
    z = towers(batch.inputs)
    # Directions on which the sensors differ start short: otherwise the sigmoid would be saturated from the outset.
    spread = z[:, batch.together.flatten()].var(0).mean(0)
    log_lengths = (-0.5 * (2 * len(spread) * spread + 1e-3).log()).requires_grad_()
    lbfgs([log_lengths], lambda: [objective(Pairs(z * log_lengths.exp(), batch))])(_TUNING_ITERATIONS)
    towers.transform(log_lengths.exp().diag(), torch.zeros_like(log_lengths))
