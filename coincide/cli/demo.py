import signal
import sys

import click

from coincide.cli import _options


@click.command()
@click.option(
    "--speed",
    type=click.FloatRange(0.5, 10),
    default=4.0,
    show_default=True,
    help="How many times faster than real time the cameras run. 1 leaves more time to look at the page.",
)
@_options.seed
@_options.overrides
def command(speed: float, seed: int, overrides: tuple[str, ...]) -> None:
    """Watch the daemon learn from simulated cameras, and notice when one breaks.

    It takes about a minute, uses free ports on this machine, and leaves nothing behind.
    """
    from rich.console import Console

    from coincide.demo import demo

    for ending in signal.Signals:
        if ending.name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # Unwinding stops the daemon and removes its folder.
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    demo(Console(highlight=False), seed, speed, overrides)
