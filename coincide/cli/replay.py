import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coincide.cli import _options, _recordings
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
    "--model", type=click.Path(path_type=Path), help="Start from this checkpoint, or a state folder's newest."
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a checkpoint, calibration included, for --model.",
)
@click.option(
    "--final", is_flag=True, help="After learning, make every row again with the last model, from the first tuple on."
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
    model: Path | None,
    save: Path | None,
    final: bool,
    frozen: bool,
    marks: Path | None,
    inject: tuple[str, ...],
    negative_control: bool,
    seed: int,
) -> None:
    """Run the daemon's core over recordings, as fast as it can go.

    The same seed gives the same rows, bit for bit, on the same CPU. No row depends on later data, except with --final
    or an automatic offset, which is measured on the whole recording.
    """
    os.environ.update(training_threads())  # read once, when NumPy and torch are imported
    from coincide.adapters.checkpoints import read_checkpoint, write_checkpoint
    from coincide.adapters.recordings.marks import read_marks
    from coincide.fusion.values import Rows
    from coincide.offline import fault_injection
    from coincide.offline.outputs import outputs
    from coincide.offline.replay import replay
    from coincide.offline.summary import progress_bar
    from coincide.offline.sync.automatic import with_measured_offsets

    if frozen and not model:
        raise click.UsageError("--frozen needs a model to keep: give --model PATH.")
    recording = with_measured_offsets(open_recording())
    marked = read_marks(marks, recording.start_ns(), next(iter(recording.config.sensors.values()))) if marks else []
    if negative_control:
        recording = fault_injection.negative_control(recording)
    for fault in inject:
        recording = fault_injection.with_fault(recording, fault, seed)
    saved = read_checkpoint(model) if model else None
    recording.paths += tuple(filter(None, (model, marks)))
    empty = Rows.none((), recording.config.learning.dims).table()
    with outputs(recording, empty, out, summary, report, save) as files, progress_bar(recording, "Replaying"):
        observers = [lambda rows: files.add(rows.table())]
        page = _report(recording, seed, negative_control, inject) if report else None
        onlooker = page.observe if page else None
        replayed = replay(
            recording, observers, saved=saved, frozen=frozen, final=final, seed=seed, marks=marked, onlooker=onlooker
        )
        if save:
            write_checkpoint(save, replayed.core.checkpoint())
        if page and files.write_report:
            files.write_report(page.document(replayed))
        words = files.conclude(replayed.summary, "rows")
    click.echo(words)


def _report(recording: "Recording", seed: int, is_control: bool, injected: tuple[str, ...]) -> "Report":
    from coincide.offline.report import Report

    return Report(recording, seed, is_control=is_control, injected=injected)
