"""Parquet files and data frames, as the rows that text gives."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgloaders.errors import InputError
from kgloaders.limits import MAX_RECORD_BYTES
from kgloaders.source import Source
from kgloaders.staging import BATCH_ROWS
from kgloaders.tables.rows import MAX_COLUMNS, MOST_CELLS_AT_ONCE, Rows, too_wide


def frame_table(frame: Any) -> pa.Table:
    """A pandas, Polars or Arrow table."""
    try:
        if hasattr(frame, "iloc"):
            # A pandas column may mix numbers and text, which Arrow refuses.
            mixed = {name: "string" for name, dtype in frame.dtypes.items() if dtype == "object"}
            return pa.Table.from_pandas(frame.astype(mixed), preserve_index=False)
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"Cannot load a {type(frame).__name__}: {error}") from None


def parquet_rows(source: Source) -> tuple[list[str], Iterator[Rows]]:
    try:
        file = pq.ParquetFile(source.path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source.name} is cut short or is not a Parquet file: {error}") from None
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    if len(names) > MAX_COLUMNS:
        raise too_wide(source, None)
    groups = (file.metadata.row_group(index) for index in range(file.num_row_groups))
    for chunk in (group.column(index) for group in groups for index in range(group.num_columns)):
        if chunk.total_uncompressed_size > MAX_RECORD_BYTES * max(chunk.num_values, 1):
            raise source.too_long(None)
    return names, _rows(source, file, names)


def _rows(source: Source, file: pq.ParquetFile, names: list[str]) -> Iterator[Rows]:
    line = 1
    try:
        for batch in file.iter_batches(min(BATCH_ROWS, MOST_CELLS_AT_ONCE // max(len(names), 1)), columns=names):
            count, width = batch.num_rows, len(names)
            by_column = pa.concat_arrays([_text(source, name, batch[name]) for name in names])
            cells = by_column.take(np.arange(count * width).reshape(width, count).T.ravel())
            offsets = pa.array(np.arange(count + 1) * width, pa.int32())
            yield Rows.of(pa.ListArray.from_arrays(offsets, cells), np.arange(line, line + count))
            line += count
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {source.name}: {error}") from None


def _text(source: Source, name: str, column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        raise InputError(f"{source.name}: column '{name}' holds {column.type}; a cell must hold one value.")
    text = pc.cast(column, pa.string())
    if (pc.max(pc.binary_length(text)).as_py() or 0) > MAX_RECORD_BYTES:
        raise source.too_long(None)
    if pa.types.is_timestamp(column.type):
        text = pc.replace_substring_regex(text, r"([+-]\d\d)(\d\d)$", r"\1:\2")
    return text.fill_null("")
