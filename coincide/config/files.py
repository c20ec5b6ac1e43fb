"""Settings for reading a sensor from a recording."""

import re
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field

from coincide.config.base import OptionalPath, Settings

NameOrNumber = Annotated[str, Field(coerce_numbers_to_str=True)]


def _known_zone(zone: str) -> str:
    if not re.fullmatch(r"[+-](0\d|1[0-4]):[0-5]\d", zone) and zone not in available_timezones():
        raise ValueError("no such time zone. Write it like Europe/Berlin, UTC or +01:00")
    return zone


class FileSettings(Settings):
    """Where a sensor lies in a recording."""

    file: OptionalPath = None
    """The recording that holds the sensor, relative to the config file. Files on the command line replace it."""
    parts: tuple[NameOrNumber, ...] = ()
    """The columns, channels, streams or topics that make up the sensor. Default: the one of the same name."""
    time_column: NameOrNumber | None = None
    """A table's time column, by name or number from 1; in a bag, `header` or `log`. Default: found, and reported."""
    decimal: Literal[".", ","] | None = None
    """A table's decimal mark, for numbers like `1,234` that can be read both ways."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year, for dates like `01/02/2024` in files, messages and `ctl`."""
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The zone of dates that state none, in files, messages and `ctl`: `Europe/Berlin` or `+01:00`. Default: UTC."""
    tag_column: NameOrNumber | None = None
    """The column that says whose reading each row of a long table is; `""` if there is none. Default: found."""
    missing: tuple[float, ...] | None = None
    """The numbers that stand for an empty cell. Default: usual codes like -9999, where far from all other readings."""
