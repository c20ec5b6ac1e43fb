"""One whole replay, from a recording to its files. `replay` does one, and `fleet` one for each rig."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from coincide.adapters.checkpoints import read_checkpoint, write_checkpoint
from coincide.adapters.recordings import Recording
from coincide.adapters.recordings.marks import MarkRow, read_marks
from coincide.fusion.values import Rows
from coincide.offline import fault_injection
from coincide.offline.excerpt import excerpt
from coincide.offline.options import Destinations, ReplayOptions
from coincide.offline.outputs import outputs
from coincide.offline.replay import replay
from coincide.offline.residuals import write_residuals
from coincide.offline.summary import progress_bar, why_no_rows
from coincide.offline.sync.automatic import with_measured_offsets

if TYPE_CHECKING:
    from coincide.offline.report import Report


class ReplayOutcome(NamedTuple):
    rows: int
    start_ns: int
    closing_words: str
    why_no_rows: str | None


def replay_to_files(
    recording: Recording, options: ReplayOptions, to: Destinations, *, shows_progress: bool
) -> ReplayOutcome:
    recording = with_measured_offsets(recording)
    marks = _marks(recording, options)
    recording = _spoiled(excerpt(recording, options.start, options.stop), options)
    saved = read_checkpoint(options.model) if options.model else None
    recording.paths += tuple(filter(None, (options.model, options.marks)))
    paths = (to.out, to.summary, to.report, to.save, to.episodes)
    if to.residuals:
        write_residuals(to.residuals, recording, others=paths)

    empty = Rows.none((), recording.config.learning.dims).table()
    progress = progress_bar(recording, "Replaying") if shows_progress else nullcontext()
    with outputs(recording, empty, *paths) as files, progress:
        observers: list[Callable[[Rows], object]] = [lambda rows: files.add(rows.table())]
        report = _report(recording, options) if to.report else None
        if report and options.final:
            observers.append(report.observe_final)
        replayed = replay(
            recording,
            observers,
            saved=saved,
            frozen=options.frozen,
            final=options.final,
            seed=options.seed,
            marks=marks,
            onlooker=report.observe if report else None,
        )
        if to.save:
            write_checkpoint(to.save, replayed.core.checkpoint())
        if report and files.write_report:
            files.write_report(report.document(replayed))
        words = files.conclude(replayed.summary, "rows")
    reason = None if files.count else why_no_rows(replayed.summary, None if options.final else "--final")
    return ReplayOutcome(files.count, recording.start_ns(), words, reason)


def _marks(recording: Recording, options: ReplayOptions) -> list[MarkRow]:
    if not options.marks:
        return []
    first_sensor = next(iter(recording.config.sensors.values()))
    return read_marks(options.marks, recording.start_ns(), first_sensor)


def _spoiled(recording: Recording, options: ReplayOptions) -> Recording:
    if options.negative_control:
        recording = fault_injection.negative_control(recording)
    for fault in options.inject:
        recording = fault_injection.with_fault(recording, fault, options.seed)
    return recording


def _report(recording: Recording, options: ReplayOptions) -> "Report":
    from coincide.offline.report import Report  # It takes a while to import.

    return Report(recording, options.seed, is_control=options.negative_control, injected=options.inject)
