"""Fits towers to examples, in one process or in several.

- Training pauses now and then to take the loss on held-out rows, and the towers that did best there are the result.
- Several processes each bring their own examples, and take the same number of steps. They start from the first one's
  towers and scaling, average their gradients at each step, and so end with the same towers.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from coincide.config.fit import FitSettings
from coincide.config.learning import LearningSettings, TowerSettings
from coincide.errors import UserError
from coincide.estimators import paper_training
from coincide.estimators.examples import TrainingSet
from coincide.fusion.alignment.images import is_image
from coincide.fusion.towers.anchors import Anchors
from coincide.fusion.towers.batches import TrainingBatch, joined
from coincide.fusion.towers.buffer.negatives import pair_auc
from coincide.fusion.towers.devices import generator_on
from coincide.fusion.towers.losses import Objective, Pairs
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.towers.training.trainer import Trainer
from coincide.fusion.values import Array

_PAUSES = 20
_MIN_STEPS = 300
_MAX_STEPS = 8000
_MAX_IMAGE_STEPS = 2000
_ADAMW_DECAY = 0.05
_LBFGS_ITERATIONS = 200
_MAX_LBFGS_BYTES = 512 << 20
_LBFGS_PART_BYTES = 8 << 20
_SCALING_ROWS = 2048


Progress = Callable[[int, int, float], None]
"""Is told the steps done, the steps in all, and the held-out loss."""


class Fitting:
    def __init__(
        self, examples: TrainingSet, learning: LearningSettings, settings: FitSettings, seed: int, *, ranks: int = 1
    ) -> None:
        """With several `ranks`, each is a process in torch.distributed's default group."""
        if settings.optimiser == "lbfgs" and (settings.dropout or ranks > 1):
            raise UserError('The optimiser "lbfgs" works without dropout and in one process only. Use "sgd".')
        if settings.optimiser == "sgd" or ranks > 1:
            # A graph would freeze the rate of SGD, and be captured before DistributedDataParallel has warmed up.
            learning = learning.model_copy(update={"cuda_graphs": False})
        self.examples = examples
        self.objective = paper_training.objective_of(learning.loss, settings)
        self._learning = learning
        self._settings = settings
        self.seed = seed
        self._ranks = ranks
        self._device = examples.held_out[0].present.device
        self._generator = generator_on(self._device, seed)

    def new_towers(self, settings: Mapping[str, TowerSettings]) -> Towers:
        """Untrained towers, with scaling that suits the examples."""
        sample = self.sample(_SCALING_ROWS)
        towers = {}
        for index, (name, spec) in enumerate(self.examples.specs.items()):
            towers[name] = Tower.seeded(spec, settings[name], self._learning.dims, self.seed + index).to(self._device)
            inputs = _present_inputs(sample, index)
            if len(inputs) < 2:
                raise UserError(f"The sensor {name} is in too few tuples to learn from. Leave it out.")
            towers[name].follow(inputs)
        return Towers(towers)

    def fine_tune(self, fitted: Towers, share: float) -> Towers:
        """A copy, trained further and aligned with the old coordinates; or as it was, if that is better.

        Its scaling first moves that share of the way towards what suits the examples.
        """
        fitted = copy.deepcopy(fitted).to(self._device)
        towers = copy.deepcopy(fitted).requires_grad_()
        sample = self.sample(_SCALING_ROWS)
        for index, tower in enumerate(towers):
            tower.follow(_present_inputs(sample, index), share)
        towers = self.train(towers).eval().requires_grad_(False)
        anchors = Anchors(sample.inputs, sample.present.flatten(1), fitted(sample.inputs))
        towers.transform(*anchors.procrustes(towers(sample.inputs)))
        return min(fitted, towers, key=self._held_out_loss)

    def sample(self, max_rows: int) -> TrainingBatch:
        """A batch as large as the examples, or of about `max_rows` if that is fewer."""
        first = next(self.examples.batches)
        count = min(max_rows, self.examples.rows) // first.together.numel()
        return joined([first, *islice(self.examples.batches, max(count - 1, 0))])

    def train(self, towers: Towers, progress: Progress = lambda done, steps, loss: None) -> Towers:
        settings = self._settings
        if settings.pretrain_steps:
            for index, tower in enumerate(towers):
                inputs = (_present_inputs(batch, index) for batch in self.examples.batches)
                paper_training.pretrain(tower, (x for x in inputs if len(x) > 1), settings, self._generator)
        if settings.optimiser == "lbfgs":
            steps = settings.steps or _LBFGS_ITERATIONS
            descent = self._by_lbfgs
        else:
            steps = settings.steps or self._usual_steps()
            descent = self._by_batches
        pauses = np.unique(np.linspace(0, steps, _PAUSES + 1).astype(int))
        objective = paper_training.penalised(self.objective, towers, settings.weight_penalty)
        best = towers
        least_loss = math.inf
        for done, current in zip(pauses[1:], descent(towers, objective, np.diff(pauses).tolist()), strict=True):
            loss = self._held_out_loss(current)
            progress(done, steps, loss)
            if loss < least_loss:
                best = copy.deepcopy(current)
                least_loss = loss
        if not math.isfinite(least_loss):
            raise UserError(f"Training diverged at the rate {self._learning.rate}. Lower it.")
        return best

    def held_out_distances(self, towers: Towers) -> tuple[Array, Array]:
        """The squared distances within the true pairs and within the false ones, each in rising order."""
        pairs = self._held_out_pairs(towers)
        true = torch.cat([each.distances[each.is_true] for each in pairs])
        false = torch.cat([each.distances[each.is_false] for each in pairs])
        return np.sort(true.cpu().numpy()), np.sort(false.cpu().numpy())

    def held_out_auc(self, towers: Towers) -> float:
        """How often a true pair lies closer than a false one."""
        return self._mean_over_ranks(pair_auc(*self.held_out_distances(towers)))

    def _held_out_loss(self, towers: Towers) -> float:
        return self._mean_over_ranks(torch.stack([*map(self.objective, self._held_out_pairs(towers))]).mean().item())

    @torch.no_grad()
    def _held_out_pairs(self, towers: Towers) -> list[Pairs]:
        return [Pairs(towers.eval()(batch.inputs), batch) for batch in self.examples.held_out]

    def _usual_steps(self) -> int:
        most = _MAX_IMAGE_STEPS if any(is_image(spec.shape) for spec in self.examples.specs.values()) else _MAX_STEPS
        return int(np.clip(self._mean_over_ranks(self.examples.rows) * self._ranks, _MIN_STEPS, most))

    def _by_batches(self, towers: Towers, objective: Objective, intervals: list[int]) -> Iterator[Towers]:
        settings = self._settings
        # Wrapping copies the first rank's towers to the others, so it comes before the trainer copies them in turn.
        network = DistributedDataParallel(towers) if self._ranks > 1 else towers
        trainer = Trainer(towers, self._learning, self._generator, objective=objective, weight_decay=_ADAMW_DECAY)
        trainer.network = network
        if settings.optimiser == "sgd":
            trainer.optimiser = paper_training.Momentum(towers.parameters(), momentum=settings.momentum)
        if settings.dropout:
            for tower in towers:
                paper_training.add_dropout(tower, settings.dropout, self._generator)
        for steps in intervals:
            for batch in islice(self.examples.batches, steps):
                trainer.step(batch, pace=min(1.0, 2 * (1 - trainer.steps / sum(intervals))))
            trainer.share_buffers()
            yield trainer.averaged

    def _by_lbfgs(self, towers: Towers, objective: Objective, intervals: list[int]) -> Iterator[Towers]:
        row_bytes = sum(x[0].nbytes for x in self.examples.held_out[0].inputs)
        rows = min(self.examples.rows, _MAX_LBFGS_BYTES // row_bytes)
        parts = math.ceil(rows * row_bytes / _LBFGS_PART_BYTES)
        batches = [self.sample(rows // parts) for _ in range(parts)]
        descend = paper_training.lbfgs(
            list(towers.parameters()),
            lambda: (objective(Pairs(towers(batch.inputs), batch)) / len(batches) for batch in batches),
        )
        for steps in intervals:
            descend(steps)
            yield towers

    def _mean_over_ranks(self, value: float) -> float:
        if self._ranks == 1:
            return value
        total = torch.tensor(float(value), device=self._device)
        distributed.all_reduce(total)
        return total.item() / self._ranks


def _present_inputs(batch: TrainingBatch, sensor: int) -> Tensor:
    return batch.inputs[sensor][batch.present[sensor].flatten()]
