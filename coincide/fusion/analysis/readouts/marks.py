"""An operator's marks, and the state detector that is learned from them.

- A moment keeps its raw inputs, so every new model embeds it afresh and marks outlive models.
- Moments with one name are alike, and moments with different names are unlike.
- A row's similarity to a name is the mean over the moments that bear it or are linked to it as alike.
- It is judged by `z`, or by a slow view that tells the marks apart better.
- A mark that is refused changes nothing.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from coincide.errors import UserError
from coincide.fusion.analysis.readouts.constraints import Constraints, Contradiction
from coincide.fusion.analysis.readouts.detector import Detector
from coincide.fusion.analysis.readouts.feature_history import FeatureHistory
from coincide.fusion.analysis.readouts.feature_rows import flattened
from coincide.fusion.analysis.readouts.slow_marks import Marked, SlowMarks, points_in
from coincide.fusion.analysis.readouts.views import name_of
from coincide.fusion.rig.change import RigChange
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedding
from coincide.fusion.stored.marks import Mark, MarksState, Moment
from coincide.fusion.stored.views import View
from coincide.fusion.values import NS_PER_S, Array, Tuples

MAX_MARKS = 64
MAX_LABEL_LENGTH = 64


class Likeness(Struct, frozen=True):
    t_ns: list[int]
    """The times of the two marked moments."""
    alike: bool
    """True if the two moments were marked as alike, and false if as unlike."""


class MarksSummary(Struct, frozen=True):
    names: dict[str, list[int]]
    """For each name, the moments that were marked with it."""
    relations: list[Likeness]
    """The pairs of moments that were marked as alike or unlike."""
    unreadable: int
    """How many marked moments no tower can read any more, as after a sensor has changed."""
    views: list[str]
    """The slow views of the sensors that the marks are compared by, where those suit better than `z`."""


class MarksStatus(Struct, frozen=True):
    marks: MarksSummary


class MarkColumns(NamedTuple):
    """The Scorer's part."""

    labels: list[str]
    detector: Detector | None
    slow_views: list[View]
    slow_detector: Detector | None

    def columns(self, frames: Frames) -> dict[str, Array]:
        """Each row's similarity to every name, from 0 to 1; NaN if the model can read none of its moments."""
        if not self.detector:
            return {}
        scores = self.detector(frames.z)
        if self.slow_detector:
            features = flattened(frames.features, np.arange(len(frames.z)))
            slow = self.slow_detector(points_in(self.slow_views, features))
            scores = np.where(np.isnan(slow), scores, slow)
        return {f"similarity.{label}": column for label, column in zip(self.labels, scores, strict=True)}


