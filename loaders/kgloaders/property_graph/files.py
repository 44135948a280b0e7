"""Copies a group of CSV, Parquet or JSON lines files into one staged table of cells."""

import csv
import io
import math
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from kgloaders.errors import InputError
from kgloaders.limits import MAX_RECORD_BYTES
from kgloaders.options import SEPARATOR_NAMES, ReadOptions
from kgloaders.property_graph.header import EXACT_COLUMN, is_admin, is_apoc
from kgloaders.property_graph.values import from_json, from_python, text_of, to_json
from kgloaders.report import excerpt
from kgloaders.source import Source
from kgloaders.staging import Buffer, Staging
from kgloaders.tables.cells import NUMBER
from kgloaders.tables.header import find_start
from kgloaders.tables.rows import MAX_COLUMNS, SEPARATORS, read_rows, too_wide

Cells = list[Any]  # text, or None for no value
Record = tuple[int, Cells]  # with its line

_CELLS_AT_ONCE = 200_000
_HEAD_ROWS = 200
_FENCE = re.compile(r"```\w*")  # around a table that was pasted from Markdown
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class Group:
    """Files that share the first one's header."""

    sources: list[Source]
    name: str | None = None  # the labels of all its nodes, joined by `:`, or the type of its relationships


def groups_of(given: Any, source_of: Callable[[Any], Source], is_file: Callable[[str], bool]) -> list[Group]:
    """From the option `nodes` or `relationships`. A file whose own name has `=` or `,` comes first."""

    def group(item: Any, name: str | None) -> Group:
        if isinstance(item, Group):
            return Group(list(map(source_of, item.sources)), item.name)
        if isinstance(item, str) and not is_file(item):
            if name is None and "=" in item and not all(map(is_file, item.split(","))):
                return group(item.partition("=")[2], item.partition("=")[0])
            item = item.split(",")
        parts = item if isinstance(item, list | tuple) else [item]
        if not parts:
            raise InputError("A list of node or relationship files is empty.")
        return Group(list(map(source_of, parts)), name or None)

    if isinstance(given, Mapping):
        return [group(item, str(name)) for name, item in given.items()]
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [group(item, None) for item in items]


@dataclass(frozen=True)
class Table:
    """A group's rows, staged with the columns `file`, `line`, `c0`, `c1`, ..."""

    staging: Staging
    group: Group
    header: list[str]
    sql_name: str
    typed: bool  # cells are values as JSON, not text
    check: Callable[[], None] = lambda: None  # stops the work by raising

    @property
    def name(self) -> str:
        return self.group.sources[0].name

    def text(self, cell: str) -> str:
        return text_of(from_json(cell)) if self.typed else cell

    def distinct(self, position: int) -> Iterator[str]:
        query = f"SELECT DISTINCT c{position} FROM {self.sql_name} WHERE c{position} <> ''"
        return (self.text(cell) for (cell,) in self.staging.rows(query))

    def counts(self, position: int) -> tuple[int, int]:
        """Of distinct values, and of distinct rows."""
        cells = ", ".join(f"c{at}" for at in range(len(self.header)))
        query = f"SELECT count(DISTINCT c{position}), count(DISTINCT hash({cells})) FROM {self.sql_name}"
        return self.staging.sql(query)[0]

    def question(self, problem: str, advice: str) -> InputError:
        rows = self.staging.sql(f"SELECT * EXCLUDE (file, line) FROM {self.sql_name} LIMIT 3")
        lines = [self.header, *([self.text(cell) if cell else "" for cell in row] for row in rows)]
        shown = "\n".join("    " + " | ".join(cell[:30] for cell in line[:20]) for line in lines)
        return InputError(f"{self.name}: {problem}. Nothing was loaded. It starts:\n{shown}\n{advice}.")


