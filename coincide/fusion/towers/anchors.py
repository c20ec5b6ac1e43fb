"""Holds the coordinates of `z` still while the towers go on learning.

The *anchors* are a fixed sample of inputs, with the estimates that they had when the space settled. Training pays for
moving those estimates, and each new model is rotated back towards them by orthogonal Procrustes analysis.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from coincide.fusion.stored.towers import AnchorsState
from coincide.fusion.towers.towers import to_array

_IDENTITY_WEIGHT = 1e-3
"""A pull towards no rotation, so that directions that carry nothing are not turned at random."""


class Anchors(NamedTuple):
    inputs: tuple[Tensor, ...]
    """For each tower: (n, *input_shape)."""
    present: Tensor
    """(sensors, n)."""
    targets: Tensor
    """(sensors, n, dims)."""

    def some(self, count: int, generator: torch.Generator) -> "Anchors":
        rows = torch.randint(self.present.shape[1], (count,), generator=generator, device=self.present.device)
        return Anchors(tuple(x[rows] for x in self.inputs), self.present[:, rows], self.targets[:, rows])

    def mean_squared_error(self, estimates: Tensor) -> Tensor:
        """The mean squared distance of these estimates of the inputs from the targets."""
        squares = (estimates - self.targets).square().sum(-1)
        return (squares * self.present).sum() / self.present.sum().clamp(min=1)

    def movement(self, estimates: Tensor) -> float:
        """The typical distance from the targets, as a share of the targets' own spread."""
        spread = self.targets[self.present].var(0, correction=0).sum()
        return float((self.mean_squared_error(estimates) / spread.clamp(min=1e-12)).sqrt())

    def procrustes(self, estimates: Tensor) -> tuple[Tensor, Tensor]:
        """The rotation and shift that bring the estimates nearest to the targets (orthogonal Procrustes)."""
        source = estimates[self.present].double()
        target = self.targets[self.present].double()
        overlap = (source - source.mean(0)).T @ (target - target.mean(0))
        identity = torch.eye(len(overlap)).to(overlap)
        left, _, right = torch.linalg.svd(overlap + _IDENTITY_WEIGHT * overlap.norm() * identity)
        rotation = left @ right
        return rotation.float(), (target.mean(0) - source.mean(0) @ rotation).float()

    def state(self) -> AnchorsState:
        return AnchorsState([to_array(x) for x in self.inputs], to_array(self.present), to_array(self.targets))

    @classmethod
    def from_state(cls, state: AnchorsState, device: torch.device) -> Self:
        present, targets, *inputs = (
            torch.tensor(x, device=device) for x in (state.present, state.targets, *state.inputs)
        )
        return cls(tuple(inputs), present, targets)
