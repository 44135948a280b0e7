"""Label files: a key and its label, and with a header any further properties."""

import re
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.errors import InputError
from kgloaders.names import RDFS_LABEL, is_reserved
from kgloaders.report import REPEAT
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgloaders.tables.reader import key_checks, open_table, valid_rows

_KEY = re.compile(r"(entity|node|relation)?[ _]?(id|key|uri|iri|qid|mid)?", re.IGNORECASE)
_LABEL = re.compile(r"(entity|node|relation)?[ _]?(label|name|title|text)", re.IGNORECASE)


def read_labels(source: Source, staging: Staging) -> None:
    separator, batches = open_table(source, staging.options.separator, 2)
    if (first := next((rows for rows in batches if len(rows)), None)) is None:
        return
    names = first.row(0)
    key = next((at for at, name in enumerate(names) if _KEY.fullmatch(name)), None)
    label = next((at for at, name in enumerate(names) if _LABEL.fullmatch(name)), None)
    if separator is None or (key is not None and label is not None):
        first = first.select(slice(1, None))
    else:
        names, key, label = ["key", "label"], 0, 1
    if key is None or label is None:
        key, label = 0, 1
    if reserved := next(filter(is_reserved, names), None):
        raise InputError(f"{source.name}: the column name '{reserved}' is reserved.")
    columns = {at: name for at, name in enumerate(names) if name and at != key}
    columns[label] = staging.predicates.of(RDFS_LABEL)
    for rows in chain([first], batches):
        checks = [
            (
                (rows.sizes < 2) | (rows.widths > len(names)),
                lambda cells: f"expected {len(names)} fields, found {len(cells)}",
            ),
            *key_checks("key", rows.column(key)),
        ]
        rows = rows.select(valid_rows(source, rows, checks, staging))
        staging.report.skip("has no label", pc.sum(pc.equal(rows.column(label), "")).as_py() or 0)
        for at, name in columns.items():
            table = pa.table({"subject": rows.column(key), "object": rows.column(at)})
            table = table.filter(pc.and_(pc.not_equal(rows.column(at), ""), pc.not_equal(rows.column(label), "")))
            table = table.append_column("predicate", pa.repeat(name, len(table)))
            staging.append("labels", table.append_column("datatype", pa.repeat("string", len(table))))


def count_labels(staging: Staging) -> None:
    """A row is one record, however many columns it has."""
    if staging.count("labels"):
        rows, distinct = staging.sql(
            "SELECT count(*), count(DISTINCT (subject, object)) FROM labels WHERE predicate = ?",
            staging.predicates.of(RDFS_LABEL),
        )[0]
        staging.replace("labels", "SELECT DISTINCT * FROM labels")
        staging.report.stored += distinct
        staging.report.skip(REPEAT, rows - distinct)
