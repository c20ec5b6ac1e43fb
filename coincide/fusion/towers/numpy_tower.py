"""Serves a linear or gated tower with NumPy, which for one row takes a fifth of torch's time."""

import numpy as np
from torch import nn

from coincide.fusion.towers.backbones import GatedBlock
from coincide.fusion.towers.scaling import LIMIT
from coincide.fusion.towers.towers import Tower, to_array
from coincide.fusion.values import Array


class NumpyTower:
    """The same function as the tower, in as few NumPy calls as will do.

    Features run down the first axis, so that each half of a gate is contiguous. They end with a constant one, which
    lets every bias ride along in a matrix. A block's output bias is carried forward into the layers after it.
    """

    @staticmethod
    def suits(tower: Tower) -> bool:
        return tower.kind in ("linear", "gated") and len(tower.shape) == 1 and tower.head.weight.is_cpu

    def __init__(self, tower: Tower) -> None:
        layers = list(tower.body.children())
        first, *blocks = layers or [tower.head]
        self._centre = to_array(tower.scaler.centre)[None]
        self._gain = to_array(tower.scaler.gain)[None]
        self._short_centre = self._centre.astype(np.float32)
        entry = to_array(tower.whitener.matrix).T if tower.whitener else None
        weight, bias = _weight_and_bias(first)
        self._first = _with_zero_row(weight if entry is None else weight @ entry)
        self._first_bias = np.append(bias, np.float32(1))[:, None]
        carried = np.zeros_like(bias)
        self._blocks = []
        for block in blocks:
            assert isinstance(block, GatedBlock)
            gather, gather_bias = _weight_and_bias(block.gather)
            self._blocks.append((_folded(block.spread, carried), _with_zero_row(gather), gather.shape[1]))
            carried = carried + gather_bias
        self._last = _folded(tower.head, carried) if layers else np.eye(len(bias), len(bias) + 1, dtype=np.float32)

    def __call__(self, samples: Array) -> Array:
        x = samples.reshape(len(samples), -1)
        x = (x - self._centre).astype(np.float32) if x.itemsize == 8 else x - self._short_centre
        x *= self._gain
        is_in_range = np.abs(x) <= LIMIT  # A NaN fails this too.
        if np.count_nonzero(is_in_range) < x.size:
            x = np.where(np.isnan(x), 0, x.clip(-LIMIT, LIMIT))
        x = self._first.dot(x.T)
        x += self._first_bias
        for spread, gather, half in self._blocks:
            both = spread.dot(x)
            product = np.tanh(both[half:])
            product *= both[:half]
            x += gather.dot(product)
        return self._last.dot(x).T


def _weight_and_bias(layer: nn.Module) -> tuple[Array, Array]:
    assert isinstance(layer, nn.Linear)
    return to_array(layer.weight), to_array(layer.bias)


def _folded(layer: nn.Linear, carried: Array) -> Array:
    weight, bias = _weight_and_bias(layer)
    return np.column_stack([weight, bias + weight @ carried])


def _with_zero_row(weight: Array) -> Array:
    return np.pad(weight, ((0, 1), (0, 0)))
