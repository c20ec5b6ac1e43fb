"""The endless fine-tuning of one set of towers, in rounds that each end with a candidate for serving."""

import copy
import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from coincide.config.learning import LearningSettings
from coincide.fusion.models.anchors import Anchors
from coincide.fusion.models.batches import SIZE_STEP, TrainingBatch
from coincide.fusion.models.towers import Towers
from coincide.fusion.training.trainer import Trainer
from coincide.fusion.training.validation import ValidationSet, significantly_worse
from coincide.fusion.values import Tree

SETTLING_STEPS = 2500
"""Until then the space is still taking shape, and each version is only turned to face the one before."""
MOST_COMPARABLE_DRIFT = 0.7
"""A consumer has then lost about half of the variance."""

_LIGHT_HOLD, FIRM_HOLD = 0.01, 0.5
_FREE_DRIFT = 0.3  # up to here the hold is light; it is firm well before the space would have to change
_FULL_RATE_STEPS = 5000
_LEAST_PACE = 0.2
_APPRENTICE_STEPS = 9000
_MOST_ANCHORS = 1024
_MOST_ANCHOR_VALUES = 1 << 21
_MOVEMENT_ANCHORS = 128  # enough for a figure that decides nothing
_LEAST_SCALING_SHARE = 0.01
_COLLAPSED_SPREAD = 1e-3

Draw = Callable[[int, int], Iterator[TrainingBatch]]
"""Gives that many batches of that size."""


class ContinualTraining:
    """An apprentice is a tower that has just been relearned. For a while it alone learns: it has little data so far,
    and the other towers would forget what they know if they trained on just that.
    """

    def __init__(self, towers: Towers, state: Tree, settings: LearningSettings, generator: torch.Generator) -> None:
        """`state` is from `to_tree`. Whatever it lacks starts afresh."""
        self._settings, self._generator = settings, generator
        self.served = towers.eval()
        self.is_first: bool = state.get("is_first", False)
        self.usual_auc: float = state.get("usual_auc", 0.5)
        self.steps: int = state.get("steps", 0)
        self._rounds: int = state.get("rounds", 0)
        self._apprentice: str | None = state.get("apprentice")
        self._drift: float = state.get("drift", 0.0)
        self._start_trainer()
        if "trainer" in state:
            self.trainer.resume(state["trainer"])
        self._anchors = Anchors.from_tree(state["anchors"], self.trainer.device) if state.get("anchors") else None

    def _start_trainer(self) -> None:
        free = [self._apprentice] if self._apprentice else None
        self.trainer = Trainer(copy.deepcopy(self.served), self._settings, self._generator, free=free)

    @property
    def _is_settled(self) -> bool:
        return self.steps >= SETTLING_STEPS

    def begin_round(self, draw: Draw) -> None:
        if self._apprentice and self.trainer.steps >= _APPRENTICE_STEPS:
            self._apprentice = self._anchors = None
            self._start_trainer()
        sample = next(draw(1, sample_size(self.served)))
        if not self._anchors or not self._is_settled:
            self._anchors = anchors_of(self.served, sample)
        anchor_weight = min(_LIGHT_HOLD * max(1.0, self._drift / _FREE_DRIFT) ** 6, FIRM_HOLD)
        self.trainer.hold(self._anchors if self._is_settled and not self._apprentice else None, anchor_weight)
        self._rounds += 1
        self.trainer.follow(sample, 1.0 if self.is_first else max(_LEAST_SCALING_SHARE, 2 / (self._rounds + 2)))

    def train(self, batches: Iterator[TrainingBatch]) -> None:
        for batch in batches:
            self.steps += 1
            age = self.trainer.steps + 1 if self._apprentice else self.steps
            self.trainer.step(batch, max(_LEAST_PACE, min(1.0, math.sqrt(_FULL_RATE_STEPS / age))))

    @torch.no_grad()
    def end_round(self, exam: ValidationSet | None) -> Tree:
        """Serves the averaged towers unless there is a reason to refuse them, and reports which."""
        assert self._anchors is not None
        anchors, candidate = self._anchors, self.trainer.averaged
        self.trainer.share_buffers()
        report: Tree = {"steps": self.steps, "loss": float(self.trainer.loss), "refused": None}
        estimates = candidate(anchors.inputs)
        if defect := _defect(estimates, anchors.present):
            self._start_trainer()
            return report | {"loss": None, "refused": defect}
        if not self.is_first and not self._apprentice:
            rotation, shift = anchors.procrustes(estimates)
            estimates = estimates @ rotation + shift
            for towers in (candidate, self.trainer.live):
                towers.turn(rotation, shift)
        if exam and len(marks := exam.marks(candidate)):
            if not self.is_first and significantly_worse(marks, exam.marks(self.served)):
                return report | {"refused": "worse"}
            self.usual_auc += (float(marks.mean()) - self.usual_auc) * max(0.1, 2 / (self._rounds + 1))
            report["exam_auc"] = float(marks.mean())
        return report | self._serve(candidate, anchors, estimates)

    def _serve(self, candidate: Towers, anchors: Anchors, estimates: Tensor) -> Tree:
        moved = 0.0 if self.is_first else self._moved(candidate, anchors)
        drift = 0.0 if self.is_first or self._apprentice else anchors.movement(estimates)
        new_space = self.is_first or drift > MOST_COMPARABLE_DRIFT
        if new_space:
            self._anchors = None
        self._drift = 0.0 if new_space else drift
        self.served, self.is_first = copy.deepcopy(candidate), False
        return {"moved": moved, "drift": drift, "new_space": new_space}

    def _moved(self, candidate: Towers, anchors: Anchors) -> float:
        few = anchors.some(_MOVEMENT_ANCHORS, self._generator)
        return few._replace(targets=self.served(few.inputs)).movement(candidate(few.inputs))

    def to_tree(self) -> Tree:
        return {
            "steps": self.steps,
            "rounds": self._rounds,
            "usual_auc": self.usual_auc,
            "apprentice": self._apprentice,
            "drift": self._drift,
            "trainer": self.trainer.to_tree(),
            "anchors": self._anchors and self._anchors.to_tree(),
        }


def restarted(state: Tree, apprentice: str | None = None) -> Tree:
    """A course's state for other towers than it trained: its age stays, and what was tied to the old weights goes."""
    kept = {key: state[key] for key in ("steps", "rounds", "usual_auc") if key in state}
    return kept | {"apprentice": apprentice}


def sample_size(towers: Towers) -> int:
    """How many tuples to take for scaling and for anchors."""
    values = sum(math.prod(spec.input_shape) for spec in towers.specs.values())
    return max(4, min(_MOST_ANCHORS, _MOST_ANCHOR_VALUES // values) // SIZE_STEP) * SIZE_STEP


@torch.no_grad()
def anchors_of(towers: Towers, sample: TrainingBatch) -> Anchors:
    return Anchors(sample.inputs, sample.present.flatten(1), towers(sample.inputs))


def _defect(estimates: Tensor, present: Tensor) -> str | None:
    """One flat tower may be a flat sensor, which the verdict will expose. It is a collapse if no pair is left."""
    if not estimates.isfinite().all():
        return "not-finite"
    spreads = [own[here].std(0).norm() for own, here in zip(estimates, present, strict=True) if here.sum() > 1]
    return "collapsed" if sum(spread > _COLLAPSED_SPREAD for spread in spreads) < 2 else None
