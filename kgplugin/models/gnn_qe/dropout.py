"""Traversal dropout for one query at a time, drawn to resemble how edges really go missing."""

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, distinct, expand_ranges, find_sorted
from kgplugin.graph.statistics.linking import linked_ratio

_RAREST_WHOLE_LINK = 0.2


class Dropout:
    def __init__(self, adjacency: Adjacency, rate: float, rng: np.random.Generator) -> None:
        self._adjacency, self._rate, self._rng = adjacency, rate, rng
        self.whole_link = 0.5  # the chance that dropped edges take along all others between the same two entities

    def match_missingness(self, missing: Adjacency) -> None:
        """Drop whole links as far as missing edges, unlike stored ones, join entities that nothing else joins."""
        if (ratio := linked_ratio(missing, self._adjacency)) is not None:
            self.whole_link = max(1 - ratio, _RAREST_WHOLE_LINK)

    def draw(self, walked: Ints, sure: float) -> Ints:
        """Some of the edges that a hop would walk, and their inverses. An entity's only edge is spared.

        The rate is drawn anew below its limit. With chance `sure`, at least one edge goes.
        """
        adjacency, rng = self._adjacency, self._rng
        walked = walked[adjacency.degree[adjacency.source[walked]] > 1]
        walked = walked[adjacency.degree[adjacency.target[walked]] > 1]
        dropped = rng.random(len(walked)) < self._rate * rng.random()
        if self._rate and len(walked) and rng.random() < sure:
            dropped[rng.integers(len(walked))] = True
        edges = self._parallel_to(walked[dropped]) if rng.random() < self.whole_link else walked[dropped]
        inverses = adjacency.find(adjacency.target[edges], adjacency.relation[edges] ^ 1, adjacency.source[edges])
        return distinct(np.concatenate([edges, inverses]))

    def _parallel_to(self, edges: Ints) -> Ints:
        adjacency = self._adjacency
        sources = distinct(adjacency.source[edges])
        _, leaving = expand_ranges(adjacency.offsets[sources], adjacency.offsets[sources + 1])
        return leaving[find_sorted(np.sort(_links(adjacency, edges)), _links(adjacency, leaving)) >= 0]


def _links(adjacency: Adjacency, edges: Ints) -> Ints:
    """One number for each edge's (source, target)."""
    return adjacency.source[edges].astype(np.int64) * adjacency.num_entities + adjacency.target[edges]
