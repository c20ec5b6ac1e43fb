"""Tables as people save them. A table is one stream, or one for each tag, and its columns are the channels.

A row is a sample of a sensor if it has a time, and a value in one of the sensor's columns. So sensors with different
rates can share a table, and notes below it are left out. Any other empty cell is NaN.

The steps, each in its own module:

1. A `table` is made of text (`lines`, `sections`, `layout`, `header`), or of columns that have types (`typed`).
   `quantities` takes units out of its cells.
2. `time_columns` proposes which columns make the time `axis`, `time_choice` checks that, and `clock` reads it.
3. `survey` finds what the other columns are. `tag_columns` and `tags` recognise a long table, with the hints of
   `interleaving` and `alike_devices`.
4. The `reader` serves the sensors: `batches` parses the cells once, and `reading` draws each one's samples from that.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.tables import json_lines
from coincide.adapters.recordings.tables.layout import MIN_ROWS
from coincide.adapters.recordings.tables.lines import Text
from coincide.adapters.recordings.tables.quantities import with_bare_numbers
from coincide.adapters.recordings.tables.reader import TableReader
from coincide.adapters.recordings.tables.sections import tables_in
from coincide.adapters.recordings.tables.table import Table
from coincide.config import SensorConfig


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    text = Text(path)
    tables = [json_lines.table_of(text)] if json_lines.is_json(text) else tables_in(text, settings.decimal)
    return streams_in(tables, path, Path(path.name.removesuffix(".gz")).stem, settings)


def streams_in(tables: Iterable[Table], path: Path, name: str, settings: SensorConfig) -> list[Stream]:
    """Of the tables in the file at `path`."""
    found = []
    for number, table in enumerate((with_bare_numbers(each, settings.decimal) for each in tables), start=1):
        reader = TableReader(table, path, settings)
        tags = reader.tags.found
        only_tag = next(iter(tags), None)
        whole = Stream(path, name, table.names, table.length, partial(reader.read, only_tag), True, reader.signals)
        # A stream of no length is a sensor only when asked for: a few rows below a table, or a tag without numbers.
        if number > 1:
            whole = whole._replace(name=f"{name}_{number}", length=table.length if table.length >= MIN_ROWS else 0)
        if not reader.is_long:
            found.append(whole)
        channels = table.names if len(reader.tags.values) > 1 else ()
        for tag, (count, unit) in tags.items():
            own = whole._replace(name=tag, channels=channels, length=count if reader.is_long else 0)
            found.append(own._replace(read=partial(reader.read, tag), units=(unit,) if unit and not channels else ()))
    return found
