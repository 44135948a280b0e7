"""Stored statements as weighted edges, which carry a fuzzy set across a hop without any model."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.graph import Graph


@dataclass(frozen=True, eq=False)
class StoredEdges:
    """The statements of one type, walked in one direction."""

    statement: Ints
    source: Ints
    target: Ints
    confidence: Floats  # an unknown one is the mean of the type's stated ones, or 1 if it has none

    def weights(self, weighted: bool) -> Floats:
        """Unweighted, an edge counts in full unless its confidence is zero."""
        return self.confidence if weighted else np.sign(self.confidence)

    def carry(self, memberships: Floats, weighted: bool) -> Floats:
        """For each entity, the best membership times weight over the edges that enter it."""
        carried = np.zeros_like(memberships)
        np.maximum.at(carried, self.target, memberships[self.source] * self.weights(weighted))
        return carried


_by_graph: WeakKeyDictionary[Graph, dict[int, StoredEdges]] = WeakKeyDictionary()


def stored_edges(graph: Graph, relation: int) -> StoredEdges:
    """Built once for each graph and directed relation."""
    built = _by_graph.setdefault(graph, {})
    if relation not in built:
        statements = np.flatnonzero(graph.type == relation // 2)
        confidence = np.ones(len(statements), np.float32)
        if graph.confidence is not None and not (unknown := np.isnan(graph.confidence[statements])).all():
            confidence[:] = graph.confidence[statements]
            # Never zero: an unknown confidence is no evidence against.
            confidence[unknown] = confidence[~unknown].mean() or 1
        ends = graph.head[statements], graph.tail[statements]
        built[relation] = StoredEdges(statements, ends[relation % 2], ends[1 - relation % 2], confidence)
    return built[relation]


class Selection:
    """Some of a graph's statements."""

    def __init__(self, whole: Graph, statements: Ints) -> None:
        self.graph = whole.select(statements)
        self._statements = statements

    def edges(self, relation: int) -> StoredEdges:
        """Their statements are numbered as in the whole graph."""
        edges = stored_edges(self.graph, relation)
        return replace(edges, statement=self._statements[edges.statement])
