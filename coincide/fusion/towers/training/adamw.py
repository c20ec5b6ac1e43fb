"""AdamW by way of torch's own kernels. Constructing a `torch.optim` class imports the compiler: 3 s and 100 MiB."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """On CUDA the rate and the step counts stay on the device, as a graph needs."""

    def __init__(self, weights: Sequence[Tensor], decay: float, *, fused: bool, decayed: Sequence[bool]) -> None:
        self._weights = weights
        self._decay = decay
        self._fused = fused
        self._decayed = decayed
        self._on_cuda = weights[0].is_cuda
        self._rate: Tensor | float = torch.zeros((), device=weights[0].device) if self._on_cuda else 0.0
        self.state = {
            "means": [torch.zeros_like(weight) for weight in weights],
            "squares": [torch.zeros_like(weight) for weight in weights],
            "steps": [torch.zeros((), device=weight.device if self._on_cuda else "cpu") for weight in weights],
        }

    def set_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if isinstance(self._rate, Tensor) else rate

    def zero_grad(self) -> None:
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for is_decayed in (True, False):
            group = [
                (weight, weight.grad, *state)
                for weight, decayed, *state in zip(self._weights, self._decayed, *self.state.values(), strict=True)
                if decayed == is_decayed and weight.grad is not None
            ]
            if not group:
                continue
            weights, gradients, means, squares, steps = map(list, zip(*group, strict=True))
            adamw(
                *(weights, gradients, means, squares, [], steps),
                foreach=not self._fused,
                fused=self._fused,
                capturable=self._on_cuda,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=self._rate,
                weight_decay=self._decay if is_decayed else 0.0,
                eps=1e-8,
                maximize=False,
            )
