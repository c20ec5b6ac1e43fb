from pathlib import Path

import click

from coincide.cli import _options


@click.command("export")
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--out", type=_options.FOLDER, required=True, help="The folder for the SENSOR.onnx files.")
def command(model: Path, out: Path) -> None:
    """Write each sensor's tower as ONNX, scaling included.

    MODEL is a checkpoint, or a state folder whose newest one is taken.
    """
    from coincide.adapters.checkpoints import read_checkpoint
    from coincide.adapters.onnx_export import export_towers

    for line in export_towers(read_checkpoint(model), out):
        click.echo(line)
