"""Plays a recording through the whole core, or through alignment alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import to_builtins
from msgspec.structs import replace

from coincide.adapters.recordings import Recording
from coincide.adapters.recordings.captured import CapturedRecording
from coincide.adapters.recordings.marks import MarkRow
from coincide.errors import UserError
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.events import Event
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import Rows, Tree, Tuples
from coincide.offline.marks import Marker
from coincide.offline.sync.automatic import MeasuredRecording
from coincide.threads import limited_threads

if TYPE_CHECKING:
    from coincide.fusion.core import Core
    from coincide.fusion.lockstep import Lockstep
    from coincide.fusion.stored.checkpoint import Checkpoint

MIN_VISITS = 600
"""An onlooker sees the core at least so many times in a recording, and a mark is placed as promptly."""

Output = TypeVar("Output")


class Replayed(NamedTuple):
    summary: Tree
    """The final status, with all events."""
    core: "Core"


@limited_threads()
def replay(
    recording: Recording,
    observers: Sequence[Callable[[Rows], object]] = (),
    *,
    saved: "Checkpoint | None" = None,
    frozen: bool = False,
    final: bool = False,
    seed: int = 0,
    marks: Sequence[MarkRow] = (),
    onlooker: Callable[["Core", Rows], object] | None = None,
) -> Replayed:
    """Gives each run of rows to every observer, and with the core to the onlooker.

    With `final`, the observers get the rows of a later pass with the last model instead. Unless that model goes on from
    a `saved` one, whose variables must keep their names, the recording is first judged as a whole.
    """
    _require_partners(recording)
    # Alignment alone does without torch and most of SciPy, which take seconds to import.
    from coincide.fusion.analysis.faults.blame import BlameRecord
    from coincide.fusion.lockstep import MAX_ROWS_AT_ONCE, Lockstep
    from coincide.fusion.rig.edits import first_schema
    from coincide.fusion.stored.checkpoint import Checkpoint
    from coincide.offline.final import judge_whole, with_suitable_lags

    is_whole = final and saved is None
    config = with_suitable_lags(recording) if is_whole else recording.config
    start = saved or Checkpoint(schema=first_schema(config).state, timeline=recording.timeline_state or TimelineState())
    samples = max(source.length for source in recording.sources.values())
    is_watched = bool(onlooker or marks)
    max_rows = min(max(1, samples // MIN_VISITS), MAX_ROWS_AT_ONCE) if is_watched else MAX_ROWS_AT_ONCE
    blames = BlameRecord() if final else None
    lockstep = Lockstep(config, start, seed=seed, frozen=frozen, blames=blames, max_rows=max_rows)
    core = lockstep.core
    core.scorer.makes_rows = is_watched or not final
    marker = Marker(marks, core)
    lockstep.onlookers.append(marker.observe)
    if onlooker:
        lockstep.onlookers.append(partial(onlooker, core))
    learned_until_ns = core.model.trained_until_ns if core.model else None
    events = []
    for runs in _played(recording, lockstep):
        _hand_over(runs, () if final else observers)
        events += lockstep.take_events()
    if is_whole:
        lockstep.train_further()
        if core.model:
            judge_whole(recording, core, replace(core.timeline.state(), segment=start.timeline.segment))
        events += lockstep.take_events()
    if final:
        last = core.checkpoint()
        rewound = replace(last, timeline=replace(last.timeline, segment=start.timeline.segment))
        second_pass = Lockstep(config, rewound, seed=seed, again=True, blames=blames, max_rows=max_rows)
        for runs in _played(recording, second_pass):
            _hand_over(runs, observers)
    summary = _summary(core.status().as_tree(), events + marker.missed(), recording)
    unseen = learned_until_ns is None or recording.start_ns() > learned_until_ns
    return Replayed(summary | {"unseen": unseen}, core)


def _played(recording: Recording, lockstep: "Lockstep") -> Iterator[list[Rows]]:
    recording.start_ns()  # a file names its channels once it has been opened
    for name, source in recording.sources.items():
        reception = lockstep.core.timeline.reception[name]
        reception.channels = source.channels
        reception.units = source.units
    yield from recording.drive(lockstep.core.timeline, lockstep.step)
    yield lockstep.finish()


def align(recording: Recording, observers: Sequence[Callable[[Tuples], object]] = (), *, values: bool = False) -> Tree:
    """Gives each run of tuples to every observer, and returns the summary. Without `values`, only stamps are read."""
    _require_partners(recording)
    # A capture is decoded anyway, and its values tell a resend from a clock step, as they did live.
    values = values or isinstance(recording, CapturedRecording)
    # An automatic offset is found from the signals.
    stamps_only = not values and all(sensor.offset_s != "auto" for sensor in recording.config.sensors.values())
    timeline = Timeline(recording.config, recording.timeline_state, stamps_only=stamps_only)
    events = []
    for runs in recording.drive(timeline, timeline.step, stamps_only=stamps_only):
        _hand_over(runs, observers)
        events += timeline.take_events()
        timeline.take_references()
    _hand_over(timeline.finish(), observers)
    return _summary(to_builtins(timeline.status()), events + timeline.take_events(), recording)


def _require_partners(recording: Recording) -> None:
    if len(recording.config.inputs) < 2:
        raise UserError(
            f"There is one sensor, {', '.join(recording.config.inputs)}, and it takes two. Add a file, or split this "
            "one with --sensor NAME=PART for each sensor; `coincide inspect` lists its parts."
        )


def _hand_over(runs: Iterable[Output], observers: Sequence[Callable[[Output], object]]) -> None:
    for run in runs:
        for observe in observers:
            observe(run)


def _summary(status: Tree, events: Iterable[Event], recording: Recording) -> Tree:
    for name, source in recording.sources.items():
        status["sensors"][name] |= {"reading": source.notes.remarks, "skipped_rows": dict(source.notes.skipped)}
        status["sensors"][name] |= {"channels": list(source.channels), "units": list(source.units)}
    status["utc_offsets"] = to_builtins(recording.first_notes.utc_offsets)
    status["events"] = [to_builtins(event) for event in events]
    if isinstance(recording, MeasuredRecording):
        recording.amend(status)
    return status
