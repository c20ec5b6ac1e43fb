from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click

from coincide.cli import _options, _recordings, _replays
from coincide.errors import UserError
from coincide.offline.options import ReadingOptions, ReplayOptions


@click.command("fleet")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=_options.FOLDER, help="Write the results to this folder.")
@click.option("--workers", type=click.IntRange(1), help="How many rigs to replay at once here. Default: one a core.")
@click.option("--scheduler", metavar="ADDRESS", help="Replay on this Dask cluster, such as tls://head:8786.")
@click.option(
    "--format",
    "rows_format",
    type=click.Choice(["npz", "csv", "parquet"]),
    default="npz",
    show_default=True,
    help="The format of each rig's rows.",
)
@click.option("--reports", is_flag=True, help="Write each rig's own report too, which takes longer.")
@click.option("--residuals", is_flag=True, help="Write each sensor less what the others predict, for each rig.")
@_recordings.reading_options
@_replays.replay_options
def command(
    folder: Path,
    out: Path,
    workers: int | None,
    scheduler: str | None,
    rows_format: str,
    reports: bool,
    residuals: bool,
    reading: ReadingOptions,
    options: ReplayOptions,
) -> None:
    """Replay each file or subfolder of FOLDER as a rig of its own, and rank the rigs by what needs attention.

    A rig that fails is named and the rest go on; the exit status is then 1. Run again, it replays only the rigs that
    are missing or whose files have changed.
    """
    from coincide.config.load import Draft
    from coincide.offline.fleet import executors, report
    from coincide.offline.fleet.attention import Need
    from coincide.offline.fleet.driver import run_fleet
    from coincide.offline.fleet.orders import Plan

    if workers and scheduler:
        raise click.UsageError("--workers is for this machine. A cluster replays a rig in each thread of its workers.")
    draft = Draft(reading.config)
    draft.override(reading.overrides)
    config = draft.validated(partial=True)  # A mistake here is told once, and not by every rig.

    # A GPU would give other rows than the CPU of the next worker, so it has to be asked for.
    overrides = ("learning.device=cpu", *reading.overrides)
    reading = replace(reading, config=_for_workers(reading.config), overrides=overrides)
    options = replace(options, model=_for_workers(options.model), marks=_for_workers(options.marks))
    plan = Plan(version("coincide"), reading, options, rows_format, reports, residuals)
    if scheduler:
        open_executor = partial(executors.on_a_cluster, scheduler, config.security)
    else:
        open_executor = partial(executors.on_this_machine, workers)

    standings = run_fleet(folder, out, plan, open_executor)
    click.echo(report.closing_words(standings))
    click.echo(f"The ranking is in {out / 'report.html'}, and the episodes are in {out / 'episodes.csv'}.")
    if any(standing.need == Need.FAILED for standing in standings):
        raise SystemExit(1)


def _for_workers(path: Path | None) -> Path | None:
    if path and not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    return path.absolute() if path else None
