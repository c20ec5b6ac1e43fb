"""The driver for offline fitting: a recording goes in, and a checkpoint comes out.

Under torchrun each process is a rank. It aligns, holds and trains on its own consecutive share of the recording.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Self

import torch
from torch import distributed

from coincide.adapters.recordings import Recording
from coincide.adapters.recordings.source import Source
from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.estimators.fitting import Fitting
from coincide.estimators.tuple_examples import TupleCollector
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.events import EventKind
from coincide.fusion.rig.dealing import MAX_TOWERS
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.stored.towers import ModelSnapshot, TrainingState, VersionsState
from coincide.fusion.towers.budget import LONG_YOUTH
from coincide.fusion.towers.devices import resolve_device, working_device
from coincide.fusion.towers.messages import Proposal
from coincide.fusion.towers.towers import Towers
from coincide.fusion.towers.versions import ModelVersions
from coincide.fusion.values import Block, Tuples

_ROUNDS = 100
"""A fitted model counts as having had so many rounds, so that live learning moves its scaling only slowly."""


class Rank(NamedTuple):
    number: int = 0
    among: int = 1
    on_this_machine: int = 0

    @classmethod
    def from_torchrun(cls) -> Self:
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(*(int(os.environ[key]) for key in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))


class FitResult(NamedTuple):
    checkpoint: Checkpoint
    pair_auc: float
    """On the held-out tuples of all ranks."""


def fit(recording: Recording, rank: Rank, seed: int, tell: Callable[[str], None]) -> FitResult:
    config = recording.config
    if len(config.inputs) < 2:
        raise UserError("Fitting needs two sensors or more. Divide the recording with --sensor NAME=PART[,PART...].")
    if len(config.inputs) > MAX_TOWERS or any(sensor.bundle for sensor in config.inputs.values()):
        raise UserError("These sensors share towers, which `fit` cannot train. Use `coincide replay --save` instead.")
    device = _device(config.learning.device, rank, tell)
    # Ranks must agree on the lead and on the windows' grids, so each takes those from the recording's beginning.
    timeline = Timeline(config, _beginning(recording) if rank.among > 1 else recording.timeline_state)
    collector = TupleCollector(config)
    for tuples in _Share(recording, timeline, rank).tuples():
        if any(event.kind is EventKind.OFFSET for event in timeline.take_events()):
            collector = TupleCollector(config)  # until now the sensors were out of step
        collector.add(tuples)
    for finding in timeline.status().diagnosis:
        tell(f"Problem: {finding.message}")
    examples = collector.examples(device, seed + rank.number)
    kept = sum(len(chunk.t_ns) for chunk in collector.chunks())
    tell(f"Aligned {collector.seen:,} tuples; training on {examples.rows:,} of them, on {device}.")
    if kept < collector.seen:
        tell(f"Only {kept:,} were kept: the others came too densely to add much, or did not fit memory.budget_mib.")

    def progress(done: int, steps: int, loss: float) -> None:
        if rank.number == 0:
            tell(f"Step {done:,} of {steps:,}: held-out loss {loss:.4f}")

    with _joined(rank, device):
        fitting = Fitting(examples, config.learning, config.fit, seed + rank.number, ranks=rank.among)
        towers = fitting.train(fitting.new_towers(config.inputs), progress)
        pair_auc = fitting.held_out_auc(towers)
    trained_until_ns = int(collector.chunks()[-1].t_ns[-1])
    return FitResult(_checkpoint(config, towers, timeline.state(), trained_until_ns, pair_auc), pair_auc)


def _checkpoint(
    config: RigConfig, towers: Towers, timeline: TimelineState, trained_until_ns: int, pair_auc: float
) -> Checkpoint:
    """That of a daemon which serves these towers, each for one sensor, in a space that has settled."""
    snapshot = ModelSnapshot(towers.state(), trained_until_ns)
    unbundled = {name: sensor.model_copy(update={"bundle": False}) for name, sensor in config.sensors.items()}
    schema = first_schema(config.model_copy(update={"sensors": unbundled}), towers.specs)
    versions = ModelVersions(config, schema, VersionsState())
    settled = TrainingState(LONG_YOUTH.settling_steps, _ROUNDS, pair_auc)
    versions.promote(Proposal(snapshot, settled, distance=0.0))
    return Checkpoint(schema=schema.state, settings=config.of_the_rows(), timeline=timeline, versions=versions.state())


class _Share:
    """Stands between the recording and the timeline, and lets through only one rank's part of the samples."""

    def __init__(self, recording: Recording, timeline: Timeline, rank: Rank) -> None:
        self._recording = recording
        self._timeline = timeline
        self.reception = timeline.reception
        self.deadline_ns: int | None = None
        each = sum(map(_length, recording.sources.values())) / rank.among if rank.among > 1 else 0
        self._start = each * rank.number
        self._stop = each * (rank.number + 1) if rank.number + 1 < rank.among else math.inf
        self._played = 0

    def tuples(self) -> Iterator[Tuples]:
        for batches in self._recording.drive(self, self._step):
            yield from batches
            if self._played >= self._stop:
                break
        yield from self._timeline.finish()

    def push(self, sensor: str, block: Block, now_ns: int) -> None:
        if self._played >= self._start:
            self._timeline.push(sensor, block, now_ns)
        self._played += len(block.t_ns)

    def end_segment(self) -> None:
        self._timeline.end_segment()

    def steady_period_ns(self, stamps_ns: Mapping[str, int]) -> int:
        return 0  # A share begins and ends at a count of samples, which a long slice would overshoot.

    def _step(self, now_ns: int) -> list[Tuples]:
        if self._played < self._start:
            return []
        batches = self._timeline.step(now_ns)
        self.deadline_ns = self._timeline.deadline_ns
        return batches


def _length(source: Source) -> int:
    return source.length or sum(len(block.t_ns) for block in source.blocks(stamps_only=True))


def _beginning(recording: Recording) -> TimelineState:
    """What a timeline knows once it has made tuples of every sensor."""
    timeline = Timeline(recording.config, recording.timeline_state)
    unseen = set(recording.config.inputs)
    for tuples in _Share(recording, timeline, Rank()).tuples():
        unseen -= {name for name, batch in tuples.sensors.items() if batch.present.any()}
        if not unseen:
            break
    return timeline.state()


def _device(name: str, rank: Rank, tell: Callable[[str], None]) -> torch.device:
    if rank.among > 1 and resolve_device(name).type == "cuda":
        name = f"cuda:{rank.on_this_machine}"
    device, problem = working_device(name)
    if problem:
        tell(problem)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # before anything is pinned, which would set up the first GPU in every rank
    return device


@contextmanager
def _joined(rank: Rank, device: torch.device) -> Iterator[None]:
    if rank.among == 1:
        yield
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()
