"""Towers and their training as plain arrays: what checkpoints store, and what the learner is sent and sends back."""

from typing import Any, Self

from msgspec import Struct

from coincide.fusion.values import Array, InputSpec


class TowerState(Struct, frozen=True):
    spec: InputSpec
    settings: dict[str, Any]
    """The fields of `TowerSettings`."""
    weights: dict[str, Array]


class ModelSnapshot(Struct, frozen=True):
    towers: dict[str, TowerState]
    trained_until_ns: int


class AnchorsState(Struct, frozen=True):
    inputs: list[Array]
    present: Array
    targets: Array


class TrainerState(Struct, frozen=True):
    steps: int
    live: dict[str, TowerState]
    optimiser: dict[str, list[Array]]


class TrainingState(Struct, frozen=True):
    """What lets continual training go on where it was."""

    steps: int = 0
    rounds: int = 0
    usual_auc: float | None = None
    """On unseen tuples, while the sensors agree."""
    fine_tuned: str | None = None
    """A tower that has just been relearned, and for a while is the only one to learn."""
    drift: float = 0.0
    trainer: TrainerState | None = None
    anchors: AnchorsState | None = None

    def for_other_weights(self, fine_tuned: str | None = None) -> Self:
        """Its age stays, and what was tied to the weights that it trained goes."""
        return type(self)(self.steps, self.rounds, self.usual_auc, fine_tuned)


class RollbackPoint(Struct, frozen=True):
    version: int
    lineages: dict[str, list[int]]
    """By tower: which sensors it read. A tower can serve again only where the rig still has those."""
    snapshot: ModelSnapshot
    training: TrainingState


class VersionsState(Struct, frozen=True):
    version: int = 0
    space: str = ""
    served: ModelSnapshot | None = None
    training: TrainingState = TrainingState()
    rollback_points: list[RollbackPoint] = []
