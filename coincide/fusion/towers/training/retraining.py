"""Tries to win agreement back after a lasting change, without giving up the coordinates.

Each suspect gets a challenger in which its tower alone is free. The frozen towers define the space, so a challenger
that agrees with them on unseen data has found the old coordinates again. If none does, the plant itself may have
changed: one more challenger frees all towers, and trains on history as well so as not to forget it.
"""

import copy
import math
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import torch

from coincide.config import RigConfig
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.anchors import Anchors
from coincide.fusion.towers.batches import TrainingBatch, joined
from coincide.fusion.towers.budget import SLICE_STEPS
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.towers.training.continual import FIRM_ANCHOR_WEIGHT, anchors_of, sample_size
from coincide.fusion.towers.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.towers.training.trainer import Trainer
from coincide.fusion.towers.training.validation import ValidationSet, surely_above

_REGAINED_SHARE = 0.85  # of the usual AUC's margin over chance
_ASSUMED_AUC = 0.8  # of a model that was never validated
_MAX_CHALLENGERS = 8  # with one tower free


class Challenger(NamedTuple):
    towers: Towers | None
    """None unless it restored agreement."""
    sensor: str | None
    """Whose tower was relearned; None for all."""
    auc: float
    distance: float = 0.0
    """How far its coordinates may lie from the old ones, as a share of their spread."""


@dataclass
class Retraining:
    config: RigConfig
    served: Towers
    usual_auc: float | None
    history: DeviceReplayBuffer
    suspect_data: DeviceReplayBuffer
    validation: ValidationSet
    time_scale: TimeScale
    steps: int
    batch_size: int
    generator: torch.Generator

    def run(self, suspects: Sequence[str], unfit: Sequence[str]) -> Generator[None, None, Challenger]:
        """`unfit` suspects get a new tower, one at a time. Yields between slices of training."""
        suspects, unfit = ([name for name in names if name in self.suspect_data.specs] for names in (suspects, unfit))
        challengers = []
        for name in unfit[:1] or suspects[:_MAX_CHALLENGERS]:
            challengers.append((yield from self._free_one(name, is_new=name in unfit)))
        if not any(each.towers for each in challengers) and self.history.sizes:
            challengers.append((yield from self._free_all(unfit)))
        best = max(challengers, key=lambda each: (bool(each.towers), each.auc), default=Challenger(None, None, 0.5))
        # A reversed polarity can be undone at either sensor, and undoing it at the sound one mirrors the space.
        winners = [each.towers for each in challengers if each.towers]
        return best._replace(distance=self._distance_between(winners)) if len(winners) > 1 else best

    def _free_one(self, name: str, *, is_new: bool) -> Generator[None, None, Challenger]:
        trainer = Trainer(self._towers([name] if is_new else []), self.config.learning, self.generator, free=[name])
        trainer.follow(self._sample(self.suspect_data, trainer.live), 1.0)
        yield from self._train(trainer, [self.suspect_data])
        return self._judge(trainer.averaged, name, is_new=is_new)

    def _free_all(self, unfit: Collection[str]) -> Generator[None, None, Challenger]:
        trainer = Trainer(self._towers(unfit), self.config.learning, self.generator, stack=True)
        old, new = (self._sample(store, trainer.live) for store in (self.history, self.suspect_data))
        anchors = anchors_of(trainer.averaged, old)
        # Under the old scaling a new regime can be so large that its gradients drown the anchors'.
        trainer.follow(joined([old, new]), 1.0)
        trainer.hold(anchors, FIRM_ANCHOR_WEIGHT)
        yield from self._train(trainer, [self.suspect_data, self.history])
        challenger = self._judge(trainer.averaged, None, is_new=False)
        return challenger._replace(distance=_align(challenger.towers, anchors)) if challenger.towers else challenger

    @torch.no_grad()
    def _distance_between(self, winners: Sequence[Towers]) -> float:
        """If they put the same moments in different places, not all can have kept the coordinates."""
        anchors = anchors_of(winners[0], self._sample(self.suspect_data, winners[0]))
        return max(anchors.movement(rival(anchors.inputs)) for rival in winners[1:])

    def _towers(self, unfit: Collection[str]) -> Towers:
        """A copy of the served towers, with new ones for those sensors."""
        specs = self.suspect_data.specs
        dims = self.config.learning.dims
        fresh = {
            name: Tower.seeded(specs[name], self.config.tower_settings(name), dims).to(self.history.device)
            for name in unfit
        }
        if fresh:
            scaling = Trainer(Towers(fresh), self.config.learning, self.generator)
            scaling.follow(self._sample(self.suspect_data, scaling.live), 1.0)
        return Towers(copy.deepcopy(self.served).by_name | fresh)

    def _sample(self, store: DeviceReplayBuffer, towers: Towers) -> TrainingBatch:
        return next(store.batches(towers.specs, self.time_scale, 1, sample_size(towers), self.generator))

    def _train(self, trainer: Trainer, stores: Sequence[DeviceReplayBuffer]) -> Iterator[None]:
        for _ in range(0, self.steps, SLICE_STEPS):
            draws = [
                s.batches(trainer.live.specs, self.time_scale, SLICE_STEPS, self.batch_size, self.generator)
                for s in stores
            ]
            for batch in chain.from_iterable(zip(*draws, strict=True)):
                trainer.step(batch)
            yield
        trainer.share_buffers()

    def _judge(self, towers: Towers, sensor: str | None, *, is_new: bool) -> Challenger:
        """A new tower has no past to live up to, so it is taken however little it agrees."""
        scores = self.validation.scores(towers, [sensor] if sensor else None)
        usual = self.usual_auc or _ASSUMED_AUC
        if not len(scores):
            return Challenger(None, sensor, 0.5)
        regained = scores.mean() - 0.5 >= _REGAINED_SHARE * (usual - 0.5) and surely_above(scores, 0.5)
        return Challenger(towers if regained or is_new else None, sensor, float(scores.mean()))


@torch.no_grad()
def _align(towers: Towers, anchors: Anchors) -> float:
    """Rotates the coordinates to face the anchors', and returns how far from them they then lie."""
    if not anchors.present.any():
        return math.inf
    towers.transform(*anchors.procrustes(towers(anchors.inputs)))
    return anchors.movement(towers(anchors.inputs))
