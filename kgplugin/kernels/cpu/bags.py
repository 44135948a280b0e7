"""The bags of a range of nodes, and their gradients, for one query.

Arrays are flat and widths are whole tiles. `graph` is (offsets, sender, relation, weight); `messages` is (states,
vectors, seeds, query); `gradients` is (states, vectors, query), added to. Node `first + i` has its features at
`features[i * stride:]`.
"""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.cpu.tiles import (
    TILE,
    add_to,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    root,
    splat,
    store,
    where_above,
    where_equal,
)
from kgplugin.kernels.edges import VARIANCE_FLOOR
from kgplugin.kernels.threads import compiled

GraphArrays = tuple[Ints, Ints, Ints, Floats]
Arrays = tuple[Floats, ...]

_EDGES_AHEAD = 16


@compiled
def gather_sum(graph: GraphArrays, messages: Arrays, first: int, last: int, features: Floats, stride: int) -> None:
    offsets, sender, relation, weight = graph
    states, vectors, seeds, query = messages
    width = len(query)
    for node in range(first, last):
        # Two tiles at a time where there are two: states so wide overflow the cache, so they are also fetched ahead.
        for left in range(0, width, 2 * TILE):
            right = min(left + TILE, width - TILE)
            left_bag, right_bag = splat(seeds[node]) * load(query, left), splat(seeds[node]) * load(query, right)
            final_edge = np.uint64(offsets[last] - 1)
            for edge in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                state, vector, scale = sender[edge] * width, relation[edge] * width, splat(weight[edge])
                left_bag = multiply_add(load(states, state + left) * scale, load(vectors, vector + left), left_bag)
                if right > left:
                    coming = sender[min(edge + np.uint64(_EDGES_AHEAD), final_edge)] * width
                    prefetch(states, coming + left)
                    prefetch(states, coming + right)
                    message = load(states, state + right) * scale
                    right_bag = multiply_add(message, load(vectors, vector + right), right_bag)
            store(features, (node - first) * stride + right, right_bag)
            store(features, (node - first) * stride + left, left_bag)


@compiled
def scatter_sum(
    graph: GraphArrays, messages: Arrays, first: int, last: int, d_features: Floats, stride: int, gradients: Arrays
) -> None:
    offsets, sender, relation, weight = graph
    states, vectors, seeds, query = messages
    d_states, d_vectors, d_query = gradients
    width = len(query)
    for node in range(first, last):
        for column in range(0, width, TILE):
            d_bag = load(d_features, (node - first) * stride + column)
            add_to(d_query, column, d_bag * splat(seeds[node]))
            for edge in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                state_at, vector_at = sender[edge] * width + column, relation[edge] * width + column
                d_message = d_bag * splat(weight[edge])
                add_to(d_states, state_at, d_message * load(vectors, vector_at))
                add_to(d_vectors, vector_at, d_message * load(states, state_at))


@compiled
def gather_pna(graph: GraphArrays, messages: Arrays, first: int, last: int, features: Floats, stride: int) -> None:
    offsets, sender, relation, weight = graph
    states, vectors, seeds, query = messages
    width = len(query)
    for node in range(first, last):
        for column in range(0, width, TILE):
            summed = largest = smallest = splat(seeds[node]) * load(query, column)
            squares = summed * summed
            size = 1
            for edge in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                if weight[edge] == 0:
                    continue
                state = load(states, sender[edge] * width + column)
                message = state * load(vectors, relation[edge] * width + column) * splat(weight[edge])
                summed, squares = summed + message, multiply_add(message, message, squares)
                largest, smallest = maximum(largest, message), minimum(smallest, message)
                size += 1
            share = splat(np.float32(1) / np.float32(size))
            mean = summed * share
            at = (node - first) * stride + column
            store(features, at, mean)
            store(features, at + width, largest)
            store(features, at + 2 * width, smallest)
            store(features, at + 3 * width, root(maximum(squares * share - mean * mean, splat(VARIANCE_FLOOR))))


@compiled
def scatter_pna(
    graph: GraphArrays,
    messages: Arrays,
    first: int,
    last: int,
    features: Floats,
    d_features: Floats,
    stride: int,
    gradients: Arrays,
) -> None:
    offsets, sender, relation, weight = graph
    states, vectors, seeds, query = messages
    d_states, d_vectors, d_query = gradients
    width, one = len(query), splat(1)
    for node in range(first, last):
        for column in range(0, width, TILE):
            at = (node - first) * stride + column
            largest, smallest = load(features, at + width), load(features, at + 2 * width)
            boundary = splat(seeds[node]) * load(query, column)
            at_top, at_bottom = where_equal(boundary, largest, one), where_equal(boundary, smallest, one)
            size = 1
            for edge in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                if weight[edge] == 0:
                    continue
                state = load(states, sender[edge] * width + column)
                message = state * load(vectors, relation[edge] * width + column) * splat(weight[edge])
                at_top = at_top + where_equal(message, largest, one)
                at_bottom = at_bottom + where_equal(message, smallest, one)
                size += 1

            # Through the mean and the deviation, a message's gradient is `base + slope * message`.
            share, deviation = splat(np.float32(1) / np.float32(size)), load(features, at + 3 * width)
            slope = load(d_features, at + 3 * width) * share / deviation
            slope = where_above(deviation, root(splat(VARIANCE_FLOOR)), slope)
            base = load(d_features, at) * share - slope * load(features, at)
            d_top = load(d_features, at + width) / at_top
            d_bottom = load(d_features, at + 2 * width) / at_bottom

            d_extremes = where_equal(boundary, largest, d_top) + where_equal(boundary, smallest, d_bottom)
            add_to(d_query, column, (multiply_add(slope, boundary, base) + d_extremes) * splat(seeds[node]))
            for edge in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
                state_at, vector_at = sender[edge] * width + column, relation[edge] * width + column
                state, vector, scale = load(states, state_at), load(vectors, vector_at), splat(weight[edge])
                message = state * vector * scale
                d_extremes = where_equal(message, largest, d_top) + where_equal(message, smallest, d_bottom)
                d_message = (multiply_add(slope, message, base) + d_extremes) * scale
                add_to(d_states, state_at, d_message * vector)
                add_to(d_vectors, vector_at, d_message * state)
