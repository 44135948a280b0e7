"""A whole layer, a block of nodes at a time, so that the wide features never leave the cache.

A node's features are its state, its bag, and for PNA the bag amplified and attenuated. `amplification` is empty for
sums. `update` is (weight [features, width], bias, gain, shift). Other conventions are those of `bags`.
"""

import numpy as np

from kgplugin.graph.arrays import Floats
from kgplugin.kernels.cpu.bags import Arrays, GraphArrays, gather_pna, gather_sum, scatter_pna, scatter_sum
from kgplugin.kernels.cpu.dense import BLOCK, multiply, standardise
from kgplugin.kernels.cpu.tiles import TILE, add_to, load, maximum, multiply_add, splat, store, total, where_above
from kgplugin.kernels.edges import AMPLIFICATION_FLOOR
from kgplugin.kernels.threads import compiled


@compiled
def _describe(
    graph: GraphArrays, messages: Arrays, amplification: Floats, first: int, last: int, features: Floats
) -> None:
    states, width, stride = messages[0], len(messages[3]), len(features) // BLOCK
    for node in range(first, last):
        for column in range(0, width, TILE):
            store(features, (node - first) * stride + column, load(states, node * width + column))
    if not len(amplification):
        gather_sum(graph, messages, first, last, features[width:], stride)
        return
    gather_pna(graph, messages, first, last, features[width:], stride)
    for node in range(first, last):
        up, down = splat(amplification[node]), splat(1 / max(amplification[node], AMPLIFICATION_FLOOR))
        for column in range(width, 5 * width, TILE):
            at = (node - first) * stride + column
            store(features, at + 4 * width, load(features, at) * up)
            store(features, at + 8 * width, load(features, at) * down)


@compiled
def layer_forward(
    graph: GraphArrays,
    messages: Arrays,
    amplification: Floats,
    update: Arrays,
    true_width: int,
    start: int,
    stop: int,
    features: Floats,
    results: Arrays,
) -> None:
    """`results` is (new states, standardised rows, their scales). The first two may be one array."""
    weight, bias, gain, shift = update
    out, standard, scales = results
    states, width, stride = messages[0], len(bias), len(features) // BLOCK
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        _describe(graph, messages, amplification, first, last, features)
        multiply(features, weight, standard[first * width :], last - first, stride, width, np.bool_(False))
        standardise(standard[first * width :], bias, last - first, true_width, scales[first:])
        for node in range(first, last):
            for column in range(0, width, TILE):
                at = node * width + column
                normed = multiply_add(load(standard, at), load(gain, column), load(shift, column))
                store(out, at, load(states, at) + maximum(splat(0), normed))


@compiled
def _norm_backward(
    update: Arrays, saved: Arrays, true_width: int, first: int, last: int, d_mixed: Floats, d_update: Arrays
) -> None:
    _, _, gain, shift = update
    standard, scales, d_out = saved
    _, d_bias, d_gain, d_shift = d_update
    width, share = len(gain), np.float32(1 / true_width)
    for node in range(first, last):
        summed = aligned = splat(0)
        for column in range(0, width, TILE):
            value = load(standard, node * width + column)
            normed = multiply_add(value, load(gain, column), load(shift, column))
            d_normed = where_above(normed, splat(0), load(d_out, node * width + column))
            add_to(d_gain, column, d_normed * value)
            add_to(d_shift, column, d_normed)
            d_value = d_normed * load(gain, column)
            store(d_mixed, (node - first) * width + column, d_value)
            summed, aligned = summed + d_value, multiply_add(d_value, value, aligned)
        mean, slope = splat(total(summed) * share), splat(total(aligned) * share)
        for column in range(0, width, TILE):
            at = (node - first) * width + column
            d_value = (load(d_mixed, at) - mean - slope * load(standard, node * width + column)) * splat(scales[node])
            store(d_mixed, at, d_value)
            add_to(d_bias, column, d_value)


@compiled
def layer_backward(
    graph: GraphArrays,
    messages: Arrays,
    amplification: Floats,
    update: Arrays,
    transposed: Floats,
    saved: Arrays,
    true_width: int,
    start: int,
    stop: int,
    blocks: Arrays,
    gradients: Arrays,
    d_update: Arrays,
) -> None:
    """`saved` is (standardised rows, their scales, the output's gradient). The features are computed again."""
    features, d_features, d_mixed = blocks
    d_out, d_states = saved[2], gradients[0]
    width, stride = len(messages[3]), len(features) // BLOCK
    for first in range(start, stop, BLOCK):
        last = min(first + BLOCK, stop)
        _describe(graph, messages, amplification, first, last, features)
        _norm_backward(update, saved, true_width, first, last, d_mixed, d_update)
        multiply(features, d_mixed, d_update[0], stride, last - first, width, np.bool_(True))
        multiply(d_mixed, transposed, d_features, last - first, width, stride, np.bool_(False))
        for node in range(first, last):
            for column in range(0, width, TILE):
                at = node * width + column
                add_to(d_states, at, load(d_out, at) + load(d_features, (node - first) * stride + column))
        if not len(amplification):
            scatter_sum(graph, messages, first, last, d_features[width:], stride, gradients)
            continue
        for node in range(first, last):
            up, down = splat(amplification[node]), splat(1 / max(amplification[node], AMPLIFICATION_FLOOR))
            for column in range(width, 5 * width, TILE):
                at = (node - first) * stride + column
                scaled = load(d_features, at + 4 * width) * up + load(d_features, at + 8 * width) * down
                add_to(d_features, at, scaled)
        scatter_pna(graph, messages, first, last, features[width:], d_features[width:], stride, gradients)
