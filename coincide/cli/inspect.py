from pathlib import Path

import click

from coincide.cli import _options, _recordings
from coincide.errors import UserError


@click.command("inspect")
@click.argument("files", nargs=-1, required=True, type=click.Path(), metavar="FILE... | ENDPOINT...")
@_recordings.rate
@_recordings.time_column
@_recordings.time_unit
@_recordings.time_zone
@click.option(
    "--listen",
    "listen_s",
    type=click.FloatRange(0, 3600),
    default=5.0,
    show_default=True,
    metavar="SECONDS",
    help="How long to listen to sensors or a broker. With 0, the config is only checked.",
)
@click.option(
    "--topic", help="List only this: an MQTT filter like plant/#, an OPC UA node and all below it, or names like EEG*."
)
@_options.overrides
def command(
    files: tuple[str, ...],
    rate: float | None,
    time_column: str | None,
    time_unit: str | None,
    time_zone: str | None,
    listen_s: float,
    topic: str | None,
    overrides: tuple[str, ...],
) -> None:
    """Describe a recording's streams, a config's live sensors, or a server.

    For a recording: each stream's rate, shape, span and gaps, and the parts that --sensor can choose.

    For a .toml file: checks it, listens briefly, and gives each sensor's rate, shape, jitter, loss and clock.

    For lsl://, mqtt://HOST:PORT or opc.tcp://HOST:PORT: the streams, topics or nodes that it offers.
    """
    from coincide.adapters.recordings.choice import every_stream
    from coincide.offline.inspection import description
    from coincide.text import printable

    settings = _recordings.as_settings(rate, time_column=time_column, time_unit=time_unit, time_zone=time_zone)
    problems = []
    for file in files:
        if "://" in file:
            _list_offers(file, topic, overrides, listen_s)
            continue
        path = Path(file)
        if path.suffix.lower() == ".toml":
            _survey(path, overrides, listen_s)
            continue
        for name, channels, source in every_stream(path, overrides, settings):
            try:
                click.echo("\n".join(map(printable, description(name, channels, source))))
            except UserError as error:  # the other streams may be sound
                problems.append(str(error))
    if problems:
        raise UserError("\n".join(dict.fromkeys(problems)))


def _list_offers(endpoint: str, topic: str | None, overrides: tuple[str, ...], listen_s: float) -> None:
    from rich.console import Console

    from coincide.config.live import ZEROMQ, protocol_of
    from coincide.tools.browsing import browse, show_offers

    if protocol_of(endpoint) == ZEROMQ:
        raise UserError("Only lsl://, mqtt:// and opc.tcp:// list what they have. For ZeroMQ, use `coincide init`.")
    show_offers(browse(endpoint, topic, overrides, listen_s, each=False), Console())


def _survey(path: Path, overrides: tuple[str, ...], listen_s: float) -> None:
    from rich.console import Console

    from coincide.config import load_config
    from coincide.tools.stream_probe import probe_streams, show

    config = load_config(path, overrides)
    click.echo(f"{path} is valid. Sensors: {', '.join(config.sensors) or 'none'}.")
    if listen_s:
        show(probe_streams(config, listen_s), Console())
