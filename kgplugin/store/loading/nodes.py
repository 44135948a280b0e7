"""Writes the nodes of node files, with the user's own labels and keys."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

from kgloaders.property_graph.header import ROW_KEY
from kgloaders.property_graph.values import properties_from_json, properties_to_json
from kgloaders.staging import Staging
from kgplugin.store.database import Database, Row
from kgplugin.store.loading.matching import NODES, match_nodes, verify
from kgplugin.store.loading.merging import LABEL, are_equal, merge_properties
from kgplugin.store.loading.outcome import CHANGED_SINCE, NOT_IN_SOURCE, Outcome
from kgplugin.store.loading.provenance import Provenance
from kgplugin.store.loading.transactions import commit
from kgplugin.store.loading.writes import Writes, create_nodes
from kgplugin.store.properties import Properties, properties_expression, read_properties
from kgplugin.store.reserved import is_fact

BATCH_BYTES = 5_000_000
BYTES_A_ROW = 200
_REMOVED_AT_ONCE = 5000

_READ = f"""
UNWIND $ids AS id MATCH (n) WHERE id(n) = id
RETURN collect([id, labels(n), {properties_expression("n")}]) AS rows"""
_LINKED = f"""
UNWIND $ids AS id MATCH (n) WHERE id(n) = id AND EXISTS {{ (n)-[r]-() WHERE {is_fact("r")} }}
RETURN collect(id) AS ids"""
_TEXT = dict.fromkeys(("space", "id", "key", "value", "listed", "put"), pa.string())
_RECORD = pa.schema(_TEXT | {"labels": pa.list_(pa.string()), "owned": pa.bool_()})


def node_name(labels: list[str], id_: str) -> str:
    return f"{':'.join(labels)} {id_[-80:]}".strip()


def _with_labels(properties: Properties, labels: list[str]) -> Properties:
    return properties | {LABEL + label: True for label in labels}


def _put(record: Row) -> Properties:
    """Null stands for all that is listed."""
    return properties_from_json(record["put"] or record["listed"] or "{}")


class NodeWriter:
    def __init__(
        self, database: Database, staging: Staging, provenance: Provenance, replace: bool, outcome: Outcome
    ) -> None:
        self._database, self._staging, self._provenance = database, staging, provenance
        self._replace, self._outcome = replace, outcome
        self._last_part = provenance.last_part(NODES)
        self._earlier = provenance.earlier(NODES)
        # A row whose id is not stored keeps the key that it was given first.
        staging.sql(f"""UPDATE nodes SET value = e.value FROM {self._earlier} e
            WHERE (nodes.space, nodes.id) = (e.space, e.id) AND nodes.key = e.key AND e.key = '{ROW_KEY}'
                AND NOT implied AND NOT json_exists(properties, '{ROW_KEY}')""")
        cost = f"sum({BYTES_A_ROW} + strlen(properties)) OVER (ROWS UNBOUNDED PRECEDING)"
        staging.replace("nodes", f"SELECT *, ({cost} // {BATCH_BYTES})::BIGINT AS batch FROM nodes")
        staging.sql("CREATE TABLE node_ids (space TEXT, id TEXT, node BIGINT, key TEXT, value TEXT)")
        self._plan()

    def _plan(self) -> None:
        self._others = self._provenance.others(NODES, again=True)
        match_nodes(self._database, self._staging, self._earlier, self._others)
        # What other sources say of a node is theirs too.
        self._staging.replace(
            "shared",
            f"""SELECT node, list(o) AS sharers FROM {self._others} o JOIN matches USING (source, space, id)
            WHERE node IN (SELECT node FROM matches WHERE source IS NULL) AND {self._replace} GROUP BY node""",
        )
        self._staging.replace(
            "plan",
            f"""SELECT n.* EXCLUDE (file, line), node, m.key AS found_key, m.value AS found_value,
                listed, put, owned, sharers
            FROM nodes n LEFT JOIN (FROM matches WHERE source IS NULL) m USING (space, id)
            LEFT JOIN {self._earlier} USING (space, id) LEFT JOIN shared USING (node) ORDER BY batch, n.rowid""",
        )

    def write(self, on_batch: Callable[[int], None]) -> None:
        """Afterwards the table `node_ids` has each row's node."""
        for (batch,) in self._staging.sql("SELECT DISTINCT batch FROM nodes ORDER BY 1"):
            ids: list[tuple[Any, ...]] = []
            commit(self._database, self._outcome, partial(self._send, batch, ids))
            self._last_part = self._written_part
            self._staging.append_rows("node_ids", ["space", "id", "node", "key", "value"], ids)
            on_batch(len(ids))

    def _send(self, batch: int, ids: list[tuple[Any, ...]], outcome: Outcome) -> None:
        if (last := self._provenance.last_part(NODES)) != self._last_part:  # another load has written nodes
            self._plan()
            self._last_part = last
        rows = self._staging.table(f"FROM plan WHERE batch = {batch}").to_pylist()
        stored = self._read([row for row in rows if row["node"] is not None])
        writes, new, records = Writes(outcome), [], []
        for row in rows:
            properties = properties_from_json(row["properties"])
            row_key = {ROW_KEY: properties.pop(ROW_KEY, row["value"])} if row["key"] == ROW_KEY else {}
            properties.pop(ROW_KEY, None)
            # A key is never changed or removed, so it is no part of the merge.
            key = row_key or {row["key"]: properties.pop(row["key"])}
            listed = _with_labels(properties, row["labels"])
            if row["node"] is None:
                new.append((row, properties | key))
                put, owned = listed, True
            else:
                actual = stored[row["node"]]
                writes.set_node(row["node"], {} if row["key"] in actual or row["key"] == row["found_key"] else key)
                put, owned = self._merge(writes, row, actual, listed), bool(row["owned"])
            text = properties_to_json(listed)
            record = {
                "listed": text,
                "put": None if are_equal(put, listed) else properties_to_json(put),
                "owned": owned,
            }
            if row["node"] is None or any(row[name] != value for name, value in record.items()):
                records.append(row | record)
        created = create_nodes(self._database, [(row["labels"], properties) for row, properties in new], outcome)
        for position, (row, _) in enumerate(new):
            row.update(node=created[position], found_key=row["key"], found_value=row["value"])
        writes.send(self._database)
        self._provenance.append(NODES, pa.Table.from_pylist(records, _RECORD))
        self._written_part = self._provenance.last_part(NODES)
        ids[:] = [(row["space"], row["id"], row["node"], row["found_key"], row["found_value"]) for row in rows]

    def _read(self, rows: list[Row]) -> dict[int, Properties]:
        if not rows:
            return {}
        verify(self._database, [(row["node"], row["found_key"], row["found_value"]) for row in rows])
        nodes = self._database.write(_READ, {"ids": [row["node"] for row in rows]})[0]["rows"]
        return {id_: _with_labels(read_properties(entries), labels) for id_, labels, entries in nodes}

    def _merge(self, writes: Writes, row: Row, actual: Properties, listed: Properties) -> Properties:
        """Returns what the source has then put on the node."""
        put = _put(row)
        if row["implied"]:  # it says only that the node exists
            listed = {key: value for key, value in listed.items() if key in actual}
        for sharer in row["sharers"] or ():
            theirs = properties_from_json(sharer["listed"])
            listed = {key: put[key] for key in theirs.keys() & put.keys() & actual.keys()} | listed
        name = node_name(row["labels"], row["id"])
        changes, put = merge_properties(name, actual, put, listed, writes.outcome, self._replace)
        writes.outcome.counts["nodesUpdated"] += bool(changes)
        for key in [key for key in changes if key.startswith(LABEL)]:
            (writes.labels if changes.pop(key) else writes.label_removals).append(
                (row["node"], key.removeprefix(LABEL))
            )
        writes.set_node(row["node"], changes)
        return put

    def withdraw(self, check: Callable[[], None]) -> None:
        """Remove the nodes that the source no longer has, after their relationships, or say which they are."""
        dropped = f"""SELECT e.* EXCLUDE (source, part), node, m.key AS found_key, m.value AS found_value, sharers
            FROM {self._earlier} e ANTI JOIN nodes USING (space, id)
            JOIN (FROM matches WHERE source IS NULL) m USING (space, id) LEFT JOIN shared USING (node)
            WHERE node NOT IN (SELECT node FROM node_ids) ORDER BY space, id"""
        for batch in self._staging.batches(dropped, _REMOVED_AT_ONCE):
            check()
            if self._replace:
                commit(self._database, self._outcome, partial(self._remove, batch.to_pylist()))
                continue
            for row in batch.to_pylist():
                if row["owned"] or _put(row):
                    self._outcome.differences.add(node_name(row["labels"], row["id"]), NOT_IN_SOURCE)
        if self._replace:
            self._provenance.keep_only(NODES, "EXISTS (FROM nodes n WHERE (n.space, n.id) = (e.space, e.id))")

    def _remove(self, rows: list[Row], outcome: Outcome) -> None:
        stored, writes = self._read(rows), Writes(outcome)
        linked = set(self._database.write(_LINKED, {"ids": list(stored)})[0]["ids"])
        inherited: dict[str, list[Row]] = {}
        for row in rows:
            actual = {key: value for key, value in stored[row["node"]].items() if key != row["key"]}
            if row["sharers"] or not row["owned"]:
                # Without its labels, its key would not find it.
                labels = {key: True for key in _put(row) if key.startswith(LABEL) and row["owned"]}
                put = self._merge(writes, row | {"implied": True}, actual, labels)
                for heir in (row["sharers"] or [])[:1]:
                    record = {"put": properties_to_json(put | _put(heir)), "owned": row["owned"] or heir["owned"]}
                    inherited.setdefault(heir["source"], []).append(heir | record)
            elif row["node"] in linked or not are_equal(actual, _put(row)):
                outcome.conflicts.add(node_name(row["labels"], row["id"]), CHANGED_SINCE)
            else:
                writes.node_deletions.append((row["node"],))
                outcome.counts["nodesDeleted"] += 1
        writes.send(self._database)
        for source, records in inherited.items():
            self._provenance.append(NODES, pa.Table.from_pylist(records, _RECORD), source)
