"""The learner: letters from the core go in, candidates come out. All that it holds can be thrown away.

Letters in, by `kind`:
  clear      drop all data
  start      take up these towers (or none) and this course; replies carry its `epoch`
  chunk      start or continue a chunk of the replay buffer
  evict      drop these chunks, and these sensors from all the others
  lesson     train for so many steps, then sit this exam
  challenge  hold a contest on these suspect tuples
Letters out: `candidate` after each round, `contest` after each challenge, and `shrunk` after running out of memory.
"""

from collections.abc import Generator, Iterator
from functools import partial

import torch

from coincide.config import RigConfig
from coincide.fusion import budget, runs
from coincide.fusion.buffer.replay import surplus
from coincide.fusion.models.batches import SIZE_STEP, TrainingBatch
from coincide.fusion.models.devices import generator_on, resolve_device
from coincide.fusion.models.towers import Tower, Towers
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.training.continual import ContinualTraining, restarted
from coincide.fusion.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.training.retraining import Retraining
from coincide.fusion.training.validation import ValidationSet
from coincide.fusion.values import Tree

_LEAST_BATCH_SIZE = 2 * SIZE_STEP
_LEAST_ROUND_STEPS = 2 * budget.SLICE_STEPS

_Job = Generator[None, None, Tree]


