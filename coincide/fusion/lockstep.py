"""The core and its learner in one loop. Time stands still while the learner works, so a run repeats."""

from collections.abc import Mapping

from coincide.config import RigConfig
from coincide.fusion.alignment.playback import Playback
from coincide.fusion.core import Core
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.towers.training.learner import Learner
from coincide.fusion.values import Block, Rows


class Lockstep:
    """What replay, `Pipeline` and the report's control all run."""

    def __init__(
        self,
        config: RigConfig,
        saved: Checkpoint | None = None,
        *,
        seed: int = 0,
        frozen: bool = False,
        again: bool = False,
    ) -> None:
        self.core = Core(config, saved, seed=seed, frozen=frozen, again=again)
        self._playback = Playback(self.core.timeline, self.step)
        self._learner = Learner(config, seed)
        for request in self.core.state_sync():
            self._learner.receive(request)

    def play(self, now_ns: int, blocks: Mapping[str, Block]) -> list[Rows]:
        """The rows up to that time, at which these blocks arrive."""
        return [rows for step in self._playback.play(now_ns, blocks) for rows in step]

    def step(self, now_ns: int) -> list[Rows]:
        rows = self.core.advance(now_ns)
        self.core.digest(now_ns)
        while (requests := self.core.take_requests()) or self._learner.busy:
            for request in requests:
                self._learner.receive(request)
            for reply in self._learner.work():
                self.core.receive(reply)
        self._do_jobs(is_last=False)
        return rows

    def finish(self) -> list[Rows]:
        rows = self.core.finish()
        self._do_jobs(is_last=True)
        return rows

    def _do_jobs(self, *, is_last: bool) -> None:
        for job in self.core.take_jobs(is_last=is_last):
            self.core.finish_job(job, job.compute())
