"""The served model, and where it stands: its version, its space, and the earlier models that it can go back to."""

import hashlib
from collections import deque

from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.fusion.models.devices import resolve_device
from coincide.fusion.models.model import Model
from coincide.fusion.training.continual import restarted
from coincide.fusion.values import Tree

_MILESTONES = 4
_VERSIONS_PER_MILESTONE = 120  # about ten minutes
_RESTART_LEAP = 1000  # past any version that was served after the last checkpoint and lost in a crash


class ModelVersions:
    def __init__(self, config: RigConfig, saved: Tree | None = None) -> None:
        self._sensors = tuple(sorted(config.sensors))
        self._device = resolve_device(config.learning.serve_device, "learning.serve_device")
        self.model: Model | None = None
        self.version = 0
        self.space = ""
        self._served: Tree | None = None
        self._course: Tree = {}
        self._milestones: deque[Tree] = deque(maxlen=_MILESTONES)
        if saved:
            self.version = saved["version"] and saved["version"] + _RESTART_LEAP
            self._milestones.extend(saved["milestones"])
            if saved["model"]:
                self.space = saved["space"]
                self._load(saved["model"], saved["course"])

    @property
    def steps(self) -> int:
        return self._course.get("steps", 0)

    def advance(self, model: Tree, course: Tree, *, new_space: bool = False, is_leap: bool = False) -> None:
        """Serves the next model. Before a leap, the present one is kept to go back to."""
        if is_leap or not self._milestones or self.version >= self._milestones[-1]["version"] + _VERSIONS_PER_MILESTONE:
            self._keep_milestone()
        self._serve(model, course, new_space=new_space or not self.model)

    def roll_back(self) -> int:
        """Serves the latest milestone under a new version, and returns the version that it first had."""
        if not self._milestones:
            raise UserError("There is no earlier model to roll back to. To start again from nothing, use reset.")
        milestone = self._milestones.pop()
        self._serve(milestone["model"], restarted(self._course), new_space=milestone["space"] != self.space)
        return milestone["version"]

    def unsettle(self) -> None:
        self._course = {}

    def reset(self) -> None:
        self._keep_milestone()
        self.model, self._served, self._course, self.space = None, None, {}, ""

    def _keep_milestone(self) -> None:
        if self._served:
            self._milestones.append({"model": self._served, "version": self.version, "space": self.space})

    def _serve(self, model: Tree, course: Tree, *, new_space: bool) -> None:
        self._load(model, course)
        self.version += 1
        if new_space:
            # From the version and the weights, so that an id is never reused and yet a replay repeats itself.
            heads = b"".join(tower["weights"]["head.weight"].tobytes() for tower in model["towers"].values())
            self.space = hashlib.blake2s(heads + b"%d" % self.version, digest_size=8).hexdigest()

    def _load(self, model: Tree, course: Tree) -> None:
        towers = {name: tower for name, tower in model["towers"].items() if name in self._sensors}
        self._served = model | {"towers": towers}
        self._course = course if len(towers) == len(model["towers"]) else restarted(course)
        self.model = Model.from_tree(self._served, self._sensors, self._device)

    def for_learner(self) -> Tree:
        return {"towers": self._served and self._served["towers"], "course": self._course}

    def saved(self) -> Tree:
        place = {"version": self.version, "space": self.space, "milestones": list(self._milestones)}
        return place | {"model": self._served, "course": self._course}
