"""The options that `replay` and `fleet` have in common, beyond those for reading."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from coincide.cli import _options
from coincide.offline.options import ReplayOptions

_OPTIONS = (
    click.option(
        "--model", type=click.Path(path_type=Path), help="Start from this checkpoint, or a state folder's newest."
    ),
    click.option("--frozen", is_flag=True, help="Do not learn. Needs --model."),
    click.option(
        "--final", is_flag=True, help="Learn from the whole recording and test it as a whole, and then make every row."
    ),
    click.option("--start", metavar="TIME", help="Begin at this date, or this many seconds into the recording."),
    click.option("--stop", metavar="TIME", help="End at this date, or this many seconds into the recording."),
    click.option(
        "--marks",
        type=click.Path(path_type=Path),
        help="A table of marks: TIME,NAME or TIME,alike,TIME or TIME,unlike,TIME.",
    ),
    click.option(
        "--inject",
        multiple=True,
        metavar="SENSOR=KIND@START-STOP",
        help="Spoil a sensor between these seconds from the start. KIND is freeze, noise, unrelated, slip:SECONDS, "
        "bias:SIZE, drift:SIZE or gain:FACTOR. SENSOR:NUMBER spoils one channel.",
    ),
    click.option("--negative-control", is_flag=True, help="Shift the sensors far apart, so that nothing is shared."),
    _options.seed,
)


def replay_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and gives them to the command as `options`."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        options = ReplayOptions(**{field.name: given.pop(field.name) for field in fields(ReplayOptions)})
        if options.frozen and not options.model:
            raise click.UsageError("--frozen needs a model to keep: give --model PATH.")
        command(options=options, **given)

    return _options.with_all(_OPTIONS, with_options)
