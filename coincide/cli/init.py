from pathlib import Path

import click

from coincide.cli import _options, _recordings
from coincide.errors import UserError


@click.command("init")
@click.argument("sources", nargs=-1, required=True, metavar="[NAME=]ENDPOINT... | FILE...")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="rig.toml",
    show_default=True,
    help="The config to write, which must not exist yet; - for standard output.",
)
@click.option(
    "--listen",
    "listen_s",
    type=click.FloatRange(0, 3600),
    default=4.0,
    show_default=True,
    metavar="SECONDS",
    help="How long to listen to the endpoints. With 0, named sensors are written unheard.",
)
@click.option("--sensor", "sensors", multiple=True, metavar="NAME=PART[,PART...]", help="A sensor in the recording.")
@click.option("--each", is_flag=True, help="Make a sensor of each field, channel or column, named after it.")
@click.option(
    "--topic", help="Take only this: an MQTT filter like plant/#, an OPC UA node and all below it, or names like EEG*."
)
@click.option("--window", type=float, metavar="SECONDS", help="Give every sensor a window this long.")
@_recordings.rate
@_recordings.time_column
@_recordings.time_unit
@_recordings.time_zone
@_options.overrides
def command(
    sources: tuple[str, ...],
    out: Path,
    listen_s: float,
    sensors: tuple[str, ...],
    each: bool,
    topic: str | None,
    window: float | None,
    rate: float | None,
    time_column: str | None,
    time_unit: str | None,
    time_zone: str | None,
    overrides: tuple[str, ...],
) -> None:
    """Write a commented config, from live endpoints or a recording.

    An endpoint, such as tcp://127.0.0.1:5601, lsl://, mqtt://HOST:PORT or opc.tcp://HOST:PORT, gives a sensor for each
    topic, stream or node that it has. With NAME= before it, it gives that one sensor.
    """
    from coincide.text import printable
    from coincide.tools.first_config import FirstConfig

    to_file = str(out) != "-"
    if to_file and out.exists():
        raise UserError(f"{out} exists already. Remove it, or choose another name with --out.")
    settings = _recordings.as_settings(
        rate, window_s=window, time_column=time_column, time_unit=time_unit, time_zone=time_zone
    )
    config = FirstConfig(settings, overrides, each=each)
    live = ["://" in source for source in sources]
    if not any(live):
        config.read([Path(source) for source in sources], sensors)
    elif all(live) and not sensors:
        config.listen(sources, listen_s, topic)
    else:
        raise UserError("Give either endpoints, each as NAME=ENDPOINT or alone, or recordings with any --sensor.")
    text = config.text(out.parent)
    if not to_file:
        click.echo(text, nl=False)
        return
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"{out}: cannot write the config: {error.strerror}. Choose another with --out.") from error
    if config.skipped:
        names = ", ".join(offer.name for offer in config.skipped[:10])
        click.echo(printable(f"Skipped {len(config.skipped)} with no current number, such as: {names}"), err=True)
    for finding in config.status.diagnosis:
        click.echo(printable(finding.message), err=True)
    replay = " ".join(["replay", *(sources if len(sources) > 1 else ()), "--config"])
    click.echo(f"Wrote {out}, with {', '.join(config.sensors)}. Next: coincide {'run' if all(live) else replay} {out}")
