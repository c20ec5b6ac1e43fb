"""The trainable middle of a tower: from scaled input to a vector of features."""

import math
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise

import torch
from torch import Tensor, nn

from coincide.errors import UserError

_MAX_STEPS = 24  # of a window, left for the dense layers
_MAX_PLACES = 80  # of an image, likewise


def dense(inputs: int, hidden: Sequence[int]) -> nn.Sequential:
    layers = [layer for widths in pairwise([inputs, *hidden]) for layer in (nn.Linear(*widths), nn.GELU())]
    return nn.Sequential(*layers)


class GatedBlock(nn.Module):
    """Adds a product of two projections to its input.

    The input passes through unchanged, so a stack of these starts out linear and bends only where that pays. Products
    undo a sensor's smooth mixing from less data than ordinary layers do.
    """

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.spread = nn.Linear(width, 2 * hidden)
        self.gather = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.spread(x).chunk(2, 1)
        return x + self.gather(value * gate.tanh())


def gated(inputs: int, hidden: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden[0]), *(GatedBlock(hidden[0], width) for width in hidden))


class WindowConvolution(nn.Module):
    """A strided 1-D convolution over (n, time, channels).

    It is one matrix product over patches, which for so few channels a CPU does twice as fast as `nn.Conv1d`.
    Patches are counted from the end, so the newest samples are never the ones left over.
    """

    def __init__(self, channels: int, filters: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.patches = nn.Linear(2 * stride * channels, filters)

    def forward(self, x: Tensor) -> Tensor:
        steps = x.shape[1] // self.stride
        halves = x[:, x.shape[1] - steps * self.stride :].reshape(x.shape[0], steps, -1)
        return self.patches(torch.cat([halves[:, :-1], halves[:, 1:]], 2))


def window_convolutions(shape: tuple[int, ...], filters: int, hidden: Sequence[int]) -> nn.Sequential:
    """For input of shape (time, channels). Nothing is pooled, because when things happen is what sensors share."""
    steps, channels = shape
    layers: list[nn.Module] = []
    while steps >= 4 and (not layers or steps > _MAX_STEPS):
        stride = min(8, max(2, steps // _MAX_STEPS))
        width = filters * (2 if layers else 1)
        layers += [WindowConvolution(channels, width, stride), nn.SiLU()]  # as good as GELU here, and far cheaper
        steps = steps // stride - 1
        channels = width
    bounded = nn.LayerNorm(hidden[-1], elementwise_affine=False)  # or an artefact would throw the estimate far out
    return nn.Sequential(*layers, nn.Flatten(), *dense(steps * channels, hidden), bounded)


class ColoursFirst(nn.Module):
    """From (n, height, width, colours) to the order that `nn.Conv2d` wants, without a copy."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2)


def image_convolutions(shape: tuple[int, ...], filters: int, hidden: Sequence[int]) -> nn.Sequential:
    """For input of shape (height, width, colours)."""
    height, width, colours = shape
    patch = max(1, min(4, min(height, width) // 8))
    layers: list[nn.Module] = [ColoursFirst(), nn.Conv2d(colours, filters, patch, patch), nn.ReLU()]
    height = height // patch
    width = width // patch
    channels = filters
    while height * width > _MAX_PLACES:
        layers += [nn.Conv2d(channels, 2 * filters, 3, 2, padding=1), nn.ReLU()]
        height = math.ceil(height / 2)
        width = math.ceil(width / 2)
        channels = 2 * filters
    return nn.Sequential(*layers, nn.Flatten(), *dense(height * width * channels, hidden))


def import_backbone(path: str) -> type[nn.Module]:
    """The user's own class, from `package.module:Name`."""
    module, _, name = path.partition(":")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        remedy = "Install its package, or add its folder to PYTHONPATH."
        raise UserError(f"tower = {path!r} cannot be imported ({error}). {remedy}") from error