def own_header(source: Source, separator: str | None) -> tuple[int, str, list[str]] | None:
    """The line, separator and cells of a header that is neo4j-admin's or APOC's."""
    if source.head(4) == b"PAR1":
        names = _parquet(source).schema_arrow.names
        return (0, "", names) if is_admin(names) else None
    lines = source.head(2**18).decode(errors="replace").replace("\r\n", "\n").split("\n")[:_HEAD_ROWS]
    separators = SEPARATOR_NAMES.get(separator, separator) if separator else SEPARATORS.replace(" ", "")
    wide = 0
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith(("#", "{", "<", "@")):
            continue
        splits = [
            (each, next(csv.reader([line[:100_000].partition("\r")[0]], delimiter=each), [])) for each in separators
        ]
        fitting = [(each, cells) for each, cells in splits if is_apoc(cells) or is_admin(cells)]
        filled = max(sum(map(bool, cells)) for _, cells in splits)
        # Above a header there are only titles, which are narrower.
        if fitting and (best := max(fitting, key=lambda split: len(split[1]))) and (number == 1 or filled > wide):
            return number, *best
        wide = max(wide, filled)
    return None


def copy_tables(
    sources: list[Source],
    staging: Staging,
    labels: Sequence[Source],
    on_progress: Callable[[float], None],
    sizes: list[int],
) -> list[tuple[list[str], str, bool]]:
    """Called as `stage` is, so that it can run in a child process. The files come in groups of the given sizes.

    Returns each group's `header`, which is empty if it has none, `sql_name` and `typed`.
    """
    tracked = (
        replace(source, on_read=lambda _, at=at: on_progress(at / len(sources)))  # type: ignore[misc]
        for at, source in enumerate(sources)
    )
    return [_copy_table(list(islice(tracked, size)), staging) for size in sizes]


def _copy_table(sources: list[Source], staging: Staging) -> tuple[list[str], str, bool]:
    first, typed = sources[0], True
    if first.head(4) == b"PAR1":
        header, by_file = _parquet_records(sources)
    elif first.head().lstrip().startswith((b"{", b"[")):
        header, by_file = _json_records(sources, staging)
    elif found := own_header(first, staging.options.separator):
        (line, separator, header), typed = found, False
        by_file = [_exact_records(source, separator, 0 if at else line) for at, source in enumerate(sources)]
    else:
        (header, by_file), typed = _plain_records(sources, staging), False
    if len(header) > MAX_COLUMNS:
        raise too_wide(first, None)
    table = Table(staging, Group(sources), header, f"cells_{uuid.uuid4().hex}", typed)
    if header:
        _append(table, by_file)
    return header, table.sql_name, typed


