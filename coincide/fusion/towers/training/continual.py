"""The endless fine-tuning of one set of towers, in rounds that each end with a candidate for serving."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from coincide.config.learning import LearningSettings
from coincide.fusion.stored.towers import TrainingState
from coincide.fusion.towers.anchors import Anchors
from coincide.fusion.towers.batches import SIZE_STEP, TrainingBatch
from coincide.fusion.towers.budget import training_budget
from coincide.fusion.towers.messages import Refusal, RoundReport
from coincide.fusion.towers.towers import Towers
from coincide.fusion.towers.training.trainer import Trainer
from coincide.fusion.towers.training.validation import ValidationSet, significantly_worse

LIGHT_ANCHOR_WEIGHT = 0.01
FIRM_ANCHOR_WEIGHT = 0.5

_FREE_DRIFT = 0.3
"""Up to this drift the anchors weigh little. Then their weight rises steeply, long before the space must change."""
_FULL_RATE_STEPS = 5000
_MIN_PACE = 0.2
"""After `_FULL_RATE_STEPS` the learning rate falls with the square root of the steps, down to this share."""
_FINE_TUNING_STEPS = 9000
_MAX_ANCHORS = 1024
_MAX_ANCHOR_VALUES = 1 << 21
_MOVEMENT_ANCHORS = 128  # Few will do, since `moved` is only reported.
_MIN_SCALING_SHARE = 0.01
_COLLAPSED_SPREAD = 1e-3

Draw = Callable[[int, int], Iterator[TrainingBatch]]
"""Gives that many batches of that size."""


class RoundResult(NamedTuple):
    report: RoundReport
    refusal: Refusal | None = None
    gain: float | None = None


class ContinualTraining:
    """A tower that has just been relearned is `fine_tuned`: for a while it alone learns.

    It has little data so far, and the other towers would forget what they know if they trained on just that.
    """

    def __init__(
        self, towers: Towers, state: TrainingState | None, settings: LearningSettings, generator: torch.Generator
    ) -> None:
        """Without a `state`, the towers are untrained."""
        self._settings = settings
        self._generator = generator
        self.served = towers.eval()
        self.is_first = state is None
        state = state or TrainingState()
        self.steps = state.steps
        self.usual_auc = state.usual_auc
        self.drift = state.drift
        self._rounds = state.rounds
        self._fine_tuned = state.fine_tuned
        self._start_trainer()
        if state.trainer:
            self.trainer.resume(state.trainer)
        self._anchors = Anchors.from_state(state.anchors, self.trainer.device) if state.anchors else None

    def _start_trainer(self) -> None:
        free = [self._fine_tuned] if self._fine_tuned else None
        self.trainer = Trainer(copy.deepcopy(self.served), self._settings, self._generator, free=free, stack=True)

    def begin_round(self, draw: Draw) -> None:
        if self._fine_tuned and self.trainer.steps >= _FINE_TUNING_STEPS:
            self._fine_tuned = self._anchors = None
            self._start_trainer()
        sample = next(draw(1, sample_size(self.served)))
        youth = training_budget(self._settings, self.served.specs.values()).youth
        is_settled = self.steps >= youth.settling_steps
        if not self._anchors or not is_settled:
            self._anchors = anchors_of(self.served, sample)
        anchor_weight = min(LIGHT_ANCHOR_WEIGHT * max(1.0, self.drift / _FREE_DRIFT) ** 6, FIRM_ANCHOR_WEIGHT)
        self.trainer.hold(self._anchors if is_settled and not self._fine_tuned else None, anchor_weight)
        self._rounds += 1
        self.trainer.follow(sample, 1.0 if self.is_first else max(_MIN_SCALING_SHARE, 2 / (self._rounds + 2)))

    def train(self, batches: Iterator[TrainingBatch]) -> None:
        for batch in batches:
            self.steps += 1
            age = self.trainer.steps + 1 if self._fine_tuned else self.steps
            self.trainer.step(batch, max(_MIN_PACE, min(1.0, math.sqrt(_FULL_RATE_STEPS / age))))

    @torch.no_grad()
    def end_round(self, validation: ValidationSet | None) -> RoundResult:
        """The averaged towers become `served`, unless there is a reason to refuse them."""
        assert self._anchors is not None
        anchors = self._anchors
        candidate = self.trainer.averaged
        self.trainer.share_buffers()
        estimates = candidate(anchors.inputs)
        defect = _defect(estimates, anchors.present)
        if defect:
            self._start_trainer()
            return RoundResult(RoundReport(self.steps), defect)
        keeps_coordinates = not self.is_first and not self._fine_tuned
        if keeps_coordinates:
            rotation, shift = anchors.procrustes(estimates)
            estimates = estimates @ rotation + shift
            for towers in (candidate, self.trainer.live):
                towers.transform(rotation, shift)
        loss = float(self.trainer.loss)
        auc = None
        gain = None
        scores = validation.scores(candidate) if validation else None
        if validation and scores is not None and len(scores):
            before = scores if self.is_first else validation.scores(self.served)
            auc = float(scores.mean())
            gain = None if self.is_first else float(scores.mean() - before.mean())
            if significantly_worse(scores, before):
                return RoundResult(RoundReport(self.steps, loss), Refusal.WORSE, gain)
            usual = auc if self.usual_auc is None else self.usual_auc
            self.usual_auc = usual + (auc - usual) * max(0.1, 2 / (self._rounds + 1))
        moved = 0.0 if self.is_first else self._moved(candidate, anchors)
        self.drift = anchors.movement(estimates) if keeps_coordinates else 0.0
        if self.is_first:
            self._anchors = None  # they are of untrained towers
        self.served = copy.deepcopy(candidate)
        self.is_first = False
        return RoundResult(RoundReport(self.steps, loss, auc, moved, self.drift), None, gain)

    def _moved(self, candidate: Towers, anchors: Anchors) -> float:
        few = anchors.some(_MOVEMENT_ANCHORS, self._generator)
        return few._replace(targets=self.served(few.inputs)).movement(candidate(few.inputs))

    def state(self) -> TrainingState:
        anchors = self._anchors.state() if self._anchors else None
        return TrainingState(
            steps=self.steps,
            rounds=self._rounds,
            usual_auc=self.usual_auc,
            fine_tuned=self._fine_tuned,
            drift=self.drift,
            trainer=self.trainer.state(),
            anchors=anchors,
        )


def sample_size(towers: Towers) -> int:
    """How many tuples to take for scaling and for anchors."""
    values = sum(math.prod(spec.input_shape) for spec in towers.specs.values())
    return max(4, min(_MAX_ANCHORS, _MAX_ANCHOR_VALUES // values) // SIZE_STEP) * SIZE_STEP


@torch.no_grad()
def anchors_of(towers: Towers, sample: TrainingBatch) -> Anchors:
    return Anchors(sample.inputs, sample.present.flatten(1), towers(sample.inputs))


def _defect(estimates: Tensor, present: Tensor) -> Refusal | None:
    """One flat tower may be a flat sensor, which the verdict will expose. It is a collapse if no pair is left."""
    if not estimates.isfinite().all():
        return Refusal.NOT_FINITE
    spreads = [own[here].std(0).norm() for own, here in zip(estimates, present, strict=True) if here.sum() > 1]
    return Refusal.COLLAPSED if sum(spread > _COLLAPSED_SPREAD for spread in spreads) < 2 else None
