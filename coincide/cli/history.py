from pathlib import Path

import click

from coincide.cli import _options


@click.command()
@_options.config_path
@click.option("--from", "start", metavar="MOMENT", help="Begin here, as in now-7d or 2031-05-04.")
@click.option("--to", "stop", metavar="MOMENT", help="End here.")
@click.option("--sensor", help="Only what concerns this sensor.")
@click.option("--events", is_flag=True, help="List the events, in place of the episodes.")
@click.option("--values", is_flag=True, help="List the values of references and labels.")
@click.option("--actions", is_flag=True, help="List the operators' commands.")
@click.option("--trends", is_flag=True, help="List readings, expected values, read-outs and novelty over time.")
@click.option(
    "--points", type=click.IntRange(1, 10**6), default=1000, show_default=True, help="The most points of each trend."
)
@click.option("--json", "as_json", is_flag=True, help="Print every list as JSON, and the trends if they are asked for.")
@click.option("--out", type=_options.FILE, help="Write the list to a .csv or .parquet file.")
@click.option("--backup", type=_options.FILE, help="Copy the whole journal to this new file, and do nothing else.")
@_options.overrides
def command(
    config_path: Path,
    start: str | None,
    stop: str | None,
    sensor: str | None,
    points: int,
    as_json: bool,
    out: Path | None,
    backup: Path | None,
    overrides: tuple[str, ...],
    **wanted: bool,
) -> None:
    """Show the episodes in a daemon's journal.

    An episode is a fault, from when it began until it ended. It works whether or not the daemon runs. CONFIG is the
    daemon's, and a MOMENT is written as for `ctl`.
    """
    from coincide.config import load_config
    from coincide.tools.history import History

    kinds = [kind for kind, is_wanted in wanted.items() if is_wanted]
    if (len(kinds) > 1 and not as_json) or (as_json and out):
        raise click.UsageError("A table or a file holds one list. Choose one, or use --json without --out.")
    kind = kinds[0] if kinds else "episodes"
    with History(load_config(config_path, overrides), start, stop, sensor, points) as history:
        if backup:
            history.back_up(backup)
        elif as_json:
            click.echo(history.as_json(with_trends=wanted["trends"]))
        elif out:
            history.write(kind, out)
        else:
            click.echo(history.as_table(kind))
