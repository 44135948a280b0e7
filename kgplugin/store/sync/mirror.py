"""Keeps one projection in step with the database."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgplugin.graph.arrays import Ints
from kgplugin.graph.properties.table import Column, Properties
from kgplugin.memory import require_memory
from kgplugin.progress import Progress
from kgplugin.store.database import Changes, Database, quote
from kgplugin.store.sync import scope
from kgplugin.store.sync.columns import Columns, Edges, Nodes
from kgplugin.store.sync.defaults import property_names
from kgplugin.store.sync.projection import Projection
from kgplugin.store.sync.properties import Property, affordable, export_properties, read_properties
from kgplugin.store.sync.scan import Scan
from kgplugin.store.sync.snapshot import Snapshot

# At the peak of an export followed by building the adjacency.
_BYTES_A_NODE = 250
_BYTES_A_RELATIONSHIP = 120
_MOST_VIEWS = 8


class Mirror:
    """The change feed names what was touched and the mirror reads that again, so the order of changes is no matter.

    A property is read when it is first asked for, and followed from then on. A change to it renews only the snapshots
    that hold it.
    """

    def __init__(self, projection: Projection) -> None:
        self._projection = projection
        self._lock = threading.Lock()
        self._cursor: Any = None
        self._held: tuple[Columns, Snapshot] | None = None
        self._properties: dict[str, _Followed] = {}
        self._views: dict[tuple[object, ...], Snapshot] = {}  # by the properties that were asked for

    def snapshot(self, database: Database, progress: Progress, properties: Collection[str] | None = ()) -> Snapshot:
        """`properties` of None means all that fit in memory."""
        while not self._lock.acquire(timeout=0.1):
            progress.check()
        try:
            # The cursor is taken first, so whatever is committed during the reads below is read again next time.
            changes, scan = database.changes(self._cursor), Scan(database, self._projection, progress)
            if self._held is None or not changes.complete or changes.nodes or changes.relationships:
                held = self._refresh(scan, changes)
                self._properties = self._refresh_properties(scan, changes, held[0].nodes)
                self._held = held
            self._cursor = changes.cursor
            if properties is not None and not properties:
                return self._held[1]
            return self._with_properties(scan, properties, *self._held)
        finally:
            self._lock.release()

    def _refresh(self, scan: Scan, changes: Changes) -> tuple[Columns, Snapshot]:
        selects = self._projection.selects
        if self._held and changes.complete and not selects:
            columns = _catch_up(scan, self._held[0], changes)
        else:
            columns = _export(scan, *(scope.select(scan) if selects else (None, None)))
        if self._held and columns.same_as(self._held[0]):
            return self._held
        notes = list(self._projection.notes)
        if keyless := columns.nodes.keys.null_count:
            notes.append(f"{keyless:,} of {len(columns.nodes.ids):,} nodes have no key of their own.")
        ids = columns.nodes.ids, columns.edges.columns["id"]
        self._views = {}
        return columns, Snapshot(columns.graph(), self._projection, *ids, tuple(notes))

    def _refresh_properties(self, scan: Scan, changes: Changes, nodes: Nodes) -> dict[str, "_Followed"]:
        if not self._held or not self._properties:
            return {}
        if not changes.complete:
            return {name: replace(followed, current=False) for name, followed in self._properties.items()}
        before = self._held[0].nodes.ids
        stale = np.unique(np.array(changes.nodes, np.int64))
        if self._projection.selects:
            stale = np.union1d(stale, np.setxor1d(before, nodes.ids))
        names = [name for name, followed in self._properties.items() if followed.current]
        bytes_each = sum(self._properties[name].rows.bytes_each for name in names)
        fresh = read_properties(scan, names, stale[nodes.positions(stale) >= 0], bytes_each)
        return self._properties | {
            name: self._properties[name].following(self._properties[name].rows.updated(stale, fresh[name]), nodes)
            for name in names
        }

    def _with_properties(self, scan: Scan, asked: Collection[str] | None, held: Columns, plain: Snapshot) -> Snapshot:
        names = sorted(property_names(scan.database) if asked is None else {*asked})
        unread = [name for name in names if name not in self._properties or not self._properties[name].current]
        left_out = sorted({*unread} - {*affordable(scan, unread, plain.node_ids)}) if unread and asked is None else []
        if unread := [name for name in unread if name not in left_out]:
            for name, rows in export_properties(scan, unread, held.nodes).items():
                known = self._properties.get(name)
                same = known is not None and known.rows.same_as(rows)
                followed = known if known and same else _Followed(Property(name), held.nodes.ids, [])
                self._properties[name] = followed.following(followed.rows if same else rows, held.nodes)
        columns = tuple(c for name in names if name not in left_out for c in self._properties[name].columns)
        view = self._views.pop(key := (asked is None, *names), None)
        if view is None or view.graph.properties.columns != columns:
            notes = [f"These properties do not fit in memory, and were not read: {', '.join(left_out)}."] * bool(
                left_out
            )
            graph = (view or plain).graph.with_properties(Properties(columns))
            view = replace(plain, graph=graph, notes=(*plain.notes, *notes))
        self._views = dict([*self._views.items(), (key, view)][-_MOST_VIEWS:])
        return view


@dataclass(frozen=True, eq=False)
class _Followed:
    """A property's columns stay the same objects while it does not change, and so keep their cached features."""

    rows: Property
    node_ids: Ints  # by which the columns are numbered
    columns: list[Column]
    current: bool = True

    def following(self, rows: Property, nodes: Nodes) -> "_Followed":
        last = max((int(column.entities[-1]) + 1 for column in self.columns), default=0)
        in_place = nodes.ids is self.node_ids or np.array_equal(nodes.ids[:last], self.node_ids[:last])
        return _Followed(rows, nodes.ids, self.columns if rows is self.rows and in_place else rows.columns(nodes))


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
