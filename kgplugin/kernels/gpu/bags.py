"""Aggregation and its gradient. One program takes one node, one query and one block of columns.

Tensors are contiguous. `offset_stride` and `edge_stride` are zero where the whole batch shares one graph.
"""

import triton
import triton.language as tl

from kgplugin.kernels.edges import VARIANCE_FLOOR

EDGES = tl.constexpr(16)
COLUMNS = tl.constexpr(32)
_FLOOR = tl.constexpr(VARIANCE_FLOOR)


@triton.jit
def _locate(offsets: tl.tensor, offset_stride: int, edge_stride: int, nodes: int, width: int) -> tl.tuple:
    """This program's query, its node among the batch's, its columns, which of those exist, and its range of edges."""
    place = tl.program_id(0).to(tl.int64)
    row, columns = place // nodes, tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    bounds = offsets + row * offset_stride + place % nodes
    return (
        row,
        place,
        columns,
        columns < width,
        tl.load(bounds) + row * edge_stride,
        tl.load(bounds + 1) + row * edge_stride,
    )


@triton.jit
def _read(
    graph: tl.tuple, states: tl.tensor, vectors: tl.tensor, first: int, stop: int, columns: tl.tensor, width: int
) -> tl.tuple:
    """A block of edges: which entries are present, where their operands lie, and the three factors of each message."""
    sender, relation, weight = graph
    edges = first + tl.arange(0, EDGES)
    scale = tl.load(weight + edges, edges < stop, 0.0)[:, None]
    present = (scale != 0) & (columns < width)[None, :]
    state_at = tl.load(sender + edges, edges < stop, 0).to(tl.int64)[:, None] * width + columns[None, :]
    vector_at = tl.load(relation + edges, edges < stop, 0).to(tl.int64)[:, None] * width + columns[None, :]
    state, vector = tl.load(states + state_at, present, 0.0), tl.load(vectors + vector_at, present, 0.0)
    return present, state_at, vector_at, state, vector, scale


@triton.jit
def gather(
    offsets: tl.tensor,
    sender: tl.tensor,
    relation: tl.tensor,
    weight: tl.tensor,
    states: tl.tensor,
    vectors: tl.tensor,
    boundary: tl.tensor,
    features: tl.tensor,
    offset_stride: int,
    edge_stride: int,
    nodes: int,
    relations: int,
    width: int,
    pna: tl.constexpr,
) -> None:
    row, place, columns, inside, first, stop = _locate(offsets, offset_stride, edge_stride, nodes, width)
    graph = sender, relation, weight
    states, vectors = states + row * nodes * width, vectors + row * relations * width
    summed = tl.load(boundary + place * width + columns, inside, 0.0)
    squares, largest, smallest, size = summed * summed, summed, summed, tl.full([COLUMNS], 1.0, tl.float32)
    while first < stop:
        present, _state_at, _vector_at, state, vector, scale = _read(
            graph, states, vectors, first, stop, columns, width
        )
        message = state * vector * scale
        summed += tl.sum(message, 0)
        if pna:
            squares += tl.sum(message * message, 0)
            largest = tl.maximum(largest, tl.max(tl.where(present, message, -float("inf")), 0))
            smallest = tl.minimum(smallest, tl.min(tl.where(present, message, float("inf")), 0))
            size += tl.sum(present.to(tl.float32), 0)
        first += EDGES
    if pna:
        out, mean = features + place * 4 * width + columns, summed / size
        tl.store(out, mean, inside)
        tl.store(out + width, largest, inside)
        tl.store(out + 2 * width, smallest, inside)
        tl.store(out + 3 * width, tl.sqrt_rn(tl.maximum(squares / size - mean * mean, _FLOOR)), inside)
    else:
        tl.store(features + place * width + columns, summed, inside)


@triton.jit
def scatter(
    offsets: tl.tensor,
    sender: tl.tensor,
    relation: tl.tensor,
    weight: tl.tensor,
    states: tl.tensor,
    vectors: tl.tensor,
    boundary: tl.tensor,
    features: tl.tensor,
    d_features: tl.tensor,
    d_states: tl.tensor,
    d_vectors: tl.tensor,
    d_boundary: tl.tensor,
    offset_stride: int,
    edge_stride: int,
    nodes: int,
    relations: int,
    width: int,
    pna: tl.constexpr,
) -> None:
    """Adds to `d_states` and `d_vectors`, and writes `d_boundary`."""
    row, place, columns, inside, start, stop = _locate(offsets, offset_stride, edge_stride, nodes, width)
    graph = sender, relation, weight
    states, d_states = states + row * nodes * width, d_states + row * nodes * width
    vectors, d_vectors = vectors + row * relations * width, d_vectors + row * relations * width
    if pna:
        at = place * 4 * width + columns
        own = tl.load(boundary + place * width + columns, inside, 0.0)
        largest, smallest = tl.load(features + at + width, inside, 0.0), tl.load(features + at + 2 * width, inside, 0.0)
        at_top, at_bottom = (own == largest).to(tl.float32), (own == smallest).to(tl.float32)
        first, size = start, tl.full([COLUMNS], 1.0, tl.float32)
        while first < stop:
            present, state_at, vector_at, state, vector, scale = _read(
                graph, states, vectors, first, stop, columns, width
            )
            message = state * vector * scale
            at_top += tl.sum((present & (message == largest[None, :])).to(tl.float32), 0)
            at_bottom += tl.sum((present & (message == smallest[None, :])).to(tl.float32), 0)
            size += tl.sum(present.to(tl.float32), 0)
            first += EDGES

        # Through the mean and the deviation, a message's gradient is `base + slope * message`.
        deviation = tl.load(features + at + 3 * width, inside, 1.0)
        slope = tl.load(d_features + at + 3 * width, inside, 0.0) / (size * deviation)
        slope = tl.where(deviation > tl.sqrt_rn(tl.full([COLUMNS], _FLOOR, tl.float32)), slope, 0.0)
        base = tl.load(d_features + at, inside, 0.0) / size - slope * tl.load(features + at, inside, 0.0)
        d_top = tl.load(d_features + at + width, inside, 0.0) / at_top
        d_bottom = tl.load(d_features + at + 2 * width, inside, 0.0) / at_bottom
        d_own = base + slope * own + tl.where(own == largest, d_top, 0.0) + tl.where(own == smallest, d_bottom, 0.0)
    else:
        base = tl.load(d_features + place * width + columns, inside, 0.0)
        d_own = base
    tl.store(d_boundary + place * width + columns, d_own, inside)

    while start < stop:
        present, state_at, vector_at, state, vector, scale = _read(graph, states, vectors, start, stop, columns, width)
        d_message = tl.broadcast_to(base[None, :], (EDGES, COLUMNS))
        if pna:
            message = state * vector * scale
            d_message += slope[None, :] * message + tl.where(message == largest[None, :], d_top[None, :], 0.0)
            d_message += tl.where(message == smallest[None, :], d_bottom[None, :], 0.0)
        tl.atomic_add(d_states + state_at, d_message * scale * vector, present, sem="relaxed")
        tl.atomic_add(d_vectors + vector_at, d_message * scale * state, present, sem="relaxed")
        start += EDGES
