"""Nodes and relationships as neo4j-admin's files, as CSV, TSV or Parquet."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from kgloaders.names import is_reserved
from kgloaders.property_graph.header import EXACT_COLUMN, EXACT_LABELS, KEY_COLUMN
from kgloaders.property_graph.values import Value, properties_from_json, properties_to_json, text_of, type_of
from kgloaders.tables.cells import with_formula_guard
from kgloaders.tables.rows import MAX_COLUMNS

NODE_COLUMNS = ":ID", ":LABEL", KEY_COLUMN
RELATIONSHIP_COLUMNS = ":START_ID", ":END_ID", ":TYPE"

_PLAIN_NAME = re.compile(r"\w[\w .-]*(?<! )")
_PLAIN_LABEL = re.compile(r"[^;\s]([^;]*[^;\s])?")
_ARROW_TYPES = {"long": pa.int64(), "double": pa.float64(), "boolean": pa.bool_()}
_CELLS_AT_ONCE = 500_000


class Row(NamedTuple):
    cells: list[str | None]  # for the first three columns
    properties: dict[str, Value]


def node_row(id_: str, labels: list[str], key: str | None, properties: dict[str, Value]) -> Row:
    if odd := [label for label in labels if not _PLAIN_LABEL.fullmatch(label)]:
        properties = properties | {EXACT_LABELS: odd}
    return Row([id_, ";".join(sorted(set(labels) - set(odd))) or None, key], properties)


def _fits(name: str, value: Value) -> bool:
    """Whether a typed column can hold it."""
    if not _PLAIN_NAME.fullmatch(name) or is_reserved(name) or value in ([], b""):
        return False
    if type_of(value) == "string[]":
        return all(item and item == item.strip() and ";" not in item for item in value)
    return True


def write_rows(rows: Iterable[Row], first: tuple[str, ...], suffix: str, output: IO[bytes], notes: Counter[str]) -> int:
    """A property's column has its commonest type, so the rows are first kept in a scratch file. Returns their count."""
    seen: Counter[tuple[str, str]] = Counter()
    count = 0
    with tempfile.TemporaryFile() as scratch:
        for cells, properties in rows:
            seen.update((name, type_of(value)) for name, value in properties.items() if _fits(name, value))
            scratch.write(msgspec.json.encode([cells, properties_to_json(properties)]) + b"\n")
            count += 1
        types = dict(sorted(dict(column for column, _ in reversed(seen.most_common(MAX_COLUMNS // 2))).items()))
        header = [*first, *(f"{name}:{type_}" for name, type_ in types.items()), EXACT_COLUMN]
        scratch.seek(0)
        table = (_values(cells, text, types, notes) for cells, text in map(msgspec.json.decode, scratch))
        if suffix == ".parquet":
            _write_parquet(header, table, output)
        else:
            _write_text(header, table, "\t" if suffix == ".tsv" else ",", output, notes)
    return count


def _values(cells: list[str | None], text: str, types: dict[str, str], notes: Counter[str]) -> list[Value]:
    properties = properties_from_json(text)
    exact = {
        name: value for name, value in properties.items() if types.get(name) != type_of(value) or not _fits(name, value)
    }
    hidden = sum(name == EXACT_LABELS or not is_reserved(name) for name in exact)
    notes[f"values fit no typed column. They are in {EXACT_COLUMN}, which a load reads and neo4j-admin skips"] += hidden
    values = (None if name in exact else properties.get(name) for name in types)
    return [*cells, *values, properties_to_json(exact) if exact else None]


def _write_text(
    header: list[str], rows: Iterator[list[Value]], separator: str, output: IO[bytes], notes: Counter[str]
) -> None:
    def cell(value: Value) -> str:
        if value is None:
            return ""
        text = text_of(value)
        if type_of(value).startswith("string") and (guarded := with_formula_guard(text)) != text:
            notes["texts start like a formula and got an apostrophe, which a load removes and neo4j-admin keeps"] += 1
            text = guarded
        # Quotes tell empty text from no value.
        return text if re.fullmatch(r"[\w.:;+-]+", text) else '"' + text.replace('"', '""') + '"'

    output.write(f"{separator.join(header)}\n".encode())
    output.writelines(f"{separator.join(map(cell, row))}\n".encode() for row in rows)


def _write_parquet(header: list[str], rows: Iterator[list[Value]], output: IO[bytes]) -> None:
    schema = pa.schema([(name, _ARROW_TYPES.get(name.partition(":")[2], pa.string())) for name in header])
    with pq.ParquetWriter(pa.PythonFile(output, "w"), schema) as parquet:
        while batch := list(islice(rows, _CELLS_AT_ONCE // len(header))):
            columns = [
                [value if value is None or type_ != pa.string() else text_of(value) for value in values]
                for type_, values in zip(schema.types, zip(*batch, strict=True), strict=True)
            ]
            parquet.write_table(pa.table(columns, schema=schema))
