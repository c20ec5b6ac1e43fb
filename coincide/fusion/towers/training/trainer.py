"""Gradient steps on a set of towers. The trainer sees only batches, so streams and offline fits share it."""

import copy
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from coincide.config.learning import LearningSettings
from coincide.fusion.stored.towers import TrainerState
from coincide.fusion.towers.anchors import Anchors
from coincide.fusion.towers.batches import TrainingBatch
from coincide.fusion.towers.losses import OBJECTIVES, Objective, Pairs
from coincide.fusion.towers.towers import Towers, to_array
from coincide.fusion.towers.training.adamw import AdamW
from coincide.fusion.towers.training.backpropagation import Backpropagation
from coincide.fusion.towers.training.graphs import GraphedStep
from coincide.fusion.towers.training.loss_gradient import anchors_descent, default_descent
from coincide.fusion.towers.training.stacked import StackedTowers

_WEIGHT_DECAY = 0.3
_AVERAGED_STEPS = 200
_WARM_UP_STEPS = 20
_ANCHOR_SHARE = 8  # one anchor for this many rows


def _weights_of(towers: Towers, names: Sequence[str]) -> list[Tensor]:
    return [weight for name in names for weight in towers.by_name[name].parameters()]


class Optimiser(Protocol):
    def set_rate(self, rate: float) -> None: ...
    def zero_grad(self) -> None: ...
    def step(self) -> object: ...


