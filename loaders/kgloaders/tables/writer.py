"""Links as a table or a statement list. Both say what they cannot hold."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from kgloaders.errors import InputError
from kgloaders.natives import Constructed, native
from kgloaders.properties import qualifier_key
from kgloaders.report import excerpt
from kgloaders.staging import BATCH_ROWS
from kgloaders.statements import NO_VALUE, SOME_VALUE, Statement
from kgloaders.tables.cells import with_formula_guard
from kgloaders.tables.columns import EXPORTED_COLUMNS


def _links(subjects: Iterable[list[Statement]], left_out: Counter[str]) -> Iterator[Statement]:
    for statements in subjects:
        for statement in statements:
            if statement.is_link:
                yield statement
            else:
                left_out["literal values" if statement.asserted else "unasserted statements"] += 1


def _text(text: str, datatype: str | None) -> str:
    if datatype in (SOME_VALUE, NO_VALUE):
        return datatype[1:]
    value = native(text, datatype) if datatype and datatype[0] == "!" else text
    return value.text if isinstance(value, Constructed) else str(value)


def _rows(links: Iterable[Statement], qualifiers: list[str], left_out: Counter[str]) -> Iterator[list[str]]:
    for link in links:
        values: dict[str, list[str]] = {}
        for name, text, datatype in link.details().qualifiers:
            values.setdefault(qualifier_key(name), []).append(_text(text, datatype))
        left_out["qualifiers that no load wrote"] += len(values.keys() - qualifiers) if values else 0
        confidence = "" if link.confidence is None else repr(link.confidence)
        yield [*link[:3], confidence, *("|".join(values.get(name, ())) for name in qualifiers)]


def write_table(
    subjects: Iterable[list[Statement]], qualifiers: list[str], suffix: str, output: IO[bytes], left_out: Counter[str]
) -> None:
    """Parquet, CSV, or else TSV. Several values of a qualifier share a cell, joined by `|`."""
    header = EXPORTED_COLUMNS + qualifiers
    rows = _rows(_links(subjects, left_out), qualifiers, left_out)
    if suffix == ".parquet":
        schema = pa.schema([(name, pa.float64() if name == "confidence" else pa.string()) for name in header])
        with pq.ParquetWriter(pa.PythonFile(output, "w"), schema) as parquet:
            while batch := list(islice(rows, BATCH_ROWS)):
                columns = [
                    pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*batch, strict=True)
                ]
                parquet.write_table(pa.table(columns, names=header).cast(schema))
        return
    guarded = (list(map(with_formula_guard, row)) for rows in ([header], rows) for row in rows)
    if suffix == ".csv":
        _write_csv(guarded, output)
        return
    for row in guarded:
        line = "\t".join(row)
        if line.count("\t") >= len(row) or "\n" in line or "\r" in line:
            raise InputError(
                f"TSV cannot hold the tab or line break in {excerpt(' '.join(row))}. Export CSV or Parquet."
            )
        output.write(f"{line}\n".encode())


def write_statements(subjects: Iterable[list[Statement]], output: IO[bytes], left_out: Counter[str]) -> None:
    def row(link: Statement) -> list[str]:
        qualifiers = link.details().qualifiers
        pairs = [cell for name, text, datatype in qualifiers if datatype is None for cell in (name, text)]
        left_out["literal qualifiers"] += len(qualifiers) - len(pairs) // 2
        left_out["confidences"] += link.confidence is not None
        return [*link[:3], *pairs]

    _write_csv(map(row, _links(subjects, left_out)), output)


def _write_csv(rows: Iterable[list[str]], output: IO[bytes]) -> None:
    text = io.TextIOWrapper(output, encoding="utf-8", newline="")
    try:
        csv.writer(text, lineterminator="\n").writerows(rows)
    finally:
        text.detach()
