"""Measures what this machine can sustain, on made-up readings of the shapes that the user names."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from coincide.config import RigConfig
from coincide.config.learning import LearningSettings
from coincide.fusion.lags import Lags
from coincide.fusion.learning import pace
from coincide.fusion.learning.batches import Batch
from coincide.fusion.learning.devices import generator_on, resolve_device
from coincide.fusion.learning.model import Model
from coincide.fusion.learning.objectives import OBJECTIVES, Pairs
from coincide.fusion.learning.store import Store
from coincide.fusion.learning.towers import Tower, Towers
from coincide.fusion.learning.trainer import Trainer
from coincide.fusion.timing.images import is_image
from coincide.fusion.values import NS_PER_S, Form, Track, Tuples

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


def measure(config: RigConfig, forms: Mapping[str, Form], each_s: float) -> Speeds:
    settings, forms = config.learning, dict(sorted(forms.items()))
    device, size = resolve_device(settings.device), pace.diet(settings, forms.values()).batch_size
    lags, store = Lags.of(RigConfig(), _PERIOD_NS), Store(device)
    store.add(1, _made_up(forms, _TUPLES))

    def towers(on: torch.device) -> Towers:
        return Towers({n: Tower.seeded(form, config.sensors[n], settings.dims) for n, form in forms.items()}).to(on)

    def ours(settings: LearningSettings) -> float:
        generator = generator_on(device, 0)
        trainer = Trainer(towers(device), settings, generator)

        def train() -> None:
            for batch in store.batches(forms, lags, pace.SLICE_STEPS, size, generator):
                trainer.step(batch)

        return pace.SLICE_STEPS * _calls_per_s(train, device, each_s)

    variants = {"as configured": settings}
    if device.type == "cuda":
        variants |= {option: settings.model_copy(update={option: True}) for option in _CUDA_OPTIONS}
        variants["all three"] = settings.model_copy(update=dict.fromkeys(_CUDA_OPTIONS, True))
    steps_per_s = {name: ours(variant) for name, variant in variants.items()}

    host = torch.device("cpu")
    on_host = Store(host)
    on_host.add(1, _made_up(forms, _TUPLES))
    draw = partial(on_host.batches, forms, lags, 1, size, generator_on(host, 0))
    eager_steps_per_s = _calls_per_s(_eager_step(towers(device), draw, settings, device), device, each_s)

    serving = resolve_device(settings.serve_device, "learning.serve_device")
    model = Model(towers(serving), tuple(forms), 0)
    rows_per_s = {n: n * _calls_per_s(partial(model.embed, _made_up(forms, n)), serving, each_s) for n in (1, _TUPLES)}
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    return Speeds(name, size, rows_per_s, eager_steps_per_s, steps_per_s)


def _eager_step(
    towers: Towers, draw: Callable[[], Iterator[Batch]], settings: LearningSettings, device: torch.device
) -> Callable[[], object]:
    """The loop of a tutorial: a batch from the host, a stock optimiser, and the loss read back at each step."""
    optimiser = torch.optim.AdamW(towers.parameters(), settings.rate)

    def step() -> float:
        inputs, present, together, apart = next(draw())
        batch = Batch(tuple(x.to(device) for x in inputs), present.to(device), together.to(device), apart.to(device))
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
    calls, began = 0, settled_now()
    while time.perf_counter() < began + duration_s or not calls:
        call()
        calls += 1
    return calls / (settled_now() - began)


def _made_up(forms: Mapping[str, Form], count: int) -> Tuples:
    rng, t_ns, tracks = np.random.default_rng(0), np.arange(count) * _PERIOD_NS, {}
    for name, form in forms.items():
        samples = rng.integers(0, 256, (count + form.points, *form.shape), np.uint8)
        samples = samples if is_image(form.shape) else samples.astype(np.float32) / 256
        tracks[name] = Track(form, samples, np.arange(count) + form.points, t_ns)
    return Tuples(t_ns, 0, _PERIOD_NS, tracks)
