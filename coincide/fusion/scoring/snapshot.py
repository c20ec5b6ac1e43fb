"""The snapshot: all that has been learned, as far as the rows need it.

Nothing in it ever changes. The Analyzer publishes a new one by a single assignment, so the Scorer needs no lock, and
never sees one part ahead of another.
"""

from typing import NamedTuple, Protocol

import numpy as np

from coincide.fusion.analysis.faults.expected import ExpectedValues
from coincide.fusion.analysis.faults.novelty import NoveltyModel
from coincide.fusion.analysis.sharing.agreement import AgreementScale
from coincide.fusion.analysis.sharing.fuser import Fuser
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.towers.model import Model
from coincide.fusion.values import Array, Tuples


class Embedded(NamedTuple):
    estimates: Array
    """Each tower's own, of shape (towers, n, dims)."""
    z: Array
    agreement: Array


class Embedding(NamedTuple):
    """From the towers' inputs to `z`. Before the first model it gives NaN."""

    model: Model | None
    dims: int
    fuser: Fuser
    agreement: AgreementScale

    def __call__(self, tuples: Tuples) -> Embedded:
        if self.model is None:
            z = np.full((len(tuples.t_ns), self.dims), np.nan, np.float32)
            return Embedded(np.broadcast_to(z, (len(self.fuser.weights), *z.shape)), z, z[:, 0])
        estimates = self.model.embed(tuples)
        z, spreads = self.fuser.fuse(estimates)
        return Embedded(estimates, z.astype(np.float32, copy=False), self.agreement(spreads))


class ReadOut(Protocol):
    def columns(self, frames: Frames) -> dict[str, Array]:
        """A value for each row, by column, as in `similarity.calm`."""


class Snapshot(NamedTuple):
    schema: Schema
    embedding: Embedding
    version: int
    space: str
    verdict: str
    withheld: Withheld
    """What is kept out of the features."""
    expected: ExpectedValues
    novelty: NoveltyModel | None
    read_outs: tuple[ReadOut, ...]
