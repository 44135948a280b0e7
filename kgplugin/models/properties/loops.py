"""The two inner loops. Each averages over ranges of `nodes`, of which it takes at most `most`, evenly spaced."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.threads import compiled

Sparse = tuple[Ints, Ints, Floats]  # a CSR matrix's offsets, columns and values


@compiled
def add_likeness(rows: Sparse, index: Sparse, nodes: Ints, starts: Ints, stops: Ints, most: int, out: Floats) -> None:
    """out [ranges, entities] += the mean of each range's `rows` [entities, terms], times `index` [terms, entities]."""
    offsets, terms, values = rows
    postings, holders, weights = index
    query, touched = np.zeros(len(postings) - 1, np.float32), np.empty(len(postings) - 1, np.int32)
    for row in range(len(starts)):
        size, used, likeness = stops[row] - starts[row], 0, out[row]
        count = min(size, most)
        for pick in range(count):
            node = nodes[starts[row] + pick * size // count]
            for at in range(offsets[node], offsets[node + 1]):
                if query[terms[at]] == 0 and values[at] > 0:
                    touched[used] = terms[at]
                    used += 1
                query[terms[at]] += values[at]
        for term in touched[:used]:
            weight, query[term] = np.float32(query[term] / count), 0
            for at in range(np.uint64(postings[term]), np.uint64(postings[term + 1])):
                likeness[np.uint32(holders[at])] += weight * weights[at]


@compiled
def range_means(values: Floats, nodes: Ints, starts: Ints, stops: Ints, most: int) -> Floats:
    """[ranges, width]: the mean of each range's rows of `values` [entities, width], or zeros for an empty one."""
    means = np.zeros((len(starts), values.shape[1]), np.float32)
    for row in range(len(starts)):
        size = stops[row] - starts[row]
        count = min(size, most)
        for pick in range(count):
            own, share = (
                values[nodes[starts[row] + (pick if count == size else pick * size // count)]],
                np.float32(1 / count),
            )
            for column in range(values.shape[1]):
                means[row, column] += share * own[column]
    return means
