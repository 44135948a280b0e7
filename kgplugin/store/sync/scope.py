"""The nodes and relationships that a Cypher query or a neighbourhood selects."""

import numpy as np

from kgplugin.errors import DatabaseError, InputError
from kgplugin.graph.arrays import Ints
from kgplugin.store.database import quote
from kgplugin.store.keys import key_expression
from kgplugin.store.sync.scan import Scan

# The map hides each column's type from Cypher's checker, which would refuse `nodes(x)` for a node.
_ENTITIES_RETURNED = """
UNWIND [{columns}] AS column UNWIND column.value AS x
UNWIND CASE WHEN x IS :: PATH NOT NULL THEN nodes(x) + relationships(x) ELSE [x] END AS item
WITH {{value: item}}.value AS x
WITH x, x IS :: NODE NOT NULL AS node, x IS :: RELATIONSHIP NOT NULL AS relationship
RETURN collect(DISTINCT CASE WHEN node THEN id(x) END) AS nodes,
       collect(DISTINCT CASE WHEN relationship THEN id(x) END) AS relationships
"""


def select(scan: Scan) -> tuple[Ints, Ints]:
    """Node ids, and the ids of at least the relationships between them."""
    return _by_query(scan) if scan.projection.cypher else _by_hops(scan)


def _by_query(scan: Scan) -> tuple[Ints, Ints]:
    projection, database = scan.projection, scan.database
    call = f"CALL () {{ {(projection.cypher or '').strip().rstrip(';')}\n}}"
    try:
        first = database.read(f"{call} RETURN * LIMIT 1", projection.params)
    except DatabaseError as error:
        raise InputError(
            f"The projection's query must only read, and return named nodes or relationships. {error}"
        ) from None
    columns = ", ".join(f"{{value: {quote(column)}}}" for column in (first[0] if first else ()))
    [row] = database.read(call + _ENTITIES_RETURNED.format(columns=columns), projection.params)
    nodes, relationships = (np.unique(np.array(row[name], np.int64)) for name in ("nodes", "relationships"))
    if not len(relationships):
        return nodes, np.unique(scan.relationships_of(nodes))
    facts = scan.relationships(relationships)
    return np.unique(np.concatenate([nodes, facts.starts, facts.ends])), facts.ids


def _by_hops(scan: Scan) -> tuple[Ints, Ints]:
    key = scan.projection.key or {}
    [row] = scan.database.read(
        f"MATCH (n) WHERE {key_expression(key)} IN $keys OR {key_expression(key, prefixed=False)} IN $keys "
        "RETURN collect(id(n)) AS ids",
        {"keys": scan.projection.around},
    )
    reached = relationships = np.empty(0, np.int64)
    candidates = np.unique(np.array(row["ids"], np.int64))
    for _ in range(scan.projection.hops + 1):
        frontier = scan.nodes(np.setdiff1d(candidates, reached))["id"].to_numpy()
        facts = scan.relationships(np.unique(scan.relationships_of(frontier)))
        reached, relationships = np.union1d(reached, frontier), np.union1d(relationships, facts.ids)
        candidates = np.union1d(facts.starts, facts.ends)
    return reached, relationships
