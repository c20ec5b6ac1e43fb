"""Measures what this machine can sustain, on made-up readings of the shapes that the user names."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from coincide.config import RigConfig
from coincide.config.learning import LearningSettings
from coincide.fusion.alignment.images import is_image
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers import budget
from coincide.fusion.towers.batches import TrainingBatch
from coincide.fusion.towers.devices import generator_on, resolve_device
from coincide.fusion.towers.losses import OBJECTIVES, Pairs
from coincide.fusion.towers.model import Model
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.towers.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.towers.training.trainer import Trainer
from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch, Tuples

_TUPLES = 512
_PERIOD_NS = NS_PER_S // 20
_CUDA_OPTIONS = ("fused_optimiser", "mixed_precision", "cuda_graphs")


class Speeds(NamedTuple):
    device: str
    batch_size: int
    rows_per_s: dict[int, float]
    """Through the towers, by the number of rows in a call."""
    eager_steps_per_s: float
    steps_per_s: dict[str, float]
    """By the options in force."""


def measure(config: RigConfig, specs: Mapping[str, InputSpec], each_s: float) -> Speeds:
    settings = config.learning
    specs = dict(sorted(specs.items()))
    device = resolve_device(settings.device)
    size = budget.training_budget(settings, specs.values()).batch_size
    lags = TimeScale.of(RigConfig(), _PERIOD_NS)
    store = DeviceReplayBuffer(device)
    store.add(1, _made_up(specs, _TUPLES))

    def towers(on: torch.device) -> Towers:
        return Towers({n: Tower.seeded(spec, config.sensors[n], settings.dims) for n, spec in specs.items()}).to(on)

    def ours(settings: LearningSettings) -> float:
        generator = generator_on(device, 0)
        trainer = Trainer(towers(device), settings, generator)

        def train() -> None:
            for batch in store.batches(specs, lags, budget.SLICE_STEPS, size, generator):
                trainer.step(batch)

        return budget.SLICE_STEPS * _calls_per_s(train, device, each_s)

    variants = {"as configured": settings}
    if device.type == "cuda":
        variants |= {option: settings.model_copy(update={option: True}) for option in _CUDA_OPTIONS}
        variants["all three"] = settings.model_copy(update=dict.fromkeys(_CUDA_OPTIONS, True))
    steps_per_s = {name: ours(variant) for name, variant in variants.items()}

    host = torch.device("cpu")
    on_host = DeviceReplayBuffer(host)
    on_host.add(1, _made_up(specs, _TUPLES))
    draw = partial(on_host.batches, specs, lags, 1, size, generator_on(host, 0))
    eager_steps_per_s = _calls_per_s(_eager_step(towers(device), draw, settings, device), device, each_s)

    serving = resolve_device(settings.serve_device, "learning.serve_device")
    model = Model(towers(serving), tuple(specs), 0)
    rows_per_s = {n: n * _calls_per_s(partial(model.embed, _made_up(specs, n)), serving, each_s) for n in (1, _TUPLES)}
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    return Speeds(name, size, rows_per_s, eager_steps_per_s, steps_per_s)


def _eager_step(
    towers: Towers, draw: Callable[[], Iterator[TrainingBatch]], settings: LearningSettings, device: torch.device
) -> Callable[[], object]:
    """The loop of a tutorial: a batch from the host, a stock optimiser, and the loss read back at each step."""
    optimiser = torch.optim.AdamW(towers.parameters(), settings.rate)

    def step() -> float:
        inputs, present, together, apart = next(draw())
        batch = TrainingBatch(
            tuple(x.to(device) for x in inputs), present.to(device), together.to(device), apart.to(device)
        )
        loss = OBJECTIVES[settings.loss](Pairs(towers(batch.inputs), batch))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def _calls_per_s(call: Callable[[], object], device: torch.device, duration_s: float) -> float:
    def settled_now() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter()

    call()
    calls = 0
    began = settled_now()
    while time.perf_counter() < began + duration_s or not calls:
        call()
        calls += 1
    return calls / (settled_now() - began)


def _made_up(specs: Mapping[str, InputSpec], count: int) -> Tuples:
    rng = np.random.default_rng(0)
    t_ns = np.arange(count) * _PERIOD_NS
    batches = {}
    for name, spec in specs.items():
        samples = rng.integers(0, 256, (count + spec.points, *spec.shape), np.uint8)
        samples = samples if is_image(spec.shape) else samples.astype(np.float32) / 256
        batches[name] = SensorBatch(spec, samples, np.arange(count) + spec.points, t_ns)
    return Tuples(t_ns, 0, _PERIOD_NS, batches)
