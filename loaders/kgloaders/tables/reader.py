"""Checks the rows of tables and statement lists, and stages them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgloaders.limits import MAX_KEY_BYTES, MAX_NAME_CHARACTERS
from kgloaders.report import excerpt
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgloaders.statements import Detail, Qualifier, detail_json
from kgloaders.tables.cells import confidences, is_ambiguous, typed_value, without_formula_guard
from kgloaders.tables.columns import EXPORTED_COLUMNS, Columns, choose_columns, find_header
from kgloaders.tables.rows import Rows, read_rows
from kgloaders.tables.typed import parquet_rows

Mask = NDArray[np.bool_]
Check = tuple[Mask, Callable[[list[str]], str]]  # the rows that fail, and why a row does
_SAMPLE_ROWS = 200


def open_table(source: Source, separator: str | None, least_cells: int) -> tuple[str | None, Iterator[Rows]]:
    """The separator and the rows. Parquet has no separator, and gives its column names as line 0."""
    if source.head(4) != b"PAR1":
        return read_rows(source, separator, least_cells)
    names, batches = parquet_rows(source)
    return None, chain([Rows.of(pa.array([names], pa.list_(pa.string())), np.zeros(1, np.int64))], batches)


def read_table(source: Source, staging: Staging) -> None:
    options, report = staging.options, staging.report
    separator, batches = open_table(source, options.separator, 2 if options.relation else 3)
    first = next((rows for rows in batches if len(rows)), None)
    if first is None:
        return
    sample = [first.row(index) for index in range(min(len(first), _SAMPLE_ROWS))]
    at = 0 if separator is None else find_header(sample, options)
    header = None if at is None else sample[at]
    if at is not None:
        first = first.select(slice(at + 1, None))
        if at:
            report.note(f"{source.name}: the {at} row(s) above the header were taken as its title.")
    elif options.header is None and _looks_like_header(sample):
        report.note(f"{source.name}: the first row, {excerpt(', '.join(sample[0]))}, was read as data. See --header.")
    if header and all(name == str(position) for position, name in enumerate(header)):
        header = None  # a data frame's default column names
    listed = source.suffix in (".txt", ".statements") and separator == "," and not header and not options.relation
    if options.format == "statements" or (options.format is None and listed and all(len(row) % 2 for row in sample)):
        for rows in chain([first], batches):
            _stage_statements(source, rows, staging)
        return
    width = Counter(map(len, sample)).most_common(1)[0][0]
    width = max(width, 4 if any(first.sizes[first.widths == 3] == 4) and any(first.widths == 4) else 0)
    columns = choose_columns(source.name, header, max(width, 2 if options.relation else 3), options)
    if columns.ignored:
        report.note(f"{source.name}: these columns were left out: {', '.join(columns.ignored)}.")
    exported = separator is not None and (header or [])[:4] == EXPORTED_COLUMNS
    for rows in chain([first], batches):
        rows = replace(rows, cells=without_formula_guard(rows.cells)) if exported else rows
        _stage_rows(source, rows, columns, header, staging)


def _looks_like_header(sample: list[list[str]]) -> bool:
    """No cell of the first row comes again, though every other row shares its relation."""
    relations = Counter(row[1] for row in sample[1:] if len(row) > 1)
    return min(relations.values(), default=0) > 1 and not set(sample[0]) & set(chain.from_iterable(sample[1:]))


def _mask(array: pa.Array) -> Mask:
    return array.to_numpy(zero_copy_only=False)


def key_checks(role: str, cells: pa.Array, required: bool = True) -> Iterator[Check]:
    sizes = pc.binary_length(cells).to_numpy()
    if required:
        yield sizes == 0, lambda _: f"the {role} is empty"
    yield sizes > MAX_KEY_BYTES, lambda _: f"the {role} is longer than the limit of {MAX_KEY_BYTES:,} bytes"


def _is_bad_name(cells: pa.Array) -> Mask:
    return _mask(pc.match_substring_regex(cells, r"^_[kK]g|\x00")) | (
        pc.utf8_length(cells).to_numpy() > MAX_NAME_CHARACTERS
    )


_BAD_NAME = f"starts with the reserved _kg, holds a NUL or is longer than {MAX_NAME_CHARACTERS:,} characters"


def _triple_checks(triple: dict[str, pa.Array]) -> list[Check]:
    checks = [check for role, cells in triple.items() for check in key_checks(role, cells)]
    types = pc.unique(triple["predicate"])
    if (bad := _is_bad_name(types)).any():
        checks.append((_mask(pc.is_in(triple["predicate"], types.filter(bad))), lambda _: f"the relation {_BAD_NAME}"))
    return checks


def valid_rows(source: Source, rows: Rows, checks: list[Check], staging: Staging) -> Mask:
    """Count the rows as read and reject those that fail a check."""
    staging.report.read += len(rows)
    invalid = np.logical_or.reduce([failed for failed, _ in checks])
    for index in np.flatnonzero(invalid):
        cells = rows.row(int(index))
        reason = next(why for failed, why in checks if failed[index])(cells)
        staging.report.reject(source.name, int(rows.lines[index]), reason, "\t".join(cells))
    return ~invalid


def _stage_rows(source: Source, rows: Rows, columns: Columns, header: list[str] | None, staging: Staging) -> None:
    relation = columns.predicate
    table = {
        "subject": rows.column(columns.subject),
        "predicate": pa.repeat(staging.options.relation, len(rows)) if relation is None else rows.column(relation),
        "object": rows.column(columns.object),
    }
    needed = max(columns.subject, relation or 0, columns.object) + 1
    checks: list[Check] = [
        (
            (rows.widths > columns.width) | (rows.sizes < needed),
            lambda cells: f"expected {columns.width} fields, found {len(cells)} in {excerpt(' | '.join(cells))}",
        ),
        *_triple_checks(table),
    ]
    if header:
        again = _mask(pc.equal(table["subject"], header[columns.subject]))
        again &= _mask(pc.equal(table["object"], header[columns.object]))
        checks.append((again, lambda _: "the header is repeated here"))
    if (at := columns.confidence) is not None:
        table["confidence"], invalid = confidences(rows.column(at))
        hint = "" if header else "; if this column is no confidence, give --confidence none"
        checks.append((invalid, lambda cells: f"the confidence {excerpt(cells[at])} is not a number from 0 to 1{hint}"))
    for position, (name, entity) in columns.qualifiers.items():
        if entity:
            checks.extend(key_checks(name, rows.column(position), required=False))
    valid = valid_rows(source, rows, checks, staging)
    batch = pa.table(table) if valid.all() else pa.table(table).filter(valid)
    if columns.qualifiers:
        batch = batch.append_column("detail", _column_details(rows.select(valid), columns, staging))
    staging.append("statements", batch)


def _column_details(rows: Rows, columns: Columns, staging: Staging) -> pa.Array:
    by_column: list[list[Qualifier | None]] = []
    for position, (name, entity) in sorted(columns.qualifiers.items(), key=lambda item: item[1]):
        cells = rows.column(position).to_pylist()
        distinct = set(cells) - {""}
        values: dict[str, Qualifier] = {
            cell: (name, cell, None) if entity else (name, *typed_value(cell)) for cell in distinct
        }
        by_column.append([values.get(cell) for cell in cells])
        staging.use_qualifier(name, entity)
        if not entity and (ambiguous := set(filter(is_ambiguous, distinct))):
            warning = (
                f"column '{name}': a date or number in a local spelling was kept as text; write 2024-02-01, 1234.5"
            )
            staging.report.warnings[warning] += sum(cell in ambiguous for cell in cells)
    details = [detail_json(Detail([value for value in row if value])) for row in zip(*by_column, strict=True)]
    return pa.array(details, pa.string())


def _stage_statements(source: Source, rows: Rows, staging: Staging) -> None:
    """Rows of `s,r,o,qr,qv,...`, in which every value is an entity."""
    table = {role: rows.column(index) for index, role in enumerate(("subject", "predicate", "object"))}
    qualified = np.flatnonzero(rows.widths > 3)
    cells = rows.cells.to_pylist() if len(qualified) else []
    pairs = {
        index: sorted(set(zip(cells[start + 3 : stop : 2], cells[start + 4 : stop : 2], strict=False)))
        for index, start, stop in zip(
            qualified, rows.starts[qualified].tolist(), (rows.starts + rows.widths)[qualified].tolist(), strict=True
        )
    }
    names = pa.array(list({name for row in pairs.values() for name, _ in row}), pa.string())
    bad_names = {"", *names.filter(_is_bad_name(names)).to_pylist()}
    bad_pair = np.zeros(len(rows), bool)
    bad_pair[qualified] = [
        any(name in bad_names or not 0 < len(value.encode()) <= MAX_KEY_BYTES for name, value in row)
        for row in pairs.values()
    ]
    checks: list[Check] = [
        (
            (rows.widths < 3) | (rows.widths % 2 == 0),
            lambda cells: f"expected a triple and then pairs of qualifier and value, found {len(cells)} fields",
        ),
        *_triple_checks(table),
        (bad_pair, lambda _: f"a qualifier or its value is empty or too long, or its name {_BAD_NAME}"),
    ]
    valid = valid_rows(source, rows, checks, staging)
    details: list[str | None] = [None] * len(rows)
    kept = {index: row for index, row in pairs.items() if valid[index]}
    for index, row in kept.items():
        details[index] = detail_json(Detail([(name, value, None) for name, value in row]))
    for name in {name for row in kept.values() for name, _ in row}:
        staging.use_qualifier(name, True)
    staging.append("statements", pa.table({**table, "detail": pa.array(details, pa.string())}).filter(valid))
