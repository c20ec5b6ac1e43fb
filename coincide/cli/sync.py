from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coincide.cli import _options, _recordings

if TYPE_CHECKING:
    from coincide.adapters.recordings import Recording


@click.command("sync")
@_recordings.recording_options
@click.option(
    "--out",
    type=_options.FILE,
    help="Write the re-timed recording to this .npz file. OUT.csv or OUT.parquet gives OUT-NAME.csv for each sensor.",
)
@click.option(
    "--summary", type=_options.FILE, help="Write offsets, drifts and steps, with their errors, to this JSON file."
)
@click.option(
    "--report", type=_options.FILE, help="Draw the match, and the signals before and after, in this HTML file."
)
def command(
    open_recording: Callable[[], "Recording"], out: Path | None, summary: Path | None, report: Path | None
) -> None:
    """Put devices on the first file's clock, from their signals alone.

    Finds each clock's offset, drift and steps, whatever the epochs and rates. If an offset cannot be known, it says
    why, writes no recording and exits with status 1.
    """
    from coincide.offline.sync.files import sync_files

    synced, words = sync_files(open_recording(), out, summary, report)
    click.echo(words, err=not synced)
    if not synced:
        raise SystemExit(1)
