"""Types that state the same facts: symmetric, inverse and duplicate ones."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse, is_backwards, type_of
from kgplugin.graph.statistics.cooccurrence import overlaps, pair_incidence

_TWIN_OVERLAP = 0.8
_FEWEST_TWIN_PAIRS, _FEWEST_SAMPLED_PAIRS = 3, 30
_MOST_COMPARED = 2_000_000  # edges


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


def twin_groups(graph: Graph, head: Ints, type_: Ints, tail: Ints) -> Ints:
    """A number for each triple, shared by those that join the same two entities through twin types."""
    twins = np.array([(twin.first, twin.second) for twin in find_twins(graph)], np.int64).reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(twins)), twins.T), shape=(len(graph.types),) * 2)
    family = connected_components(links, directed=False)[1]
    twinned, group = np.flatnonzero(np.isin(type_, twins)), np.arange(len(head))
    pairs = np.minimum(head, tail)[twinned].astype(np.int64) * graph.num_entities + np.maximum(head, tail)[twinned]
    _, first, same = np.unique(pairs * len(graph.types) + family[type_[twinned]], True, True)
    group[twinned] = twinned[first][same]
    return group
