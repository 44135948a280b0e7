"""A truncated random walk over an adjacency's rows. The work follows the frontier's edges, not the graph's size."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.threads import compiled


@compiled
def spaced_edges(offsets: Ints, entities: Ints, counts: Ints) -> Ints:
    """`counts[i]` evenly spaced edges of each entity, int64 [sum of counts]. No count is above the entity's degree."""
    edges, at = np.empty(counts.sum(), np.int64), 0
    for position, entity in enumerate(entities):
        first, count = offsets[entity], counts[position]
        degree, own = offsets[entity + 1] - first, edges[at : at + count]
        if count == degree:
            for number in range(count):
                own[number] = first + number
        else:
            for number in range(count):
                own[number] = first + number * degree // count
        at += count
    return edges


@compiled
def walk_step(offsets: Ints, frontier: Ints, flow: Floats, fan_out: Ints) -> tuple[Ints, Floats]:
    """The edges that one step takes, and the mass on each. The caller adds that up by target and prunes the result.

    flow: [frontier], the mass that an entity sends along an edge. fan_out: int64 [frontier], the edges that it takes.
    """
    edges = spaced_edges(offsets, frontier, fan_out)
    masses, at = np.empty(len(edges), flow.dtype), 0
    for position, count in enumerate(fan_out):
        masses[at : at + count] = flow[position]
        at += count
    return edges, masses
