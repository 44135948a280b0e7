"""A projection's rows as sorted columns: how fresh rows replace stale ones, and how the result becomes a graph."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.graph.arrays import Floats, Ints, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.graph.names import index_in
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.store.database import Topology
from kgplugin.store.sync.scan import NODES, QUALIFIERS, sorted_qualifiers


@dataclass(frozen=True, eq=False)
class Nodes:
    table: pa.Table = field(default_factory=NODES.empty_table)

    @cached_property
    def ids(self) -> Ints:
        return self.table["id"].to_numpy()

    @cached_property
    def keys(self) -> pa.Array:
        """Nodes that share a key have none, so that neither can pass for the other."""
        keys = self.table["key"].combine_chunks()
        counts = pc.value_counts(keys)
        shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        return pc.if_else(pc.is_in(keys, value_set=shared), None, keys) if len(shared) else keys

    @cached_property
    def labels(self) -> dict[str, Ints]:
        lists = self.table["labels"].combine_chunks()
        names, owners = pc.list_flatten(lists).dictionary_encode(), pc.list_parent_indices(lists).to_numpy()
        codes = names.indices.to_numpy()
        members = np.split(owners[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
        return dict(sorted(zip(names.dictionary.to_pylist(), members, strict=False), key=lambda item: item[0]))

    def positions(self, ids: Ints) -> Ints:
        """int32, or -1 for a node that is not here."""
        if len(ids) <= len(self.ids) or not len(self.ids) or self.ids[-1] > 4 * len(ids):
            return find_sorted(self.ids, ids).astype(np.int32)
        lookup = np.full(self.ids[-1] + 2, -1, np.int32)
        lookup[self.ids] = np.arange(len(self.ids))
        return lookup.take(ids, mode="clip")

    def updated(self, stale: Ints, fresh: pa.Table) -> "Nodes":
        table = replace_rows(self.table, stale, fresh)
        return self if table is self.table else Nodes(table.sort_by("id"))


@dataclass(frozen=True, eq=False)
class Edges:
    columns: dict[str, Any]  # id, head, type, tail and perhaps confidence, sorted by id
    counts: dict[str, int]  # statements of each type, in the order of the type codes

    @classmethod
    def between(cls, nodes: Nodes, found: Topology, confidence: Floats | None) -> "Edges":
        """Those of the found relationships whose ends are both among the nodes."""
        columns: dict[str, Any] = {"id": found.ids, "type": found.type}
        columns |= {"head": nodes.positions(found.starts), "tail": nodes.positions(found.ends)}
        columns |= {} if confidence is None else {"confidence": confidence}
        return cls._attached(columns, found.types)

    @classmethod
    def _attached(cls, columns: dict[str, Any], types: tuple[str, ...]) -> "Edges":
        if min(columns["head"].min(initial=0), columns["tail"].min(initial=0)) < 0:
            attached = (columns["head"] >= 0) & (columns["tail"] >= 0)
            columns = {name: column[attached] for name, column in columns.items()}
        counts = dict(zip(types, np.bincount(columns["type"], minlength=len(types)).tolist(), strict=True))
        return cls(columns, counts)._with_types(sorted(name for name, count in counts.items() if count))

    def _with_types(self, types: list[str]) -> "Edges":
        if types == list(self.counts):
            return self
        codes = index_in(list(self.counts), types).take(self.columns["type"])
        return Edges(self.columns | {"type": codes}, {name: self.counts.get(name, 0) for name in types})

    def moved(self, old: Nodes, new: Nodes) -> "Edges":
        """The same edges over other nodes."""
        if old is new or np.array_equal(old.ids, new.ids[: len(old.ids)]):
            return self
        position = new.positions(old.ids)
        ends = {end: position.take(self.columns[end]) for end in ("head", "tail")}
        return self._attached(self.columns | ends, tuple(self.counts))

    def same_as(self, other: "Edges") -> bool:
        return self.counts == other.counts and all(
            np.array_equal(column, other.columns[name], equal_nan=name == "confidence")
            for name, column in self.columns.items()
        )

    def updated(self, stale: Ints, fresh: "Edges") -> "Edges":
        rows = find_sorted(self.columns["id"], stale)
        rows = rows[rows >= 0]
        gone = self._attached({name: column[rows] for name, column in self.columns.items()}, tuple(self.counts))
        if gone.same_as(fresh):
            return self
        counts = Counter(self.counts)
        counts.subtract(gone.counts)
        counts.update(fresh.counts)
        types = sorted(name for name, count in counts.items() if count)
        columns = _splice(self._with_types(types).columns, rows, fresh._with_types(types).columns)
        return Edges(columns, {name: counts[name] for name in types})


@dataclass(frozen=True, eq=False)
class Columns:
    nodes: Nodes
    edges: Edges
    qualifiers: pa.Table = field(default_factory=QUALIFIERS.empty_table)

    def same_as(self, other: "Columns") -> bool:
        return (
            (self.nodes is other.nodes or self.nodes.table.equals(other.nodes.table))
            and (self.edges is other.edges or self.edges.same_as(other.edges))
            and (self.qualifiers is other.qualifiers or self.qualifiers.equals(other.qualifiers))
        )

    def updated(self, nodes: Nodes, stale: Ints, fresh: Edges, qualifiers: pa.Table) -> "Columns":
        table = replace_rows(self.qualifiers, stale, qualifiers)
        edges = self.edges.moved(self.nodes, nodes).updated(stale, fresh)
        return replace(
            self, nodes=nodes, edges=edges, qualifiers=table if table is self.qualifiers else sorted_qualifiers(table)
        )

    def graph(self) -> Graph:
        edges = self.edges.columns
        return Graph(
            self.nodes.keys,
            tuple(self.edges.counts),
            edges["head"],
            edges["type"],
            edges["tail"],
            edges.get("confidence"),
            self._qualifiers() if len(self.qualifiers) else Qualifiers(),
            self.nodes.labels,
        )

    def _qualifiers(self) -> Qualifiers:
        statement = find_sorted(self.edges.columns["id"], self.qualifiers["id"].to_numpy())
        table, statement = self.qualifiers.filter(statement >= 0), statement[statement >= 0]
        value = index_in(table["text"].combine_chunks(), self.nodes.keys).copy()
        tokens = table["token"].filter(value < 0).combine_chunks()
        names, literals = (tuple(sorted(pc.unique(column).to_pylist())) for column in (table["name"], tokens))
        value[value < 0] = len(self.nodes.ids) + index_in(tokens, literals)
        name = index_in(table["name"].combine_chunks(), names)
        return Qualifiers(statement.astype(np.int32), name, value, names, literals)


def replace_rows(table: pa.Table, stale: Ints, fresh: pa.Table) -> pa.Table:
    """The table itself if the fresh rows equal the stale ones."""
    if not len(stale) or not len(table) + len(fresh):
        return table
    is_stale = pc.is_in(table["id"], value_set=pa.array(stale, pa.int64()))
    return (
        table if table.filter(is_stale).equals(fresh) else pa.concat_tables([table.filter(pc.invert(is_stale)), fresh])
    )


def _splice(old: dict[str, Any], removed: Ints, new: dict[str, Any]) -> dict[str, Any]:
    """Merge sorted rows by copying the stretches between changes, which is several times faster than masks."""
    places = np.searchsorted(old["id"], new["id"])
    cuts = np.unique(np.concatenate([[0, len(old["id"])], removed, removed + 1, places]))
    inserted = np.searchsorted(places, cuts).tolist()
    skipped = set(removed.tolist())
    pieces = []
    for (start, stop), (first, last) in zip(pairwise(cuts.tolist()), pairwise(inserted), strict=True):
        pieces.append((new, slice(first, last)))
        if start not in skipped:
            pieces.append((old, slice(start, stop)))
    pieces.append((new, slice(inserted[-1], None)))
    return {name: np.concatenate([side[name][rows] for side, rows in pieces]) for name in old}
