"""Options that many subcommands take."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

config_path = click.argument("config_path", metavar="CONFIG", type=FILE)
overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Set any config key, as in align.tolerance_s=0.01."
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True, help="Seed of every random choice."
)


def with_all(options: Sequence[Callable[[Any], Any]], command: Callable[..., None]) -> Callable[..., None]:
    """The help lists them in this order."""
    for option in reversed(options):
        command = option(command)
    return command
