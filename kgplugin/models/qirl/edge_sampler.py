"""Sampling of training edges, stratified by relation and without replacement."""

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.statistics.linking import linked_ratio, otherwise_linked
from kgplugin.models.qirl.index import EdgeIndex

_SAMPLING_EXPONENT = 0.7  # a common relation gets more draws than a rare one, but less than in proportion


class EdgeSampler:
    """Cycles through each relation's edges in a random order, so that none comes twice before all have come once."""

    def __init__(self, index: EdgeIndex, edges: Ints, random: np.random.Generator) -> None:
        """edges: of the index, ascending."""
        self._starts = np.searchsorted(edges, index.relation_starts)
        self.sizes = np.diff(self._starts)
        self.shares = self.sizes**_SAMPLING_EXPONENT / max((self.sizes**_SAMPLING_EXPONENT).sum(), 1)
        self.taken = np.zeros_like(self.sizes)
        self._order = edges.copy()
        for of_relation in np.split(self._order, self._starts[1:-1]):
            random.shuffle(of_relation)

    def quotas(self, total: float, passes: int) -> Ints:
        """int64 [relations]: about `total` draws, of one pass at most, and none beyond `passes` in all."""
        left = np.clip(passes * self.sizes - self.taken, 0, self.sizes)
        return np.minimum(np.ceil(total * self.shares).astype(np.int64), left)

    def take(self, relations: Ints) -> Ints:
        """The next edge of each of the relations, which are ascending."""
        turns = self.taken[relations] + np.arange(len(relations)) - np.searchsorted(relations, relations)
        self.taken += np.bincount(relations, minlength=len(self.sizes))
        return self._order[self._starts[relations] + turns % self.sizes[relations]]


def training_edges(missing: Graph, adjacency: Adjacency, random: np.random.Generator) -> Ints:
    """The edges to train on: all, unless the ends of missing edges are far less often linked in some other way."""
    ratio = linked_ratio(missing.adjacency, adjacency)
    if ratio is None or ratio > 0.5:
        return np.arange(len(adjacency))
    linked = otherwise_linked(adjacency)[adjacency.by_relation.edges]  # in the index's order
    return np.flatnonzero(~linked | (random.random(len(linked)) < ratio))
