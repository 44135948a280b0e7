"""Aggregation and its gradient. One program takes one node of one graph, and a block of lanes.

A lane is one column of one query. Where a batch shares its graph, a block spans several queries, so that each edge is
read once for all of them. Tensors are contiguous.
"""

import triton
import triton.language as tl

from kgplugin.kernels.edges import VARIANCE_FLOOR

COPIES = tl.constexpr(8)
_FLOOR = tl.constexpr(VARIANCE_FLOOR)


@triton.jit
def _locate(
    places: tl.tensor,
    offsets: tl.tensor,
    capacity: int,
    nodes: int,
    lanes: int,
    width: tl.constexpr,
    LANES: tl.constexpr,
) -> tl.tuple:
    """This program's place, each lane's query, column and presence, its node, and the range of its edges."""
    place = tl.load(places + tl.program_id(0))
    graph, lane = place // nodes, tl.program_id(1) * LANES + tl.arange(0, LANES)
    start, stop = tl.load(offsets + place + graph), tl.load(offsets + place + graph + 1)
    first = graph * capacity
    return place, graph + lane // width, lane % width, lane < lanes, place % nodes, first + start, first + stop


@triton.jit
def _read(
    graph: tl.tuple, operands: tl.tuple, first: int, stop: int, width: tl.constexpr, EDGES: tl.constexpr
) -> tl.tuple:
    """A block of edges: which entries are present, where their operands lie, and the three factors of each message."""
    sender, relation, weight = graph
    states, vectors, first_state, first_vector, inside = operands
    edges = first + tl.arange(0, EDGES)
    scale = tl.load(weight + edges, edges < stop, 0.0)[:, None]
    present = (scale != 0) & inside[None, :]
    state_at = tl.load(sender + edges, edges < stop, 0).to(tl.int64)[:, None] * width + first_state[None, :]
    vector_at = tl.load(relation + edges, edges < stop, 0).to(tl.int64)[:, None] * width + first_vector[None, :]
    state, vector = tl.load(states + state_at, present, 0.0), tl.load(vectors + vector_at, present, 0.0)
    return present, state_at, vector_at, state, vector, scale