def _append(table: Table, by_file: list[Iterable[Record]]) -> None:
    staging, width = table.staging, len(table.header)
    columns = [f"c{position}" for position in range(width)]
    staging.sql(f"CREATE TABLE {table.sql_name} (file INTEGER, line BIGINT, {' TEXT, '.join(columns)} TEXT)")
    rows = Buffer(staging, table.sql_name, ["file", "line", *columns], _CELLS_AT_ONCE // width)
    for file, records in enumerate(by_file):
        for line, cells in records:
            if any(cells[width:]):
                staging.report.read += 1
                shown = " | ".join(cell or "" for cell in cells)
                reason = f"expected {width} fields, found {len(cells)} in {excerpt(shown)}"
                staging.report.reject(table.group.sources[file].name, line, reason, shown)
            elif any(cell and not cell.isspace() for cell in cells) and cells != table.header:
                rows.add((file, line, *cells[:width], *[None] * (width - len(cells))))
    rows.flush()


def _exact_records(source: Source, separator: str, header_line: int) -> Iterator[Record]:
    """As neo4j-admin reads CSV: spaces and line ends within a cell stay, and `""` is a value."""
    raw: list[str] = []

    def lines(text: io.TextIOWrapper) -> Iterator[str]:
        for line in islice(iter(lambda: text.readline(MAX_RECORD_BYTES), ""), header_line, None):
            if len(line) == MAX_RECORD_BYTES:
                raise source.too_long(number)
            raw.append(line)
            yield line

    number = header_line + 1
    csv.field_size_limit(MAX_RECORD_BYTES)
    with source.open() as stream:
        try:
            for row in csv.reader(
                lines(io.TextIOWrapper(stream, "utf-8", newline="")), delimiter=separator, strict=True
            ):
                yield number, _with_nulls(row, "".join(raw)) if "" in row else row
                number += len(raw)
                raw.clear()
        except csv.Error as error:
            raise InputError(
                f"{source.name}, line {number}: a quote opens a cell and does not close it properly ({error}). "
                'Inside a quoted cell, write a quote as "".'
            ) from None


def _with_nulls(row: list[str], raw: str) -> Cells:
    cells: Cells = []
    at = 0
    for cell in row:
        quoted = raw.startswith('"', at)
        cells.append(cell if quoted else cell or None)
        at += len(cell) + 1 + (cell.count('"') + 2 if quoted else 0)
    return cells


def _plain_records(sources: list[Source], staging: Staging) -> tuple[list[str], list[Iterable[Record]]]:
    def records(source: Source) -> Iterator[Record]:
        last = None
        for rows in read_rows(source, staging.options.separator, 2)[1]:
            cells = [cell or None for cell in rows.cells.to_pylist()]
            for line, start, width in zip(rows.lines.tolist(), rows.starts.tolist(), rows.widths.tolist(), strict=True):
                if width > 1 or not _FENCE.fullmatch(cells[start] or ""):
                    yield (last := (line, cells[start : start + width]))
        if last and _is_total(last[1]):
            raise InputError(
                f"{source.name}, line {last[0]}: the last row looks like the table's totals. Nothing was loaded. "
                "Delete it or, if it is data, move it up."
            )

    first, *others = map(records, sources)
    head = list(islice(first, _HEAD_ROWS))
    if not head:
        return [], []
    at, _ = find_start([[cell or "" for cell in cells] for _, cells in head], ReadOptions(header=True))
    if at:
        staging.report.note(f"{sources[0].name}: the {at} row(s) above the header were taken as its title.")
    if staging.options.header is False:
        width = max(len(cells) for _, cells in head)
        return [f"column{number + 1}" for number in range(width)], [chain(head[at:], first), *others]
    return [cell or "" for cell in head[at][1]], [chain(head[at + 1 :], first), *others]


def _is_total(cells: Cells) -> bool:
    label, *others = [cell for cell in cells if cell] or [""]
    return bool(_TOTAL.fullmatch(label)) and all(re.match(NUMBER, cell) for cell in others)


def _cell(value: Any) -> str | None:
    return None if value is None else to_json(from_python(value))


def _parquet(source: Source) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(source.path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source.name} is cut short or is not a Parquet file: {error}") from None


def _parquet_records(sources: list[Source]) -> tuple[list[str], list[Iterable[Record]]]:
    names = (name for source in sources for name in _parquet(source).schema_arrow.names)
    header = [name for name in dict.fromkeys(names) if not name.startswith("__index_level_")]

    def cells(batch: pa.RecordBatch, name: str) -> Cells:
        values = batch[name].to_pylist() if name in batch.column_names else [None] * batch.num_rows
        # Data frames write NaN for no value.
        missing = EXACT_COLUMN not in header
        return [None if missing and type(value) is float and math.isnan(value) else _cell(value) for value in values]

    def records(source: Source) -> Iterator[Record]:
        try:
            batches = _parquet(source).iter_batches(_CELLS_AT_ONCE // len(header) + 1)
            rows = (row for batch in batches for row in zip(*(cells(batch, name) for name in header), strict=True))
            yield from enumerate(map(list, rows), 1)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"Cannot read {source.name}: {error}") from None

    return header, list(map(records, sources))


def _json_records(sources: list[Source], staging: Staging) -> tuple[list[str], list[Iterable[Record]]]:
    def objects(source: Source, reports: bool) -> Iterator[tuple[int, dict[str, str | None]]]:
        for first, chunk in source.chunks():
            for line, text in enumerate(chunk.split("\n"), first):
                try:
                    if text.strip():
                        row = msgspec.json.decode(text, type=dict)
                        yield line, {key: _cell(value) for key, value in row.items()} if reports else row
                except (msgspec.DecodeError, RecursionError) as error:
                    # Without --skip-invalid, the first pass already stops at the first fault.
                    if reports or not staging.options.skip_invalid:
                        staging.report.read += 1
                        staging.report.reject(source.name, line, f"expected one JSON object a line ({error})", text)

    keys: dict[str, None] = {}
    for _, row in chain.from_iterable(objects(source, False) for source in sources):
        keys |= dict.fromkeys(row)
        if len(keys) > MAX_COLUMNS:
            break

    def records(source: Source) -> Iterator[Record]:
        return ((line, list(map(row.get, keys))) for line, row in objects(source, True))

    return list(keys), list(map(records, sources))
