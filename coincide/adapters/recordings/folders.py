"""A folder of images, which is one stream.

Its stamps come from a table, in the folder or beside it, that names the pictures or has a row for each in the order
of their names. Without a table, the names are the stamps.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from coincide.adapters.recordings import pictures, tables
from coincide.adapters.recordings.formats import TABLE_SUFFIXES, is_recording
from coincide.adapters.recordings.names import natural_order
from coincide.adapters.recordings.stream import Notes, Request, Stream, counted_stamps
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import Block

_BY_ROW = SensorConfig(time_source="counter", rate_hz=1)


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    folder = path.resolve()
    listings = [
        file for file in sorted(folder.iterdir()) if file.suffix.lower() in TABLE_SUFFIXES and is_recording(file)
    ]
    namesakes = [Path(f"{folder}{suffix}") for suffix in TABLE_SUFFIXES]
    listings = listings or [file for file in namesakes if file.is_file()]
    if len(listings) > 1:
        some = ", ".join(file.name for file in listings[:8])
        raise UserError(f"{path} holds several tables ({some}). Name the files that you mean, or give --sessions.")
    table = tables.streams(listings[0], settings)[0] if listings else None
    if table and pictures.are_named_in(next(table.read(Request(_BY_ROW, Notes(), stamps_only=True)))):
        return [table._replace(name=folder.name, channels=())]
    names = sorted((file.name for file in folder.iterdir() if pictures.is_picture(file.name)), key=natural_order)
    if not names:
        raise UserError(f"{path} is a folder, but holds neither pictures nor a ROS 2 bag. Name the files in it.")
    return [Stream(path, folder.name, (), len(names), partial(_read, folder, names, table), counts_rows=True)]


def _read(folder: Path, names: Sequence[str], table: Stream | None, request: Request) -> Iterator[Block]:
    settings = request.settings
    if settings.time_source == "counter" and settings.rate_hz:
        request.notes.remarks["time"] = f"the order of the names, at {settings.rate_hz:g} Hz"
        t_ns = counted_stamps(0, len(names), settings.rate_hz)
    else:
        blocks = table.read(request._replace(stamps_only=True)) if table else _stamps_in_names(folder, names, request)
        t_ns = np.concatenate([block.t_ns for block in blocks])
    if len(t_ns) != len(names):
        raise UserError(f"{folder} has {len(names)} pictures but {len(t_ns)} stamps. Give each stamp its file's name.")
    request.notes.remarks.pop("columns", None)
    yield from pictures.loaded(Block(t_ns, np.array(names)[:, None]), folder / "stamps", request)


def _stamps_in_names(folder: Path, names: Sequence[str], request: Request) -> list[Block]:
    """Reads the names as a table would be, so that units are found in the same way."""
    with TemporaryDirectory() as scratch:
        listing = Path(scratch, "names.txt")
        listing.write_text("\n".join(["time", *(Path(name).stem for name in names)]), "utf-8")
        try:
            return list(tables.streams(listing, request.settings)[0].read(request._replace(stamps_only=True)))
        except UserError as error:
            raise UserError(
                f"{folder} has no table of stamps, and names like {names[0]!r} are no times with a clear unit. "
                "Add a table, or give --time-unit or --rate HZ."
            ) from error