@triton.jit
def gather(
    places: tl.tensor,
    offsets: tl.tensor,
    sender: tl.tensor,
    relation: tl.tensor,
    weight: tl.tensor,
    sizes: tl.tensor,
    seeds: tl.tensor,
    states: tl.tensor,
    vectors: tl.tensor,
    query: tl.tensor,
    features: tl.tensor,
    capacity: int,
    nodes: int,
    relations: int,
    lanes: int,
    width: tl.constexpr,
    pna: tl.constexpr,
    EDGES: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    place, row, column, inside, node, first, stop = _locate(places, offsets, capacity, nodes, lanes, width, LANES)
    operands = states, vectors, row * nodes * width + column, row * relations * width + column, inside
    own = tl.load(seeds + row * nodes + node, inside, 0.0) * tl.load(query + row * width + column, inside, 0.0)
    # Each slot of a block keeps its own totals, so that threads meet only at the end.
    sums, squares = tl.zeros([EDGES, LANES], tl.float32), tl.zeros([EDGES, LANES], tl.float32)
    largest, smallest = sums + own[None, :], sums + own[None, :]
    while first < stop:
        present, _state_at, _vector_at, state, vector, scale = _read(
            (sender, relation, weight), operands, first, stop, width, EDGES
        )
        message = state * vector * scale
        sums += message
        if pna:
            squares += message * message
            largest = tl.where(present, tl.maximum(largest, message), largest)
            smallest = tl.where(present, tl.minimum(smallest, message), smallest)
        first += EDGES
    if pna:
        out, size = features + (row * nodes + node) * 4 * width + column, tl.load(sizes + place)
        mean = tl.div_rn(tl.sum(sums, 0) + own, size)
        variance = tl.div_rn(tl.sum(squares, 0) + own * own, size) - mean * mean
        tl.store(out, mean, inside)
        tl.store(out + width, tl.max(largest, 0), inside)
        tl.store(out + 2 * width, tl.min(smallest, 0), inside)
        tl.store(out + 3 * width, tl.sqrt_rn(tl.maximum(variance, _FLOOR)), inside)
    else:
        tl.store(features + (row * nodes + node) * width + column, tl.sum(sums, 0) + own, inside)


@triton.jit
def scatter(
    places: tl.tensor,
    offsets: tl.tensor,
    sender: tl.tensor,
    relation: tl.tensor,
    weight: tl.tensor,
    sizes: tl.tensor,
    seeds: tl.tensor,
    states: tl.tensor,
    vectors: tl.tensor,
    query: tl.tensor,
    features: tl.tensor,
    d_features: tl.tensor,
    d_states: tl.tensor,
    d_vectors: tl.tensor,
    d_query: tl.tensor,
    capacity: int,
    nodes: int,
    relations: int,
    lanes: int,
    width: tl.constexpr,
    pna: tl.constexpr,
    EDGES: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Adds to the three gradients. `d_vectors` and `d_query` are [batch, COPIES, ...], to spread the additions."""
    place, row, column, inside, node, start, stop = _locate(places, offsets, capacity, nodes, lanes, width, LANES)
    graph, first_vector = (sender, relation, weight), row * relations * width + column
    operands = states, vectors, row * nodes * width + column, first_vector, inside
    seed, copy = tl.load(seeds + row * nodes + node, inside, 0.0), row * COPIES + tl.program_id(0) % COPIES
    if pna:
        at, size = (row * nodes + node) * 4 * width + column, tl.load(sizes + place)
        own = seed * tl.load(query + row * width + column, inside, 0.0)
        largest, smallest = tl.load(features + at + width, inside, 0.0), tl.load(features + at + 2 * width, inside, 0.0)
        first, at_top, at_bottom = start, tl.zeros([EDGES, LANES], tl.float32), tl.zeros([EDGES, LANES], tl.float32)
        while first < stop:
            present, state_at, vector_at, state, vector, scale = _read(graph, operands, first, stop, width, EDGES)
            message = state * vector * scale
            at_top += (present & (message == largest[None, :])).to(tl.float32)
            at_bottom += (present & (message == smallest[None, :])).to(tl.float32)
            first += EDGES

        # Through the mean and the deviation, a message's gradient is `base + slope * message`.
        deviation = tl.load(features + at + 3 * width, inside, 1.0)
        slope = tl.load(d_features + at + 3 * width, inside, 0.0) / (size * deviation)
        slope = tl.where(deviation > tl.sqrt_rn(tl.full([LANES], _FLOOR, tl.float32)), slope, 0.0)
        base = tl.load(d_features + at, inside, 0.0) / size - slope * tl.load(features + at, inside, 0.0)
        d_top = tl.load(d_features + at + width, inside, 0.0) / (tl.sum(at_top, 0) + (own == largest))
        d_bottom = tl.load(d_features + at + 2 * width, inside, 0.0) / (tl.sum(at_bottom, 0) + (own == smallest))
        d_own = base + slope * own + tl.where(own == largest, d_top, 0.0) + tl.where(own == smallest, d_bottom, 0.0)
    else:
        base = tl.load(d_features + (row * nodes + node) * width + column, inside, 0.0)
        d_own = base
    tl.atomic_add(d_query + copy * width + column, d_own * seed, inside & (seed != 0), sem="relaxed")

    d_vectors += ((copy - row) * relations * width)[None, :]
    while start < stop:
        present, state_at, vector_at, state, vector, scale = _read(graph, operands, start, stop, width, EDGES)
        d_message = tl.broadcast_to(base[None, :], (EDGES, LANES))
        if pna:
            message = state * vector * scale
            d_message += slope[None, :] * message + tl.where(message == largest[None, :], d_top[None, :], 0.0)
            d_message += tl.where(message == smallest[None, :], d_bottom[None, :], 0.0)
        tl.atomic_add(d_states + state_at, d_message * scale * vector, present, sem="relaxed")
        tl.atomic_add(d_vectors + vector_at, d_message * scale * state, present, sem="relaxed")
        start += EDGES
