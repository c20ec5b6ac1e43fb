"""The core and its learner in one loop, for replay. Time stands still while the learner works, so a run repeats."""

from coincide.config import RigConfig
from coincide.fusion.core import Core
from coincide.fusion.training.learner import Learner
from coincide.fusion.values import Rows, Tree


class Lockstep:
    def __init__(self, config: RigConfig, saved: Tree | None = None, *, seed: int = 0, frozen: bool = False) -> None:
        self.core = Core(config, saved, seed=seed, frozen=frozen)
        self.timeline = self.core.timeline
        self._learner = Learner(config, seed)
        for letter in self.core.briefing():
            self._learner.receive(letter)

    def step(self, now_ns: int) -> list[Rows]:
        rows = self.core.advance(now_ns)
        self.core.digest(now_ns)
        while (mail := self.core.take_mail()) or self._learner.busy:
            for letter in mail:
                self._learner.receive(letter)
            for reply in self._learner.work():
                self.core.receive(reply)
        return rows

    def finish(self) -> list[Rows]:
        return self.core.finish()
