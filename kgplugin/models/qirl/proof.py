"""Bidirectional path-constrained search: does a rule's body hold between two nodes, and along which path?"""

from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Ints
from kgplugin.kernels.relations import inverse
from kgplugin.kernels.threads import compiled
from kgplugin.models.qirl.index import EdgeIndex, span


class SearchBuffers(NamedTuple):
    """One thread's memory. Layer i holds the nodes that could stand at position i of the path."""

    bits: Ints  # int16 [entities]: bit i for layer i, and one more for the far side's share of the meeting layer
    layers: Ints  # int32 [length + 2, entities]
    sizes: Ints  # int64 [length + 2]
    cursors: Ints  # int64 [length + 1]
    stops: Ints  # int64 [length + 1]
    path: Ints  # int32 [length + 1]

    @classmethod
    def of(cls, entities: int, length: int) -> "SearchBuffers":
        sizes, cursors, stops = np.zeros((3, length + 2), np.int64)
        layers, path = np.empty((length + 2, entities), np.int32), np.empty(length + 1, np.int32)
        return cls(np.zeros(entities, np.int16), layers, sizes, cursors, stops, path)


@compiled
def holds(index: EdgeIndex, body: Ints, source: int, target: int, buffers: SearchBuffers) -> tuple[bool, int]:
    """Grow a set from each end, always the one with fewer edges, until they meet. Also returns the edges read."""
    bits, layers, sizes, _, _, path = buffers
    length = len(body)
    path[0], path[length] = source, target
    if not length or source == target:
        return not length and source == target, 0
    for layer in range(length + 2):
        sizes[layer] = 0
    # The far side's position p is kept in layer p + 1, so the two sides have a layer each where they meet.
    near, far, work = 0, length, 0
    layers[0, 0], layers[length + 1, 0], sizes[0], sizes[length + 1] = source, target, 1, 1
    bits[source], bits[target] = 1, 1 << (length + 1)
    while near < far and sizes[near] and sizes[far + 1]:
        ahead = _count_edges(index, body[near], layers[near], sizes[near])
        behind = _count_edges(index, inverse(body[far - 1]), layers[far + 1], sizes[far + 1])
        work += sizes[near] + sizes[far + 1] + min(ahead, behind)
        if ahead <= behind:
            old, new, relation = near, near + 1, body[near]
            near = position = near + 1
        else:
            old, new, relation = far + 1, far, inverse(body[far - 1])
            far = position = far - 1
        for member in range(sizes[old]):
            start, stop = span(index, relation, layers[old, member])
            for edge in range(start, stop):
                node = index.targets[edge]
                fits = (node == source) == (position == 0) and (node == target) == (position == length)
                if fits and not bits[node] >> new & 1:
                    bits[node] |= 1 << new
                    layers[new, sizes[new]] = node
                    sizes[new] += 1
    held = False
    for member in range(sizes[near] if near == far else 0):
        path[near] = layers[near, member]
        if bits[path[near]] >> (near + 1) & 1 and _complete(index, body, near, buffers):
            held = True
            break
    for layer in range(length + 2):
        for member in range(sizes[layer]):
            bits[layers[layer, member]] = 0
    return held, work


@compiled
def _count_edges(index: EdgeIndex, relation: int, nodes: Ints, count: int) -> int:
    edges = 0
    for member in range(count):
        start, stop = span(index, relation, nodes[member])
        edges += stop - start
    return edges


@compiled
def _complete(index: EdgeIndex, body: Ints, middle: int, buffers: SearchBuffers) -> bool:
    """Fill the path through the marked layers, from its middle back to the source and then on, with no node twice."""
    bits, _, _, cursors, stops, path = buffers
    turn, fresh = 1, True  # turn t fills position middle - t, and position t once t > middle
    while 0 < turn <= len(body):
        backwards = turn <= middle
        position = middle - turn if backwards else turn
        if fresh:
            relation = inverse(body[position]) if backwards else body[position - 1]
            cursors[turn], stops[turn] = span(index, relation, path[position + 1 if backwards else position - 1])
        fresh = False
        while cursors[turn] < stops[turn] and not fresh:
            node = index.targets[cursors[turn]]
            cursors[turn] += 1
            fresh = bits[node] >> (position if backwards else position + 1) & 1 != 0
            for other in range(position + 1, middle + 1) if backwards else range(0, position):
                fresh &= path[other] != node
            path[position] = node
        turn += 1 if fresh else -1
    return turn > 0
