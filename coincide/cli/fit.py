import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coincide.cli import _options, _recordings
from coincide.errors import UserError

if TYPE_CHECKING:
    from coincide.adapters.recordings import Recording

_DOUBTFUL_AUC = 0.7


@click.command("fit")
@_recordings.recording_options
@click.option("--out", type=_options.FILE, required=True, help="The checkpoint to write.")
@_options.seed
def command(open_recording: Callable[[], "Recording"], out: Path, seed: int) -> None:
    """Train a model on whole recordings, for `run --model` or `replay --model`.

    The config's table `fit` sets the steps and the optimiser. To use several processes or machines, start it as
    `torchrun ... -m coincide fit`.
    """
    from coincide.adapters.checkpoints import write_checkpoint
    from coincide.offline.fit import Rank, fit
    from coincide.offline.sync.automatic import with_measured_offsets
    from coincide.text import printable

    recording = with_measured_offsets(open_recording())
    rank = Rank.from_torchrun()
    if out.resolve() in {path.resolve() for path in recording.paths}:
        raise UserError(f"--out {out} is an input, and would be overwritten. Choose another name.")
    if rank.number == 0 and not os.access(out.parent, os.W_OK):
        raise UserError(f"--out {out} cannot be written. Name a file in a folder that exists and is yours.")

    def tell(message: str) -> None:
        click.echo(printable(f"Rank {rank.number}: {message}" if rank.among > 1 else message), err=True)

    checkpoint, pair_auc = fit(recording, rank, seed, tell)
    if rank.number == 0:
        write_checkpoint(out, checkpoint)
        click.echo(f"Wrote {out}. Pair AUC on held-out tuples: {pair_auc:.3f} (0.5 is chance).")
        if pair_auc < _DOUBTFUL_AUC:
            click.echo("The sensors may share nothing. `coincide replay` on the recording gives a verdict.")
