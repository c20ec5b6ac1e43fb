import numpy as np

from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.rig import SchemaState
from coincide.fusion.stored.towers import VersionsState
from coincide.fusion.values import Tuples


def state(count, size=1000):
    """A checkpoint whose version, and every stamp in whose buffer, is `count`."""
    buffer = {1: Tuples(np.full(size, count), 0, 1, {})}
    return Checkpoint(schema=SchemaState(dims=1), versions=VersionsState(count), buffer=buffer)
