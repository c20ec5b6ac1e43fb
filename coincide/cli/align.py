from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coincide.cli import _options, _recordings

if TYPE_CHECKING:
    from coincide.adapters.recordings import Recording


@click.command("align")
@_recordings.recording_options
@_recordings.output
@_recordings.summary
@click.option("--values", is_flag=True, help="Also write each tuple's readings, as `data.NAME`.")
@_options.seed
def command(
    open_recording: Callable[[], "Recording"], out: Path | None, summary: Path | None, values: bool, seed: int
) -> None:
    """Match the samples of recordings by time, and learn nothing.

    Writes a row for each tuple that holds every sensor, with each sensor's stamp. Nothing in it is random.
    """
    from coincide.offline import columns
    from coincide.offline.outputs import outputs
    from coincide.offline.replay import align
    from coincide.offline.summary import progress_bar
    from coincide.offline.sync.automatic import with_measured_offsets

    recording = with_measured_offsets(open_recording())
    config = recording.config
    empty = columns.no_tuples(config, values=values)
    with outputs(recording, empty, out, summary) as files, progress_bar(recording, "Aligning"):
        status = align(
            recording, [lambda tuples: files.add(columns.of_tuples(tuples, config, values=values))], values=values
        )
        words = files.conclude(status, "complete tuples")
    click.echo(words)
