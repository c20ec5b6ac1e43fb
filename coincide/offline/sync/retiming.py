"""Writes a recording again with every sample on one clock. The samples themselves stay as they are."""

import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from coincide.adapters.recordings import Recording, Source
from coincide.adapters.results import Columns, rows_file
from coincide.errors import UserError
from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.values import Block

MAX_TEXT = 256


def destinations(out: Path, recording: Recording) -> list[Path]:
    """One archive, or a table for each sensor."""
    if out.suffix.lower() not in (".npz", ".csv", ".parquet"):
        raise UserError(f"{out}: the suffix chooses the format. Use .npz, .csv or .parquet.")
    if not out.resolve().parent.is_dir():
        raise UserError(f"{out} cannot be written: its folder does not exist. Choose another place.")
    if out.suffix.lower() == ".npz":
        return [out]
    return [out.with_stem(f"{out.stem}-{name}") for name in recording.sources]


def write_retimed(out: Path, recording: Recording, clocks: Mapping[str, ClockMap]) -> None:
    """No file takes its name before all are whole."""
    paths = destinations(out, recording)
    is_archive = paths == [out]
    try:
        with TemporaryDirectory(dir=out.resolve().parent, prefix=f".{out.name}.") as folder:
            drafts = [Path(folder, f"{number}{out.suffix}") for number in range(len(recording.sources))]
            for draft, (name, source) in zip(drafts, recording.sources.items(), strict=True):
                blocks = (block._replace(t_ns=clocks[name](block.t_ns)) for block in source.blocks())
                _write(draft, (_columns(name, source, block, is_archive) for block in blocks))
            for draft, path in zip([_merged(drafts)] if is_archive else drafts, paths, strict=True):
                if draft.exists():  # a sensor may have no samples
                    draft.replace(path)
    except OSError as error:
        raise UserError(f"{out} cannot be written: {error.strerror or error}. Choose another place.") from error


def _columns(name: str, source: Source, block: Block, archive: bool) -> Columns:
    data = block.data.astype(f"U{MAX_TEXT}") if block.data.dtype.kind == "U" else block.data
    if archive:
        return {f"{name}.t_ns": block.t_ns, f"{name}.data": data}
    if data.ndim > 2:
        raise UserError(f"The samples of {name} have the shape {data.shape[1:]}, which fits no table. Write .npz.")
    data = data.reshape(len(data), -1)
    names = ("t_ns", *source.channels)
    if not len(set(names)) == len(names) == 1 + data.shape[1]:
        return {"t_ns": block.t_ns, name: data}
    return dict(zip(names, [block.t_ns, *data.T], strict=True))


def _write(path: Path, parts: Iterator[Columns]) -> None:
    first = next(parts, None)
    if first:
        with rows_file(path, {key: np.ascontiguousarray(array[:0]) for key, array in first.items()}) as add:
            for columns in chain([first], parts):
                add(columns)


def _merged(archives: list[Path]) -> Path:
    with ExitStack() as stack:
        whole = stack.enter_context(zipfile.ZipFile(archives[0], "a"))
        for path in filter(Path.exists, archives[1:]):
            part = stack.enter_context(zipfile.ZipFile(path))
            for member in part.namelist():
                with part.open(member) as source, whole.open(zipfile.ZipInfo(member), "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
    return archives[0]
