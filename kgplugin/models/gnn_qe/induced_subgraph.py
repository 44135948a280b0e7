"""The edges among a neighbourhood's entities. Compiled; one query a call."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.kernels.threads import compiled
from kgplugin.models.gnn_qe.heuristics import Csr


@compiled
def induce(
    csr: Csr,
    hidden: Mask,
    nodes: Ints,
    importance: Floats,
    fan_in: int,
    most_edges: int,
    out: tuple[Ints, Ints, Ints, Floats],
) -> None:
    """Write one row of `Edges` over `nodes`. `most_edges` is the largest degree among them.

    A node with more than `fan_in` neighbours here keeps an evenly spaced sample, in proportion to `importance`.
    """
    offsets, sender, relation, weight = out
    position = np.full(len(csr.offsets) - 1, -1, np.int32)
    for node in range(len(nodes)):
        position[nodes[node]] = node
    found_edge, found_sender = np.empty(most_edges + 1, np.uint64), np.empty(most_edges + 1, np.uint32)
    count = offsets[0] = 0
    for node in range(len(nodes)):
        found = np.uint64(0)
        for edge in range(np.uint64(csr.offsets[nodes[node]]), np.uint64(csr.offsets[nodes[node] + 1])):
            other = position[np.uint32(csr.target[edge])]
            found_edge[found], found_sender[found] = edge, other
            found += np.uint64((other >= 0) & ~hidden[edge])
        summed, largest = np.float32(0), np.float32(0)
        for other in found_sender[:found]:
            summed += importance[other]
            largest = max(largest, importance[other])
        spacing = summed / np.float32(fan_in) if found > fan_in else np.float32(0)
        passed, mark, limit = np.float32(0), spacing / np.float32(2), count + fan_in
        for at in range(found):
            passed += importance[found_sender[at]]
            if passed >= mark and count < limit:
                sender[count], relation[count] = found_sender[at], csr.relation[found_edge[at]]
                weight[count] = importance[found_sender[at]] / largest
                count += 1
                mark = max(mark + spacing, passed - spacing)
        offsets[node + 1] = count
    weight[count:] = 0
