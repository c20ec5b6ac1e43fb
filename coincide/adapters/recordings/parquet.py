"""Parquet, through pyarrow. It is one table, whose columns keep their types."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from coincide.adapters.recordings import tables
from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.tables.typed import LINE, typed_table
from coincide.adapters.recordings.unpacking import limit_unpacking
from coincide.config import SensorConfig
from coincide.errors import UserError, import_extra

_BATCH_CELLS = 1 << 18


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    parquet = import_extra("pyarrow.parquet", "parquet", "Reading Parquet")
    metadata = parquet.read_metadata(path)
    limit_unpacking(path, 8 * metadata.num_rows * metadata.num_columns)
    table = typed_table(str(path), partial(_records, parquet, path), metadata.num_rows)
    return tables.streams_in([table], path, path.stem, settings)


def _records(parquet: Any, path: Path) -> Iterator[pl.DataFrame]:
    first_row = 1
    unpacked_bytes = 0
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        for batch in file.iter_batches(max(_BATCH_CELLS // file.metadata.num_columns, 1), use_threads=False):
            unpacked_bytes += batch.nbytes
            limit_unpacking(path, unpacked_bytes)
            frame = pl.DataFrame(batch)
            _refuse_periods(path, frame)
            yield frame.with_row_index(LINE, first_row)
            first_row += len(batch)


def _refuse_periods(path: Path, frame: pl.DataFrame) -> None:
    """They are stored as counts that only pandas can turn into dates, and would pass for readings."""
    for name, dtype in frame.schema.items():
        if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.period":
            raise UserError(f"{path}: {name!r} holds pandas periods. Make them dates with to_timestamp(), and save it.")
