"""A graph with some of its links hidden: single edges, and all edges of some nodes, which then look new."""

from dataclasses import dataclass

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed


@dataclass(frozen=True, eq=False)
class Episode:
    visible: Graph
    hidden: Adjacency
    new: Mask  # [entities]: the eligible ones that had edges, and have none left


def draw_episode(graph: Graph, eligible: Mask, nodes: float, edges: float, random: np.random.Generator) -> Episode:
    """Hide those shares of the `eligible` nodes, rounded up, and of the triples."""
    adjacency, linked = graph.adjacency, eligible & (graph.adjacency.degree > 0)
    chosen, candidates = np.zeros(graph.num_entities, bool), random.permutation(np.flatnonzero(linked))
    chosen[candidates[: int(np.ceil(nodes * len(candidates)))]] = True
    triple = adjacency.find(graph.head, directed(graph.type), graph.tail)
    gone = chosen[graph.head] | chosen[graph.tail] | (random.random(len(adjacency)) < edges)[triple]
    visible = graph.select(np.flatnonzero(~gone))
    return Episode(visible, graph.select(np.flatnonzero(gone)).adjacency, linked & (visible.adjacency.degree == 0))
