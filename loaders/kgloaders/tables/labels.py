"""Label files: a key and its label, and with a header any further properties."""

from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.errors import InputError
from kgloaders.names import RDFS_LABEL, is_reserved
from kgloaders.report import REPEAT, excerpt
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgloaders.tables.ends import keys_of
from kgloaders.tables.reader import first_rows, key_checks, open_table, valid_rows
from kgloaders.tables.rows import Rows
from kgloaders.tables.spellings import is_key_name, is_label_name, words

_MOST_TITLE_ROWS = 10
_MOST_KEY_COLUMNS = 10
_IS_ENTITY = "key IN (SELECT subject FROM statements) OR key IN (SELECT object FROM statements)"


def _header(rows: Rows) -> int | None:
    for index in range(min(len(rows), _MOST_TITLE_ROWS)):
        names = rows.row(index)
        if any(map(is_label_name, names)) and any(not name or is_key_name(name) for name in names):
            return index
        if len(names) > 1:
            break
    return None


def _entities_among(keys: pa.Array, staging: Staging) -> int:
    return staging.value(
        f"SELECT count(*) FROM (SELECT DISTINCT unnest(?::TEXT[]) AS key) WHERE {_IS_ENTITY}", keys.to_pylist()
    )


def _key_column(source: Source, rows: Rows, candidates: list[int], staging: Staging) -> tuple[int, str | None]:
    """The column that names the most of this load's entities, and the label of the end whose ids it holds."""
    options = staging.options
    labelled = list(dict.fromkeys(options.end_labels.values()))
    ends = [*labelled, None] if len(options.end_labels) < 2 else [*labelled]
    if len(candidates) == len(ends) == 1:
        return candidates[0], ends[0]
    rows = rows.select(slice(2000))
    found = {(at, end): _entities_among(keys_of(rows.column(at), end), staging) for at in candidates for end in ends}
    key, end = max(found, key=found.__getitem__)
    if len(ends) > 1 and (
        sum(found[key, other] > 0 for other in ends) > 1 or (len(labelled) > 1 and not found[key, end])
    ):
        raise InputError(
            f"{source.name}: cannot tell which end its keys belong to. Nothing was loaded. Load the links first, and "
            "then this file alone, with --labels and the label of its nodes as --subject-label."
        )
    return key, end


def read_labels(source: Source, staging: Staging) -> None:
    separator, batches = open_table(source, staging.options.separator, 2)
    if (first := first_rows(batches, separator)) is None:
        return
    names, keys, label = ["key", "label"], [0], 1
    if (at := 0 if separator is None else _header(first)) is not None:
        names, first = first.row(at), first.select(slice(at + 1, None))
        # `name` goes before `last_name`.
        named = (at for at, name in enumerate(names) if is_label_name(name))
        label = min(named, key=lambda at: len(words(names[at])), default=1)
        keys = sorted((at for at in range(len(names)) if at != label), key=lambda at: not is_key_name(names[at]))
    key, end = _key_column(source, first, keys[:_MOST_KEY_COLUMNS] or [0], staging)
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
            *key_checks("key", keys_of(rows.column(key), end)),
        ]
        rows = rows.select(valid_rows(source, rows, checks, staging))
        staging.report.skip("has no label", pc.sum(pc.equal(rows.column(label), "")).as_py() or 0)
        for at, name in columns.items():
            table = pa.table({"subject": keys_of(rows.column(key), end), "object": rows.column(at)})
            table = table.filter(pc.and_(pc.not_equal(rows.column(at), ""), pc.not_equal(rows.column(label), "")))
            table = table.append_column("predicate", pa.repeat(name, len(table)))
            staging.append("labels", table.append_column("datatype", pa.repeat("string", len(table))))


def _check_keys(staging: Staging) -> None:
    used = f"{_IS_ENTITY} OR key IN (SELECT predicate FROM statements)"
    if staging.count("statements") and not staging.count("(SELECT subject AS key FROM labels)", used):
        key, entity = (staging.value(f"SELECT min(subject) FROM {table}") for table in ("labels", "statements"))
        raise InputError(
            f"The labels are for keys such as {excerpt(key)}, and none is an entity of this load, such as "
            f"{excerpt(entity)}. Nothing was loaded. Labels for stored entities need a load of their own."
        )


def count_labels(staging: Staging) -> None:
    """A row is one record, however many columns it has."""
    if staging.count("labels"):
        _check_keys(staging)
        rows, distinct = staging.sql(
            "SELECT count(*), count(DISTINCT (subject, object)) FROM labels WHERE predicate = ?",
            staging.predicates.of(RDFS_LABEL),
        )[0]
        staging.replace("labels", "SELECT DISTINCT * FROM labels")
        staging.report.stored += distinct
        staging.report.skip(REPEAT, rows - distinct)
