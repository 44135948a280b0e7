"""Splits delimited text into rows of cells, keeping each row's line number."""

import csv
import re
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
from kgloaders.report import place
from kgloaders.source import Source

SEPARATORS = "\t,;| "
MAX_COLUMNS = 2000
MOST_CELLS_AT_ONCE = 2**21  # or characters
_SAMPLE_LINES = 200
_COMMENTS = re.compile(r"(?:(?:(?:#|%|//|!)[^\n]*+|[ \t]*+)\n)*+")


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

    def followed_by(self, other: "Rows") -> "Rows":
        starts = np.r_[self.starts, other.starts + len(self.cells)]
        sizes, widths, lines = (np.r_[getattr(self, n), getattr(other, n)] for n in ("sizes", "widths", "lines"))
        return Rows(pa.concat_arrays([self.cells, other.cells]), starts, sizes, widths, lines)

    def column(self, index: int) -> pa.Array:
        """One cell of each row; empty where the row is too short."""
        return self.cells.take(pa.array(self.starts + index, mask=self.widths <= index)).fill_null("")

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()


def too_wide(source: Source, line: int | None) -> InputError:
    return InputError(f"{place(source.name, line)}: there are more columns than the limit of {MAX_COLUMNS:,}.")


def find_separator(sample: str, least_cells: int) -> str:
    """The separator that splits the most lines into enough cells. A tab is never part of a name, so it leads."""
    lines = [line for line in sample.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    if 2 * sum("\t" in line.strip() for line in lines) >= len(lines):
        return "\t"

    def fit(separator: str) -> tuple[bool, int, int, int]:
        sizes = Counter(len(next(csv.reader([line[:10_000]], delimiter=separator))) for line in lines)
        enough = [count for size, count in sizes.items() if size >= least_cells]
        # Names often hold spaces, so a space separates only where nothing else does.
        return (bool(enough) or not sizes[1]) and separator != " ", sum(enough), max(enough, default=0), -sizes[1]

    return max(SEPARATORS, key=fit)


def read_rows(source: Source, separator: str | None, least_cells: int) -> tuple[str, Iterator[Rows]]:
    chunks = source.chunks()
    first = next(chunks, (1, ""))
    comments = (_COMMENTS.match(first[1]) or [""])[0]
    body = first[1][len(comments) :]
    separator = SEPARATOR_NAMES.get(separator, separator) if separator else find_separator(body, least_cells)
    if comments.strip():
        first = first[0], _without_comments(comments, body, separator) + body
    # In tab-separated text a quote is part of the name, unless the writer quoted every name.
    opening = next((line for line in body.split("\n", 20)[:20] if separator in line.strip()), "")
    quoted = separator != "\t" or all(len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in opening.split("\t")[:3])
    return separator, _split(source, chain([first], chunks), separator, quoted)


def _without_comments(comments: str, body: str, separator: str) -> str:
    """Comments may hold stray quotes, so they are blanked. A line that could be a header or a hashtag's row stays."""
    usual = Counter(line.count(separator) for line in body.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip())
    cuts = max(usual, key=usual.__getitem__, default=0)

    def stays(line: str) -> bool:
        tagged = separator != " " and line[1:2].isalnum() and line.count(separator) >= 2
        return (line.count(separator) == cuts or tagged) and not (separator != "\t" and line.count('"') % 2)

    return "\n".join(line if stays(line) else "" for line in comments.split("\n"))


def _split(source: Source, chunks: Iterator[tuple[int, str]], separator: str, quoted: bool) -> Iterator[Rows]:
    for line, chunk in chunks:
        if "\0" in chunk:
            raise InputError(f"{source.name} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
        if quoted and '"' in chunk:
            yield from _split_quoted(source, chain([(line, chunk)], chunks), separator)
            return
        lists = pc.split_pattern(pc.split_pattern(pa.array([chunk]), "\n").flatten(), separator)
        if (wide := pc.index(pc.greater(pc.list_value_length(lists), MAX_COLUMNS), True).as_py()) >= 0:
            raise too_wide(source, line + wide)
        if '"' in chunk:
            lists = pa.ListArray.from_arrays(lists.offsets, _undo_spreadsheet_quotes(lists.flatten()))
        yield Rows.of(lists, np.arange(line, line + len(lists)))


def _undo_spreadsheet_quotes(cells: pa.Array) -> pa.Array:
    """A spreadsheet wraps a cell that holds a comma or a quote in quotes, and doubles those inside."""
    wrapped = pc.match_substring_regex(cells, r'^"[^"]*((""|,)[^"]*)+"$')
    return pc.if_else(wrapped, pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'), cells)


def _split_quoted(source: Source, chunks: Iterator[tuple[int, str]], separator: str) -> Iterator[Rows]:
    first_line, first = next(chunks)
    line, size, row_size = first_line, 0, 0

    def lines() -> Iterator[str]:
        nonlocal row_size
        for chunk in chain([first], (chunk for _, chunk in chunks)):
            for text in chunk.split("\n"):
                # Quoted line breaks let one row go on for ever.
                if (row_size := row_size + len(text) + 1) > MAX_RECORD_BYTES:
                    raise source.too_long(line)
                yield text + "\n"

    csv.field_size_limit(MAX_RECORD_BYTES)
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    numbers: list[int] = []
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise too_wide(source, line)
            rows.append(row)
            numbers.append(line)
            line, size, row_size = first_line + reader.line_num, size + row_size, 0
            if size > MOST_CELLS_AT_ONCE:
                yield Rows.of(pa.array(rows, pa.list_(pa.string())), np.array(numbers))
                rows, numbers, size = [], [], 0
    except csv.Error as error:
        # Nobody can tell where the broken cell was meant to end, so the rows after it cannot be trusted either.
        raise InputError(
            f"{source.name}, line {line}: a quote opens a cell and does not close it properly ({error}). "
            'Inside a quoted cell, write a quote as "".'
        ) from None
    yield Rows.of(pa.array(rows, pa.list_(pa.string())), np.array(numbers, np.int64))
