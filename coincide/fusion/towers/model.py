"""The towers that are being served."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from coincide.fusion.stored.towers import ModelSnapshot
from coincide.fusion.towers.numpy_tower import NumpyTower
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.values import Array, SensorBatch, Tuples

# In one call of a tower: more would leave the cache, and windows would swell in memory.
_MAX_ROWS = 256
_MAX_INPUT_VALUES = 1 << 17


class _Reader(NamedTuple):
    forward: Callable[[Array], Array]
    max_rows: int

    @classmethod
    def of(cls, tower: Tower) -> Self:
        max_rows = min(_MAX_ROWS, max(16, _MAX_INPUT_VALUES // math.prod(tower.spec.input_shape)))
        return cls(NumpyTower(tower) if NumpyTower.suits(tower) else partial(_through_torch, tower), max_rows)

    def read(self, batch: SensorBatch, out: Array) -> None:
        ends = batch.ends
        if len(ends) == 1:  # the usual case when live, and worth sparing the search for absences
            out[:] = self.forward(batch.inputs(ends)) if ends[0] >= 0 else np.nan
            return
        out[:] = np.nan
        present = np.flatnonzero(ends >= 0)
        for start in range(0, len(present), self.max_rows):
            rows = present[start : start + self.max_rows]
            out[rows] = self.forward(batch.inputs(ends[rows]))


@torch.inference_mode()
def _through_torch(tower: Tower, x: Array) -> Array:
    return tower(torch.from_numpy(x).to(tower.head.weight.device)).cpu().numpy()


class Model:
    """Immutable: a new version is a new object, so swapping one in is a single assignment."""

    def __init__(self, towers: Towers, sensors: tuple[str, ...], trained_until_ns: int) -> None:
        self.towers = towers.eval().requires_grad_(False)
        self.sensors = sensors
        """The names of all the schema's towers. Some may not have been learned yet."""
        self.trained_until_ns = trained_until_ns
        self.dims = next(iter(towers)).head.out_features
        self.specs = towers.specs
        self._readers = {name: _Reader.of(tower) for name, tower in towers.by_name.items()}

    def embed(self, tuples: Tuples) -> NDArray[np.float32]:
        """Each sensor's estimates, (sensors, n, dims). NaN where it is absent or has no tower for its spec."""
        estimates = np.empty((len(self.sensors), len(tuples.t_ns), self.dims), np.float32)
        for index, name in enumerate(self.sensors):
            batch = tuples.sensors.get(name)
            if batch is None or batch.spec != self.specs.get(name):
                estimates[index] = np.nan
            else:
                self._readers[name].read(batch, estimates[index])
        return estimates

    @classmethod
    def of(cls, snapshot: ModelSnapshot, sensors: tuple[str, ...], device: torch.device | str = "cpu") -> Self:
        return cls(Towers.from_state(snapshot.towers).to(device), sensors, snapshot.trained_until_ns)
