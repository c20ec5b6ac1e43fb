"""The served model, and where it stands: its version, its space, and the earlier models that it can go back to.

`version` only rises. `space` changes exactly when the coordinates are measured to be no longer comparable.
"""

import hashlib
import math
from collections import deque
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.fusion.rig.change import RigChange, inherited_towers
from coincide.fusion.rig.schema import Schema
from coincide.fusion.stored.towers import ModelSnapshot, RollbackPoint, TrainingState, VersionsState
from coincide.fusion.towers.devices import resolve_device
from coincide.fusion.towers.messages import Proposal
from coincide.fusion.towers.model import Model
from coincide.fusion.values import Tuples

MAX_DRIFT = 0.7
"""Of the coordinates, as a share of their spread. A consumer has then lost about half of the variance."""
MAX_JUMP = 0.3
"""The same for a rollback, which comes at once and on top of any drift."""

_ROLLBACK_POINTS = 4
_VERSIONS_PER_ROLLBACK_POINT = 120  # ten minutes or more


class ModelVersions:
    model: Model | None
    served: ModelSnapshot | None
    outdated: frozenset[str]
    """The sensors for which the config asks for another kind of tower. Theirs serves until that is learned."""

    def __init__(self, config: RigConfig, schema: Schema, state: VersionsState) -> None:
        self._config = config
        self._schema = schema
        self._device = resolve_device(config.learning.serve_device, "learning.serve_device")
        self._rollback_points = deque(state.rollback_points, _ROLLBACK_POINTS)
        self.version = state.version
        self._serve_nothing()
        if state.served:
            self.space = state.space
            self._load(state.served, state.training)

    def remap(self, change: RigChange) -> None:
        """The towers that still suit the rig serve on, in the same space."""
        self._schema = change.new
        if not self.served:
            return
        served = _renamed(self.served, change.towers)
        if not served.towers:
            self._serve_nothing()
        elif change.has_other_towers:
            is_same = all(change.towers.get(name) == name for name in self.served.towers)
            training = self.training if is_same else self.training.for_other_weights()
            without_history = served.towers.keys() - change.tower_inputs.values()
            if len(without_history) == 1 < len(served.towers):
                # The others would bend the coordinates if they too trained on the little data that it has so far.
                training = self.training.for_other_weights(fine_tuned=without_history.pop())
            self._load(served, training)

    def promote(self, proposal: Proposal, *, is_leap: bool = False) -> bool:
        """Serves the next model, and says whether it begins a new space. A leap can be rolled back."""
        points = self._rollback_points
        if is_leap or not points or self.version >= points[-1].version + _VERSIONS_PER_ROLLBACK_POINT:
            self._keep_rollback_point()
        return self._promote(proposal, MAX_DRIFT)

    def roll_back(self, probes: Sequence[Tuples]) -> int:
        """Serves the latest rollback point under a new version, and returns the version that it first had.

        `probes` are recent tuples, on which it is compared with the model that it replaces.
        """
        if not self._rollback_points:
            raise UserError("There is no earlier model to roll back to. To start again from nothing, use reset.")
        point = self._rollback_points[-1]
        snapshot = _renamed(point.snapshot, inherited_towers(point.lineages, self._schema))
        if not any(len(tower.weights["head.bias"]) == self._schema.dims for tower in snapshot.towers.values()):
            raise UserError(
                f"Version {point.version} has towers for {', '.join(point.snapshot.towers)}, and none suits the "
                "sensors, channels and dims of this config. Nothing was changed. Restore its config first."
            )
        self._rollback_points.pop()
        earlier = Model.of(snapshot, tuple(self._schema.towers), self._device)
        distance = _distance(self.model, earlier, probes) if self.model else math.inf
        self._promote(Proposal(snapshot, point.training, distance), MAX_JUMP)
        return point.version

    def reset(self) -> None:
        self._keep_rollback_point()
        self._serve_nothing()

    def state(self) -> VersionsState:
        return VersionsState(self.version, self.space, self.served, self.training, list(self._rollback_points))

    def _promote(self, proposal: Proposal, max_distance: float) -> bool:
        snapshot = proposal.snapshot
        training = proposal.training
        is_new_space = not (self.model and proposal.distance <= max_distance)
        self._load(snapshot, replace(training, anchors=None, drift=0.0) if is_new_space else training)
        self.version += 1
        if is_new_space:
            # From the version and the weights, so that an id is never reused and yet a replay repeats itself.
            heads = b"".join(tower.weights["head.weight"].tobytes() for tower in snapshot.towers.values())
            self.space = hashlib.blake2s(heads + b"%d" % self.version, digest_size=8).hexdigest()
        return is_new_space

    def _load(self, snapshot: ModelSnapshot, training: TrainingState) -> None:
        self.served = snapshot
        self.training = training
        self.model = Model.of(snapshot, tuple(self._schema.towers), self._device)
        towers = self.model.towers.by_name
        settings = self._config.tower_settings
        self.outdated = frozenset(name for name, tower in towers.items() if not tower.is_built_as(settings(name)))

    def _serve_nothing(self) -> None:
        self.model = self.served = None
        self.outdated = frozenset()
        self.training = TrainingState()
        self.space = ""

    def _keep_rollback_point(self) -> None:
        if self.served:
            training = self.training.for_other_weights()
            self._rollback_points.append(RollbackPoint(self.version, self._schema.lineages, self.served, training))


def _renamed(snapshot: ModelSnapshot, names: dict[str, str]) -> ModelSnapshot:
    """With only the towers that have a new name, or the same."""
    return replace(snapshot, towers={names[name]: tower for name, tower in snapshot.towers.items() if name in names})


def _distance(one: Model, other: Model, probes: Sequence[Tuples]) -> float:
    """Between the two models' estimates, as a share of their spread. Infinite if it cannot be measured."""
    pairs = [np.stack([one.embed(tuples), other.embed(tuples)]).reshape(2, -1, one.dims) for tuples in probes]
    both = np.concatenate([np.empty((2, 0, one.dims)), *pairs], axis=1)
    ours, theirs = both[:, np.isfinite(both).all((0, 2))]
    spread = ours.var(0).sum() if len(ours) else 0.0
    return math.sqrt(np.square(ours - theirs).sum(1).mean() / spread) if spread else math.inf
