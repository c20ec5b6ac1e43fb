"""The part of the Analyzer that answers the user's own questions: references, labels and marks."""

from msgspec import Struct

from coincide.config import RigConfig
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.readouts.marks import Marks, MarksState
from coincide.fusion.analysis.readouts.past import Past, PastState
from coincide.fusion.analysis.readouts.references import References, ReferencesState
from coincide.fusion.events import Event
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedding, ReadOut


class ReadOutsState(Struct, frozen=True):
    past: PastState = PastState()
    references: ReferencesState = ReferencesState()
    marks: MarksState = MarksState()


class ReadOuts:
    def __init__(self, config: RigConfig, schema: Schema, saved: ReadOutsState, *, seed: int, again: bool) -> None:
        self._past = Past(config, schema, saved.past)
        self.marks = Marks(saved.marks, self._past, seed=seed)
        self.references = References(config, saved.references, self._past, again=again)

    def learn(self, frames: Frames, conditions: Conditions) -> list[Event]:
        self._past.add(frames)
        self.marks.fit(is_learning=conditions.learning)
        return self.references.learn(conditions) + self.references.fit(is_last=False)

    def fit(self, *, is_last: bool = False) -> list[Event]:
        """Does at once what a command or a change of the rig has made due."""
        self.marks.fit(is_learning=False)
        return self.references.fit(is_last=is_last)

    def snapshot(self, faulty: frozenset[str]) -> tuple[ReadOut, ...]:
        return self.marks.snapshot(), self.references.snapshot(faulty)

    def follow(self, embedding: Embedding, space: str) -> None:
        """Told of each model that is served. Estimates are comparable with earlier ones while `space` is the same."""
        self.marks.follow(embedding)
        self.references.follow(embedding, space)

    def remap(self, change: RigChange) -> None:
        self._past.remap(change)
        self.marks.remap(change)
        self.references.remap(change)

    def state(self) -> ReadOutsState:
        past = self._past.state(has_marks=bool(self.marks))
        return ReadOutsState(past, self.references.state(), self.marks.state())
