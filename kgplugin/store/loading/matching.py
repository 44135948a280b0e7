"""Finds the stored node that a node file's row stands for.

It scans the nodes once, so that a load needs no index or constraint on the user's labels.
"""

from collections.abc import Iterator

import pyarrow as pa

from kgloaders.property_graph.header import ROW_KEY
from kgloaders.report import excerpt
from kgloaders.staging import Staging
from kgplugin.errors import InputError
from kgplugin.store.database import Database
from kgplugin.store.keys import choose_key, is_entity
from kgplugin.store.loading.provenance import Kind, Provenance

# `listed` is what the source says of a node, and `put` what of that it wrote. Both are JSON, with the labels.
NODES = Kind("nodes", "space TEXT, id TEXT, key TEXT, value TEXT, labels TEXT[], listed TEXT, put TEXT", "space, id")

_IDS_AT_ONCE = 200_000
_SCAN = f"""
UNWIND range($first, $last) AS id MATCH (n) WHERE id(n) = id AND {is_entity()}
UNWIND $keys AS key WITH n, key, toStringOrNull(n[key]) AS value WHERE value IS NOT NULL
RETURN key, labels(n) AS labels, collect([id(n), value]) AS pairs"""
_VERIFY = """
UNWIND $nodes AS node MATCH (n) WHERE id(n) = node[0] AND toStringOrNull(n[node[1]]) = node[2]
RETURN count(n) AS found"""

# A label that two id spaces share, such as Entity, does not make their nodes one.
_FITS = f"""w.key = '{ROW_KEY}' OR (len(w.labels) = 0 AND w.loose)
    OR (len(s.labels) = 0 AND (w.space = '' OR len(w.labels) = 0))
    OR (list_has_any(w.labels, s.labels) AND (w.space = '' OR list_contains(s.labels, w.space)
        OR list_has_all(s.labels, w.labels) OR list_has_all(w.labels, s.labels)))"""
_DISTANCE = "len(w.labels) + len(s.labels) - 2 * len(list_intersect(w.labels, s.labels))"


def _scan(database: Database, staging: Staging, keys: list[str]) -> None:
    staging.sql("CREATE OR REPLACE TABLE stored_nodes (node BIGINT, key TEXT, value TEXT, labels TEXT[])")
    top = database.read(f"MATCH (n) WHERE {is_entity()} RETURN coalesce(max(id(n)), -1) AS top")[0]["top"]
    for first in range(0, top + 1 if keys else 0, _IDS_AT_ONCE):
        for row in database.read(_SCAN, {"first": first, "last": min(first + _IDS_AT_ONCE - 1, top), "keys": keys}):
            nodes, values = zip(*row["pairs"], strict=True)
            labels = pa.repeat(pa.scalar(sorted(row["labels"]), pa.list_(pa.string())), len(nodes))
            key = pa.repeat(row["key"], len(nodes))
            staging.append("stored_nodes", pa.table({"node": nodes, "key": key, "value": values, "labels": labels}))


class KnownNodes:
    """The nodes that a relationship may name without a node file: those of earlier loads, then any by its key."""

    def __init__(self, database: Database, staging: Staging, provenance: Provenance) -> None:
        self._database, self._staging, self._provenance = database, staging, provenance
        self._scanned = False

    def __call__(self) -> Iterator[str]:
        yield self._provenance.others(NODES)
        yield self._provenance.earlier(NODES)
        if not self._scanned:
            self._scan_keys()
        yield "keyed_nodes"

    def _scan_keys(self) -> None:
        key, _ = choose_key(self._database, None)
        by_label = {"": key} if isinstance(key, str) else key
        _scan(self._database, self._staging, sorted(set(by_label.values())))
        self._staging.replace(
            "keyed_nodes",
            """SELECT DISTINCT ON (node) label AS space, value AS id, key, value, labels
            FROM stored_nodes JOIN (SELECT unnest(?::TEXT[]) AS label, unnest(?::TEXT[]) AS key) USING (key)
            WHERE label = '' OR list_contains(labels, label) ORDER BY node, label""",
            list(by_label),
            list(by_label.values()),
        )
        self._scanned = True


def match_nodes(database: Database, staging: Staging, earlier: str, others: str) -> None:
    """Make the table `matches`: for a `space` and `id`, the `node` and the `key` and `value` that it was found by.

    `source` is null for this source's rows, past and present.
    """
    columns = "space, id, key, value, labels"
    wanted = f"""(
        SELECT NULL::TEXT AS source, {columns}, implied AS loose, NOT implied AS competes FROM nodes
        UNION ALL SELECT NULL, {columns}, true, false FROM {earlier}
        UNION ALL SELECT source, {columns}, true, false FROM {others}
        -- Nodes that were made for the ends of an earlier relationship file
        UNION ALL SELECT NULL, {columns}, false, false FROM {others} SEMI JOIN nodes USING (space, id)
            WHERE owned AND key = 'id' AND space <> '' AND labels = [space] AND len(json_keys(listed)) = 1)"""
    _scan(database, staging, [key for (key,) in staging.sql(f"SELECT DISTINCT key FROM {wanted}")])
    # A stored node goes to the row that is most like it, and a row takes the closest of the nodes left to it.
    staging.replace(
        "matches",
        f"""SELECT DISTINCT ON (source, space, id, node) source, space, id, node, key, value FROM (
            SELECT source, space, id, node, w.key, w.value, {_DISTANCE} AS distance
            FROM {wanted} w JOIN stored_nodes s USING (key, value) WHERE {_FITS}
            QUALIFY NOT competes OR rank() OVER (PARTITION BY node, competes ORDER BY distance) = 1)
        QUALIFY rank() OVER (PARTITION BY source, space, id ORDER BY distance) = 1""",
    )
    tied = (
        "SELECT source, space, id, min(key) AS key, min(value), count(*) FROM matches GROUP BY ALL HAVING count(*) > 1"
    )
    for *_, key, value, count in staging.sql(
        f"FROM ({tied}) SEMI JOIN nodes USING (space, id) WHERE source ISNULL LIMIT 1"
    ):
        raise InputError(
            f"The database has {count} nodes with the same labels whose '{key}' is {excerpt(value)}, so that is no "
            "key there. Merge them, or load into another database."
        )
    staging.replace("matches", "FROM matches QUALIFY count(*) OVER (PARTITION BY source, space, id) = 1")


def verify(database: Database, nodes: list[tuple[int, str, str]]) -> None:
    """That each id still belongs to the node with this key and value, since Neo4j reuses the ids of deleted ones."""
    if nodes and database.write(_VERIFY, {"nodes": list(map(list, nodes))})[0]["found"] < len(nodes):
        raise InputError("A node was deleted or given another key during the load. Run the load again to finish it.")
