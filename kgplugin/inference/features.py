"""The features of a link, which are the same whichever end it was asked from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import directed, is_backwards
from kgplugin.graph.statistics.implications import IMPLIED, Implications
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.rows import (
    BEST,
    COUNT,
    EMPTY,
    END_FEATURES,
    LEVEL,
    MASS,
    SHARE,
    Rows,
    batch_size,
    is_sampled,
    structure_of,
)
from kgplugin.progress import Progress

PAIR_FEATURES = (
    "best confidence of a stored edge between the ends",
    "such an edge that rarely comes with this type",
    "loop",
)
HEAD, TAIL, PAIR = 0, len(END_FEATURES), 2 * len(END_FEATURES)  # where each part of a link's features starts
LIFT = PAIR + len(PAIR_FEATURES)  # of the log share over its row's median, at the head and at the tail: for reasons
FEATURES = LIFT + 2

# Facts go missing in different ways, and each way shows in one kind of gap.
PLAIN, TWIN_STORED, HEAD_HAS_NONE, TAIL_HAS_NONE, GAPS = range(5)
# The mass moves when the held-out edges are stored again. In an empty row the level grows with the row's size.
USED = np.tile(np.arange(FEATURES) < LIFT, (GAPS, 1))
USED[:, [HEAD + MASS, TAIL + MASS]] = USED[HEAD_HAS_NONE:, [HEAD + LEVEL, TAIL + LEVEL]] = False

_MOST_REMEMBERED = 2**24  # scores
RowKey = tuple[int, int, QualifierSet]


class Links(NamedTuple):
    heads: Ints
    types: Ints
    tails: Ints


class SeenEnds(NamedTuple):
    """What `Rows.describe` gave for one end of each link."""

    features: Floats
    guessable: Mask
    at_tail: Mask


def gaps_of(features: Floats) -> Ints:
    kinds = features[:, HEAD + EMPTY] > 0, features[:, TAIL + EMPTY] > 0, features[:, PAIR] >= IMPLIED
    return np.select(kinds, [HEAD_HAS_NONE, TAIL_HAS_NONE, TWIN_STORED], PLAIN)


def with_row_sizes(features: Floats, log_sizes: Floats) -> Floats:
    """An empty row lacks as many edges as rows usually have, [links, 2], so its shares add up to that many."""
    features = features.copy()
    for end, sizes in zip((HEAD, TAIL), log_sizes.T, strict=True):
        gain = np.minimum(sizes, -features[:, end + BEST]) * features[:, end + EMPTY]
        features[:, [end + SHARE, end + BEST]] += gain[:, None]
    return features


class RowMemo:
    """The rows that one call has scored, so that links on them need not be scored again."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()
        self._places: dict[RowKey, tuple[Rows, int]] = {}
        self._size = 0

    def add(self, rows: Rows, keys: Sequence[RowKey]) -> None:
        if (size := self._size + rows.scores.numel()) > _MOST_REMEMBERED:
            self._places, size = {}, rows.scores.numel()
        self._size = size
        self._places.update((key, (rows, number)) for number, key in enumerate(keys))

    def find(self, key: RowKey) -> tuple[Rows, int] | None:
        return self._places.get(key)


