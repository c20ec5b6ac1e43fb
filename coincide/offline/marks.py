"""Gives the core each mark from a file once the replay has passed it, as an operator would have."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from coincide.adapters.recordings.marks import MarkRow
from coincide.errors import UserError
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import Rows

if TYPE_CHECKING:
    from coincide.fusion.core import Core


class Marker:
    def __init__(self, marks: Iterable[MarkRow], core: "Core") -> None:
        self._waiting = sorted(marks, key=lambda mark: max(mark.times_ns))[::-1]
        self._core = core
        self._refused: list[Event] = []

    def observe(self, rows: Rows) -> None:
        while self._waiting and max(self._waiting[-1].times_ns) <= rows.t_ns[-1]:
            mark = self._waiting.pop()
            try:
                if mark.label is None:
                    self._core.analyzer.relate(mark.times_ns[0], mark.times_ns[1], mark.alike)
                else:
                    self._core.analyzer.name_moment(mark.label, mark.times_ns[0])
            except UserError as error:
                self._refused.append(_refusal(mark, str(error)))

    def missed(self) -> list[Event]:
        """An event for each mark that the core refused or that the recording never reached."""
        return self._refused + [_refusal(mark, "the recording ends before it") for mark in self._waiting[::-1]]


def _refusal(mark: MarkRow, reason: str) -> Event:
    return Event(max(mark.times_ns), EventKind.MARK_REFUSED, message=f"{mark.place}: {reason}")
