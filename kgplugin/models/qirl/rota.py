"""The order in which stored edges stand in for missing ones."""

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, find_sorted
from kgplugin.graph.graph import Graph
from kgplugin.models.qirl.index import EdgeIndex, index_of

_FLATTENING = 0.7  # a common relation gets more turns than a rare one, but less than in proportion
_FEWEST_EXPECTED = 30


class Rota:
    """Each relation's edges in a random order, round and round, so that none comes twice before all have come once."""

    def __init__(self, index: EdgeIndex, edges: Ints, random: np.random.Generator) -> None:
        """edges: of the index, ascending."""
        self._starts = np.searchsorted(edges, index.relation_starts)
        self.sizes = np.diff(self._starts)
        self.shares = self.sizes**_FLATTENING / (self.sizes**_FLATTENING).sum()
        self.taken = np.zeros_like(self.sizes)
        self._order = edges.copy()
        for of_relation in np.split(self._order, self._starts[1:-1]):
            random.shuffle(of_relation)

    def quotas(self, total: float, passes: int) -> Ints:
        """int64 [relations]: about `total` turns, of one pass at most, and none beyond `passes` in all."""
        left = np.clip(passes * self.sizes - self.taken, 0, self.sizes)
        return np.minimum(np.ceil(total * self.shares).astype(np.int64), left)

    def take(self, relations: Ints) -> Ints:
        """The next edge of each of the relations, which are ascending."""
        turns = self.taken[relations] + np.arange(len(relations)) - np.searchsorted(relations, relations)
        self.taken += np.bincount(relations, minlength=len(self.sizes))
        return self._order[self._starts[relations] + turns % self.sizes[relations]]


def edges_like(missing: Graph, adjacency: Adjacency, random: np.random.Generator) -> Ints:
    """The edges to practise on: all, unless the ends of missing edges are far less often linked in some other way."""
    index, entities = index_of(adjacency), np.int64(adjacency.num_entities)
    pairs, pair, links = np.unique(index.sources * entities + index.targets, return_inverse=True, return_counts=True)
    linked = (links[pair] > 1) & (index.sources != index.targets)
    expected = linked.mean() * missing.num_statements
    seen = np.count_nonzero(find_sorted(pairs, missing.head * entities + missing.tail) >= 0)
    if expected < _FEWEST_EXPECTED or seen > expected / 2:
        return np.arange(len(linked))
    return np.flatnonzero(~linked | (random.random(len(linked)) < (seen + 1) / expected))
