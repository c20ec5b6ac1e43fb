import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coincide.cli import _options, _recordings, _replays
from coincide.offline.options import Destinations, ReplayOptions
from coincide.text import printable
from coincide.threads import training_threads

if TYPE_CHECKING:
    from coincide.adapters.recordings import Recording


@click.command("replay")
@_recordings.recording_options
@_recordings.output
@_recordings.summary
@click.option("--report", type=_options.FILE, help="Write a report with pictures to this HTML file.")
@click.option(
    "--episodes",
    type=_options.FILE,
    help="Write a row for each alarm, with its sensor, size, start and end: .csv, .parquet or .npz.",
)
@click.option("--save", type=_options.FILE, help="Write a checkpoint, calibration included, for --model.")
@click.option(
    "--residuals",
    type=_options.FILE,
    help="Write each sensor less what the others predict to this .npz file. OUT.csv gives OUT-NAME.csv for each.",
)
@_replays.replay_options
def command(open_recording: Callable[[], "Recording"], options: ReplayOptions, **paths: Path | None) -> None:
    """Run the daemon's core over recordings, as fast as it can go.

    The same seed gives the same rows, bit for bit, on the same CPU. No row depends on later data, except with --final
    or an automatic offset, which is measured on the whole recording. If there are no rows, it says why and exits
    with status 1.
    """
    os.environ.update(training_threads())  # read once, when NumPy and torch are imported
    from coincide.offline.replay_job import replay_to_files

    written = replay_to_files(open_recording(), options, Destinations(**paths), shows_progress=True)
    click.echo(written.closing_words)
    if written.why_no_rows:
        click.echo(printable(written.why_no_rows), err=True)
        raise SystemExit(1)
