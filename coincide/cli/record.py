from pathlib import Path

import click

from coincide.cli import _options
from coincide.errors import UserError


@click.command()
@_options.config_path
@click.option("--out", type=_options.FOLDER, help="The folder. Default: record.folder.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="Stop after this long. Default: at Ctrl-C.")
@_options.overrides
def command(config_path: Path, out: Path | None, seconds: float | None, overrides: tuple[str, ...]) -> None:
    """Record the sensors' messages to MCAP files.

    It listens as the daemon would, but learns and publishes nothing. replay, align, inspect and play read the folder.
    """
    from coincide.config import load_config
    from coincide.daemon.listening import listen
    from coincide.daemon.logs import start_logging
    from coincide.fusion.alignment.timeline import Timeline
    from coincide.text import printable

    config = load_config(config_path, overrides)
    folder = out or config.record.folder
    if not folder:
        raise UserError("there is nowhere to record to. Give --out FOLDER, or set record.folder")
    if not config.sensors:
        raise UserError(f"{config_path} has no sensors. Give each a table such as [sensors.ecg], with its endpoint")
    start_logging(config.log)
    config = config.model_copy(update={"record": config.record.model_copy(update={"folder": folder})})
    click.echo(f"Recording to {folder}", err=True)
    timeline = Timeline(config, stamps_only=True)  # it times the steps, and says what is wrong with a sensor
    recording = listen(config, timeline, seconds, logs=True)["recording"]
    for name, sensor in timeline.status().sensors.items():
        click.echo(f"{name}: {sensor.received} samples, {sum(sensor.rejected.values())} messages rejected")
    click.echo(f"Recorded {recording['messages']} messages in {folder}")
    if recording["unrecorded"]:
        cause = printable(recording["problem"] or "the disk was full or too slow")
        raise click.ClickException(f"{recording['unrecorded']} messages are missing: {cause}")
