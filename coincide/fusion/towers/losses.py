"""The contrastive losses that the towers are trained for: Siamese, InfoNCE and CCA.

Each draws together two sensors' estimates of the same moment, a *true pair*. The first two also push apart those of
moments that lie a lag apart, a *false pair*. An objective is a function from `Pairs` to a loss.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from coincide.config.learning import Loss
from coincide.fusion.towers.batches import TrainingBatch

RANKING_WEIGHT = 0.15
CCA_WEIGHT = 0.003
TAIL_POWER = 3
"""In ranking, a pair's pull falls with this power of its squared distance."""


class Pairs:
    """The true and false pairs in a batch of estimates.

    Rows come in groups, and pairs are made within a group: true ones on its diagonal, false ones off it. Each sensor is
    paired with one other, `offset` places along a ring, so a step's cost grows with the number of sensors and not with
    its square. Absent sensors get a weight of zero instead of being cut out: shapes never depend on data, so a GPU
    never waits for the host.
    """

    def __init__(self, estimates: Tensor, batch: TrainingBatch, offset: int = 1) -> None:
        """`estimates` are of the batch's inputs: (sensors, groups * rows, dims)."""
        _, present, together, apart = batch
        estimates = estimates.unflatten(1, together.shape)
        if len(estimates) == 2:
            first, second = estimates
            here, there = present
        else:
            first = estimates
            second = estimates.roll(offset, 0)
            here = present
            there = present.roll(offset, 0)
        self.estimates = estimates
        self.coincident = present & together
        self.distances = torch.cdist(first, second).square()
        """Squared, of shape (..., rows, rows), as are the masks and their weights."""
        self.is_true = (here & there & together).diag_embed()
        self.is_false = here[..., :, None] & there[..., None, :] & apart
        self.true_weights = _weights(self.is_true)
        self.false_weights = _weights(self.is_false)


def _weights(mask: Tensor) -> Tensor:
    """Those of a mean over the mask."""
    return mask / mask.sum().clamp(min=1)


Objective = Callable[[Pairs], Tensor]


def siamese(pairs: Pairs, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    """Equation 5 of Shaham and Lederman, less its weight penalty, which is the optimiser's business."""
    errors = pairs.distances.sigmoid() - torch.where(pairs.is_true, 0.5, 1.0)
    return (errors.square() * (alpha * pairs.true_weights + beta * pairs.false_weights)).sum()


def cca(pairs: Pairs) -> Tensor:
    """The Eckart-Young loss of Chapman et al. (2024), whose minimum spans the leading canonical directions.

    Up to a constant it is the distance within true pairs, plus how far the estimates are from being white. They share
    one centre, so they are drawn to the same place and not only made to correlate.
    """
    estimates = pairs.estimates.flatten(0, 2)
    weights = _weights(pairs.coincident.flatten())
    offsets = estimates - weights @ estimates
    white = torch.eye(offsets.shape[1], device=offsets.device)
    misfit = torch.addmm(white, offsets.T * weights, offsets, alpha=-2)
    return 2 * (pairs.distances * pairs.true_weights).sum() + misfit.square().sum()


def ranking(pairs: Pairs) -> Tensor:
    """Picks each row's true partner from among the false ones: InfoNCE with a heavy-tailed kernel.

    Unlike the sigmoid it never saturates, so it goes on to weaker common variables once the strongest is learned.
    The heavy tail keeps a few spoiled pairs from ruling the gradient.
    """
    remoteness = TAIL_POWER * pairs.distances.log1p()
    pull = (-remoteness).exp() * (pairs.is_true | pairs.is_false)
    rivals = (pull.sum(-1, keepdim=True) * pull.sum(-2, keepdim=True) + 1e-24).log()
    return (remoteness.add(rivals, alpha=0.5) * pairs.true_weights).sum()


def default(pairs: Pairs) -> Tensor:
    """The sigmoid tells true pairs from false, ranking finds weaker variables, and a trace of CCA keeps z linear."""
    return siamese(pairs) + RANKING_WEIGHT * ranking(pairs) + CCA_WEIGHT * cca(pairs)


OBJECTIVES: dict[Loss, Objective] = {"default": default, "siamese": siamese, "cca": cca}
