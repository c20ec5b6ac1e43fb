"""The learner: requests from the core go in, and models come out. All that it holds can be thrown away."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.events import EventKind
from coincide.fusion.stored.towers import ModelSnapshot
from coincide.fusion.towers import budget
from coincide.fusion.towers.batches import SIZE_STEP, TrainingBatch
from coincide.fusion.towers.buffer.replay import surplus
from coincide.fusion.towers.devices import as_current, generator_on, is_out_of_memory, working_device
from coincide.fusion.towers.messages import (
    Candidate,
    Clear,
    Evict,
    Notice,
    Proposal,
    Reply,
    Request,
    Retrain,
    Retrained,
    Start,
    Store,
    Train,
)
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.towers.training.continual import ContinualTraining
from coincide.fusion.towers.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.towers.training.retraining import Retraining
from coincide.fusion.towers.training.validation import ValidationSet

_MIN_BATCH_SIZE = 2 * SIZE_STEP
_MIN_ROUND_STEPS = 2 * budget.SLICE_STEPS
_UNLIMITED = 1 << 62
_FIRST_PATIENCE_ROUNDS = 4

_Job = Generator[None, None, Reply]


class Learner:
    def __init__(self, config: RigConfig, seed: int = 0) -> None:
        self._config = config
        self._seed = seed
        self._device, problem = working_device(config.learning.device)
        self._replies: list[Reply] = [Notice(EventKind.DEVICE, problem)] if problem else []
        self._generator = generator_on(self._device, seed)
        self._buffer = DeviceReplayBuffer(self._device)
        self._training: ContinualTraining | None = None
        self._generation = self._owed_steps = 0
        self._train: Train | None = None
        self._retrain: Retrain | None = None
        self._job: _Job | None = None
        self._max_batch_size = self._max_chunks = _UNLIMITED
        self._patience_rounds = _FIRST_PATIENCE_ROUNDS
        self._rounds_until_growth = 0

    @property
    def busy(self) -> bool:
        can_train = self._owed_steps > 0 and bool(self._buffer.sizes) and len(self._buffer.specs) > 1
        return bool(self._job or self._retrain or self._replies or can_train)

    def receive(self, request: Request) -> None:
        with as_current(self._device):
            match request:
                case Clear():
                    self._buffer = DeviceReplayBuffer(self._device)
                    self._job = None
                case Start():
                    self._start(request)
                case Store():
                    with self._shrinking_if_need_be(request.chunk):
                        self._buffer.add(request.chunk, request.tuples)
                    self._keep_within_limit()
                case Evict():
                    self._buffer.forget(request.sensors)
                    for chunk in request.chunks:
                        self._buffer.remove(chunk)
                case Train():
                    # At most one request's steps are carried over, so a learner that lags still works on recent data.
                    self._owed_steps = min(self._owed_steps, request.steps) + request.steps
                    self._train = request
                case Retrain():
                    self._retrain = request

    def work(self) -> list[Reply]:
        """Does one slice of what is owed, and returns the replies that it gave rise to."""
        if self.busy and not self._replies:
            job = self._job or (self._retraining() if self._retrain else self._round())
            self._job = None
            with as_current(self._device), self._shrinking_if_need_be():
                try:
                    next(job)
                    self._job = job
                except StopIteration as finished:
                    self._replies.append(finished.value)
        replies = self._replies
        self._replies = []
        return replies

    def _start(self, request: Start) -> None:
        self._generation = request.generation
        self._owed_steps = 0
        self._training = self._retrain = self._job = None
        if request.towers:
            towers = Towers.from_state(request.towers).to(self._device)
            self._training = ContinualTraining(towers, request.training, self._config.learning, self._generator)

    @contextmanager
    def _shrinking_if_need_be(self, storing: int | None = None) -> Iterator[None]:
        """If memory runs out, it halves the batches. If they are small already, or while `storing`, it drops chunks."""
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            half = self._batch_size // 2 // SIZE_STEP * SIZE_STEP
            if storing is None and half >= _MIN_BATCH_SIZE:
                self._max_batch_size = half
                remedy = f"batches hold {half} tuples"
            else:
                if storing is not None:
                    self._buffer.remove(storing)
                self._max_chunks = max(1, len(self._buffer.sizes) * 3 // 4)
                self._keep_within_limit()
                self._buffer.release_spare_room()
                remedy = f"it keeps {sum(self._buffer.sizes.values())} tuples"
            self._rounds_until_growth = self._patience_rounds
            self._patience_rounds *= 2  # so that a lasting shortage is not met again and again
            message = f"The learner ran out of memory, so for a while {remedy}."
            self._replies.append(Notice(EventKind.OUT_OF_MEMORY, message))

    def _keep_within_limit(self) -> None:
        for chunk in surplus(dict.fromkeys(self._buffer.sizes, 1), self._max_chunks):
            self._buffer.remove(chunk)

    @property
    def _budget(self) -> budget.TrainingBudget:
        specs = self._training.served.specs if self._training else self._buffer.specs
        return budget.training_budget(self._config.learning, specs.values())

    @property
    def _batch_size(self) -> int:
        return min(self._budget.batch_size, self._max_batch_size)

    def _draw(self, towers: Towers, count: int, size: int) -> Iterator[TrainingBatch]:
        assert self._train
        return self._buffer.batches(towers.specs, self._train.time_scale, count, size, self._generator)

    def _first_training(self) -> ContinualTraining:
        settings = self._config.learning
        towers = {
            name: Tower.seeded(spec, self._config.tower_settings(name), settings.dims, self._seed + i)
            for i, (name, spec) in enumerate(sorted(self._buffer.specs.items()))
        }
        return ContinualTraining(Towers(towers).to(self._device), None, settings, self._generator)

    def _round(self) -> _Job:
        assert self._train
        begun_for = self._train
        steps = min(self._owed_steps, self._train.steps)
        self._owed_steps -= steps
        training = self._training = self._training or self._first_training()
        draw = partial(self._draw, training.served)
        training.begin_round(draw)
        for done in range(0, steps, budget.SLICE_STEPS):
            if self._train is not begun_for and done >= _MIN_ROUND_STEPS and not training.is_first:
                break  # a learner that lags still hands over what it has, instead of serving ever staler weights
            if self._buffer.sizes:  # a request between slices may have emptied it
                training.train(draw(min(budget.SLICE_STEPS, steps - done), self._batch_size))
            yield
        latest = self._train  # its validation set is newer than anything in the buffer, however far the learner lags
        validation = ValidationSet(latest.validation, latest.time_scale) if latest.validation else None
        report, refusal, gain = training.end_round(validation)
        report = replace(report, device=str(self._device), batch_size=self._batch_size)
        self._rounds_until_growth -= 1
        if self._rounds_until_growth == 0:
            self._max_batch_size = self._max_chunks = _UNLIMITED
        if refusal:
            return Candidate(self._generation, report, None, refusal, gain)
        snapshot = ModelSnapshot(training.served.state(), latest.until_ns)
        return Candidate(self._generation, report, Proposal(snapshot, training.state(), training.drift), None, gain)

    def _retraining(self) -> _Job:
        request = self._retrain
        training = self._training
        self._retrain = None
        assert request
        assert training
        suspect_data = DeviceReplayBuffer(self._device)
        suspect_data.add(1, request.tuples)
        retraining = Retraining(
            config=self._config,
            served=training.served,
            usual_auc=training.usual_auc,
            history=self._buffer,
            suspect_data=suspect_data,
            validation=ValidationSet(request.validation, request.time_scale),
            time_scale=request.time_scale,
            steps=budget.retraining_steps(self._budget, len(request.tuples.t_ns), runs.span_ns(request.tuples)),
            batch_size=self._batch_size,
            generator=self._generator,
        )
        towers, sensor, auc, distance = yield from retraining.run(request.suspects, request.unfit)
        proposal = None
        if towers:
            snapshot = ModelSnapshot(towers.state(), int(request.tuples.t_ns[-1]))
            proposal = Proposal(snapshot, training.state().for_other_weights(sensor), distance)
        return Retrained(self._generation, request.episode, sensor, auc, proposal)
