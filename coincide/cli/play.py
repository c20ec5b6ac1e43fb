import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coincide.cli import _keys, _options
from coincide.cli._recordings import recording_options

if TYPE_CHECKING:
    from coincide.adapters.recordings import Recording

_SECONDS = click.FloatRange(0)


@click.command()
@recording_options
@click.option("--endpoint", help="Publish every sensor here, under its name. Default: as the config says.")
@click.option(
    "--speed", type=click.FloatRange(0, min_open=True), default=1.0, help="Times real time; inf for no pauses."
)
@click.option("--start", type=_SECONDS, default=0.0, metavar="SECONDS", help="Begin this far into the recording.")
@click.option("--stop", type=_SECONDS, default=math.inf, metavar="SECONDS", help="End this far into the recording.")
@click.option("--loop", is_flag=True, help="Start again at the end, with the same stamps, until interrupted.")
@_keys.key
@_keys.server_key
@_options.seed
def command(
    open_recording: Callable[[], "Recording"],
    endpoint: str | None,
    speed: float,
    start: float,
    stop: float,
    loop: bool,
    key: Path | None,
    server_key: Path | None,
    seed: int,  # Nothing here is random. It is taken so that a line for replay works for play too.
) -> None:
    """Publish a recording over ZeroMQ, as its sensors would.

    Each sensor goes to its endpoint in --config, or else to tcp://127.0.0.1:5601. Playing begins once a receiver is
    there, and waits for one that falls behind.
    """
    from coincide.adapters.capture.reader import Capture, is_capture
    from coincide.tools import player

    logging.basicConfig(format="%(message)s", level=logging.INFO)
    recording = open_recording()
    files = click.get_current_context().params["files"]
    if files and endpoint is None and all(map(is_capture, files)):
        plan = player.from_capture(Capture(files), recording.config)
    else:
        plan = player.from_samples(recording, endpoint, speed)
    insecure = recording.config.security.allow_insecure
    try:
        sent = player.play(
            plan, (key, server_key), speed=speed, span_s=(start, stop), loop=loop, allow_insecure=insecure
        )
    except KeyboardInterrupt:
        return
    click.echo(f"Sent {sent} messages.", err=True)
