"""Files of results: rows as NPZ, CSV or Parquet, and the summary as JSON.

Rows are spooled to disk until the end, when all their columns are known. A file takes its name only once it is whole,
so a run that fails leaves an earlier result as it was.
"""

import csv
import json
import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from coincide.errors import UserError, import_extra
from coincide.fusion.values import Array, Tree

BATCH_ROWS = 4096
FORMULA_STARTS = "=+-@\t\r"

Columns = Mapping[str, Array]
"""Arrays of equal length, with one or two dimensions."""
Write = Callable[[Columns], None]


def concatenated(parts: Sequence[Columns]) -> dict[str, Array]:
    """Where a part lacks a column, its rows are NaN or empty text."""
    layout: dict[str, Array] = {}
    for part in parts:
        _widen(layout, part)
    return {
        key: np.concatenate([_filled(part.get(key), like, _length(part)) for part in parts])
        for key, like in layout.items()
    }


@contextmanager
def rows_file(path: Path, empty: Columns) -> Iterator[Write]:
    """Gives a function that adds rows. `empty` has no rows, and holds the columns that the file has in any case."""
    formats = {".npz": _npz, ".csv": _csv, ".parquet": _parquet}
    if path.suffix.lower() not in formats:
        raise UserError(f"{path}: the suffix chooses the format. Use .npz, .csv or .parquet.")
    if path.suffix.lower() == ".parquet":
        import_extra("pyarrow", "parquet", "Writing Parquet")  # now, and not when the work is done
    with replacing(path) as draft, TemporaryFile(dir=draft.parent) as file:
        spool = _Spool(file, empty)
        yield spool.add
        spool.flush()
        formats[path.suffix.lower()](draft, spool)


class _Spool:
    def __init__(self, file: IO[bytes], empty: Columns) -> None:
        self.layout = dict(empty)
        """Every column so far, without rows."""
        self.lengths: list[int] = []
        """Of the batches."""
        self._file = file
        self._places: list[dict[str, int]] = []
        self._pending: list[Columns] = []
        self._pending_rows = 0

    def add(self, columns: Columns) -> None:
        self._pending.append(columns)
        self._pending_rows += _length(columns)
        if self._pending_rows >= BATCH_ROWS:
            self.flush()

    def flush(self) -> None:
        batch = concatenated(self._pending)
        places = {}
        _widen(self.layout, batch)
        for key, column in batch.items():
            places[key] = self._file.tell()
            npy.write_array(self._file, column, allow_pickle=False)
        self._places.append(places)
        self.lengths.append(self._pending_rows)
        self._pending = []
        self._pending_rows = 0

    def read(self, batch: int, key: str) -> Array:
        column = None
        if key in self._places[batch]:
            self._file.seek(self._places[batch][key])
            column = npy.read_array(self._file)
        return _filled(column, self.layout[key], self.lengths[batch])

    def flat_batches(self) -> Iterator[dict[str, Array]]:
        for batch in range(len(self.lengths)):
            yield flat({key: self.read(batch, key) for key in self.layout})


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def _widen(layout: dict[str, Array], columns: Columns) -> None:
    """Makes the layout hold these columns too, with their longest text and their most channels."""
    for key, column in columns.items():
        known = layout.get(key)
        if known is None or known.dtype != column.dtype or known.shape[1:] != column.shape[1:]:
            known = column if known is None else known
            shape = max(known.shape[1:], column.shape[1:])
            layout[key] = np.empty((0, *shape), np.promote_types(known.dtype, column.dtype))


def _filled(column: Array | None, like: Array, length: int) -> Array:
    if column is not None and column.shape[1:] == like.shape[1:]:
        return column.astype(like.dtype, copy=False)
    filled = np.full((length, *like.shape[1:]), {"U": "", "f": np.nan}.get(like.dtype.kind, 0), like.dtype)
    if column is not None and length:
        filled.reshape(length, -1)[:, : column[0].size] = column.reshape(length, -1)
    return filled


@contextmanager
def text_file(path: Path) -> Iterator[Callable[[str], object]]:
    with replacing(path) as draft:
        yield lambda text: draft.write_text(text, "utf-8")


def as_json(tree: Tree) -> str:
    return json.dumps(_finite(tree), indent=2) + "\n"


def _finite(value: object) -> object:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            yield path
            return
        with TemporaryDirectory(dir=path.resolve().parent, prefix=f".{path.name}.") as folder:
            yield Path(folder, path.name)
            Path(folder, path.name).replace(path.resolve())
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror or error}. Choose another place.") from error


def flat(columns: Columns) -> dict[str, Array]:
    """A column for each of an array's, named `z[0]`, `z[1]` and so on."""
    flat: dict[str, Array] = {}
    for key, array in columns.items():
        flat |= {key: array} if array.ndim == 1 else {f"{key}[{i}]": column for i, column in enumerate(array.T)}
    return flat


def _npz(path: Path, spool: _Spool) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for key, like in spool.layout.items():
            header = npy.header_data_from_array_1_0(like) | {"shape": (sum(spool.lengths), *like.shape[1:])}
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                member.writelines(spool.read(batch, key).tobytes() for batch in range(len(spool.lengths)))


def _csv(path: Path, spool: _Spool) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(flat(spool.layout))
        for batch in spool.flat_batches():
            writer.writerows(zip(*map(_inert, batch.values()), strict=True))


def _inert(column: Array) -> Array:
    """A spreadsheet would run text that begins like a formula, but shows it as text after an apostrophe."""
    if column.dtype.kind != "U":
        return column
    return np.where(np.isin(column.astype("U1"), list(FORMULA_STARTS)), np.char.add("'", column), column)


def _parquet(path: Path, spool: _Spool) -> None:
    import pyarrow as arrow
    from pyarrow import parquet

    with parquet.ParquetWriter(path, arrow.table(flat(spool.layout)).schema) as writer:
        for batch in spool.flat_batches():
            writer.write_table(arrow.table(batch))
