"""Checks the rows of tables and statement lists, and stages them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kgloaders.errors import InputError
from kgloaders.formats import is_json_lines
from kgloaders.limits import MAX_KEY_BYTES, MAX_NAME_CHARACTERS
from kgloaders.report import excerpt, place
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgloaders.statements import NEGATED, Detail, Qualifier, detail_json
from kgloaders.tables.advice import refusal
from kgloaders.tables.cells import confidences, is_ambiguous, typed_value
from kgloaders.tables.columns import ROLES, Columns
from kgloaders.tables.doubts import Doubt
from kgloaders.tables.ends import clashing_ids, keys_of, overlap
from kgloaders.tables.json_lines import json_rows
from kgloaders.tables.layout import Layout
from kgloaders.tables.rows import MOST_CELLS_AT_ONCE, Rows, read_rows
from kgloaders.tables.typed import parquet_rows

Mask = NDArray[np.bool_]
Check = tuple[Mask, Callable[[list[str]], str]]  # the rows that fail, and why a row does


def open_table(source: Source, separator: str | None, least_cells: int) -> tuple[str | None, Iterator[Rows]]:
    """The separator and the rows. Parquet and JSON lines have no separator, and give their column names as line 0."""
    if (head := source.head()).startswith(b"PAR1"):
        names, batches = parquet_rows(source)
    elif is_json_lines(head):
        names, batches = json_rows(source)
    else:
        return read_rows(source, separator, least_cells)
    return None, chain([Rows.of(pa.array([names], pa.list_(pa.string())), np.zeros(1, np.int64))], batches)


def first_rows(batches: Iterator[Rows], separator: str | None) -> Rows | None:
    """The first batch that has any. Where the column names come apart, they are put before it."""
    filled = (rows for rows in batches if len(rows))
    first = next(filled, None)
    return first.followed_by(second) if first and separator is None and (second := next(filled, None)) else first


def read_table(source: Source, staging: Staging) -> None:
    options = staging.options
    separator, batches = open_table(source, options.separator, 2 if options.relation else 3)
    if (first := first_rows(batches, separator)) is None:
        return
    layout_with = partial(Layout.of, source, separator, first)
    try:
        _stage_table(layout_with(options), batches, staging)
    except Doubt as doubt:
        raise refusal(doubt, options, layout_with) from None


def _stage_table(layout: Layout, later: Iterator[Rows], staging: Staging) -> None:
    source, header, columns = layout.source, layout.header, layout.columns()
    if layout.above:
        staging.report.note(f"{source.name}: the {layout.above} row(s) above the table were taken as its title.")
    if columns.ignored:
        staging.report.note(f"{source.name}: these columns were left out: {', '.join(columns.ignored)}.")
    before, step = staging.count("statements"), MOST_CELLS_AT_ONCE // columns.width
    for rows in chain([layout.rows], later):
        if layout.is_list:
            _stage_statements(source, rows, staging)
            continue
        if rows is not layout.rows:
            layout.check_rows(rows, columns)
        rows = layout.unguarded(rows)
        for start in range(0, len(rows), step):
            _stage_rows(source, rows.select(slice(start, start + step)), columns, header, staging)
    if header and (pattern := clashing_ids(header, columns, staging.options)):
        ends = (f"SELECT {end} AS id FROM statements WHERE rowid >= $1" for end in ("subject", "object"))
        query = f"SELECT min(id) FROM ({' INTERSECT '.join(ends)}) WHERE regexp_matches(id, $2)"
        if shared := staging.value(query, before, pattern):
            raise overlap(header, columns, layout.sample, shared)


def _keyed(table: dict[str, pa.Array], staging: Staging) -> dict[str, pa.Array]:
    """With the keys that the ends' labels give them."""
    return table | {end: keys_of(table[end], label) for end, label in staging.options.end_labels.items()}


def _append(table: pa.Table, staging: Staging) -> None:
    staging.append("statements", table)
    for end, label in staging.options.end_labels.items():
        keys = pc.unique(table[end])
        staging.append("node_labels", pa.table({"key": keys, "label": pa.repeat(label, len(keys))}))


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
        if not staging.report.skip_invalid and 2 * invalid.sum() > len(rows) > 1:
            where = place(source.name, int(rows.lines[index]))
            raise InputError(f"{where}: {reason}. Most rows are invalid, so nothing was loaded.")
        staging.report.reject(source.name, int(rows.lines[index]), reason, "\t".join(cells))
    return ~invalid


def _misfit(width: int, cells: list[str]) -> str:
    if len(cells) == 1 and cells[0].startswith("{"):
        return f"{excerpt(cells[0])} is not valid JSON"
    unclosed = any(cell.count('"') % 2 for cell in cells)
    hint = "; if a quoted cell holds a tab or a line break, save the table as CSV" if unclosed else ""
    return f"expected {width} fields, found {len(cells)} in {excerpt(' | '.join(cells))}{hint}"


def _stage_rows(source: Source, rows: Rows, columns: Columns, header: list[str] | None, staging: Staging) -> None:
    relation = columns.predicate
    table = {
        "subject": rows.column(columns.subject),
        "predicate": pa.repeat(staging.options.relation, len(rows)) if relation is None else rows.column(relation),
        "object": rows.column(columns.object),
    }
    cells_of, table = table, _keyed(table, staging)
    needed = max(columns.subject, relation or 0, columns.object) + 1
    checks: list[Check] = [
        ((rows.widths > columns.width) | (rows.sizes < needed), partial(_misfit, columns.width)),
        *_triple_checks(table),
    ]
    if header:
        again = _mask(pc.equal(cells_of["subject"], header[columns.subject]))
        again &= _mask(pc.equal(cells_of["object"], header[columns.object]))
        checks.append((again, lambda _: "the header is repeated here"))
    if (at := columns.confidence) is not None:
        table["confidence"], invalid = confidences(rows.column(at))
        checks.append((invalid, lambda cells: f"the confidence {excerpt(cells[at])} is not a number from 0 to 1"))
    if negation := columns.negation:
        denied, unclear = negation.read(rows.column(negation.column))
        table["asserted"] = pc.invert(denied)
        advice = "is neither true nor false; give --negated COLUMN=VALUE with the value that negates, or --negated none"
        checks.append((_mask(unclear), lambda cells: f"the negation {excerpt(cells[negation.column])} {advice}"))
    for position, (name, entity) in columns.qualifiers.items():
        if entity:
            checks.extend(key_checks(name, rows.column(position), required=False))
    valid = valid_rows(source, rows, checks, staging)
    batch = pa.table(table) if valid.all() else pa.table(table).filter(valid)
    if columns.qualifiers or negation:
        asserted = batch["asserted"].to_pylist() if negation else None
        batch = batch.append_column("detail", _column_details(rows.select(valid), columns, asserted, staging))
    _append(batch, staging)


def _column_details(rows: Rows, columns: Columns, asserted: list[bool] | None, staging: Staging) -> pa.Array:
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
    if asserted is not None:
        rank = sum(name < NEGATED[0] for name, _ in columns.qualifiers.values())
        by_column.insert(rank, [None if holds else NEGATED for holds in asserted])
    details = [detail_json(Detail([value for value in row if value])) for row in zip(*by_column, strict=True)]
    return pa.array(details, pa.string())


def _stage_statements(source: Source, rows: Rows, staging: Staging) -> None:
    """Rows of `s,r,o,qr,qv,...`, in which every value is an entity."""
    table = _keyed({role: rows.column(index) for index, role in enumerate(ROLES)}, staging)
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
    _append(pa.table({**table, "detail": pa.array(details, pa.string())}).filter(valid), staging)
