"""Backpropagation through stacked gated towers, written out in NumPy.

On a CPU these towers are so small that autograd's bookkeeping costs twice their arithmetic. The weights and their
gradients are the torch tensors' own memory, so the optimiser is the same either way.

Every array has the shape (towers, features, rows).
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from coincide.fusion.towers.training.stacked import StackedTowers
from coincide.fusion.values import Array


class _Layer(NamedTuple):
    """A linear layer of one tower, or a stack of them."""

    weight: Array
    bias: Array
    weight_gradient: Array
    bias_gradient: Array

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor) -> Self:
        weight.grad = torch.zeros_like(weight)
        bias.grad = torch.zeros_like(bias)
        return cls(*(tensor.detach().numpy() for tensor in (weight, bias, weight.grad, bias.grad)))

    def forward(self, x: Array) -> Array:
        y = self.weight @ x
        y += self.bias[..., None]
        return y

    def note_gradients(self, x: Array, dy: Array) -> None:
        """`dy` is the gradient of the loss with respect to the layer's output."""
        np.matmul(dy, x.mT, out=self.weight_gradient)
        np.matmul(dy, np.ones(dy.shape[-1], dy.dtype), out=self.bias_gradient)

    def backward(self, x: Array, dy: Array) -> Array:
        self.note_gradients(x, dy)
        return self.weight.mT @ dy


class _BlockTrace(NamedTuple):
    """What a gated block's backward pass needs of its forward pass."""

    x: Array
    value: Array
    gate: Array
    product: Array


class Backpropagation:
    def __init__(self, stacked: StackedTowers) -> None:
        weights = stacked.weights
        layers = [_Layer.of(*pair) for pair in zip(weights[::2], weights[1::2], strict=True)]
        self._towers = stacked.towers
        self._firsts = layers[: len(self._towers)]
        *blocks, self._head = layers[len(self._towers) :]
        self._blocks = list(zip(blocks[::2], blocks[1::2], strict=True))

    def forward(self, inputs: tuple[Tensor, ...], generator: torch.Generator) -> Array:
        """The estimates, of shape (towers, rows, dims)."""
        self._inputs = [tower.prepare(x, generator).numpy().T for tower, x in zip(self._towers, inputs, strict=True)]
        x = np.stack([first.forward(own) for first, own in zip(self._firsts, self._inputs, strict=True)])
        self._traces = []
        for spread, gather in self._blocks:
            both = spread.forward(x)
            half = both.shape[1] // 2
            value = both[:, :half]
            gate = np.tanh(both[:, half:])
            product = value * gate
            self._traces.append(_BlockTrace(x, value, gate, product))
            x = x + gather.forward(product)
        self._features = x
        return self._head.forward(x).mT

    def backward(self, gradient: Array) -> None:
        """Given the gradient with respect to the latest estimates, it sets that of every weight."""
        dx = self._head.backward(self._features, gradient.mT)
        for (spread, gather), trace in zip(self._blocks[::-1], self._traces[::-1], strict=True):
            d_product = gather.backward(trace.product, dx)
            d_value = d_product * trace.gate
            d_gate = d_product * (trace.value - trace.product * trace.gate)
            dx += spread.backward(trace.x, np.concatenate([d_value, d_gate], axis=1))
        for first, own, dy in zip(self._firsts, self._inputs, dx, strict=True):
            first.note_gradients(own, dy)
