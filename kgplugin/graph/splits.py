"""Three disjoint sets of a graph's statements: to train on, to validate on and to test on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph

FEWEST_TEST_TRIPLES = 30


@dataclass(frozen=True, eq=False)
class Split:
    """Three disjoint sets of a graph's statements. Every part has the graph's entities and types."""

    graph: Graph
    train_ids: Ints
    valid_ids: Ints
    test_ids: Ints
    supplied: bool = False  # by the user, whose held-out statements are never trained on

    @cached_property
    def train(self) -> Graph:
        return self.graph.select(self.train_ids)

    @cached_property
    def valid(self) -> Graph:
        return self.graph.select(self.valid_ids)

    @cached_property
    def test(self) -> Graph:
        return self.graph.select(self.test_ids)

    @cached_property
    def train_and_valid(self) -> Graph:
        return self.graph.select(np.concatenate([self.train_ids, self.valid_ids]))

    @property
    def known(self) -> Graph:
        """All that a training may look at: a user's test statements stay unseen."""
        return self.train_and_valid if self.supplied else self.graph

    @classmethod
    def of_sizes(cls, graph: Graph, train: int, valid: int) -> "Split":
        """The user's own split of a graph that lists its training, then its validation, then its test statements."""
        train_ids, valid_ids, test_ids = np.split(np.arange(graph.num_statements), [train, train + valid])
        return cls(graph, train_ids, valid_ids, test_ids, supplied=True)
