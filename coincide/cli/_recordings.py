"""The options of every subcommand that reads recordings."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from coincide.cli import _options
from coincide.offline.options import ReadingOptions

_POSITIVE = click.FloatRange(0, min_open=True)

rate = click.option("--rate", type=_POSITIVE, metavar="HZ", help="Take time from the row number, at this rate.")
time_column = click.option(
    "--time-column", metavar="NAME", help="A table's time column, by name or number. In a bag: header or log."
)
time_unit = click.option("--time-unit", metavar="UNIT", help="The time column's unit, such as ms or min.")
time_zone = click.option(
    "--time-zone", metavar="ZONE", help="The zone of dates that state none, like Europe/Berlin or +01:00."
)
output = click.option("--out", type=_options.FILE, help="Write the rows to this .npz, .csv or .parquet file.")
summary = click.option(
    "--summary",
    type=_options.FILE,
    help="Write the final status, with all events, to this JSON file.",
)

_OPTIONS = (
    click.option("--config", type=click.Path(path_type=Path), metavar="CONFIG", help="The rig's config file."),
    click.option(
        "--sensor",
        "sensors",
        multiple=True,
        metavar="NAME=PART[,PART...]",
        help="Make a sensor of these columns, channels, streams or topics. Default: each stream is one.",
    ),
    click.option("--each", is_flag=True, help="Make a sensor of each column, channel or tag, named after it."),
    click.option(
        "--sessions", is_flag=True, help="The files, or those in a folder, are successive recordings of one rig."
    ),
    click.option("--window", type=_POSITIVE, metavar="SECONDS", help="Give every sensor a window this long."),
    rate,
    time_column,
    time_unit,
    time_zone,
    _options.overrides,
)


def as_settings(rate: float | None, **flags: object) -> dict[str, object]:
    """The flags that were given, as settings of every sensor."""
    given = {key: value for key, value in flags.items() if value is not None}
    return given | ({"rate_hz": rate, "time_source": "counter"} if rate else {})


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and gives them to the command as `reading`."""

    @wraps(command)
    def with_reading(
        config: Path | None,
        sensors: tuple[str, ...],
        each: bool,
        sessions: bool,
        rate: float | None,
        window: float | None,
        time_column: str | None,
        time_unit: str | None,
        time_zone: str | None,
        overrides: tuple[str, ...],
        **others: Any,
    ) -> None:
        given = as_settings(rate, window_s=window, time_column=time_column, time_unit=time_unit, time_zone=time_zone)
        command(reading=ReadingOptions(config, overrides, sensors, given, each, sessions), **others)

    return _options.with_all(_OPTIONS, with_reading)


def recording_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the files too, and gives the command `open_recording`, a function that opens what they all describe."""

    @click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
    @reading_options
    @wraps(command)
    def with_recording(files: tuple[Path, ...], reading: ReadingOptions, **others: Any) -> None:
        command(open_recording=partial(reading.open, files), **others)

    return with_recording
