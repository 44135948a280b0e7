"""Plain facts about a row's targets, which need no model."""

from collections.abc import Iterator

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, expand_ranges
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.roles import roles_of

TARGET_FEATURES = "log count of such edges into it", "has none", "affinity for the relation", "log degree"
PAIR_FEATURES = "is the source", "is linked to the source", "the edge is stored"


def target_features(graph: Graph, relation: int, targets: Ints | slice = slice(None)) -> Floats:
    """float32 [TARGET_FEATURES, targets]"""
    roles = roles_of(graph.adjacency)
    counts, degree = roles.counts(inverse(relation))[targets], graph.adjacency.degree[targets].astype(np.float32)
    return np.stack(
        [np.log1p(counts), counts == 0, roles.affinity(inverse(relation))[targets], np.log1p(degree)], dtype=np.float32
    )


def pair_features(graph: Graph, sources: Ints, relations: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For each of PAIR_FEATURES, where it holds, as (row, target). A place may be listed twice."""
    adjacency = graph.adjacency
    rows, edges = expand_ranges(adjacency.offsets[sources], adjacency.offsets[sources + 1])
    same = adjacency.relation[edges] == relations[rows]
    yield np.arange(len(sources)), sources
    yield rows[~same], adjacency.target[edges[~same]]
    yield rows[same], adjacency.target[edges[same]]
