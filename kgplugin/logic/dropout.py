"""Traversal dropout: in training, hide some of the edges that would answer a hop by a plain look-up."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, distinct, expand_ranges, find_sorted
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.sets import EntitySet
from kgplugin.graph.statistics.linking import linked_ratio
from kgplugin.logic.exact import crisp, edges_leaving
from kgplugin.logic.fuzzy_sets import FuzzySets
from kgplugin.logic.program import Batch, Hop, Leaf, Program

# (sets, relations, dropped) -> sets, as `Projector.project`. `dropped` lists hidden edges of the adjacency, ascending.
ThinnedProjection = Callable[[Tensor, Tensor, Ints], Tensor]
Pair = tuple[Tensor, EntitySet]

_RAREST_WHOLE_LINK = 0.2


def _hidden_edges(adjacency: Adjacency, walked: Ints, choose: Callable[[Ints], tuple[Ints, Ints]]) -> Ints:
    """The edges to hide, ascending. An entity's only edge is spared.

    `choose` takes the other walked edges, and returns those to hide and those whose inverses to hide.
    """
    degree = adjacency.degree
    forward, mirrored = choose(walked[(degree[adjacency.source[walked]] > 1) & (degree[adjacency.target[walked]] > 1)])
    return distinct(np.concatenate([forward, adjacency.inverse_edges(mirrored)]))


class TraversalDropout:
    """Runs the exact sets beside the fuzzy ones, to know which edges each wave of hops would walk.

    Edges and their inverses are drawn independently. Only the last wave keeps gradients, since the projection detaches
    its input.
    """

    def __init__(
        self,
        project: ThinnedProjection,
        adjacency: Adjacency,
        rate: float,
        rng: np.random.Generator,
        device: torch.device | str = "cpu",
    ) -> None:
        self._project = project
        self._adjacency = adjacency
        self._rate = rate
        self._rng = rng
        self._fuzzy = FuzzySets(self, adjacency.num_entities, device)
        self._dropped: Ints = np.empty(0, np.int64)

    def execute(self, programs: Sequence[Program]) -> Tensor:
        """float32 [programs, entities]"""
        return torch.stack([fuzzy for fuzzy, _ in Batch(programs).run(self)])

    def project(self, sets: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        return self._project(sets, relations, self._dropped)

    def leaf(self, leaf: Leaf) -> Pair:
        return self._fuzzy.leaf(leaf), crisp(leaf)

    def conjoin(self, left: Pair, right: Pair) -> Pair:
        return self._fuzzy.conjoin(left[0], right[0]), left[1] & right[1]

    def disjoin(self, left: Pair, right: Pair) -> Pair:
        return self._fuzzy.disjoin(left[0], right[0]), left[1] | right[1]

    def negate(self, value: Pair) -> Pair:
        return self._fuzzy.negate(value[0]), ~value[1]

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Pair], last: bool) -> list[Pair]:
        adjacency = self._adjacency
        walked = [edges_leaving(adjacency, exact, hop.relation) for hop, (_, exact) in zip(hops, inputs, strict=True)]
        self._dropped = _hidden_edges(adjacency, np.concatenate(walked), self._choose)
        with torch.set_grad_enabled(last and torch.is_grad_enabled()):
            fuzzy = self._fuzzy.follow(hops, [fuzzy for fuzzy, _ in inputs], last)
        kept = ~EntitySet(self._dropped)
        exact = [EntitySet.of(adjacency.target[edges[kept.contains(edges)]]) for edges in walked]
        return list(zip(fuzzy, exact, strict=True))

    def _choose(self, edges: Ints) -> tuple[Ints, Ints]:
        return edges[self._rng.random(len(edges)) < self._rate], edges[self._rng.random(len(edges)) < self._rate]


class PairedDropout:
    """Traversal dropout for one query's hop. An edge goes with its inverse, as edges really go missing."""

    def __init__(self, adjacency: Adjacency, rate: float, rng: np.random.Generator) -> None:
        self._adjacency, self._rate, self._rng = adjacency, rate, rng
        self.whole_link = 0.5  # the chance that dropped edges take along all others between the same two entities

    def match_missingness(self, missing: Adjacency) -> None:
        """Drop whole links as far as missing edges, unlike stored ones, join entities that nothing else joins."""
        if (ratio := linked_ratio(missing, self._adjacency)) is not None:
            self.whole_link = max(1 - ratio, _RAREST_WHOLE_LINK)

    def draw(self, walked: Ints, sure: float) -> Ints:
        """The edges to hide. The rate is drawn anew below its limit. With chance `sure`, at least one edge goes."""
        return _hidden_edges(self._adjacency, walked, partial(self._choose, sure))

    def _choose(self, sure: float, edges: Ints) -> tuple[Ints, Ints]:
        rng = self._rng
        dropped = rng.random(len(edges)) < self._rate * rng.random()
        if self._rate and len(edges) and rng.random() < sure:
            dropped[rng.integers(len(edges))] = True
        edges = self._parallel_to(edges[dropped]) if rng.random() < self.whole_link else edges[dropped]
        return edges, edges

    def _parallel_to(self, edges: Ints) -> Ints:
        adjacency = self._adjacency
        sources = distinct(adjacency.source[edges])
        _, leaving = expand_ranges(adjacency.offsets[sources], adjacency.offsets[sources + 1])
        return leaving[find_sorted(np.sort(adjacency.pair_codes(edges)), adjacency.pair_codes(leaving)) >= 0]
