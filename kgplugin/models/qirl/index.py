"""The graph as the rule kernels read it: the edges of any (relation, entity) in constant time."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba.extending import intrinsic

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints
from kgplugin.graph.derived import derived
from kgplugin.kernels.threads import compiled

# numba compiles a kernel anew for each integer type and each literal that it is given, so callers widen them first.
as_int64 = cast(Callable[[Any], int], np.int64)


class EdgeIndex(NamedTuple):
    """Directed edges sorted by (relation, source, target), and the adjacency's own rows."""

    # int64 [relations, entities / 32]. Low half: which of 32 entities have the relation. High half: their first group.
    words: Ints
    starts: Ints  # int64 [groups + 1]; a group is the edges of one (relation, source)
    sources: Ints  # int32 [edges]
    targets: Ints  # int32 [edges]
    relation_starts: Ints  # int64 [relations + 1]
    row_starts: Ints  # int64 [entities + 1]
    row_relations: Ints  # int32 [edges]
    row_targets: Ints  # int32 [edges]


@derived
def index_of(adjacency: Adjacency) -> EdgeIndex:
    width, relations = adjacency.num_entities // 32 + 1, adjacency.num_relations
    order, relation_starts = adjacency.by_relation
    relation, sources = adjacency.relation[order], adjacency.source[order]
    bits = relation.astype(np.int64) * (32 * width) + sources
    first = np.flatnonzero(np.diff(bits, prepend=-1))
    word, bit = np.divmod(bits[first], 32)
    groups = np.bincount(word, minlength=relations * width)
    words = (np.cumsum(groups) - groups) << 32
    np.add.at(words, word, 1 << bit)
    return EdgeIndex(
        words.reshape(relations, width),
        np.append(first, len(bits)),
        sources,
        adjacency.target[order],
        relation_starts,
        adjacency.offsets,
        adjacency.relation,
        adjacency.target,
    )


@intrinsic
def _count_ones(_: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compiled
def span(index: EdgeIndex, relation: int, entity: int) -> tuple[int, int]:
    """The start and stop in `targets` of the entity's edges of this relation."""
    word, bit = index.words[relation, entity >> 5], entity & 31
    group = (word >> 32) + _count_ones(word & ((1 << bit) - 1))
    return index.starts[group], index.starts[group + ((word >> bit) & 1)]


@compiled
def has_edge(index: EdgeIndex, source: int, relation: int, target: int) -> bool:
    low, stop = span(index, relation, source)
    high = stop
    while low < high:
        middle = (low + high) >> 1
        if index.targets[middle] < target:
            low = middle + 1
        else:
            high = middle
    return low < stop and index.targets[low] == target


@compiled
def among(entities: Ints, count: int, entity: int) -> bool:
    """Whether the entity is one of the first `count`."""
    found = False
    for position in range(count):
        found |= entities[position] == entity
    return found
