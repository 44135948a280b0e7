"""Exact answers, by walking the edges that a graph holds."""

from collections.abc import Sequence

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints
from kgplugin.graph.sets import EntitySet
from kgplugin.logic.program import Anchor, Batch, Hop, Leaf, Program


def crisp(leaf: Leaf) -> EntitySet:
    return EntitySet(np.array([leaf.entity])) if isinstance(leaf, Anchor) else leaf


def edges_leaving(adjacency: Adjacency, sources: EntitySet, relation: int) -> Ints:
    """The edges of one relation that start in a set."""
    if sources.inverted:
        edges = adjacency.by_relation.of(relation)
        return edges[sources.contains(adjacency.source[edges])]
    if len(sources.ids) == 1:  # an anchor, the commonest case by far
        first = (int(sources.ids[0]) * adjacency.num_relations + relation) * adjacency.num_entities
        return np.arange(*adjacency.codes.searchsorted((first, first + adjacency.num_entities)))
    return adjacency.edges_from(sources.ids, relation)[1]


class ExactSets:
    """The algebra of crisp sets on one graph."""

    def __init__(self, adjacency: Adjacency) -> None:
        self.adjacency = adjacency

    def leaf(self, leaf: Leaf) -> EntitySet:
        return crisp(leaf)

    def conjoin(self, left: EntitySet, right: EntitySet) -> EntitySet:
        return left & right

    def disjoin(self, left: EntitySet, right: EntitySet) -> EntitySet:
        return left | right

    def negate(self, value: EntitySet) -> EntitySet:
        return ~value

    def follow(self, hops: Sequence[Hop], inputs: Sequence[EntitySet], last: bool) -> list[EntitySet]:
        return [self._follow(hop, sources) for hop, sources in zip(hops, inputs, strict=True)]

    def edges_of(self, hop: Hop) -> Adjacency:
        return self.adjacency if hop.statements is None else hop.statements.graph.stored

    def _follow(self, hop: Hop, sources: EntitySet) -> EntitySet:
        adjacency = self.edges_of(hop)
        return EntitySet.of(adjacency.target[edges_leaving(adjacency, sources, hop.relation)])


def exact_answers(programs: Sequence[Program], adjacency: Adjacency) -> list[Ints]:
    """The entities that answer each program, ascending."""
    return [answers.members(adjacency.num_entities) for answers in Batch(programs).run(ExactSets(adjacency))]
