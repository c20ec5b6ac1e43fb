"""AdamW by way of torch's own kernels. Constructing a `torch.optim` class imports the compiler: 3 s and 100 MiB."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from coincide.fusion.models.towers import to_array
from coincide.fusion.values import Array


class AdamW:
    """Weight decay spares biases. On CUDA the rate and the step counts stay on the device, as a graph needs."""

    def __init__(self, weights: Sequence[Tensor], decay: float, *, fused: bool) -> None:
        self._weights, self._decay, self._fused = weights, decay, fused
        self._on_cuda = weights[0].is_cuda
        self._rate: Tensor | float = torch.zeros((), device=weights[0].device) if self._on_cuda else 0.0
        self._state = {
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
        for is_matrix in (True, False):
            rows = zip(self._weights, *self._state.values(), strict=True)
            group = [(w, w.grad, *state) for w, *state in rows if (w.ndim > 1) == is_matrix and w.grad is not None]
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
                weight_decay=self._decay if is_matrix else 0.0,
                eps=1e-8,
                maximize=False,
            )

    def state(self) -> dict[str, list[Array]]:
        return {name: [to_array(tensor) for tensor in tensors] for name, tensors in self._state.items()}

    def resume(self, state: dict[str, list[Array]]) -> None:
        for name, tensors in self._state.items():
            for tensor, array in zip(tensors, state[name], strict=True):
                tensor.copy_(torch.tensor(array).reshape(tensor.shape))
