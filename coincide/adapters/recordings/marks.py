"""A file of marks. Each row is a time and a name, or a time, `alike` or `unlike`, and a second time.

Times are on the recording's clock: seconds or dates, or nanoseconds under the header `t_ns`. Under the header
`elapsed_s` they count from the recording's start.
"""

from pathlib import Path
from typing import NamedTuple

from coincide.adapters.recordings.formats import blaming
from coincide.adapters.recordings.names import loose
from coincide.config import SensorConfig


class MarkRow(NamedTuple):
    place: str
    times_ns: tuple[int, ...]
    label: str | None = None
    """None for two moments that are alike or unlike."""
    alike: bool = True


def read_marks(path: Path, start_ns: int, settings: SensorConfig | None = None) -> list[MarkRow]:
    """`settings` give the zone, the order of dates and the decimal mark, as for the recording."""
    from coincide.adapters.recordings.tables.marks import marks_in  # most replays do without polars

    with blaming(path):
        given = settings.model_dump(include={"time_zone", "date_order", "decimal"}) if settings else {}
        heading, rows = marks_in(path, given)
    zero_ns = start_ns if loose(heading).startswith("elapsed") else 0
    marks = []
    for (line, cells), times_ns in rows:
        label, alike = (cells[1], True) if len(cells) == 2 else (None, cells[1].lower() == "alike")
        marks.append(MarkRow(f"{path}, line {line}", tuple(zero_ns + t_ns for t_ns in times_ns), label, alike))
    return marks
