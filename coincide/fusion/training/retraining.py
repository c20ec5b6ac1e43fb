"""Tries to win agreement back after a lasting change, without giving up the coordinates.

Each suspect gets a challenger in which its tower alone is free. The frozen towers define the space, so a challenger
that agrees with them on unseen data has found the old coordinates again. If none does, the plant itself may have
changed: one more challenger frees all towers, and trains on history as well so as not to forget it.
"""

import copy
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import torch

from coincide.config import RigConfig
from coincide.fusion.budget import SLICE_STEPS
from coincide.fusion.models.anchors import Anchors
from coincide.fusion.models.batches import TrainingBatch, joined
from coincide.fusion.models.towers import Tower, Towers
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.training.continual import (
    FIRM_HOLD,
    MOST_COMPARABLE_DRIFT,
    ContinualTraining,
    anchors_of,
    sample_size,
)
from coincide.fusion.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.training.trainer import Trainer
from coincide.fusion.training.validation import ValidationSet, surely_above

_REGAINED_SHARE = 0.85  # of the usual AUC's margin over chance
_HARMLESS_AUC = 0.55  # a model that is usually no better than this has nothing to lose


@dataclass
class RetrainingResult:
    towers: Towers | None
    """None if no challenger won."""
    sensor: str | None
    """Whose tower was relearned; None for all."""
    auc: float
    new_space: bool = False


@dataclass
class Retraining:
    config: RigConfig
    course: ContinualTraining
    history: DeviceReplayBuffer
    suspect_data: DeviceReplayBuffer
    exam: ValidationSet
    lags: TimeScale
    steps: int
    batch_size: int
    generator: torch.Generator

    def run(self, suspects: Sequence[str]) -> Generator[None, None, RetrainingResult]:
        """Yields between slices of training."""
        known, seen = self.course.served.specs, self.suspect_data.specs
        strangers = [name for name in suspects if name in seen and seen[name] != known.get(name)]
        outcomes = []
        for name in strangers[:1] or [name for name in suspects if name in seen]:
            outcome = yield from self._free_one(name)
            outcomes.append(outcome)
        if not any(outcome.towers for outcome in outcomes) and self.history.sizes:
            outcome = yield from self._free_all(strangers)
            outcomes.append(outcome)
        best = max(
            outcomes, key=lambda outcome: (bool(outcome.towers), outcome.auc), default=RetrainingResult(None, None, 0.5)
        )
        # A reversed polarity can be undone at either sensor, and undoing it at the sound one mirrors the space.
        best.new_space |= self._conflict([outcome.towers for outcome in outcomes if outcome.towers])
        return best

    def _free_one(self, name: str) -> Generator[None, None, RetrainingResult]:
        trainer = Trainer(self._towers([name]), self.config.learning, self.generator, free=[name])
        trainer.follow(self._sample(self.suspect_data, trainer.live), 1.0)
        yield from self._train(trainer, [self.suspect_data])
        return self._judge(trainer.averaged, name, is_new=name not in self.course.served.by_name)

    def _free_all(self, strangers: Collection[str]) -> Generator[None, None, RetrainingResult]:
        trainer = Trainer(self._towers(strangers), self.config.learning, self.generator)
        old, new = (self._sample(store, trainer.live) for store in (self.history, self.suspect_data))
        anchors = anchors_of(trainer.averaged, old)
        # Under the old scaling a new regime can be so large that its gradients drown the anchors'.
        trainer.follow(joined([old, new]), 1.0)
        trainer.hold(anchors, FIRM_HOLD)
        yield from self._train(trainer, [self.suspect_data, self.history])
        outcome = self._judge(trainer.averaged, None, is_new=False)
        if outcome.towers:
            outcome.new_space = not _turn_to_face(outcome.towers, anchors)
        return outcome

    @torch.no_grad()
    def _conflict(self, winners: Sequence[Towers]) -> bool:
        """Whether they put the same moments in different places, so that not all can have kept the coordinates."""
        if len(winners) < 2:
            return False
        anchors = anchors_of(winners[0], self._sample(self.suspect_data, winners[0]))
        return any(anchors.movement(rival(anchors.inputs)) > MOST_COMPARABLE_DRIFT for rival in winners[1:])

    def _towers(self, changed: Collection[str]) -> Towers:
        """A copy of the served towers, with new ones for those of these sensors whose form they cannot read."""
        towers = copy.deepcopy(self.course.served).by_name
        fresh = {
            name: Tower.seeded(spec, self.config.sensors[name], self.config.learning.dims).to(self.history.device)
            for name, spec in self.suspect_data.specs.items()
            if name in changed and spec != self.course.served.specs.get(name)
        }
        if fresh:
            scaling = Trainer(Towers(fresh), self.config.learning, self.generator)
            scaling.follow(self._sample(self.suspect_data, scaling.live), 1.0)
        return Towers(towers | fresh)

    def _sample(self, store: DeviceReplayBuffer, towers: Towers) -> TrainingBatch:
        return next(store.batches(towers.specs, self.lags, 1, sample_size(towers), self.generator))

    def _train(self, trainer: Trainer, stores: Sequence[DeviceReplayBuffer]) -> Iterator[None]:
        for _ in range(0, self.steps, SLICE_STEPS):
            draws = [
                s.batches(trainer.live.specs, self.lags, SLICE_STEPS, self.batch_size, self.generator) for s in stores
            ]
            for batch in chain.from_iterable(zip(*draws, strict=True)):
                trainer.step(batch)
            yield
        trainer.share_buffers()

    def _judge(self, towers: Towers, sensor: str | None, *, is_new: bool) -> RetrainingResult:
        """A new sensor's tower displaces nothing, so it is taken however little it agrees."""
        marks, usual = self.exam.marks(towers, [sensor] if sensor else None), self.course.usual_auc
        if not len(marks):
            return RetrainingResult(None, sensor, 0.5)
        regained = marks.mean() - 0.5 >= _REGAINED_SHARE * (usual - 0.5) and surely_above(marks, 0.5)
        won = regained or is_new or usual < _HARMLESS_AUC
        return RetrainingResult(towers if won else None, sensor, float(marks.mean()))


@torch.no_grad()
def _turn_to_face(towers: Towers, anchors: Anchors) -> bool:
    """Returns whether the coordinates are then still comparable with the anchors'."""
    if not anchors.present.any():
        return False
    towers.turn(*anchors.procrustes(towers(anchors.inputs)))
    return anchors.movement(towers(anchors.inputs)) <= MOST_COMPARABLE_DRIFT
