"""Nodes and facts as people read them."""

import re
from collections.abc import Iterable, Mapping

from kgloaders.wikidata.values import ENTITY
from kgplugin.store.database import Database
from kgplugin.store.sync.snapshot import Snapshot

Fact = tuple[int, int, int]  # head, type, tail

_NAME = "toStringOrNull(coalesce(n.name, n.title, n.label))"
_WIKIDATA_PROPERTY = re.compile(r"P\d+")
_SNAKE_CASE = re.compile(r"[A-Z]+(_[A-Z]+)+|[A-Z]{2,}|[a-z]+(_[a-z]+)+")
_CAMEL_CASE = re.compile(r"[a-z]{2,}([A-Z][a-z]+)+")


class Names:
    """Reads the names that some facts need, all at once."""

    def __init__(self, database: Database, snapshot: Snapshot, facts: Iterable[Fact]) -> None:
        facts, self._types = set(facts), snapshot.graph.types
        entities = sorted({entity for head, _, tail in facts for entity in (head, tail)})
        self.nodes: dict[int, str] = {}
        self.element_ids: dict[int, str | None] = {}
        if entities:
            ids, keys = snapshot.node_ids[entities].tolist(), snapshot.graph.keys.take(entities).to_pylist()
            query = f"MATCH (n) WHERE id(n) IN $ids RETURN collect([id(n), elementId(n), {_NAME}]) AS nodes"
            found = {id_: rest for id_, *rest in database.read(query, {"ids": ids})[0]["nodes"]}
            for entity, id_, key in zip(entities, ids, keys, strict=True):
                self.element_ids[entity], name = found.get(id_, (None, None))
                self.nodes[entity] = name or key or f"node {id_}"
        self.types = types_in_words(database, {type_: self._types[type_] for _, type_, _ in facts})

    def pattern(self, fact: Fact) -> str:
        """Such as `(Ada)-[:BORN_IN]->(London)`."""
        head, type_, tail = fact
        return f"({self.nodes[head]})-[:{self._types[type_]}]->({self.nodes[tail]})"

    def words(self, fact: Fact) -> str:
        """Such as `Ada born in London`."""
        head, type_, tail = fact
        return f"{self.nodes[head]} {self.types[type_]} {self.nodes[tail]}"


def types_in_words(database: Database, types: Mapping[int, str]) -> dict[int, str]:
    labels = _property_labels(database, [name for name in types.values() if _WIKIDATA_PROPERTY.fullmatch(name)])
    return {type_: labels.get(name) or _in_words(name) for type_, name in types.items()}


def _property_labels(database: Database, properties: list[str]) -> dict[str, str]:
    """A Wikidata property has a label where its own entity was loaded."""
    if not properties:
        return {}
    ids = {prefix + id_: id_ for id_ in properties for prefix in ("", ENTITY)}
    rows = database.read(
        "MATCH (n:Resource) WHERE n.uri IN $uris RETURN n.uri AS uri, n.name AS name", {"uris": [*ids]}
    )
    return {ids[row["uri"]]: str(row["name"]) for row in rows if row["name"] not in (None, ids[row["uri"]])}


def _in_words(type_: str) -> str:
    """A name in no common style, such as `CtD`, stays as it is."""
    if _CAMEL_CASE.fullmatch(type_):
        return re.sub("(?=[A-Z])", " ", type_).lower()
    return type_.replace("_", " ").lower() if _SNAKE_CASE.fullmatch(type_) else type_
