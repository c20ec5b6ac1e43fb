"""The part of the Analyzer that answers the user's own questions: references, labels and marks."""

from collections.abc import Mapping

from coincide.config import RigConfig
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.kinds import ChannelKinds
from coincide.fusion.analysis.readouts.feature_history import FeatureHistory
from coincide.fusion.analysis.readouts.marks import Marks
from coincide.fusion.analysis.readouts.references import References
from coincide.fusion.events import Event
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedding, ReadOut
from coincide.fusion.scoring.withheld import NOTHING, Withheld
from coincide.fusion.stored.readouts import ReadOutsState


class ReadOuts:
    def __init__(
        self, config: RigConfig, schema: Schema, saved: ReadOutsState, *, seed: int, again: bool, is_live: bool
    ) -> None:
        has_values = len(config.inputs) < len(config.sensors) or bool(saved.references.moments)
        self._past = FeatureHistory(config, schema, saved.past, has_values=has_values)
        self.marks = Marks(saved.marks, self._past, seed=seed)
        self.references = References(config, saved.references, self._past, again=again, is_live=is_live)

    def watch(self, frames: Frames, withheld: Withheld, doubted: Mapping[str, int]) -> list[Event]:
        """Takes frames as soon as they are logged, since a value must not wait for a batch."""
        if not self.references:
            return []
        self._past.add(frames)
        withdrawn = self._past.withhold(NOTHING if withheld.is_everything(self._past.schema) else withheld)
        self._past.doubt(doubted)
        return self.references.reconsider(withdrawn) + self.references.learn()

    def learn(self, frames: Frames, conditions: Conditions) -> list[Event]:
        if not self.references:
            self._past.add(frames)
        self.marks.fit(is_learning=conditions.learning)
        return self.references.catch_up(is_learning=conditions.learning)

    def fit(self) -> list[Event]:
        """Does at once what a command or a change of the rig has made due."""
        self.marks.fit(is_learning=False)
        return self.references.catch_up()

    def finish(self) -> list[Event]:
        """No more tuples will come, so no value need wait for one."""
        return self.references.learn(is_last=True) + self.fit()

    def snapshot(self, withheld: Withheld) -> tuple[ReadOut, ...]:
        return self.marks.snapshot(), self.references.snapshot(withheld)

    def follow(self, embedding: Embedding, space: str) -> None:
        """Told of each model that is served. Estimates are comparable with earlier ones while `space` is the same."""
        self.marks.follow(embedding)
        self.references.follow(embedding, space)

    def follow_kinds(self, kinds: ChannelKinds) -> None:
        """Told of the kinds of the readings' channels, which the alarm finds."""
        self._past.follow_kinds(kinds)

    def remap(self, change: RigChange) -> None:
        self.references.note_losses(change)
        self._past.remap(change)
        self.marks.remap(change)
        self.references.remap(change)

    def state(self) -> ReadOutsState:
        past = self._past.state(has_marks=bool(self.marks))
        return ReadOutsState(past, self.references.state(), self.marks.state())
