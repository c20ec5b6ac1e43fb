"""An operator's marks, with the inputs of the moments that they name."""

from msgspec import Struct

from coincide.fusion.stored.views import View
from coincide.fusion.values import Array, Tuples


class Moment(Struct, frozen=True, order=True):
    segment: int
    t_ns: int


class Mark(Struct, frozen=True):
    """A name for one moment, or a relation between two."""

    moments: tuple[Moment, ...]
    label: str | None = None
    alike: bool = True


class SlowMarksState(Struct, frozen=True):
    moments: dict[str, Array] = {}
    """A table of the marked moments' features."""
    views: list[View] = []
    chosen_at: int = 0
    """How many tuples there had been. 0 if the marks have changed since."""


class MarksState(Struct, frozen=True):
    inputs: list[Tuples] = []
    marks: list[Mark] = []
    slow: SlowMarksState = SlowMarksState()
