"""Traversal dropout: in training, hide some of the edges that would answer a hop by a plain look-up."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, distinct
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.sets import EntitySet
from kgplugin.logic.exact import crisp, edges_leaving
from kgplugin.logic.fuzzy_sets import FuzzySets
from kgplugin.logic.program import Batch, Hop, Leaf, Program

# (sets, relations, dropped) -> sets, as `Projector.project`. `dropped` lists hidden edges of the adjacency, ascending.
ThinnedProjection = Callable[[Tensor, Tensor, Ints], Tensor]
Pair = tuple[Tensor, EntitySet]


class TraversalDropout:
    """Runs the exact sets beside the fuzzy ones, to know which edges each wave of hops would walk.

    Only the last wave keeps gradients, since the projection detaches its input.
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
        self._dropped = self._draw(np.concatenate(walked))
        with torch.set_grad_enabled(last and torch.is_grad_enabled()):
            fuzzy = self._fuzzy.follow(hops, [fuzzy for fuzzy, _ in inputs], last)
        kept = ~EntitySet(self._dropped)
        exact = [EntitySet.of(adjacency.target[edges[kept.contains(edges)]]) for edges in walked]
        return list(zip(fuzzy, exact, strict=True))

    def _draw(self, edges: Ints) -> Ints:
        """Edges and their inverses are drawn independently. An entity's only edge is spared."""
        adjacency = self._adjacency
        degree = adjacency.degree
        edges = edges[(degree[adjacency.source[edges]] > 1) & (degree[adjacency.target[edges]] > 1)]
        forward, mirrored = (edges[self._rng.random(len(edges)) < self._rate] for _ in range(2))
        backward = adjacency.find(
            adjacency.target[mirrored], adjacency.relation[mirrored] ^ 1, adjacency.source[mirrored]
        )
        return distinct(np.concatenate([forward, backward]))
