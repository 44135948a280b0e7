"""One batch's changes, collected as columns and sent in a few statements."""

from collections import Counter
from typing import Any

from kgloaders.statements import Detail, Statement
from kgplugin.errors import DatabaseError
from kgplugin.store.database import Database
from kgplugin.store.layout import DENIAL, STATEMENT
from kgplugin.store.statements import as_parameters, is_denial, properties_of, set_properties

# Types and labels are parameters, so that one plan serves them all: planning a statement for each of a thousand types
# takes longer than writing their relationships. Early 5.26 releases mixed such types up, hence the count.
_CREATE_LINKS = """
UNWIND range(0, size($types) - 1) AS i
MATCH (a) WHERE id(a) = $starts[i] MATCH (b) WHERE id(b) = $ends[i]
CREATE (a)-[r:$($types[i])]->(b) {set}
RETURN count(CASE WHEN type(r) = $types[i] THEN 1 END) AS n"""
_EACH = "UNWIND range(0, size($plain) - 1) AS i"
_SET = "$plain[i]", "$constructed[i]"
_CREATE_STATEMENTS = f"""{_EACH} CREATE (x:_Kg:{STATEMENT}) {set_properties("x", *_SET)}
FOREACH (_ IN CASE WHEN $denials[i] THEN [1] ELSE [] END | SET x:{DENIAL})"""
_UPDATE_LINKS = f"{_EACH} MATCH ()-[x]->() WHERE id(x) = $ids[i] {set_properties('x', *_SET)}"
_UPDATE_NODES = f"{_EACH} MATCH (x) WHERE id(x) = $ids[i] {set_properties('x', *_SET)}"
_ADD_LABELS = """
UNWIND range(0, size($ids) - 1) AS i MATCH (n) WHERE id(n) = $ids[i] SET n:$($labels[i])
RETURN count(CASE WHEN $labels[i] IN labels(n) THEN 1 END) AS n"""
_DELETE_LINKS = "UNWIND $ids AS id MATCH ()-[r]->() WHERE id(r) = id DELETE r"
_DELETE_STATEMENTS = "UNWIND $ids AS id MATCH (s) WHERE id(s) = id DETACH DELETE s"

Rows = list[tuple[Any, ...]]


class Edits:
    def __init__(self, node_ids: dict[str, int], counts: Counter[str]) -> None:
        self._node_ids, self._counts = node_ids, counts
        self._bare_links: Rows = []
        self._links: Rows = []
        self._statements: Rows = []
        self._link_updates: Rows = []
        self._node_updates: Rows = []
        self._labels: Rows = []
        self._link_deletions: Rows = []
        self._statement_deletions: Rows = []

    def create(self, statement: Statement, detail: Detail) -> None:
        if not statement.is_link:
            self._statements.append((is_denial(statement, detail), *as_parameters(properties_of(statement, detail))))
            return
        link = self._node_ids[statement.subject], statement.predicate, self._node_ids[statement.object]
        if statement.is_plain and statement.graph is None:
            self._bare_links.append(link)
        else:
            self._links.append((*link, *as_parameters(properties_of(statement, detail))))

    def update_link(self, id_: int, before: Statement, after: Statement) -> None:
        """In place, so that the user's own properties on it stay."""
        removed = dict.fromkeys(properties_of(before, before.details()))
        self._link_updates.append((id_, *as_parameters(removed | properties_of(after, after.details()))))

    def delete(self, id_: int, statement: Statement) -> None:
        (self._link_deletions if statement.is_link else self._statement_deletions).append((id_,))

    def update_node(self, key: str, properties: dict[str, Any]) -> None:
        """None removes a property."""
        self._node_updates.append((self._node_ids[key], *as_parameters(properties)))

    def add_label(self, key: str, label: str) -> None:
        self._labels.append((self._node_ids[key], label))

    def send(self, database: Database) -> None:
        with_properties = _CREATE_LINKS.format(set=set_properties("r", *_SET))
        for query, columns, rows in (
            (_DELETE_LINKS, "ids", self._link_deletions),
            (_DELETE_STATEMENTS, "ids", self._statement_deletions),
            (_UPDATE_LINKS, "ids plain constructed", self._link_updates),
            (_UPDATE_NODES, "ids plain constructed", self._node_updates),
            (_ADD_LABELS, "ids labels", self._labels),
            (_CREATE_STATEMENTS, "denials plain constructed", self._statements),
            (_CREATE_LINKS.format(set=""), "starts types ends", self._bare_links),
            (with_properties, "starts types ends plain constructed", self._links),
        ):
            if rows:
                parameters = dict(zip(columns.split(), map(list, zip(*rows, strict=True)), strict=True))
                if (result := database.write(query, parameters)) and result[0]["n"] != len(rows):
                    raise DatabaseError(
                        "Neo4j wrote other types or labels than it was given, as early 5.26 releases do, or a node was "
                        "deleted meanwhile. This batch was rolled back. Upgrade Neo4j if needed, and load again."
                    )
        self._counts["relationshipsCreated"] += len(self._bare_links) + len(self._links)
        self._counts["relationshipsUpdated"] += len(self._link_updates)
        self._counts["relationshipsDeleted"] += len(self._link_deletions)
