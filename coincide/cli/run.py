from pathlib import Path

import click

from coincide.cli import _options
from coincide.errors import UserError


@click.command()
@_options.config_path
@click.option(
    "--model",
    type=_options.EXISTING_FILE,
    help="Start from this checkpoint or fitted model. Later starts resume from state_dir.",
)
@click.option("--frozen", is_flag=True, help="Serve without learning.")
@_options.overrides
def command(config_path: Path, model: Path | None, frozen: bool, overrides: tuple[str, ...]) -> None:
    """Run the daemon.

    It listens to the sensors in CONFIG, learns, and publishes. Ctrl-C, SIGTERM or `ctl stop` ends it with a
    checkpoint, from which the next start resumes.
    """
    from coincide.config import load_config
    from coincide.daemon.logs import start_logging

    config = load_config(config_path, overrides)
    if len(config.sensors) < 2:
        raise UserError(
            f"{config_path} names {len(config.sensors)} of the two or more sensors that the daemon needs. "
            'Give each a table such as [sensors.ecg], with connect = "tcp://127.0.0.1:5601".'
        )
    start_logging(config.log)

    from coincide.daemon.service import Invocation, serve  # torch takes seconds, which a mistake should not wait for

    invocation = Invocation(config_path.absolute(), overrides, model)
    if not serve(config, invocation, frozen=frozen):
        raise SystemExit(1)
