"""Which relations occur together. This describes a relation without naming it."""

import numpy as np
from scipy import sparse

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Mask

_MOST_EDGES = 2**20  # that are read to count shared pairs


def incidence(adjacency: Adjacency) -> sparse.csr_array:
    """float32 [entities, relations]: 1 where an edge of the relation leaves the entity."""
    first = np.flatnonzero(np.diff(adjacency.codes // max(adjacency.num_entities, 1), prepend=-1))
    columns = np.ones(len(first), np.float32), adjacency.relation[first], np.searchsorted(first, adjacency.offsets)
    return sparse.csr_array(columns, shape=(adjacency.num_entities, adjacency.num_relations))


def overlaps(matrix: sparse.csr_array) -> sparse.csr_array:
    """float32 [relations, relations]: for a 0/1 matrix with a column for each relation, the rows that have both."""
    return sparse.csr_array(matrix.T @ matrix)


def pair_incidence(adjacency: Adjacency, sampled: Mask | None = None) -> sparse.csr_array:
    """float32 [linked pairs, relations]: 1 where the relation links the pair. Pairs ascend by (source, target).

    sampled: bool [edges], those to read. By default, all of a small graph's and those of some pairs of a large one.
    """
    if sampled is None:
        sampled = (adjacency.source + adjacency.target) % (1 + len(adjacency) // _MOST_EDGES) == 0
    pairs = adjacency.pair_codes(sampled)
    order = np.argsort(pairs, kind="stable")
    offsets = np.append(np.flatnonzero(np.diff(pairs[order], prepend=-1)), len(pairs))
    columns = np.ones(len(pairs), np.float32), adjacency.relation[sampled][order], offsets
    return sparse.csr_array(columns, shape=(len(offsets) - 1, adjacency.num_relations))
