import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coincide.cli import _options, _recordings
from coincide.text import printable
from coincide.threads import training_threads

if TYPE_CHECKING:
    from coincide.adapters.recordings import Recording
    from coincide.offline.report import Report


@click.command("replay")
@_recordings.recording_options
@_recordings.output
@_recordings.summary
@click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a report with pictures to this HTML file."
)
@click.option(
    "--episodes",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a row for each alarm, with its sensor, size, start and end: .csv, .parquet or .npz.",
)
@click.option(
    "--model", type=click.Path(path_type=Path), help="Start from this checkpoint, or a state folder's newest."
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a checkpoint, calibration included, for --model.",
)
@click.option(
    "--final", is_flag=True, help="Learn from the whole recording and test it as a whole, and then make every row."
)
@click.option("--start", metavar="TIME", help="Begin at this date, or this many seconds into the recording.")
@click.option("--stop", metavar="TIME", help="End at this date, or this many seconds into the recording.")
@click.option(
    "--residuals",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each sensor less what the others predict to this .npz file. OUT.csv gives OUT-NAME.csv for each.",
)
@click.option("--frozen", is_flag=True, help="Do not learn. Needs --model.")
@click.option(
    "--marks",
    type=click.Path(path_type=Path),
    help="A table of marks: TIME,NAME or TIME,alike,TIME or TIME,unlike,TIME.",
)
@click.option(
    "--inject",
    multiple=True,
    metavar="SENSOR=KIND@START-STOP",
    help="Spoil a sensor between these seconds from the start. KIND is freeze, noise, unrelated, slip:SECONDS, "
    "bias:SIZE, drift:SIZE or gain:FACTOR. SENSOR:NUMBER spoils one channel.",
)
@click.option("--negative-control", is_flag=True, help="Shift the sensors far apart, so that nothing is shared.")
@_options.seed
def command(
    open_recording: Callable[[], "Recording"],
    out: Path | None,
    summary: Path | None,
    report: Path | None,
    episodes: Path | None,
    model: Path | None,
    save: Path | None,
    final: bool,
    start: str | None,
    stop: str | None,
    residuals: Path | None,
    frozen: bool,
    marks: Path | None,
    inject: tuple[str, ...],
    negative_control: bool,
    seed: int,
) -> None:
    """Run the daemon's core over recordings, as fast as it can go.

    The same seed gives the same rows, bit for bit, on the same CPU. No row depends on later data, except with --final
    or an automatic offset, which is measured on the whole recording. If there are no rows, it says why and exits
    with status 1.
    """
    os.environ.update(training_threads())  # read once, when NumPy and torch are imported
    from coincide.adapters.checkpoints import read_checkpoint, write_checkpoint
    from coincide.adapters.recordings.marks import read_marks
    from coincide.fusion.values import Rows
    from coincide.offline import fault_injection
    from coincide.offline.excerpt import excerpt
    from coincide.offline.outputs import outputs
    from coincide.offline.replay import replay
    from coincide.offline.residuals import write_residuals
    from coincide.offline.summary import progress_bar, why_no_rows
    from coincide.offline.sync.automatic import with_measured_offsets

    if frozen and not model:
        raise click.UsageError("--frozen needs a model to keep: give --model PATH.")
    recording = with_measured_offsets(open_recording())
    marked = read_marks(marks, recording.start_ns(), next(iter(recording.config.sensors.values()))) if marks else []
    recording = excerpt(recording, start, stop)
    if negative_control:
        recording = fault_injection.negative_control(recording)
    for fault in inject:
        recording = fault_injection.with_fault(recording, fault, seed)
    saved = read_checkpoint(model) if model else None
    recording.paths += tuple(filter(None, (model, marks)))
    if residuals:
        write_residuals(residuals, recording, others=(out, summary, report, save, episodes))
    empty = Rows.none((), recording.config.learning.dims).table()
    with outputs(recording, empty, out, summary, report, save, episodes) as files, progress_bar(recording, "Replaying"):
        observers: list[Callable[[Rows], object]] = [lambda rows: files.add(rows.table())]
        page = _report(recording, seed, negative_control, inject) if report else None
        onlooker = page.observe if page else None
        observers += [page.observe_final] if page and final else []
        replayed = replay(
            recording, observers, saved=saved, frozen=frozen, final=final, seed=seed, marks=marked, onlooker=onlooker
        )
        if save:
            write_checkpoint(save, replayed.core.checkpoint())
        if page and files.write_report:
            files.write_report(page.document(replayed))
        words = files.conclude(replayed.summary, "rows")
    click.echo(words)
    if not files.count:
        click.echo(printable(why_no_rows(replayed.summary, None if final else "--final")), err=True)
        raise SystemExit(1)


def _report(recording: "Recording", seed: int, is_control: bool, injected: tuple[str, ...]) -> "Report":
    from coincide.offline.report import Report

    return Report(recording, seed, is_control=is_control, injected=injected)
