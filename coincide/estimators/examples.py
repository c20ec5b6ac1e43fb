"""What a fit learns from, and how that is made from arrays."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from coincide.config.learning import LearningSettings
from coincide.fusion.alignment.images import is_image
from coincide.fusion.towers.batches import SIZE_STEP, TrainingBatch
from coincide.fusion.towers.budget import training_budget
from coincide.fusion.towers.devices import resolve_device
from coincide.fusion.values import Array, InputSpec

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 2048
_MIN_WINDOW = 16


class TrainingSet(NamedTuple):
    specs: dict[str, InputSpec]
    """By sensor, in the order of the names."""
    batches: Iterator[TrainingBatch]
    """An endless supply, for training."""
    rows: int
    """How many different rows the batches are drawn from."""
    held_out: list[TrainingBatch]
    """Batches of rows that training never sees."""


def spec_of(shape: tuple[int, ...]) -> InputSpec:
    """A long and narrow sample is a window of (time, channels)."""
    if len(shape) == 2 and shape[0] >= _MIN_WINDOW and not is_image(shape):
        return InputSpec(shape[1:], points=shape[0])
    return InputSpec(shape)


def from_arrays(
    true: Sequence[Array], false: Sequence[Array] | None, settings: LearningSettings, rng: np.random.Generator
) -> TrainingSet:
    """Row i of each of `true` is coincident. Without `false` rows, false pairs are made by mixing those at random."""
    specs = {f"{index:03}": spec_of(x.shape[1:]) for index, x in enumerate(true)}
    size = training_budget(settings, specs.values()).batch_size
    device = resolve_device(settings.device, "device")
    sets = [true] if false is None else [true, false]
    # The last rows are held out, not random ones, whose neighbours in a time series would give them away.
    cuts = [len(each[0]) - min(MAX_HELD_OUT, max(2, int(HELD_OUT_SHARE * len(each[0])))) for each in sets]

    def batches(ranges: list[range]) -> Iterator[TrainingBatch]:
        for rows in zip(*(_shuffled(each, size // len(sets), rng) for each in ranges), strict=True):
            parts = [[x[chosen] for x in each] for each, chosen in zip(sets, rows, strict=True)]
            inputs = tuple(torch.from_numpy(np.concatenate(x)).to(device) for x in zip(*parts, strict=True))
            yield _mixed(inputs) if false is None else _given(inputs, len(rows[0]))

    held_out = batches([range(cut, len(each[0])) for cut, each in zip(cuts, sets, strict=True)])
    return TrainingSet(
        specs,
        batches([range(cut) for cut in cuts]),
        sum(cuts),
        [next(held_out) for _ in range(max(4, (len(true[0]) - cuts[0]) * len(sets) // size))],
    )


def _shuffled(rows: range, size: int, rng: np.random.Generator) -> Iterator[Array]:
    """Pass after pass over the rows, each in a new order."""
    size = min(size, len(rows))
    size -= size % SIZE_STEP if size > SIZE_STEP else 0
    while True:
        yield from (rows.start + rng.permutation(len(rows)))[: len(rows) // size * size].reshape(-1, size)


def _mixed(inputs: tuple[torch.Tensor, ...]) -> TrainingBatch:
    rows = min(SIZE_STEP, len(inputs[0]))
    together = torch.ones(len(inputs[0]) // rows, rows, dtype=torch.bool, device=inputs[0].device)
    return TrainingBatch(inputs, together.expand(len(inputs), -1, -1), together, ~together.diag_embed())


def _given(inputs: tuple[torch.Tensor, ...], true_rows: int) -> TrainingBatch:
    """Each row is a group of its own, and is either a true pair or a false one."""
    together = torch.arange(len(inputs[0]), device=inputs[0].device)[:, None] < true_rows
    return TrainingBatch(inputs, torch.ones_like(together).expand(len(inputs), -1, -1), together, ~together[..., None])
