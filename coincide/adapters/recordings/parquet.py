"""Parquet, through pyarrow. It is one table, whose columns keep their types."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from coincide.adapters.recordings import tables
from coincide.adapters.recordings.stream import Stream, limit_unpacking
from coincide.adapters.recordings.tables.typed import LINE, typed_table
from coincide.config import SensorConfig
from coincide.errors import import_extra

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
            yield pl.DataFrame(batch).with_row_index(LINE, first_row)
            first_row += len(batch)