class Trainer:
    """Trains `live` with AdamW, and keeps in `averaged` a moving average of it, which is the better one to serve."""

    def __init__(
        self,
        towers: Towers,
        settings: LearningSettings,
        generator: torch.Generator,
        *,
        free: Collection[str] | None = None,
        objective: Objective | None = None,
        weight_decay: float = _WEIGHT_DECAY,
        stack: bool = False,
    ) -> None:
        """Only the towers named in `free` learn; by default all do. `stack` allows `StackedTowers`."""
        self.live = towers.train().requires_grad_(False)
        self.averaged = copy.deepcopy(towers).eval()
        self.free = [name for name in towers.by_name if free is None or name in free]
        self.anchors: Anchors | None = None
        """Estimates that training should not stray from. Set by `hold`."""
        self.network: nn.Module = self.live
        """What a step calls: `live`, or a wrapper of it such as DistributedDataParallel."""
        self.steps = 0
        self._settings = settings
        self._generator = generator
        self._objective = objective or OBJECTIVES[settings.loss]
        for name, tower in towers.by_name.items():
            tower.train(name in self.free).requires_grad_(name in self.free)
        self._weights = _weights_of(self.live, self.free)
        self._averages = _weights_of(self.averaged, self.free)
        decayed = [weight.ndim > 1 for weight in self._weights]  # biases are spared
        self._unstacked: Callable[[list[Tensor]], list[Tensor]] = list
        self._backpropagation: Backpropagation | None = None
        if stack and len(self.free) == len(towers.by_name) and StackedTowers.suit(towers):
            self.network = stacked = StackedTowers(self.live)
            self._weights = stacked.weights
            self._averages = StackedTowers(self.averaged).weights
            self._unstacked = stacked.unstacked
            decayed = [True, False] * (len(self._weights) // 2)
            if self._weights[0].is_cpu and self._objective is OBJECTIVES["default"] and not settings.mixed_precision:
                self._backpropagation = Backpropagation(stacked)
        self.device = self._weights[0].device
        self.loss = torch.zeros((), device=self.device)
        """A moving average, left on the device so that no step waits for it."""
        self._anchor_weight = torch.zeros((), device=self.device)
        on_cuda = self.device.type == "cuda"
        fused = settings.fused_optimiser if on_cuda else self.device.type == "cpu"
        self._adamw = AdamW(self._weights, weight_decay, fused=fused, decayed=decayed)
        self.optimiser: Optimiser = self._adamw
        self._graphed = GraphedStep(generator) if on_cuda and settings.cuda_graphs else None

    def hold(self, anchors: Anchors | None, anchor_weight: float) -> None:
        """From now on, straying from the anchors adds that many times its squared distance to the loss."""
        self.anchors = anchors
        self._anchor_weight.fill_(anchor_weight)

    def step(self, batch: TrainingBatch, pace: float = 1.0) -> None:
        """One update, at `pace` times the learning rate. Each step gives each sensor another partner."""
        self.steps += 1
        self.optimiser.set_rate(self._settings.rate * pace * min(1.0, self.steps / _WARM_UP_STEPS))
        offset = 1 + self.steps % max(1, len(batch.inputs) - 1)
        anchors = self.anchors and self.anchors.some(batch.together.numel() // _ANCHOR_SHARE, self._generator)
        if self._graphed:
            tensors = [*batch.inputs, *batch[1:], *([*anchors.inputs, *anchors[1:]] if anchors else [])]
            self._graphed(partial(self._descend_on_tensors, offset), tensors, offset)
        else:
            self._descend(batch, anchors, offset)
        # A young average follows the latest eighth of the steps, so that the random first weights soon leave it.
        share = max(1 / _AVERAGED_STEPS, min(1.0, 8 / self.steps))
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._weights, share)

    def _descend_on_tensors(self, offset: int, tensors: Sequence[Tensor]) -> None:
        count = len(self.live.by_name)
        batch = TrainingBatch(tuple(tensors[:count]), *tensors[count : count + 3])
        rest = tensors[count + 3 :]
        self._descend(batch, Anchors(tuple(rest[:count]), *rest[count:]) if rest else None, offset)

    def _descend(self, batch: TrainingBatch, anchors: Anchors | None, offset: int) -> None:
        inputs = batch.inputs
        if anchors:
            inputs = tuple(torch.cat(both) for both in zip(inputs, anchors.inputs, strict=True))
        differentiate = self._by_hand if self._backpropagation else self._by_autograd
        loss = differentiate(inputs, batch, anchors, offset)
        self.optimiser.step()
        self.loss.lerp_(loss, 0.02)

    def _by_autograd(
        self, inputs: tuple[Tensor, ...], batch: TrainingBatch, anchors: Anchors | None, offset: int
    ) -> Tensor:
        """Sets the weights' gradients, and returns the loss."""
        self.optimiser.zero_grad()
        rows = batch.together.numel()
        with self._precision():
            estimates = self.network(inputs, self._generator).float()
        loss = self._objective(Pairs(estimates[:, :rows], batch, offset))
        if anchors:
            loss = loss + self._anchor_weight * anchors.mean_squared_error(estimates[:, rows:])
        loss.backward()
        return loss.detach()

    @np.errstate(all="ignore")
    def _by_hand(
        self, inputs: tuple[Tensor, ...], batch: TrainingBatch, anchors: Anchors | None, offset: int
    ) -> Tensor:
        """The same in NumPy. Weights that overflow are found at the end of the round, as they are under autograd."""
        assert self._backpropagation
        rows = batch.together.numel()
        estimates = self._backpropagation.forward(inputs, self._generator)
        terms = [default_descent(estimates[:, :rows], batch, offset)]
        if anchors:
            terms.append(anchors_descent(estimates[:, rows:], anchors, float(self._anchor_weight)))
        self._backpropagation.backward(np.concatenate([term.gradient for term in terms], axis=1))
        return torch.tensor(sum(term.loss for term in terms))

    def _precision(self) -> AbstractContextManager[object]:
        if self._settings.mixed_precision:
            return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)
        return nullcontext()

    def follow(self, batch: TrainingBatch, share: float) -> None:
        """Moves each free tower's scaling that share of the way towards what suits the batch."""
        for (name, tower), x, present in zip(self.live.by_name.items(), batch.inputs, batch.present, strict=True):
            if name in self.free and present.sum() > 1:
                tower.follow(x[present.flatten()], share)
        self.share_buffers()

    def share_buffers(self) -> None:
        """Scaling, and any statistics that a user's tower keeps, are copied and not averaged."""
        for averaged, live in zip(self.averaged.buffers(), self.live.buffers(), strict=True):
            averaged.copy_(live)

    def state(self) -> TrainerState:
        moments = {name: list(map(to_array, self._unstacked(each))) for name, each in self._adamw.state.items()}
        return TrainerState(self.steps, self.live.state(), moments)

    def resume(self, state: TrainerState) -> None:
        """Takes up that training. The average goes on from the towers given at the start."""
        self.steps = state.steps
        self.live.load_state_dict(Towers.from_state(state.live).state_dict())
        for name, each in self._adamw.state.items():
            for tensor, array in zip(self._unstacked(each), state.optimiser[name], strict=True):
                tensor.copy_(torch.tensor(array).reshape(tensor.shape))
