"""Held-out statements that give an honest score.

All statements of one triple stay together. A test triple also takes its twins with it: the triples that state the same
fact through a symmetric, inverse or duplicate type. Validation triples are drawn plainly at random, as really missing
facts are, so that models may learn how far a stored twin can be trusted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kgplugin.graph.arrays import Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse, is_backwards, type_of
from kgplugin.graph.statistics.cooccurrence import overlaps, pair_incidence

FEWEST_TEST_TRIPLES = 30
_FEWEST_VALIDATION_TRIPLES = 15
_TWIN_OVERLAP = 0.8
_FEWEST_TWIN_PAIRS, _FEWEST_SAMPLED_PAIRS = 3, 30
_MOST_COMPARED = 2_000_000  # edges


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


@dataclass(frozen=True)
class Twins:
    """Most triples of type `first` are stated again by `second`."""

    first: int
    second: int
    kind: Literal["symmetric", "inverse", "duplicate"]

    def describe(self, types: tuple[str, ...]) -> str:
        if self.kind == "symmetric":
            return f"{types[self.first]} is symmetric"
        return f"{types[self.first]} and {types[self.second]} are {self.kind}"


def find_twins(graph: Graph) -> list[Twins]:
    adjacency = graph.adjacency
    proper = adjacency.source != adjacency.target
    if is_large := len(adjacency) > _MOST_COMPARED:  # of the common types, a sample of the sources tells as much
        is_rare = np.bincount(adjacency.relation) < _MOST_COMPARED / adjacency.num_relations
        chosen = np.arange(adjacency.num_entities) % (len(adjacency) // _MOST_COMPARED + 1) == 0
        chosen[adjacency.source[is_rare[adjacency.relation]]] = True
        proper &= chosen[adjacency.source]
    pairs = pair_incidence(adjacency, proper)
    # Counting overlaps is quadratic in a pair's relations, so a very dense graph is judged on a sample of its pairs.
    stride = int(np.square(np.diff(pairs.indptr), dtype=np.int64).sum() // 5e7) + 1
    overlap = overlaps(pairs[::stride]).tocoo()
    sizes = overlap.diagonal().astype(np.int64)
    fewest = _FEWEST_SAMPLED_PAIRS if is_large or stride > 1 else _FEWEST_TWIN_PAIRS
    enough = np.maximum(_TWIN_OVERLAP * np.minimum(sizes[overlap.row], sizes[overlap.col]), fewest)
    found = (overlap.data >= enough) & ~is_backwards(overlap.row) & (overlap.row < overlap.col)
    return [
        Twins(type_of(a), type_of(b), "symmetric" if b == inverse(a) else "inverse" if is_backwards(b) else "duplicate")
        for a, b in sorted(zip(overlap.row[found].tolist(), overlap.col[found].tolist(), strict=True))
    ]


def split_graph(graph: Graph, seed: int = 0) -> Split:
    """Hold out up to a tenth of the triples for validation, and fewer for testing. A small graph gets no test part,
    and a tiny one no validation part either. Every entity and type keeps an edge to learn from.
    """
    random = np.random.default_rng(seed)
    first, triple_of, positive = _triples(graph)
    head, type_, tail = graph.head[first], graph.type[first], graph.tail[first]
    count = int(positive.sum())
    share = 0.1 if count < 10_000 else max(0.05, 1000 / count)

    group = _twin_groups(graph, head, type_, tail)
    order = random.permutation(len(first))[group]  # twins come up together
    spare = positive & _spare(graph, head, type_, tail, np.where(positive, order, -1))
    whole_group_spare = np.bincount(group, ~spare, len(first))[group] == 0
    in_test = _first(
        order, whole_group_spare, min(int(share * count), max(count // 25, 200), 3000), FEWEST_TEST_TRIPLES
    )

    order = random.permutation(len(first))
    spare = positive & ~in_test & _spare(graph, head, type_, tail, np.where(positive & ~in_test, order, -1))
    in_valid = _first(order, spare, min(int(share * count), 15_000), _FEWEST_VALIDATION_TRIPLES)
    parts = ~(in_valid | in_test), in_valid, in_test
    train_ids, valid_ids, test_ids = (np.flatnonzero(part[triple_of]) for part in parts)
    return Split(graph, train_ids, valid_ids, test_ids)


def other_folds(split: Split, seed: int) -> Iterator[Split]:
    """Splits with no test part. Each validates on as many triples as `split`, and none on a triple twice."""
    graph, random = split.train, np.random.default_rng(seed)
    first, triple_of, positive = _triples(graph)
    unused, wanted = positive.copy(), len(split.valid.adjacency) // 2
    while wanted:
        order = random.permutation(len(first))
        spare = _spare(graph, graph.head[first], graph.type[first], graph.tail[first], np.where(positive, order, -1))
        if not (chosen := _first(order, unused & spare, wanted, wanted)).any():
            return
        unused &= ~chosen
        valid_ids = split.train_ids[chosen[triple_of]]
        yield Split(split.graph, np.delete(np.arange(split.graph.num_statements), valid_ids), valid_ids, valid_ids[:0])


def _triples(graph: Graph) -> tuple[Ints, Ints, Mask]:
    """Each triple's first statement, each statement's triple, and the triples that are stated as true."""
    codes = (graph.head.astype(np.int64) * len(graph.types) + graph.type) * graph.num_entities + graph.tail
    _, first, triple_of = np.unique(codes, return_index=True, return_inverse=True)
    return first, triple_of, np.bincount(triple_of, graph.positive, len(first)) > 0


def _pair_codes(graph: Graph, sources: Ints, targets: Ints) -> Ints:
    return sources.astype(np.int64) * graph.num_entities + targets


def _twin_groups(graph: Graph, head: Ints, type_: Ints, tail: Ints) -> Ints:
    """A number for each triple, shared by those that join the same two entities through twin types."""
    twins = np.array([(twin.first, twin.second) for twin in find_twins(graph)], np.int64).reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(twins)), twins.T), shape=(len(graph.types),) * 2)
    family = connected_components(links, directed=False)[1]
    twinned, group = np.flatnonzero(np.isin(type_, twins)), np.arange(len(head))
    pairs = _pair_codes(graph, np.minimum(head, tail)[twinned], np.maximum(head, tail)[twinned])
    _, first, same = np.unique(pairs * len(graph.types) + family[type_[twinned]], True, True)
    group[twinned] = twinned[first][same]
    return group


def _spare(graph: Graph, head: Ints, type_: Ints, tail: Ints, order: Ints) -> Mask:
    """All triples but the last in `order` of each entity and of each type."""
    last_of_entity, last_of_type = np.full(graph.num_entities, -1), np.full(len(graph.types), -1)
    for last, ids in ((last_of_entity, head), (last_of_entity, tail), (last_of_type, type_)):
        np.maximum.at(last, ids, order)
    return (order < last_of_entity[head]) & (order < last_of_entity[tail]) & (order < last_of_type[type_])


def _first(order: Ints, eligible: Mask, wanted: int, fewest: int) -> Mask:
    """The first `wanted` eligible triples in `order`, with ties; none if that would be fewer than `fewest`."""
    places = np.sort(order[eligible])[:wanted]
    return eligible & (order <= places[-1]) if len(places) >= fewest else np.zeros(len(order), bool)
