"""How hard an answer is: the fewest missing edges on any way to it (Gregucci et al., 2025)."""

from collections.abc import Sequence

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, find_sorted
from kgplugin.logic.exact import crisp
from kgplugin.logic.program import Batch, Hop, Leaf, Program


class _Costs:
    """The min-plus algebra, float32 [entities]: infinite for an entity that is no answer on the full graph."""

    def __init__(self, observed: Adjacency, full: Adjacency) -> None:
        self._observed = observed
        self._full = full

    def leaf(self, leaf: Leaf) -> Floats:
        return np.where(crisp(leaf).mask(self._full.num_entities), np.float32(0), np.float32(np.inf))

    def conjoin(self, left: Floats, right: Floats) -> Floats:
        return left + right

    def disjoin(self, left: Floats, right: Floats) -> Floats:
        return np.minimum(left, right)

    def negate(self, value: Floats) -> Floats:
        return np.where(np.isinf(value), np.float32(0), np.float32(np.inf))

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Floats], last: bool) -> list[Floats]:
        outputs = []
        for hop, costs in zip(hops, inputs, strict=True):
            sources = np.flatnonzero(np.isfinite(costs))
            owner, edges = self._full.edges_from(sources, hop.relation)
            missing = find_sorted(self._observed.codes, self._full.codes[edges]) < 0
            outputs.append(np.full_like(costs, np.inf))
            np.minimum.at(outputs[-1], self._full.target[edges], costs[sources[owner]] + missing)
        return outputs


def count_missing_edges(program: Program, answers: Ints, observed: Adjacency, full: Adjacency) -> Ints:
    """For each answer, how many edges of `full` it needs that `observed` lacks; -1 if `full` does not give it."""
    (costs,) = Batch([program]).run(_Costs(observed, full))
    return np.nan_to_num(costs[answers], posinf=-1).astype(np.int64)
