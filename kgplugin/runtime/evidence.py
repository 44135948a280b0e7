"""The rule and the stored facts behind a predicted link, as text."""

from itertools import pairwise

from kgplugin.graph.arrays import Ints
from kgplugin.graph.relations import oriented, type_of
from kgplugin.runtime.serving import Served
from kgplugin.store.database import Database, Row


def evidence_columns(database: Database, served: Served, sources: Ints, relations: Ints, targets: Ints) -> list[Row]:
    """For each link its `rule` and its `evidence`, one text a fact; both are None where no rule supports it."""
    found = served.predictor.evidence(sources, relations, targets)
    names = _names(database, served, sorted({entity for path in found if path for entity in path.entities}))
    types = served.snapshot.graph.types

    def fact(ends: tuple[int, int], relation: int) -> str:
        head, tail = oriented(relation, *ends)
        return f"({names[head]})-[:{types[type_of(relation)]}]->({names[tail]})"

    return [
        {"rule": path and path.rule, "evidence": path and list(map(fact, pairwise(path.entities), path.relations))}
        for path in found
    ]


def _names(database: Database, served: Served, entities: list[int]) -> dict[int, str]:
    if not entities:
        return {}
    ids, keys = served.snapshot.node_ids[entities].tolist(), served.snapshot.graph.keys.take(entities).to_pylist()
    query = "MATCH (n) WHERE id(n) IN $ids RETURN id(n) AS id, toStringOrNull(coalesce(n.name, n.title)) AS name"
    named = {row["id"]: row["name"] for row in database.read(query, {"ids": ids})}
    return {e: named.get(id_) or key or f"node {id_}" for e, id_, key in zip(entities, ids, keys, strict=True)}
