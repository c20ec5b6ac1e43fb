"""Examples from aligned tuples, kept and drawn as the daemon keeps and draws them."""

from collections.abc import Iterator
from itertools import chain, repeat

import numpy as np
import torch

from coincide.config import RigConfig
from coincide.config.memory import MIB
from coincide.errors import UserError
from coincide.estimators.examples import HELD_OUT_SHARE, MAX_HELD_OUT, TrainingSet
from coincide.fusion import runs
from coincide.fusion.alignment.durations import span
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.budget import SLICE_STEPS, training_budget
from coincide.fusion.towers.buffer.replay import ReplayBuffer
from coincide.fusion.towers.devices import generator_on
from coincide.fusion.towers.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.values import Array, Tuples

_MIN_LAGS_NEEDED = 10
_MIN_LAGS_HELD_OUT = 3
_MAX_HELD_OUT_STRETCHES = 8


class TupleCollector:
    """The tuples of a recording; or, if they outgrow the memory budget, stretches spread evenly over it."""

    def __init__(self, config: RigConfig) -> None:
        self._config = config
        self._buffer = ReplayBuffer(config.memory.budget_mib * MIB // 3)  # it is copied twice on its way to training
        self._waiting: list[Tuples] = []
        self.seen = 0
        """Tuples that were added, kept or not."""

    def add(self, tuples: Tuples) -> None:
        if self._waiting:
            waited_ns = tuples.t_ns[0] - self._waiting[0].t_ns[0]
            is_due = waited_ns > TimeScale.of(self._config, tuples.period_ns).least_ns
            if is_due or not runs.joinable(self._waiting[-1], tuples):
                self._store()
        self._waiting.append(tuples)
        self.seen += len(tuples.t_ns)

    def chunks(self) -> list[Tuples]:
        self._store()
        return list(self._buffer.chunks.values())

    def examples(self, device: torch.device, seed: int) -> TrainingSet:
        chunks = self.chunks()
        names = sorted(self._config.inputs)
        paired = {name for chunk in chunks for name in _paired(chunk, names)}
        alone = [name for name in names if name not in paired]
        if alone:
            raise UserError(f"No tuple pairs {', '.join(alone)} with another sensor. `coincide align` shows why.")
        latest = {name: batch.spec for chunk in chunks for name, batch in chunk.sensors.items() if batch.present.any()}
        specs = {name: latest[name] for name in names}
        scale = TimeScale.of(self._config, int(np.median([chunk.period_ns for chunk in chunks])))
        training = DeviceReplayBuffer(device)
        held_out = DeviceReplayBuffer(device)
        for chunk, masks in zip(chunks, _divide(chunks, scale), strict=True):
            for buffer, mask in zip((training, held_out), masks, strict=True):
                for start, stop in np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2):
                    buffer.add(len(buffer.sizes), runs.select(chunk, slice(start, stop)))
        size = training_budget(self._config.learning, specs.values()).batch_size
        generator = generator_on(device, seed)
        unseen = list(held_out.batches(specs, scale, max(1, MAX_HELD_OUT // size), size, generator, recent_share=0))
        if not any(batch.apart.any() for batch in unseen):
            raise UserError("The recording has no unbroken stretch that outlasts learning.min_lag_s. Lower that.")
        draws = (
            training.batches(specs, scale, count, size, generator, recent_share=0) for count in repeat(SLICE_STEPS)
        )
        return TrainingSet(specs, chain.from_iterable(draws), sum(training.sizes.values()), unseen)

    def _store(self) -> None:
        if not self._waiting:
            return
        tuples = runs.join(self._waiting)
        self._waiting = []
        scale = TimeScale.of(self._config, tuples.period_ns)
        stride = self._buffer.stride(tuples, scale)
        if stride > 1:
            tuples = runs.select(tuples, slice(None, None, stride))
        self._buffer.add(tuples, scale)
        self._buffer.evict()


def _paired(chunk: Tuples, names: list[str]) -> list[str]:
    present = runs.presence(chunk, names)
    return [name for name, here in zip(names, present & (present.sum(0) > 1), strict=True) if here.any()]


def _divide(chunks: list[Tuples], scale: TimeScale) -> Iterator[tuple[Array, Array]]:
    """For each chunk, which rows are for training and which are held out.

    The chunks are laid end to end and cut into equal cycles, each of which ends with a held-out stretch. A least lag
    is left unused on either side of that, so no window is in both.
    """
    spans_ns = [runs.span_ns(chunk) for chunk in chunks]
    total_ns = sum(spans_ns)
    needed_ns = _MIN_LAGS_NEEDED * scale.least_ns
    if total_ns < needed_ns:
        raise UserError(
            f"There are {span(total_ns)} of tuples to fit on, and {span(needed_ns)} are needed. "
            "Record for longer, use fewer processes, or lower learning.min_lag_s."
        )
    cycle_ns = total_ns / np.clip(HELD_OUT_SHARE * total_ns // scale.greatest_ns, 1, _MAX_HELD_OUT_STRETCHES)
    cut_ns = cycle_ns - max(HELD_OUT_SHARE * cycle_ns, _MIN_LAGS_HELD_OUT * scale.least_ns)
    for chunk, start_ns in zip(chunks, np.cumsum([0, *spans_ns[:-1]]), strict=True):
        phase_ns = (chunk.t_ns - chunk.t_ns[0] + start_ns) % cycle_ns
        yield (phase_ns >= scale.least_ns) & (phase_ns < cut_ns - scale.least_ns), phase_ns >= cut_ns
