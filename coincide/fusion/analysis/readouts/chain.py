"""The rig's read-outs, and the features that they share."""

from collections.abc import Callable

from msgspec.structs import replace

from coincide.config import RigConfig
from coincide.fusion.analysis.readouts.marks import Marks
from coincide.fusion.analysis.readouts.past import Past
from coincide.fusion.analysis.readouts.protocol import Conditions, Embedded, Job, ReadOut
from coincide.fusion.analysis.readouts.references import References
from coincide.fusion.analysis.sharing.variables.readout import Variables
from coincide.fusion.events import Event
from coincide.fusion.scoring.features import FeatureBank
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.values import Array, Tuples


class ReadOutChain:
    def __init__(self, config: RigConfig, saved: Checkpoint, *, seed: int, again: bool) -> None:
        self._features = FeatureBank(config.inputs, saved.layout)
        self._past = Past(config, saved.past)
        self.variables = Variables(config.learning.dims, saved.variables)
        self.marks = Marks(saved.marks, self._past, seed=seed)
        self.references = References(config, saved.references, self._past, again=again)
        self._read_outs: list[ReadOut] = [self.variables, self.marks, self.references]

    def read(self, run: Embedded) -> tuple[Embedded, dict[str, Array]]:
        """The run with its features, and every read-out's columns."""
        run = Embedded(run.tuples, run.estimates, run.z, self._features.add(run.tuples))
        columns: dict[str, Array] = {}
        for read_out in self._read_outs:
            columns |= read_out.columns(run)
        return run, columns

    def observe(self, run: Embedded, conditions: Conditions) -> list[Event]:
        self._past.add(run.tuples, run.features)
        return [event for read_out in self._read_outs for event in read_out.observe(run, conditions)]

    def follow(self, embed: Callable[[Tuples], Embedded], space: str) -> None:
        for read_out in self._read_outs:
            read_out.follow(embed, space)

    def forget(self, sensor: str) -> None:
        for read_out in self._read_outs:
            read_out.forget(sensor)

    def take_jobs(self, *, is_last: bool) -> list[Job]:
        return [job for read_out in self._read_outs for job in read_out.take_jobs(is_last=is_last)]

    def saved_in(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(
            checkpoint,
            layout=self._features.layout,
            past=self._past.state(has_marks=bool(self.marks)),
            variables=self.variables.state(),
            marks=self.marks.state(),
            references=self.references.state(),
        )
