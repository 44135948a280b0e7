"""Cuts staged statements into batches, each of which is one transaction."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.staging import Staging
from kgloaders.statements import COPY
from kgplugin.graph.arrays import Mask

BATCH_ROWS = 100_000
_BYTES_A_ROW = 40  # a statement with this much more text costs about as much as another bare one
_MANY_BATCHES = 5
_MANY_TYPES = 50  # at the subject of the average link


def mask(condition: pa.Array | pa.ChunkedArray) -> Mask:
    return condition.to_numpy(zero_copy_only=False)


def has_many_types_a_node(staging: Staging) -> bool:
    """Neo4j keeps a list of a hub's types, and walks it for each type that a transaction adds to the hub; the offline
    importer walks it for each relationship. Where those lists are long, batches of a few types each are far faster."""
    if staging.count("statements") < _MANY_BATCHES * BATCH_ROWS:
        return False
    return staging.value(f"""
        SELECT coalesce(sum(links * types) / sum(links), 0) > {_MANY_TYPES} FROM (
            SELECT sum(n) AS links, count(*) AS types FROM (
                SELECT hash(subject) AS subject, hash(predicate), count(*) AS n
                FROM statements WHERE {staging.bare_links()} GROUP BY ALL)
            GROUP BY subject)""")


def in_batch_order(statements: str, by_type: bool) -> str:
    """A query, in the order of its subjects or grouped by type and then by subject."""
    # Hashes keep equal keys together, and sort far faster than IRIs that share a long prefix.
    return f"FROM ({statements}) ORDER BY {'predicate, hash(subject), hash(object)' if by_type else 'ALL'}"


def batches_of(sorted_statements: Iterable[pa.RecordBatch], by_type: bool = False) -> Iterator[pa.Table]:
    """A subject's statements, or a type's, stay together unless they are very many. One triple's always do."""
    # Each batch of types walks every hub's list once, so these are fewer and larger.
    unit, rows = ("predicate", 2 * BATCH_ROWS) if by_type else ("subject", BATCH_ROWS)
    held: list[pa.RecordBatch] = []
    size = 0
    for piece in sorted_statements:
        held.append(piece)
        size += int(_costs(piece).sum())
        # Looking for a cut costs a pass over all that is held, so it waits until one is likely.
        while size >= rows + rows // 4 and (cut := _cut(table := pa.Table.from_batches(held), unit, rows)):
            yield table.slice(0, cut).combine_chunks()
            held = table.slice(cut).to_batches()
            size = sum(int(_costs(piece).sum()) for piece in held)
    if size:
        yield pa.Table.from_batches(held).combine_chunks()


def _costs(rows: pa.RecordBatch | pa.Table) -> np.ndarray:
    literal = pc.if_else(pc.is_null(rows["datatype"]), 0, pc.binary_length(rows["object"]))
    return 1 + pc.add(literal, pc.binary_length(rows["detail"]).fill_null(0)).to_numpy() // _BYTES_A_ROW


def _starts(table: pa.Table, column: str) -> Mask:
    return np.r_[True, mask(pc.not_equal(table[column][1:], table[column][:-1]))]


def _cut(table: pa.Table, unit: str, rows: int) -> int:
    """How many rows the first batch takes, or 0 if it needs more to be whole."""
    before = np.cumsum(costs := _costs(table)) - costs
    units = _starts(table, unit)
    # A Wikidata entity is replaced as a whole. Its copy is its first row.
    copies = mask(pc.equal(table["predicate"], COPY))[np.flatnonzero(units)][np.cumsum(units) - 1]
    within = (before >= rows + BATCH_ROWS) & ~copies & (_starts(table, "predicate") | _starts(table, "object"))
    return int(np.argmax((before >= rows) & units | within))
