"""Splits delimited text into rows of cells, keeping each row's line number."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgloaders.errors import InputError
from kgloaders.limits import MAX_RECORD_BYTES
from kgloaders.options import SEPARATOR_NAMES
from kgloaders.source import Source

SEPARATORS = "\t,;| "
_SAMPLE_LINES = 200
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Rows:
    """Rows as one flat column of trimmed cells."""

    cells: pa.Array  # string [cells]
    starts: NDArray[np.int64]  # [rows], into `cells`
    sizes: NDArray[np.int64]  # [rows]
    widths: NDArray[np.int64]  # [rows], without the empty cells at the end
    lines: NDArray[np.int64]  # [rows]

    @classmethod
    def of(cls, lists: pa.ListArray, lines: NDArray[np.int64]) -> "Rows":
        """Blank rows are left out."""
        cells = pc.utf8_trim(lists.flatten(), " \t\xa0\ufeff")
        offsets = lists.offsets.to_numpy().astype(np.int64)
        filled = pc.binary_length(cells).to_numpy() > 0
        if filled.all():
            widths = np.diff(offsets)
        else:
            last_filled = np.maximum.accumulate(np.r_[0, np.where(filled, np.arange(1, len(filled) + 1), 0)])
            widths = last_filled[offsets[1:]] - offsets[:-1]
        return cls(cells, offsets[:-1], np.diff(offsets), widths, lines).select(widths > 0)

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, which: NDArray[np.bool_] | slice) -> "Rows":
        return Rows(self.cells, self.starts[which], self.sizes[which], self.widths[which], self.lines[which])

    def column(self, index: int) -> pa.Array:
        """One cell of each row; empty where the row is too short."""
        return self.cells.take(pa.array(self.starts + index, mask=self.widths <= index)).fill_null("")

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()


def find_separator(sample: str, least_cells: int) -> str:
    """The separator that splits the most lines into enough cells. A tab is never part of a name, so it leads."""
    lines = [line for line in sample.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    if 2 * sum("\t" in line.strip() for line in lines) >= len(lines):
        return "\t"

    def fit(separator: str) -> tuple[bool, int, int, int]:
        sizes = Counter(len(next(csv.reader([line[:10_000]], delimiter=separator))) for line in lines)
        enough = [count for size, count in sizes.items() if size >= least_cells]
        # Names often hold spaces, so a space separates only where nothing else does.
        return bool(enough) and separator != " ", sum(enough), max(enough, default=0), -sizes[1]

    return max(SEPARATORS, key=fit)


def read_rows(source: Source, separator: str | None, least_cells: int) -> tuple[str, Iterator[Rows]]:
    chunks = source.chunks()
    first = next(chunks, (1, ""))
    separator = SEPARATOR_NAMES.get(separator, separator) if separator else find_separator(first[1], least_cells)
    # In tab-separated text a quote is part of the name, unless the writer quoted every name.
    opening = next((line for line in first[1].split("\n", 20)[:20] if separator in line.strip()), "")
    quoted = separator != "\t" or all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in opening.split("\t")[:3])
    return separator, _split(source, chain([first], chunks), separator, quoted)


def _split(source: Source, chunks: Iterator[tuple[int, str]], separator: str, quoted: bool) -> Iterator[Rows]:
    for line, chunk in chunks:
        if "\0" in chunk:
            raise InputError(f"{source.name} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
        if quoted and '"' in chunk:
            yield from _split_quoted(source, chain([(line, chunk)], chunks), separator)
            return
        lists = pc.split_pattern(pc.split_pattern(pa.array([chunk]), "\n").flatten(), separator)
        if '"' in chunk:
            lists = pa.ListArray.from_arrays(lists.offsets, _undo_spreadsheet_quotes(lists.flatten()))
        yield Rows.of(lists, np.arange(line, line + len(lists)))


def _undo_spreadsheet_quotes(cells: pa.Array) -> pa.Array:
    """A spreadsheet wraps a cell that holds a comma or a quote in quotes, and doubles those inside."""
    wrapped = pc.match_substring_regex(cells, r'^"[^"]*((""|,)[^"]*)+"$')
    return pc.if_else(wrapped, pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'), cells)


def _split_quoted(source: Source, chunks: Iterator[tuple[int, str]], separator: str) -> Iterator[Rows]:
    first_line, first = next(chunks)
    lines = (line + "\n" for chunk in chain([first], (chunk for _, chunk in chunks)) for line in chunk.split("\n"))
    csv.field_size_limit(MAX_RECORD_BYTES)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    numbers: list[int] = []
    line = first_line
    try:
        for row in reader:
            rows.append(row)
            numbers.append(line)
            line = first_line + reader.line_num
            if len(rows) == _ROWS_AT_ONCE:
                yield Rows.of(pa.array(rows, pa.list_(pa.string())), np.array(numbers))
                rows, numbers = [], []
    except csv.Error as error:
        # Nobody can tell where the broken cell was meant to end, so the rows after it cannot be trusted either.
        raise InputError(
            f"{source.name}, line {line}: a quote opens a cell and does not close it properly ({error}). "
            'Inside a quoted cell, write a quote as "".'
        ) from None
    yield Rows.of(pa.array(rows, pa.list_(pa.string())), np.array(numbers, np.int64))
