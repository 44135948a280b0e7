"""Whether a snapshot's nodes still have their ids. During a long job, another node may take a deleted one's."""

from collections.abc import Iterable

import numpy as np

from kgplugin.graph.arrays import Ints, find_sorted
from kgplugin.graph.derived import derived
from kgplugin.store.database import Database, Row
from kgplugin.store.keys import is_entity, key_expression
from kgplugin.store.sync.snapshot import Snapshot


def unchanged_nodes(database: Database, snapshot: Snapshot, node_ids: Iterable[int]) -> set[int]:
    """Those that have the same key. A node with no key must have the same labels, and still one same relationship.

    The answer holds for the open transaction, since Neo4j reuses no id that an open transaction may have seen.
    """
    ids = np.array(sorted(set(node_ids)), np.int64)
    entities = snapshot.entities_of(ids)
    ids, entities = ids[entities >= 0], entities[entities >= 0]
    keys = snapshot.graph.keys.take(entities)
    keyed = keys.is_valid().to_numpy(zero_copy_only=False)
    [same] = database.write(
        "UNWIND range(0, size($ids) - 1) AS i MATCH (n) WHERE id(n) = $ids[i] "
        f"AND {is_entity(snapshot.projection.labels)} AND {key_expression(snapshot.projection.key or {})} = $keys[i] "
        "RETURN collect(id(n)) AS ids",
        {"ids": ids[keyed].tolist(), "keys": keys.drop_null().to_pylist()},
    )
    if keyed.all():
        return set(same["ids"])
    [alike] = database.write(
        "UNWIND $rows AS row MATCH (n) WHERE id(n) = row.id AND size(labels(n)) = size(row.labels) "
        "AND all(label IN labels(n) WHERE label IN row.labels) AND (row.edges = [] OR EXISTS { "
        "UNWIND row.edges AS edge MATCH (s)-[r]->(o) WHERE id(r) = edge[0] AND [id(s), type(r), id(o)] = edge[1..] }) "
        "RETURN collect(id(n)) AS ids",
        {"rows": _descriptions(snapshot, entities[~keyed])},
    )
    return {*same["ids"], *alike["ids"]}


def _descriptions(snapshot: Snapshot, entities: Ints) -> list[Row]:
    graph, node_ids = snapshot.graph, snapshot.node_ids
    rows: list[Row] = [{"id": id_, "labels": [], "edges": []} for id_ in node_ids[entities].tolist()]
    for label, bearers in graph.labels.items():
        for position in np.flatnonzero(find_sorted(bearers, entities) >= 0):
            rows[position]["labels"].append(label)
    for row, statements in zip(rows, _witnesses(snapshot)[entities], strict=True):
        for statement in set(statements[statements >= 0].tolist()):
            start, end = int(node_ids[graph.head[statement]]), int(node_ids[graph.tail[statement]])
            type_ = graph.types[graph.type[statement]]
            row["edges"].append([int(snapshot.relationship_ids[statement]), start, type_, end])
    return rows


@derived
def _witnesses(snapshot: Snapshot) -> Ints:
    """[entities, 2]: a statement that leaves each entity and one that enters it, or -1."""
    graph = snapshot.graph
    witnesses = np.full((graph.num_entities, 2), -1, np.int64)
    witnesses[graph.head, 0] = witnesses[graph.tail, 1] = np.arange(graph.num_statements)
    return witnesses
