"""Keeps one projection in step with the database."""

import threading
from typing import Any

import numpy as np

from kgplugin.graph.arrays import Ints
from kgplugin.memory import require_memory
from kgplugin.progress import Progress
from kgplugin.store.database import Changes, Database, quote
from kgplugin.store.sync import scope
from kgplugin.store.sync.columns import Columns, Edges, Nodes
from kgplugin.store.sync.projection import Projection
from kgplugin.store.sync.scan import Scan
from kgplugin.store.sync.snapshot import Snapshot

# At the peak of an export followed by building the adjacency.
_BYTES_A_NODE = 250
_BYTES_A_RELATIONSHIP = 120


class Mirror:
    """The change feed names what was touched and the mirror reads that again, so the order of changes is no matter."""

    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self._selects = bool(projection.cypher or projection.around)
        self._lock = threading.Lock()
        self._cursor: Any = None
        self._held: tuple[Columns, Snapshot] | None = None

    def snapshot(self, database: Database, progress: Progress) -> Snapshot:
        while not self._lock.acquire(timeout=0.1):
            progress.check()
        try:
            # The cursor is taken first, so whatever is committed during the reads below is read again next time.
            changes = database.changes(self._cursor)
            if self._held is None or not changes.complete or changes.nodes or changes.relationships:
                self._held = self._refresh(Scan(database, self._projection, progress), changes)
            self._cursor = changes.cursor
            return self._held[1]
        finally:
            self._lock.release()

    def _refresh(self, scan: Scan, changes: Changes) -> tuple[Columns, Snapshot]:
        if self._held and changes.complete and not self._selects:
            columns = _catch_up(scan, self._held[0], changes)
        else:
            columns = _export(scan, *(scope.select(scan) if self._selects else (None, None)))
        if self._held and columns.same_as(self._held[0]):
            return self._held
        notes = list(self._projection.notes)
        if keyless := columns.nodes.keys.null_count:
            notes.append(f"{keyless:,} of {len(columns.nodes.ids):,} nodes have no key of their own.")
        ids = columns.nodes.ids, columns.edges.columns["id"]
        return columns, Snapshot(columns.graph(), self._projection, *ids, tuple(notes))


def _export(scan: Scan, node_ids: Ints | None, relationship_ids: Ints | None) -> Columns:
    if node_ids is None or relationship_ids is None:
        labels, types = scan.projection.labels, scan.projection.types
        num_nodes = sum(scan.count(f"(:{quote(label)})") for label in labels) if labels else scan.count("()")
        num_relationships = scan.count(f"()-[{':' + '|'.join(map(quote, types)) if types else ''}]->()")
    else:
        num_nodes, num_relationships = len(node_ids), len(relationship_ids)
    require_memory(
        num_nodes * _BYTES_A_NODE + num_relationships * _BYTES_A_RELATIONSHIP,
        f"a graph of {num_nodes:,} nodes and {num_relationships:,} relationships",
    )
    nodes = Nodes(scan.nodes(node_ids))
    return Columns(nodes, _read_edges(scan, nodes, relationship_ids), scan.qualifiers(relationship_ids))


def _catch_up(scan: Scan, old: Columns, changes: Changes) -> Columns:
    stale_nodes, stale = (np.unique(np.array(ids, np.int64)) for ids in (changes.nodes, changes.relationships))
    nodes = old.nodes
    if len(stale_nodes):
        fresh = scan.nodes(stale_nodes)
        nodes = nodes.updated(stale_nodes, fresh)
        # A node that gains a label brings relationships that were not touched themselves.
        ids = fresh["id"].to_numpy()
        stale = np.union1d(stale, scan.relationships_of(ids[old.nodes.positions(ids) < 0]))
    return old.updated(nodes, stale, _read_edges(scan, nodes, stale), scan.qualifiers(stale))


def _read_edges(scan: Scan, nodes: Nodes, ids: Ints | None) -> Edges:
    found = scan.relationships(ids)
    return Edges.between(nodes, found, scan.confidences(ids, found.ids))
