"""Parquet, through pyarrow. It is written out as text, so that its columns get the same reading as any table's."""

from pathlib import Path

import polars as pl
from polars import selectors

from coincide.adapters.recordings import tables
from coincide.adapters.recordings.stream import Stream, limit_unpacking
from coincide.adapters.recordings.tables.lines import SEPARATORS, temporary_text
from coincide.config import SensorConfig
from coincide.errors import import_extra

_BATCH_CELLS = 1 << 18


def streams(path: Path, settings: SensorConfig) -> list[Stream]:
    source = import_extra("pyarrow.parquet", "parquet", "Reading Parquet").ParquetFile(path, pre_buffer=False)
    limit_unpacking(path, 8 * source.metadata.num_rows * source.metadata.num_columns)
    text = temporary_text(str(path))
    with source, text.path.open("wb") as file:
        for batch in source.iter_batches(max(_BATCH_CELLS // source.metadata.num_columns, 1), use_threads=False):
            frame = _flat(pl.DataFrame(batch))
            if not file.tell():  # as a comment, so that names like 0 and 1 are not taken for a sample
                file.write(("# " + "\t".join(name.translate(SEPARATORS) for name in frame.columns) + "\n").encode())
            file.write(frame.write_csv(include_header=False, separator="\t", quote_style="never").encode())
            limit_unpacking(path, file.tell())
    return tables.streams_in(text, path, path.stem, settings)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Nested fields and lists of one length become columns, named like `acc.x` and `acc.0`."""
    columns = []
    for column in frame:
        if isinstance(column.dtype, pl.List) and column.list.len().drop_nulls().n_unique() == 1:
            column = column.list.to_array(column.list.len().drop_nulls()[0])
        if isinstance(column.dtype, pl.Array) and column.dtype.size:
            column = column.arr.to_struct(list(map(str, range(column.dtype.size))))
        if isinstance(column.dtype, pl.Struct):
            columns += _flat(column.struct.unnest().select(pl.all().name.prefix(f"{column.name}."))).get_columns()
        elif isinstance(column.dtype, pl.Duration):
            columns.append(column.dt.total_nanoseconds().alias(f"{column.name} [ns]"))
        elif not column.dtype.is_nested() and column.dtype != pl.Binary:
            columns.append(column)
    words = (selectors.string() | selectors.categorical() | selectors.enum()).cast(pl.String)
    in_utc = selectors.datetime(time_zone="*").dt.convert_time_zone("UTC").dt.to_string("%FT%T%.fZ")
    return pl.DataFrame(columns).with_columns(words.str.replace_all('[\t\r\n"]', " "), in_utc)