@dataclass(frozen=True, eq=False)
class LinkDescriber:
    forward: BlendPredictor
    backward: BlendPredictor  # the same, or without the members that are too slow to run from both ends
    graph: Graph  # what is stored
    implications: Implications

    @property
    def one_way(self) -> bool:
        """Nothing is quick enough, so a link's features come from its head alone."""
        return self.backward.projector is not None

    def rows(
        self,
        sources: Ints,
        relations: Ints,
        qualifiers: Sequence[QualifierSet] | None,
        memo: RowMemo,
        rough: bool = False,
    ) -> Iterator[tuple[Ints, Rows]]:
        """In batches, each with its positions among the arguments."""
        for positions, predictor in self._batches(relations, memo):
            given = [qualifiers[at] for at in positions.tolist()] if qualifiers else None
            predictor = self.backward if rough else predictor
            rows = Rows(predictor, self.graph, sources[positions], relations[positions], given, rough=rough)
            if not rough:
                memo.add(rows, _keys(rows.sources, rows.relations, given))
            yield positions, rows

    def describe(
        self,
        links: Links,
        qualifiers: Sequence[QualifierSet] | None,
        memo: RowMemo,
        hidden: Ints | None = None,
        seen: SeenEnds | None = None,
    ) -> tuple[Floats, Mask]:
        """[links, FEATURES], and whether the model has any evidence for each link.

        hidden: [2, links]. It describes stored links as if that many edges were missing at the head and at the tail.
        """
        heads, types, tails = (ids.astype(np.int64) for ids in links)
        ends, guessable = np.empty((2, len(heads), len(END_FEATURES) + 1)), np.zeros(len(heads), bool)
        for at_tail, (sources, targets) in enumerate([(heads, tails), (tails, heads)][: 1 if self.one_way else 2]):
            known = np.zeros(len(heads), bool) if seen is None else seen.at_tail == at_tail
            if seen is not None:
                ends[at_tail, known] = seen.features[known]
                guessable |= seen.guessable & known
            new = np.flatnonzero(~known)
            given = [qualifiers[at] for at in new.tolist()] if qualifiers else None
            missing = None if hidden is None else hidden[at_tail, new]
            ends[at_tail, new], found = self._end(
                sources[new], directed(types[new], at_tail), targets[new], given, memo, missing
            )
            guessable[new] |= found
        if self.one_way:
            ends[1] = ends[0]
            ends[1, :, COUNT:-1] = structure_of(
                self.graph.adjacency, tails, directed(types, True), 0 if hidden is None else hidden[1]
            )
        highest, lowest = self._other_edges(heads, types, tails)
        pair = np.nan_to_num(highest), lowest == 0, heads == tails
        return np.column_stack([*ends[:, :, :-1], *pair, *ends[:, :, -1]]), guessable

    def _other_edges(self, heads: Ints, types: Ints, tails: Ints) -> Floats:
        """Read from the end that has fewer edges."""
        adjacency, found = self.forward.graph.adjacency, np.empty((2, len(heads)))
        swap = adjacency.degree[tails] < adjacency.degree[heads]
        sources, targets, relations = np.where(swap, tails, heads), np.where(swap, heads, tails), directed(types, swap)
        codes = sources * adjacency.num_relations + relations
        order = np.argsort(codes)
        for part in np.array_split(order, len(order) // 2048 + 1):
            _, first, rows = np.unique(codes[part], return_index=True, return_inverse=True)
            found[:, part] = self.implications.between(
                adjacency, sources[part[first]], relations[part[first]], rows, targets[part]
            )
        return found

    def _end(
        self,
        sources: Ints,
        relations: Ints,
        targets: Ints,
        qualifiers: Sequence[QualifierSet] | None,
        memo: RowMemo,
        hidden: Ints | None,
    ) -> tuple[Floats, Mask]:
        features, guessable = np.empty((len(sources), len(END_FEATURES) + 1)), np.empty(len(sources), bool)
        keys = _keys(sources, relations, qualifiers)

        def fill(rows: Rows, places: list[tuple[int, int]]) -> Ints:
            """From (link, row). Returns the links whose target the row's sample lacks."""
            links, at = np.array(places).T
            found = (columns := rows.columns.locate(at, targets[links])) >= 0
            own = None if hidden is None else hidden[links[found]]
            features[links[found]], guessable[links[found]] = rows.describe(at[found], columns[found], own)
            return links[~found]

        remembered, wanted = defaultdict(list), defaultdict(list)
        for link, key in enumerate(keys):
            if place := memo.find(key):
                remembered[place[0]].append((link, place[1]))
            else:
                wanted[key].append(link)
        for rows, places in remembered.items():
            for link in fill(rows, places).tolist():
                wanted[keys[link]].append(link)
        new = list(wanted)
        starts, steps = np.array([key[:2] for key in new], np.int64).reshape(-1, 2).T
        for positions, predictor in self._batches(steps, memo):
            batch = [new[at] for at in positions.tolist()]
            places = [(link, row) for row, key in enumerate(batch) for link in wanted[key]]
            links, at = np.array(places).T
            given = [key[2] for key in batch] if qualifiers else None
            rows = Rows(predictor, self.graph, starts[positions], steps[positions], given, (at, targets[links]))
            memo.add(rows, batch)
            fill(rows, places)
        return features, guessable

    def _batches(self, relations: Ints, memo: RowMemo) -> Iterator[tuple[Ints, BlendPredictor]]:
        """Rows of one relation go together, since members prepare for each relation once."""
        order = np.argsort(relations, kind="stable")
        backwards = is_backwards(relations[order]) & (self.backward is not self.forward)
        for predictor, positions in (self.forward, order[~backwards]), (self.backward, order[backwards]):
            size = batch_size(predictor, is_sampled(predictor))
            for start in range(0, len(positions), size):
                memo.progress.check()
                yield positions[start : start + size], predictor


def _keys(sources: Ints, relations: Ints, qualifiers: Sequence[QualifierSet] | None) -> list[RowKey]:
    return list(zip(sources.tolist(), relations.tolist(), qualifiers or [()] * len(sources), strict=True))
