"""Held-out statements that give an honest score.

All statements of one triple stay together. A test triple also takes its twins with it: the triples that state the same
fact through a symmetric, inverse or duplicate type. Validation triples are held out in each way that facts really go
missing: singly, with their twins, and as all of a node's edges of one type.
"""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.splits import FEWEST_TEST_TRIPLES, Split
from kgplugin.graph.statistics.twins import twin_groups

_FEWEST_VALIDATION_TRIPLES = 15
_WHOLE_ROWS = 0.25  # of the validation triples
_FEWEST_ROWS = 4  # that this share is spread over


def split_graph(graph: Graph, seed: int = 0, target: Sequence[str] | None = None) -> Split:
    """Hold out up to a tenth of the `target` types' triples for validation, and fewer for testing.

    A small graph gets no test part, and a tiny one no validation part either. Every entity and type keeps an edge to
    learn from. The test part depends on the facts alone, so that two trainings can be compared on it.
    """
    triples = _Triples(graph, target)
    count = int(triples.wanted.sum())
    share = 0.1 if count < 10_000 else max(0.05, 1000 / count)
    order = np.full(len(triples.group), np.inf)
    np.minimum.at(order, triples.group, triples.hashes())  # twins come up together
    order = order[triples.group]
    eligible = triples.wanted & triples.whole(triples.group, triples.spare(order, triples.positive))
    in_test = _first(order, eligible, min(int(share * count), max(count // 25, 200), 3000), FEWEST_TEST_TRIPLES)
    in_test = np.isin(triples.group, triples.group[in_test])

    left, size = triples.positive & ~in_test, min(int(share * count), 15_000)
    in_valid = triples.hold_out(left, left, size, np.random.default_rng(seed))
    parts = ~(in_valid | in_test), in_valid, in_test
    train, valid, test = (np.flatnonzero(part[triples.of_statement]) for part in parts)
    return Split(graph, train, valid, test)


def other_folds(split: Split, seed: int, target: Sequence[str] | None = None) -> Iterator[Split]:
    """Splits with no test part. Each validates on as many triples as `split`, and on few that an earlier one did."""
    triples, random = _Triples(split.graph, target), np.random.default_rng(seed + 1)
    unused, size = triples.positive.copy(), len(split.valid.adjacency) // 2
    unused[triples.of_statement[split.valid_ids]] = False
    while (chosen := triples.hold_out(triples.positive, unused, size, random)).sum() > size // 2:
        unused &= ~chosen
        held_out = chosen[triples.of_statement]
        yield Split(split.graph, np.flatnonzero(~held_out), np.flatnonzero(held_out), np.empty(0, np.int64))


class _Triples:
    """A graph's distinct triples."""

    def __init__(self, graph: Graph, target: Sequence[str] | None) -> None:
        codes = (graph.head.astype(np.int64) * len(graph.types) + graph.type) * graph.num_entities + graph.tail
        _, first, self.of_statement = np.unique(codes, return_index=True, return_inverse=True)
        self._graph, self.head, self.type, self.tail = graph, graph.head[first], graph.type[first], graph.tail[first]
        self.positive = np.bincount(self.of_statement, graph.positive, len(first)) > 0
        targeted = np.isin(graph.types, graph.types if target is None else target)
        self.wanted = self.positive & targeted[self.type]
        self.group = twin_groups(graph, self.head, self.type, self.tail)

    def hashes(self) -> Floats:
        """In [0, 1), from the names of the ends and the type."""
        graph = self._graph
        keys, types = (
            np.array(
                [number if name is None else zlib.crc32(name.encode()) for number, name in enumerate(names)], np.uint64
            )
            for names in (graph.keys.to_pylist(), graph.types)
        )
        mixed = np.zeros(len(self.head), np.uint64)
        for part in keys[self.head], types[self.type], keys[self.tail], np.uint64(0):
            mixed = (mixed + part) * np.uint64(0xBF58476D1CE4E5B9)
            mixed ^= mixed >> np.uint64(31)
        return (mixed >> np.uint64(11)) / 2**53

    def lone_shares(self) -> Floats:
        """Where nearly every fact is stored with its twin, facts go missing with their twins too."""
        alone, types = (np.bincount(self.group)[self.group] == 1) & (self.head != self.tail), len(self._graph.types)
        rate = np.bincount(self.type, alone, types) / np.maximum(np.bincount(self.type, minlength=types), 1)
        return np.clip(10 * rate, 0.05, 1.0)

    def hold_out(self, stored: Mask, unused: Mask, size: int, random: np.random.Generator) -> Mask:
        """About `size` of the stored triples: some whole rows, and for the rest `unused` ones."""
        count, sizes = len(self.group), np.bincount(self.type, minlength=len(self._graph.types))
        together = random.random(count)[self.group] >= self.lone_shares()[self.type[self.group]]
        unit = np.where(together, self.group, np.arange(count))
        # A rare type gives up a larger share, so that it can be calibrated too.
        boost = (
            np.sqrt(np.median(sizes[self.type[self.wanted]]) / sizes[self.type]).clip(1, 3) if self.wanted.any() else 1
        )
        row = self._whole_rows(stored, int(_WHOLE_ROWS * size), random)
        order = np.where(row >= 0, -1.0 - row, np.where(unused, random.random(count) / boost, 2.0))
        of_rows = np.zeros(count)
        np.minimum.at(of_rows, unit, order)
        order = np.where(of_rows[unit] < 0, of_rows[unit], order[unit])
        eligible = stored & self.whole(
            np.where(order < 0, count - order, unit).astype(np.int64), self.spare(order, stored) | ~stored
        )
        chosen = _first(order, eligible & self.wanted & (order < 2), size, _FEWEST_VALIDATION_TRIPLES)
        return stored & np.isin(unit, unit[chosen])

    def _whole_rows(self, stored: Mask, size: int, random: np.random.Generator) -> Ints:
        """For each triple, the number of the chosen row that it is in, or -1. A row: a node's edges of a relation."""
        own = np.flatnonzero(stored & self.wanted)
        ends = np.concatenate([self.head[own], self.tail[own] + self._graph.num_entities]).astype(np.int64)
        _, row, lengths = np.unique(
            ends * len(self._graph.types) + np.tile(self.type[own], 2), return_inverse=True, return_counts=True
        )
        drawn = random.permutation(np.flatnonzero((lengths > 1) & (lengths <= size // _FEWEST_ROWS)))
        drawn = drawn[np.cumsum(lengths[drawn]) <= size]
        number, chosen = np.full(len(lengths), -1), np.full(len(stored), -1)
        number[drawn] = np.arange(len(drawn))
        chosen[own] = number[row].reshape(2, -1).max(0)
        return chosen

    def spare(self, order: Floats, stored: Mask) -> Mask:
        """All stored triples but the last in `order` of each entity and of each type."""
        order = np.where(stored, order, -np.inf)
        last_of_entity, last_of_type = (
            np.full(self._graph.num_entities, -np.inf),
            np.full(len(self._graph.types), -np.inf),
        )
        for last, ids in (last_of_entity, self.head), (last_of_entity, self.tail), (last_of_type, self.type):
            np.maximum.at(last, ids, order)
        return stored & (
            order
            < np.minimum(np.minimum(last_of_entity[self.head], last_of_entity[self.tail]), last_of_type[self.type])
        )

    @staticmethod
    def whole(groups: Ints, holds: Mask) -> Mask:
        """Whether it holds for every triple of the same group."""
        return np.bincount(groups, ~holds)[groups] == 0


def _first(order: Floats, eligible: Mask, wanted: int, fewest: int) -> Mask:
    """The first `wanted` eligible triples in `order`, with ties; none if that would be fewer than `fewest`."""
    places = np.sort(order[eligible])[:wanted]
    return eligible & (order <= places[-1]) if len(places) >= fewest else np.zeros(len(order), bool)
