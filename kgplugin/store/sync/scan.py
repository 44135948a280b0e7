"""Reads a projection's nodes and relationships as columns: all of them, or those with given ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from kgplugin.graph.arrays import Floats, Ints, find_sorted
from kgplugin.graph.literals import literal_token
from kgplugin.progress import Progress
from kgplugin.store.database import Database, Row, Topology, quote
from kgplugin.store.keys import is_entity, key_expression
from kgplugin.store.reserved import PREDICTED, PREFIX, RUN_MARK, is_fact
from kgplugin.store.sync.projection import Projection

# Bounds on what one statement holds in Neo4j's memory.
_IDS_A_STATEMENT = 100_000
_ROWS_A_STATEMENT = 2_000_000

NODES = pa.schema({"id": pa.int64(), "key": pa.large_string(), "labels": pa.list_(pa.string())})
# `text` is the value where it might be an entity's key, and `token` its category otherwise.
QUALIFIERS = pa.schema({"id": pa.int64(), "name": pa.string(), "text": pa.large_string(), "token": pa.large_string()})


@dataclass(frozen=True)
class Scan:
    """`ids` of None means all. Results are sorted by id."""

    database: Database
    projection: Projection
    progress: Progress

    def count(self, pattern: str) -> int:
        return self.database.read(f"MATCH {pattern} RETURN count(*) AS count")[0]["count"]

    def nodes(self, ids: Ints | None) -> pa.Table:
        key = key_expression(self.projection.key or {})
        rows = self.in_parts(
            "(n)",
            "n",
            ids,
            f"AND {is_entity(self.projection.labels)} "
            f"RETURN labels(n) AS labels, collect(id(n)) AS ids, collect(coalesce({key}, '')) AS keys",
            weight=4,
        )
        tables = [
            pa.table(
                [row["ids"], [key or None for key in row["keys"]], _repeated(sorted(row["labels"]), len(row["ids"]))],
                schema=NODES,
            )
            for row in rows
        ]
        return pa.concat_tables([NODES.empty_table(), *tables]).sort_by("id")

    def relationships(self, ids: Ints | None) -> Topology:
        """The facts among them, whatever their ends are."""
        found = self.database.topology(self.projection.types or None) if ids is None else None
        found = self._facts_of(found or self._relationships_by_cypher(ids))
        if np.all(found.ids[1:] > found.ids[:-1]):
            return found
        return found.select(np.argsort(found.ids, kind="stable"))

    def relationships_of(self, nodes: Ints) -> Ints:
        rows = self.in_parts("(n)-[r]-()", "n", nodes, "RETURN collect(id(r)) AS ids")
        return _column(list(rows), "ids")

    def confidences(self, ids: Ints | None, facts: Ints) -> Floats | None:
        """float32 [facts]. A value that is not a number from 0 to 1 is unknown."""
        if not self.projection.confidence:
            return None
        value = f"r.{quote(self.projection.confidence)}"
        returned = f"AND 0 <= {value} <= 1 RETURN collect(id(r)) AS ids, collect({value}) AS values"
        rows = list(self.in_parts("()-[r]->()", "r", ids, returned))
        positions = find_sorted(facts, _column(rows, "ids"))
        confidence = np.full(len(facts), np.nan, np.float32)
        confidence[positions[positions >= 0]] = _column(rows, "values", np.float32)[positions >= 0]
        return confidence

    def qualifiers(self, ids: Ints | None) -> pa.Table:
        tables = [QUALIFIERS.empty_table()]
        if names := self.projection.qualifiers:
            returned = (
                f"AND {is_fact('r')} UNWIND [name IN keys(r) WHERE name IN $names] AS name UNWIND r[name] AS value "
                "RETURN name, collect(id(r)) AS ids, "
                "collect(CASE WHEN value IS :: INTEGER | FLOAT | BOOLEAN THEN value ELSE toString(value) END) AS values"
            )
            for row in self.in_parts("()-[r]->()", "r", ids, returned, weight=4, names=names):
                name, values = row["name"], row["values"]
                texts = [value if isinstance(value, str) else None for value in values]
                tokens = [literal_token(name, value) for value in values]
                tables.append(pa.table([row["ids"], [name] * len(values), texts, tokens], schema=QUALIFIERS))
        return sorted_qualifiers(pa.concat_tables(tables))

    def _facts_of(self, found: Topology) -> Topology:
        always_facts = np.array([not name.startswith(PREFIX) and name != PREDICTED for name in found.types])
        if always_facts.all():
            return found
        unmarked = f"MATCH ()-[r:{PREDICTED}]->() WHERE r.{RUN_MARK} IS NULL RETURN collect(id(r)) AS ids"
        # Asking for the user's own keeps out a prediction that is removed between the two reads.
        users_own = self.database.read(unmarked)[0]["ids"] if PREDICTED in found.types else []
        return found.select(always_facts[found.type] | np.isin(found.ids, users_own))

    def _relationships_by_cypher(self, ids: Ints | None) -> Topology:
        types = f":{'|'.join(map(quote, self.projection.types))}" if self.projection.types else ""
        returned = "RETURN type(r) AS type, collect(id(r)) AS ids, collect(id(a)) AS starts, collect(id(b)) AS ends"
        # A relationship that is deleted during the read can come back without a type.
        rows = [row for row in self.in_parts(f"(a)-[r{types}]->(b)", "r", ids, returned) if row["type"] is not None]
        codes = {name: code for code, name in enumerate({row["type"] for row in rows})}
        type_ = np.repeat(np.array([codes[row["type"]] for row in rows], np.int32), [len(row["ids"]) for row in rows])
        return Topology(_column(rows, "ids"), _column(rows, "starts"), _column(rows, "ends"), type_, tuple(codes))

    def in_parts(
        self, pattern: str, variable: str, ids: Ints | None, rest: str, weight: int = 1, **parameters: Any
    ) -> Iterator[Row]:
        """`MATCH pattern WHERE <one part> rest`, for each part. Ids can be sparse, so a scan is split by remainder."""
        if ids is None:
            parts = self.count("()" if variable == "n" else "()-[]->()") * weight // _ROWS_A_STATEMENT + 1
            condition = f"id({variable}) % {parts} = $part" if parts > 1 else "true"
            selections = [{"part": part} for part in range(parts)]
        else:
            condition = f"id({variable}) IN $ids"
            size = max(min(_IDS_A_STATEMENT, _ROWS_A_STATEMENT // weight), 1)
            selections = [{"ids": ids[i : i + size].tolist()} for i in range(0, len(ids), size)]
        for selection in selections:
            self.progress.check()
            for row in self.database.read(f"MATCH {pattern} WHERE {condition} {rest}", parameters | selection):
                yield row | {name: np.array(row[name], np.int64) for name in ("ids", "starts", "ends") if name in row}


def sorted_qualifiers(table: pa.Table) -> pa.Table:
    return table.sort_by([(column, "ascending") for column in QUALIFIERS.names])


def _column(rows: list[Row], name: str, dtype: type = np.int64) -> Any:
    return np.concatenate([np.empty(0, dtype), *(np.asarray(row[name], dtype) for row in rows)])


def _repeated(labels: list[str], times: int) -> pa.Array:
    return pa.repeat(pa.scalar(labels, NODES.field("labels").type), times)
