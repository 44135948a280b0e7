"""One batch's changes, collected as columns and sent in a few statements."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from kgloaders.statements import Statement
from kgplugin.errors import DatabaseError
from kgplugin.store.database import Database, Row
from kgplugin.store.layout import DENIAL, STATEMENT
from kgplugin.store.statements import Creation, as_parameters, creation_of, properties_of, set_constructed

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
_DELETE_LINKS = "UNWIND $ids AS id MATCH ()-[r]->() WHERE id(r) = id DELETE r"
_DELETE_STATEMENTS = "UNWIND $ids AS id MATCH (s) WHERE id(s) = id DETACH DELETE s"

Rows = list[tuple[Any, ...]]


class Edits:
    def __init__(self, node_ids: dict[str, int], creations: dict[Statement, Creation], counts: Counter[str]) -> None:
        """`creations` are those of the batch's statements, worked out already."""
        self._node_ids, self._creations, self._counts = node_ids, creations, counts
        self._types: dict[str, int] = {}
        self._bare_links: Row = {}
        self._links: Rows = []
        self._statements: Rows = []
        self._link_updates: Rows = []
        self._node_updates: Rows = []
        self._labels: Rows = []
        self._link_deletions: Rows = []
        self._statement_deletions: Rows = []

    def _type(self, name: str) -> int:
        return self._types.setdefault(name, len(self._types))

    def create_bare_links(self, links: pa.Table) -> None:
        """Links with at most a confidence. Called once."""
        if not links.num_rows:
            return
        node = self._node_ids.__getitem__
        for parameter, column, number in (
            ("starts", "subject", node),
            ("ends", "object", node),
            ("types", "predicate", self._type),
        ):
            encoded = links[column].combine_chunks().dictionary_encode()
            numbers = np.array(list(map(number, encoded.dictionary.to_pylist())))
            self._bare_links[parameter] = numbers[encoded.indices.to_numpy()].tolist()
        if links["confidence"].null_count < links.num_rows:
            self._bare_links["confidences"] = links["confidence"].to_pylist()

    def create(self, statement: Statement) -> None:
        creation = self._creations.get(statement) or creation_of(statement, statement.details())
        if statement.is_link:
            ends = self._node_ids[statement.subject], self._node_ids[statement.object]
            self._links.append((*ends, self._type(statement.predicate), *creation[1:]))
        else:
            self._statements.append(creation)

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
        for query, parameters in self._queries():
            if (result := database.write(query, parameters | {"names": list(self._types)})) and not result[0]["whole"]:
                raise DatabaseError(
                    "Neo4j wrote other types or labels than it was given, as early 5.26 releases do, or a node was "
                    "deleted meanwhile. This batch was rolled back. Upgrade Neo4j if needed, and load again."
                )
        self._counts["relationshipsCreated"] += len(self._bare_links.get("types", ())) + len(self._links)
        self._counts["relationshipsUpdated"] += len(self._link_updates)
        self._counts["relationshipsDeleted"] += len(self._link_deletions)

    def _queries(self) -> Iterator[tuple[str, Row]]:
        for query, columns, rows in (
            (_DELETE_LINKS, "ids", self._link_deletions),
            (_DELETE_STATEMENTS, "ids", self._statement_deletions),
            (_UPDATE_LINKS, "ids plain constructed", self._link_updates),
            (_UPDATE_NODES, "ids plain constructed", self._node_updates),
            (_ADD_LABELS, "ids labels", self._labels),
            (_CREATE_STATEMENTS, "denials plain constructed", self._statements),
            (_CREATE_LINKS.format(set=_SET), "starts ends types plain constructed", self._links),
        ):
            if rows:
                parameters = dict(zip(columns.split(), map(list, zip(*rows, strict=True)), strict=True))
                # Most batches have no times or points, and the clause for them slows every row.
                constructs = any(parameters.get("constructed", ()))
                yield query.replace(_SET, _SET + _SET_CONSTRUCTED) if constructs else query, parameters
        if self._bare_links:
            weighed = "confidences" in self._bare_links
            yield _CREATE_LINKS.format(set="SET x.confidence = $confidences[i]" if weighed else ""), self._bare_links
