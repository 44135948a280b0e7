"""One batch's writes, collected as columns and sent in a few statements."""

from collections.abc import Iterator
from typing import Any

from kgplugin.errors import DatabaseError
from kgplugin.store.database import Database, Row
from kgplugin.store.layout import DENIAL, STATEMENT
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.properties import Properties
from kgplugin.store.statements import as_parameters, set_constructed

# Types and labels are parameters, so that one plan serves them all: planning a statement for each of a thousand types
# takes longer than writing their relationships. Early 5.26 releases mixed such types up, hence the count.
_CREATE_LINKS = """
UNWIND range(0, size($types) - 1) AS i WITH i, $starts[i] AS start, $ends[i] AS end, $names[$types[i]] AS name
MATCH (a) WHERE id(a) = start MATCH (b) WHERE id(b) = end
CREATE (a)-[x:$(name)]->(b) {set}
RETURN count(CASE WHEN type(x) = name THEN 1 END) = size($types) AS whole"""
_EACH = "UNWIND range(0, size($plain) - 1) AS i"
_SET = "SET x += $plain[i]"
_SET_CONSTRUCTED = set_constructed("x", "$constructed[i]")
_CREATE_STATEMENTS = f"""{_EACH} CREATE (x:_Kg:{STATEMENT}) {_SET}
FOREACH (_ IN CASE WHEN $denials[i] THEN [1] ELSE [] END | SET x:{DENIAL})"""
_UPDATE_LINKS = f"{_EACH} MATCH ()-[x]->() WHERE id(x) = $ids[i] {_SET}"
_UPDATE_NODES = f"{_EACH} MATCH (x) WHERE id(x) = $ids[i] {_SET}"
_ADD_LABELS = """
UNWIND range(0, size($ids) - 1) AS i MATCH (n) WHERE id(n) = $ids[i] SET n:$($labels[i])
RETURN count(CASE WHEN $labels[i] IN labels(n) THEN 1 END) = size($ids) AS whole"""
_REMOVE_LABELS = "UNWIND range(0, size($ids) - 1) AS i MATCH (n) WHERE id(n) = $ids[i] REMOVE n:$($labels[i])"
_CREATE_NODES = f"{_EACH} CREATE (x) {_SET} RETURN collect([i, id(x)]) AS pairs"
_DELETE_LINKS = "UNWIND $ids AS id MATCH ()-[r]->() WHERE id(r) = id DELETE r"
_DELETE_NODES = "UNWIND $ids AS id MATCH (s) WHERE id(s) = id DETACH DELETE s"

Rows = list[tuple[Any, ...]]


def _columns(query: str, names: str, rows: Rows) -> tuple[str, Row]:
    parameters = dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))
    # Most batches have no times or points, and the clause for them slows every row.
    return query.replace(_SET, _SET + _SET_CONSTRUCTED) if any(parameters.get("constructed", ())) else query, parameters


def create_nodes(database: Database, nodes: list[tuple[list[str], Properties]], outcome: Outcome) -> dict[int, int]:
    """From their labels and properties. Returns each one's id, by its position."""
    if not nodes:
        return {}
    query, parameters = _columns(_CREATE_NODES, "plain constructed", [as_parameters(values) for _, values in nodes])
    ids = dict(database.write(query, parameters)[0]["pairs"])
    writes = Writes(outcome)
    writes.labels = [(ids[position], label) for position, (labels, _) in enumerate(nodes) for label in labels]
    writes.send(database)
    outcome.counts["nodesCreated"] += len(nodes)
    return ids


class Writes:
    """Nodes and relationships are given by their ids. A property of None is removed."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.bare_links: Row = {}
        self.links: Rows = []
        self.statements: Rows = []
        self.labels: Rows = []
        self.label_removals: Rows = []
        self.link_deletions: Rows = []
        self.node_deletions: Rows = []
        self._link_updates: Rows = []
        self._node_updates: Rows = []
        self._types: dict[str, int] = {}

    def type_number(self, name: str) -> int:
        return self._types.setdefault(name, len(self._types))

    def set_link(self, id_: int, properties: Properties) -> None:
        if properties:
            self._link_updates.append((id_, *as_parameters(properties)))

    def set_node(self, id_: int, properties: Properties) -> None:
        if properties:
            self._node_updates.append((id_, *as_parameters(properties)))

    def send(self, database: Database) -> None:
        for query, parameters in self._queries():
            result = database.write(query, parameters | {"names": list(self._types)})
            if result and not result[0]["whole"]:
                raise DatabaseError(
                    "Neo4j wrote other types or labels than it was given, as early 5.26 releases do, or a node was "
                    "deleted meanwhile. This batch was rolled back. Upgrade Neo4j if needed, and load again."
                )
        counts = self.outcome.counts
        counts["relationshipsCreated"] += len(self.bare_links.get("types", ())) + len(self.links)
        counts["relationshipsUpdated"] += len(self._link_updates)
        counts["relationshipsDeleted"] += len(self.link_deletions)

    def _queries(self) -> Iterator[tuple[str, Row]]:
        for query, columns, rows in (
            (_DELETE_LINKS, "ids", self.link_deletions),
            (_DELETE_NODES, "ids", self.node_deletions),
            (_UPDATE_LINKS, "ids plain constructed", self._link_updates),
            (_UPDATE_NODES, "ids plain constructed", self._node_updates),
            (_REMOVE_LABELS, "ids labels", self.label_removals),
            (_ADD_LABELS, "ids labels", self.labels),
            (_CREATE_STATEMENTS, "denials plain constructed", self.statements),
            (_CREATE_LINKS.format(set=_SET), "starts ends types plain constructed", self.links),
        ):
            if rows:
                yield _columns(query, columns, rows)
        if self.bare_links:
            weighed = "confidences" in self.bare_links
            yield _CREATE_LINKS.format(set="SET x.confidence = $confidences[i]" if weighed else ""), self.bare_links