class Learner:
    def __init__(self, config: RigConfig, seed: int = 0) -> None:
        self._config, self._seed = config, seed
        self._device = resolve_device(config.learning.device)
        self._generator = generator_on(self._device, seed)
        self._store = DeviceReplayBuffer(self._device)
        self._course: ContinualTraining | None = None
        self._epoch = 0
        self._lesson: Tree = {}
        self._owed_steps = 0
        self._challenge: Tree | None = None
        self._job: _Job | None = None
        self._replies: list[Tree] = []
        self._most_batch_size = self._most_tuples = 1 << 62

    @property
    def busy(self) -> bool:
        can_train = self._owed_steps > 0 and bool(self._store.sizes) and len(self._store.specs) > 1
        return bool(self._job or self._challenge or self._replies or can_train)

    def receive(self, letter: Tree) -> None:
        match letter["kind"]:
            case "clear":
                self._store, self._job = DeviceReplayBuffer(self._device), None
            case "start":
                self._start(letter)
            case "chunk":
                self._keep(letter)
            case "evict":
                self._store.forget(letter["sensors"])
                for number in letter["numbers"]:
                    self._store.remove(number)
            case "lesson":
                # A learner that cannot keep up forgives its debt, and so is always working on recent data.
                self._owed_steps = min(self._owed_steps, letter["steps"]) + letter["steps"]
                self._lesson = letter
            case "challenge":
                self._challenge = letter

    def work(self) -> list[Tree]:
        """Does one slice of what is owed, and returns the letters that it gave rise to."""
        if self.busy and not self._replies:
            self._job = self._job or (self._contest() if self._challenge else self._round())
            try:
                next(self._job)
            except StopIteration as finished:
                self._job = None
                self._replies.append(finished.value)
            except torch.OutOfMemoryError:
                self._job = None
                self._shrink(batch_first=True)
        replies, self._replies = self._replies, []
        return [reply | {"epoch": self._epoch} for reply in replies]

    def _start(self, letter: Tree) -> None:
        self._epoch, self._owed_steps = letter["epoch"], 0
        self._course = self._challenge = self._job = None
        if letter["towers"]:
            towers = Towers.from_tree(letter["towers"]).to(self._device)
            self._course = ContinualTraining(towers, letter["course"], self._config.learning, self._generator)

    def _keep(self, letter: Tree) -> None:
        try:
            self._store.add(letter["number"], runs.from_tree(letter["tuples"]))
        except torch.OutOfMemoryError:
            self._store.remove(letter["number"])
            self._shrink(batch_first=False)
        for number in surplus(self._store.sizes, self._most_tuples):
            self._store.remove(number)

    def _shrink(self, *, batch_first: bool) -> None:
        if batch_first and (half := self._batch_size // 2 // SIZE_STEP * SIZE_STEP) >= _LEAST_BATCH_SIZE:
            self._most_batch_size = half
            message = f"The GPU ran out of memory, so batches now hold {half} tuples."
        else:
            self._most_tuples = sum(self._store.sizes.values()) * 3 // 4
            for number in surplus(self._store.sizes, self._most_tuples):
                self._store.remove(number)
            self._store.release_spare_room()
            message = f"The GPU ran out of memory, so the learner now keeps {self._most_tuples} tuples."
        self._replies.append({"kind": "shrunk", "message": message})

    @property
    def _budget(self) -> budget.TrainingBudget:
        specs = self._course.served.specs if self._course else self._store.specs
        return budget.training_budget(self._config.learning, specs.values())

    @property
    def _batch_size(self) -> int:
        return min(self._budget.batch_size, self._most_batch_size)

    def _draw(self, towers: Towers, count: int, size: int) -> Iterator[TrainingBatch]:
        return self._store.batches(towers.specs, TimeScale(*self._lesson["lags"]), count, size, self._generator)

    def _first_course(self) -> ContinualTraining:
        sensors, settings = self._config.sensors, self._config.learning
        towers = {
            name: Tower.seeded(spec, sensors[name], settings.dims, self._seed + i)
            for i, (name, spec) in enumerate(sorted(self._store.specs.items()))
        }
        return ContinualTraining(Towers(towers).to(self._device), {"is_first": True}, settings, self._generator)

    def _round(self) -> _Job:
        course = self._course = self._course or self._first_course()
        draw = partial(self._draw, course.served)
        begun_for, steps = self._lesson, min(self._owed_steps, self._lesson["steps"])
        self._owed_steps -= steps
        course.begin_round(draw)
        for done in range(0, steps, budget.SLICE_STEPS):
            if self._lesson is not begun_for and done >= _LEAST_ROUND_STEPS and not course.is_first:
                break  # a learner that lags still hands over what it has, instead of serving ever staler weights
            if self._store.sizes:  # mail between slices may have emptied it
                course.train(draw(min(budget.SLICE_STEPS, steps - done), self._batch_size))
            yield
        # The latest lesson's exam is newer than anything in the store, however far the learner lags.
        lesson = self._lesson
        report = course.end_round(
            ValidationSet(runs.from_tree(lesson["exam"]), TimeScale(*lesson["lags"])) if lesson["exam"] else None
        )
        report |= {"device": str(self._device), "batch_size": self._batch_size}
        if report["refused"]:
            return {"kind": "candidate", "report": report}
        model = {"towers": course.served.to_tree(), "trained_until_ns": lesson["until_ns"]}
        return {"kind": "candidate", "report": report, "model": model, "course": course.to_tree()}

    def _contest(self) -> _Job:
        letter, course, self._challenge = self._challenge, self._course, None
        assert letter is not None
        assert course is not None
        lags, tuples, data = (
            TimeScale(*letter["lags"]),
            runs.from_tree(letter["tuples"]),
            DeviceReplayBuffer(self._device),
        )
        data.add(1, tuples)
        contest = Retraining(
            config=self._config,
            course=course,
            history=self._store,
            suspect_data=data,
            exam=ValidationSet(runs.from_tree(letter["exam"]), lags),
            lags=lags,
            steps=budget.challenge_steps(self._budget, runs.span_ns(tuples)),
            batch_size=self._batch_size,
            generator=self._generator,
        )
        outcome = yield from contest.run(letter["suspects"])
        reply = {"kind": "contest", "episode": letter["episode"], "sensor": outcome.sensor, "auc": outcome.auc}
        if outcome.towers is None:
            return reply
        model = {"towers": outcome.towers.to_tree(), "trained_until_ns": int(tuples.t_ns[-1])}
        state = restarted(course.to_tree(), outcome.sensor)
        return reply | {"model": model, "course": state, "new_space": outcome.new_space}
