import contextlib
import itertools
from pathlib import Path

import click

from coincide.cli import _keys


@click.command()
@click.argument("endpoint", default="tcp://127.0.0.1:5700")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line, and leave no row out.")
@click.option(
    "--topic",
    "topics",
    type=click.Choice(["embedding", "event", "status"]),
    multiple=True,
    default=["embedding", "event"],
    help="Print these messages. Default: embedding and event.",
)
@click.option("--count", type=click.IntRange(1), help="Stop after this many rows, events and statuses.")
@_keys.key
@_keys.server_key
def command(
    endpoint: str, as_json: bool, topics: tuple[str, ...], count: int | None, key: Path | None, server_key: Path | None
) -> None:
    """Print a daemon's output as it comes.

    ENDPOINT is the daemon's output.bind, by default tcp://127.0.0.1:5700. The table shows a few rows a second.
    """
    from coincide.client import Subscriber
    from coincide.tools.tailing import json_lines, listen, table_lines

    with (
        Subscriber(endpoint, {*topics, "status"}, key=key, server_key=server_key) as subscriber,
        contextlib.suppress(KeyboardInterrupt),
    ):
        messages = listen(subscriber, endpoint, topics, lambda note: click.echo(note, err=True))
        for line in itertools.islice((json_lines if as_json else table_lines)(messages), count):
            click.echo(line)
