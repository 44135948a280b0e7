"""The bounded part of a large graph that one hop looks at.

It holds where the model's best rules lead from the sources, what a short random walk is likeliest to reach, the
relation's commonest targets, and a sample of the relation's edges, which shows a model how common they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, best_first, distinct, expand_ranges
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import oriented, type_of
from kgplugin.graph.stored_edges import stored_edges
from kgplugin.kernels.walks import spaced_edges, walk_step

_STEPS = 4
_EDGES_AN_ENTITY = 24


@dataclass(frozen=True, eq=False)
class Region:
    entities: Ints  # of the whole graph, ascending
    graph: Graph  # over those entities, with the whole graph's types


class Regions:
    """The walk adds at most `size` entities to a region, the routes as many again, and the relation half as many."""

    def __init__(self, graph: Graph, size: int) -> None:
        self._graph, self._size = graph, size
        self._typical: dict[int, tuple[Ints, Ints]] = {}

    def around(self, sources: Ints, weights: Floats, relation: int, routes: Sequence[Sequence[int]] = ()) -> Region:
        """`routes` are sequences of directed relations, the best first."""
        adjacency = self._graph.adjacency
        near, walked = self._walk(sources, weights)
        common, sampled = self._typical_of(relation)
        followed = self._follow(sources, routes)
        entities = distinct(np.concatenate([near, common, adjacency.target[followed]]))
        local = np.zeros(adjacency.num_entities, np.int32)  # only the pages that are written are ever made
        local[entities] = np.arange(1, len(entities) + 1)
        between = spaced_edges(adjacency.offsets, entities, adjacency.degree[entities].clip(max=_EDGES_AN_ENTITY))
        _, answered = adjacency.edges_from(sources, relation)
        edges = np.concatenate([walked, followed, sampled, between, answered])
        edges = edges[local[adjacency.target[edges]] > 0]
        start, end = local[adjacency.source[edges]] - 1, local[adjacency.target[edges]] - 1
        type_, (head, tail) = type_of(adjacency.relation[edges]), oriented(adjacency.relation[edges], start, end)
        return Region(entities, Graph(self._graph.keys.take(entities), self._graph.types, head, type_, tail))

    def _follow(self, sources: Ints, routes: Sequence[Sequence[int]]) -> Ints:
        """The edges along the routes. A route may use half of the room that the better ones have left."""
        adjacency, room = self._graph.adjacency, self._size
        followed: list[Ints] = [np.empty(0, np.int64)]
        for route in routes:
            frontier, share = sources, room // 2 // max(len(route), 1)
            for relation in route:
                start, stop = adjacency.spans(frontier, relation)
                _, edges = expand_ranges(start, np.minimum(stop, start + max(share // max(len(frontier), 1), 1)))
                followed.append(edges[:share])
                frontier, room = distinct(adjacency.target[edges[:share]]), room - len(edges[:share])
        return np.concatenate(followed)

    def _walk(self, frontier: Ints, mass: Floats) -> tuple[Ints, Ints]:
        """The entities reached and the edges tried. Each step spends its edges where the walk's mass is."""
        adjacency, reached, walked = self._graph.adjacency, [frontier], []
        for _ in range(_STEPS):
            degree = adjacency.degree[frontier]
            fan_out = np.minimum(degree, np.ceil(self._size * mass / mass.sum()).astype(np.int64) + 4)
            edges, masses = walk_step(adjacency.offsets, frontier.astype(np.int64), mass / degree.clip(min=1), fan_out)
            targets, arrival = np.unique(adjacency.target[edges], return_inverse=True)
            arriving = np.bincount(arrival, masses).astype(np.float32)
            best = best_first(arriving, np.arange(len(targets)), self._size // _STEPS)
            frontier, mass = targets[best], arriving[best]
            reached.append(frontier)
            walked.append(edges)
        return np.concatenate(reached), np.concatenate(walked)

    def _typical_of(self, relation: int) -> tuple[Ints, Ints]:
        """The entities that every region of this relation holds, and the sample of its edges."""
        if relation not in self._typical:
            adjacency, stored = self._graph.adjacency, stored_edges(self._graph, relation)
            counts = np.bincount(stored.target, minlength=adjacency.num_entities)
            popularity = counts + adjacency.degree / (adjacency.degree.max() + 1)
            common = best_first(popularity, np.arange(len(counts)), self._size // 4)
            sample = np.random.default_rng(0).permutation(len(stored.source))[: self._size // 8]
            ends = stored.source[sample], stored.target[sample]
            edges = adjacency.find(ends[0], relation, ends[1])
            self._typical[relation] = np.concatenate([common, *ends]), edges[edges >= 0]
        return self._typical[relation]
