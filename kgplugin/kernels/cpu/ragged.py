"""The loops behind `kernels.ragged`. Float arrays are flat, and gradients are added to."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.cpu.tiles import TILE, add_to, load, multiply_add, splat, store, total
from kgplugin.kernels.threads import compiled

HEAD = 32  # whole tiles on every instruction set
_SCALE = np.float32(HEAD**-0.5)

BagArrays = tuple[Ints, Ints, Ints, Floats]
PointerArrays = tuple[Ints, Ints, Ints, Ints, Ints, Ints, Floats]


@compiled
def compose_forward(states: Floats, vectors: Floats, bags: BagArrays, width: int, out: Floats) -> None:
    offsets, state, vector, weight = bags
    half = width // 2
    for bag in range(len(offsets) - 1):
        for column in range(0, half, TILE):
            real = imaginary = splat(0)
            for item in range(offsets[bag], offsets[bag + 1]):
                left, right, scale = state[item] * width + column, vector[item] * width + column, splat(weight[item])
                a, b = load(states, left) * scale, load(states, left + half) * scale
                c, d = load(vectors, right), load(vectors, right + half)
                real, imaginary = real + (a * c - b * d), imaginary + (a * d + b * c)
            store(out, bag * width + column, real)
            store(out, bag * width + column + half, imaginary)


@compiled
def compose_backward(
    states: Floats, vectors: Floats, bags: BagArrays, width: int, d_out: Floats, d_states: Floats, d_vectors: Floats
) -> None:
    offsets, state, vector, weight = bags
    half = width // 2
    for bag in range(len(offsets) - 1):
        for item in range(offsets[bag], offsets[bag + 1]):
            for column in range(0, half, TILE):
                left, right, scale = state[item] * width + column, vector[item] * width + column, splat(weight[item])
                g, h = load(d_out, bag * width + column) * scale, load(d_out, bag * width + column + half) * scale
                a, b = load(states, left), load(states, left + half)
                c, d = load(vectors, right), load(vectors, right + half)
                add_to(d_states, left, g * c + h * d)
                add_to(d_states, left + half, h * c - g * d)
                add_to(d_vectors, right, g * a + h * b)
                add_to(d_vectors, right + half, h * a - g * b)


@compiled
def _dot(left: Floats, left_at: int, right: Floats, right_at: int) -> np.float32:
    products = splat(0)
    for column in range(0, HEAD, TILE):
        products = multiply_add(load(left, left_at + column), load(right, right_at + column), products)
    return total(products)


@compiled
def _add_scaled(out: Floats, out_at: int, source: Floats, source_at: int, scale: np.float32) -> None:
    for column in range(0, HEAD, TILE):
        add_to(out, out_at + column, load(source, source_at + column) * splat(scale))


@compiled
def attend_forward(projected: Floats, offsets: Ints, width: int, shares: Floats, out: Floats) -> None:
    """`shares` receives the attention of every head and pair of tokens, in the order of these loops."""
    at = 0
    for run in range(len(offsets) - 1):
        first, size = offsets[run], offsets[run + 1] - offsets[run]
        for token in range(first, first + size):
            for head in range(0, width, HEAD):
                query, keys = 3 * width * token + head, 3 * width * first + width + head
                top, summed = np.float32(-np.inf), np.float32(0)
                for other in range(size):
                    shares[at + other] = _SCALE * _dot(projected, query, projected, keys + 3 * width * other)
                    top = max(top, shares[at + other])
                for other in range(size):
                    shares[at + other] = np.exp(shares[at + other] - top)
                    summed += shares[at + other]
                for other in range(size):
                    shares[at + other] /= summed
                    value = keys + 3 * width * other + width
                    _add_scaled(out, width * token + head, projected, value, shares[at + other])
                at += size


@compiled
def attend_backward(
    projected: Floats, offsets: Ints, width: int, shares: Floats, out: Floats, d_out: Floats, d_projected: Floats
) -> None:
    at = 0
    for run in range(len(offsets) - 1):
        first, size = offsets[run], offsets[run + 1] - offsets[run]
        for token in range(first, first + size):
            for head in range(0, width, HEAD):
                query, result = 3 * width * token + head, width * token + head
                expected = _dot(d_out, result, out, result)
                for other in range(size):
                    key, share = 3 * width * (first + other) + width + head, shares[at + other]
                    d_score = _SCALE * share * (_dot(d_out, result, projected, key + width) - expected)
                    _add_scaled(d_projected, query, projected, key, d_score)
                    _add_scaled(d_projected, key, projected, query, d_score)
                    _add_scaled(d_projected, key + width, d_out, result, share)
                at += size


@compiled
def point_forward(queries: Floats, keys: Floats, pointers: PointerArrays, logits: Floats) -> None:
    """logits: [rows, columns]"""
    row, query, key, start, stop, column, weight = pointers
    for pointer in range(len(row)):
        gate, scores = np.float32(0), logits[row[pointer]]
        for part in range(key.shape[1]):
            gate += _dot(queries, HEAD * query[pointer], keys, HEAD * key[pointer, part])
        for target in range(np.uint64(start[pointer]), np.uint64(stop[pointer])):
            scores[np.uint64(column[target])] += gate * weight[target]


@compiled
def point_backward(
    queries: Floats, keys: Floats, pointers: PointerArrays, d_logits: Floats, d_queries: Floats, d_keys: Floats
) -> None:
    row, query, key, start, stop, column, weight = pointers
    for pointer in range(len(row)):
        d_gate, d_scores = np.float32(0), d_logits[row[pointer]]
        for target in range(np.uint64(start[pointer]), np.uint64(stop[pointer])):
            d_gate += d_scores[np.uint64(column[target])] * weight[target]
        for part in range(key.shape[1]):
            _add_scaled(d_queries, HEAD * query[pointer], keys, HEAD * key[pointer, part], d_gate)
            _add_scaled(d_keys, HEAD * key[pointer, part], queries, HEAD * query[pointer], d_gate)
