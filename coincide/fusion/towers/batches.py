"""What a training step is given."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

SIZE_STEP = 16
"""A batch's size is a multiple of this."""


class TrainingBatch(NamedTuple):
    """Groups of tuples, all on one device."""

    inputs: tuple[Tensor, ...]
    """For each tower: (groups * rows, *input_shape). Where a sensor is absent, any finite values."""
    present: Tensor
    """(sensors, groups, rows)."""
    together: Tensor
    """(groups, rows): whether the row's readings were taken at the same moment."""
    apart: Tensor
    """(groups, rows, rows): whether one sensor at the first row and another at the second make a false pair."""


def joined(batches: Iterable[TrainingBatch]) -> TrainingBatch:
    inputs, present, together, apart = zip(*batches, strict=True)
    columns = tuple(map(torch.cat, zip(*inputs, strict=True)))
    return TrainingBatch(columns, torch.cat(present, 1), torch.cat(together), torch.cat(apart))
