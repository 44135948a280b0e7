"""Stored statements as weighted edges, which carry a fuzzy set across a hop without any model."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import oriented, type_of


@dataclass(frozen=True, eq=False)
class StoredEdges:
    """The statements of one type, walked in one direction."""

    statement: Ints
    source: Ints
    target: Ints
    confidence: Floats  # an unknown one is the mean of the type's stated ones, or 1 if it has none

    def weights(self, weighted: bool) -> Floats:
        """Unweighted, a stored edge is certain."""
        return self.confidence if weighted else np.ones_like(self.confidence)

    def select(self, edges: Ints) -> "StoredEdges":
        return StoredEdges(self.statement[edges], self.source[edges], self.target[edges], self.confidence[edges])

    @cached_property
    def distinct(self) -> "StoredEdges":
        """The surest statement of each triple."""
        order = np.lexsort((-self.confidence, self.target, self.source))
        changes = np.diff(self.source[order], prepend=-1) | np.diff(self.target[order], prepend=-1)
        return self.select(order[changes != 0])

    def carry(self, memberships: Floats, weighted: bool, independent: bool = False) -> Floats:
        """Each entity's membership after the hop: by its best edge, or by any one if the sources are `independent`."""
        edges = self.distinct if independent else self
        edges = edges.select(np.flatnonzero(memberships[edges.source]))
        arriving, carried = memberships[edges.source] * edges.weights(weighted), np.zeros_like(memberships)
        if not independent:
            np.maximum.at(carried, edges.target, arriving)
            return carried
        with np.errstate(divide="ignore"):
            np.add.at(carried, edges.target, np.log1p(-arriving))
        return 0 - np.expm1(carried)


@derived
def stored_edges(graph: Graph, relation: int) -> StoredEdges:
    statements = np.flatnonzero(graph.type == type_of(relation))
    confidence = np.ones(len(statements), np.float32)
    if graph.confidence is not None and not (unknown := np.isnan(graph.confidence[statements])).all():
        confidence[:] = graph.confidence[statements]
        # Never zero: an unknown confidence is no evidence against.
        confidence[unknown] = confidence[~unknown].mean() or 1
    return StoredEdges(statements, *oriented(relation, graph.head[statements], graph.tail[statements]), confidence)


def qualified_edges(graph: Graph, relation: int, qualifiers: QualifierSet) -> StoredEdges:
    """The stored edges whose statements have all the qualifiers."""
    edges, entries = stored_edges(graph, relation), graph.qualifiers
    if not qualifiers:
        return edges
    having = (entries.statement[(entries.name == name) & (entries.value == value)] for name, value in qualifiers)
    return edges.select(np.flatnonzero(np.isin(edges.statement, reduce(np.intersect1d, having))))


class Selection:
    """Some of a graph's statements."""

    def __init__(self, whole: Graph, statements: Ints) -> None:
        self.graph = whole.select(statements)
        self._statements = statements

    def edges(self, relation: int) -> StoredEdges:
        """Their statements are numbered as in the whole graph."""
        edges = stored_edges(self.graph, relation)
        return replace(edges, statement=self._statements[edges.statement])
