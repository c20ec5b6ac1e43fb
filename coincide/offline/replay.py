"""Plays a recording through the whole core, or through alignment alone."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import to_builtins

from coincide.adapters.recordings import Recording
from coincide.adapters.recordings.marks import MarkRow
from coincide.errors import UserError
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.events import Event
from coincide.fusion.values import Rows, Tree, Tuples
from coincide.offline.marks import Marker

if TYPE_CHECKING:
    from coincide.fusion.core import Core

Output = TypeVar("Output")


class Replayed(NamedTuple):
    summary: Tree
    """The final status, with all events."""
    core: "Core"


def replay(
    recording: Recording,
    observers: Sequence[Callable[[Rows], object]] = (),
    *,
    saved: Tree | None = None,
    frozen: bool = False,
    seed: int = 0,
    marks: Sequence[MarkRow] = (),
    onlooker: Callable[["Core", Rows], object] | None = None,
) -> Replayed:
    """Gives each run of rows to every observer, and with the core to the onlooker. `saved` is a checkpoint."""
    _require_partners(recording)
    from coincide.fusion.lockstep import Lockstep  # alignment alone does without torch
    from coincide.fusion.models.compatibility import imprint

    if recording.timeline_state and not saved:
        saved = {"imprint": imprint(recording.config), "timeline": to_builtins(recording.timeline_state)}
    lockstep = Lockstep(recording.config, saved, seed=seed, frozen=frozen)
    core, events = lockstep.core, []
    marker = Marker(marks, core)
    watchers = [*observers, marker.observe]
    if onlooker:
        watchers.append(partial(onlooker, core))
    for runs in recording.drive(lockstep.timeline, lockstep.step):
        _hand_over(runs, watchers)
        events += core.take_events()
    _hand_over(lockstep.finish(), watchers)
    events += core.take_events() + marker.missed()
    return Replayed(_summary(core.status(), events, recording), core)


def align(recording: Recording, observers: Sequence[Callable[[Tuples], object]] = ()) -> Tree:
    """Gives each run of tuples to every observer, and returns the summary."""
    _require_partners(recording)
    # An automatic offset is found from the signals.
    stamps_only = all(sensor.offset_s != "auto" for sensor in recording.config.sensors.values())
    timeline, events = Timeline(recording.config, recording.timeline_state, stamps_only=stamps_only), []
    for runs in recording.drive(timeline, timeline.step, stamps_only=stamps_only):
        _hand_over(runs, observers)
        events += timeline.take_events()
    _hand_over(timeline.finish(), observers)
    return _summary(to_builtins(timeline.status()), events + timeline.take_events(), recording)


def _require_partners(recording: Recording) -> None:
    if len(recording.config.sensors) < 2:
        raise UserError(
            f"There is one sensor, {', '.join(recording.config.sensors)}, and it takes two. Add a file, or split this "
            "one with --sensor NAME=PART for each sensor; `coincide inspect` lists its parts."
        )


def _hand_over(runs: Iterable[Output], observers: Sequence[Callable[[Output], object]]) -> None:
    for run in runs:
        for observe in observers:
            observe(run)


def _summary(status: Tree, events: Iterable[Event], recording: Recording) -> Tree:
    for name, source in recording.sources.items():
        status["sensors"][name] |= {"reading": source.notes.remarks, "skipped_rows": dict(source.notes.skipped)}
    return status | {"events": [to_builtins(event) for event in events]}
