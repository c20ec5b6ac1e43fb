"""Trains gated towers of one shape as one batched product, so that a step's overhead does not grow with the sensors."""

import torch
from torch import Tensor, nn

from coincide.fusion.towers.towers import Tower, Towers


class StackedTowers(nn.Module):
    """The same function as the towers. All of a tower's weights after its first layer become views of stacked ones."""

    @staticmethod
    def suit(towers: Towers) -> bool:
        return all(tower.kind == "gated" for tower in towers) and len({_shapes(tower) for tower in towers}) == 1

    def __init__(self, towers: Towers) -> None:
        super().__init__()
        self.towers = list(towers)
        self._firsts = [next(tower.body.children()) for tower in towers]
        self._stacks: list[Tensor] = []
        for alike in zip(*map(_later_weights, towers), strict=True):
            self._stacks.append(torch.stack(alike).detach().requires_grad_(alike[0].requires_grad))
            for weight, view in zip(alike, self._stacks[-1].data, strict=True):
                weight.data = view
        self.weights = [weight for first in self._firsts for weight in first.parameters()] + self._stacks
        """What an optimiser updates."""

    def forward(self, inputs: tuple[Tensor, ...], generator: torch.Generator | None = None) -> Tensor:
        each = zip(self._firsts, self.towers, inputs, strict=True)
        firsts = [first(tower.prepare(x, generator)) for first, tower, x in each]
        x = torch.stack(firsts).mT  # features down the rows, so that each half of a gate is contiguous
        *blocks, head = zip(self._stacks[::2], self._stacks[1::2], strict=True)
        for spread, gather in zip(blocks[::2], blocks[1::2], strict=True):
            value, gate = _linear(x, *spread).chunk(2, 1)
            x = _linear(value * gate.tanh(), *gather) + x
        return _linear(x, *head).mT

    def unstacked(self, tensors: list[Tensor]) -> list[Tensor]:
        """Given a tensor for each of `weights`, a view for each of the towers' own weights. A scalar is shared."""
        count = len(self.towers)
        firsts = tensors[: 2 * count]
        stacks = tensors[2 * count :]
        views = []
        for tower in range(count):
            views += firsts[2 * tower : 2 * tower + 2]
            views += [stack[tower] if stack.ndim else stack for stack in stacks]
        return views


def _linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias[..., None], weight, x)


def _later_weights(tower: Tower) -> list[nn.Parameter]:
    return list(tower.parameters())[2:]


def _shapes(tower: Tower) -> tuple[torch.Size, ...]:
    return tuple(weight.shape for weight in _later_weights(tower))