class Marks:
    """After any change, the columns are as before until the next `follow`."""

    def __init__(self, state: MarksState, past: FeatureHistory, *, seed: int = 0) -> None:
        self._seed = seed
        self._slow = SlowMarks(state.slow, past, seed)
        self._marked: Marked | None = None
        self._inputs = {_moment_of(inputs): inputs for inputs in state.inputs}
        self._marks = list(state.marks)
        self._labels: list[str] = []
        self._detector: Detector | None = None
        self._unreadable = 0

    def __len__(self) -> int:
        return len(self._marks)

    def name(self, label: str, moment: Tuples) -> None:
        if not (0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable()):
            raise UserError(f"{label[:80]!r} cannot name a moment. Use 1 to {MAX_LABEL_LENGTH} printable characters.")
        self._add(Mark((_moment_of(moment),), label), [moment])

    def relate(self, one: Tuples, other: Tuples, alike: bool) -> None:
        self._add(Mark((_moment_of(one), _moment_of(other)), alike=alike), [one, other])

    def remove(self, label: str | None) -> None:
        """Forgets the moments with this name, and their relations. None forgets every mark."""
        gone = {mark.moments[0] for mark in self._marks if label in (None, mark.label)}
        if label is not None and not gone:
            raise UserError(f"No moment is named {label!r}. The names are: {', '.join(self._names()) or 'none yet'}.")
        self._marks = [mark for mark in self._marks if gone.isdisjoint(mark.moments)]
        self._inputs = {moment: self._inputs[moment] for moment in _moments(self._marks)}
        self._slow.change(set(self._inputs))

    def follow(self, embedding: Embedding) -> None:
        """Learns the marks anew, in the coordinates of that embedding. It gives NaN for inputs that it cannot read."""
        self._labels = list(self._names())
        self._detector = None
        self._marked = None
        self._unreadable = 0
        if not self._labels:
            return
        moments = _moments(self._marks)
        z = np.concatenate([embedding(self._inputs[moment]).z for moment in moments])
        rng = np.random.default_rng(self._seed)
        constraints, group = _constraints(self._marks)
        members = np.array([group == group[moments[named[0]]] for named in self._names().values()])
        self._unreadable = int(np.isnan(z).any(axis=1).sum())
        self._marked = Marked(list(moments), z, constraints.closure(group, rng), members)
        self._detector = Detector(z, self._marked.constraints, members, rng)

    def fit(self, *, is_learning: bool) -> None:
        if self._marked:
            self._slow.fit(self._marked, is_learning=is_learning)

    def snapshot(self) -> MarkColumns:
        return MarkColumns(self._labels, self._detector, self._slow.views, self._slow.detector)

    def remap(self, change: RigChange) -> None:
        self._inputs = {moment: change.tuples(inputs) for moment, inputs in self._inputs.items()}
        self._slow.remap(change)

    def status(self) -> MarksStatus:
        names = {label: [moment.t_ns for moment in named] for label, named in self._names().items()}
        relations = [Likeness([m.t_ns for m in mark.moments], mark.alike) for mark in self._marks if mark.label is None]
        views = [name_of(view) for view in self._slow.views]
        return MarksStatus(MarksSummary(names, relations, self._unreadable, views))

    def state(self) -> MarksState:
        return MarksState(list(self._inputs.values()), list(self._marks), self._slow.state())

    def _add(self, mark: Mark, inputs: Iterable[Tuples]) -> None:
        if mark in self._marks:
            return
        if len(self._marks) >= MAX_MARKS:
            raise UserError(f"There are already {MAX_MARKS} marks, which is the limit. Remove some first.")
        _constraints([*self._marks, mark])  # This raises if the mark contradicts the others.
        self._marks.append(mark)
        self._inputs |= zip(mark.moments, inputs, strict=True)
        self._slow.change(set(self._inputs))

    def _names(self) -> dict[str, list[Moment]]:
        names: dict[str, list[Moment]] = {}
        for mark in self._marks:
            if mark.label is not None:
                names.setdefault(mark.label, []).append(mark.moments[0])
        return names


def _moment_of(inputs: Tuples) -> Moment:
    return Moment(int(inputs.segment), int(inputs.t_ns[0]))


def _in_words(mark: Mark) -> str:
    times = [f"{moment.t_ns / NS_PER_S:.3f} s" for moment in mark.moments]
    if mark.label is not None:
        return f"{times[0]} is {mark.label!r}"
    return f"{times[0]} is {'like' if mark.alike else 'unlike'} {times[1]}"


def _moments(marks: list[Mark]) -> dict[Moment, int]:
    """Numbers the marked moments."""
    return {moment: index for index, moment in enumerate(sorted({m for mark in marks for m in mark.moments}))}


def _constraints(marks: list[Mark]) -> tuple[Constraints, NDArray[np.intp]]:
    """The marks as pairs of numbered moments, and each moment's group. Raises UserError if they contradict."""
    moments = _moments(marks)
    named = [mark for mark in marks if mark.label is not None]
    # Every mark is a relation: a name ties its moment to itself, and to each other named moment.
    relations = [(mark.moments[0], mark.moments[-1], mark.alike, [mark]) for mark in marks]
    relations += [(a.moments[0], b.moments[0], a.label == b.label, [a, b]) for a, b in combinations(named, 2)]
    ones, others, alike, sources = zip(*relations, strict=True)
    pairs = np.array([[moments[moment] for moment in side] for side in (ones, others)]).T
    constraints = Constraints(pairs, np.array(alike))
    try:
        return constraints, constraints.groups(len(moments))
    except Contradiction as error:
        culprits = [_in_words(mark) for mark in marks if any(mark in sources[index] for index in error.marks)]
        raise UserError(f"These marks cannot all hold: {'; '.join(culprits)}. The last was not added.") from None
