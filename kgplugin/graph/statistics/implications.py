"""How often an edge of one relation comes with an edge of another between the same two entities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, expand_ranges, find_sorted
from kgplugin.graph.statistics.cooccurrence import overlaps, pair_incidence

IMPLIED = 0.5  # the confidence from which a stored edge is said to imply another
_LEAST_CONFIDENCE, _MOST_KEPT = 0.02, 2**18
_DOUBT = 2  # counterexamples that every implication is assumed to have
_MOST_WORK = 5e7


@dataclass(frozen=True, eq=False)
class Implications:
    """Rules `premise(x, y) => conclusion(x, y)` over directed relations, which include inverses and symmetry."""

    num_relations: int
    codes: Ints  # int64 [rules], premise * relations + conclusion, ascending
    confidence: Floats  # float32 [rules]

    @classmethod
    def of(cls, adjacency: Adjacency) -> Self:
        pairs = pair_incidence(adjacency)
        stride = int(np.square(np.diff(pairs.indptr), dtype=np.int64).sum() // _MOST_WORK) + 1
        overlap = overlaps(pairs[::stride]).tocoo()
        confidence = overlap.data / (overlap.diagonal()[overlap.row] + _DOUBT)
        kept = np.flatnonzero((confidence >= _LEAST_CONFIDENCE) & (overlap.row != overlap.col))
        kept = kept[np.argsort(-confidence[kept], kind="stable")[:_MOST_KEPT]]
        return cls.listed(adjacency.num_relations, overlap.row[kept], overlap.col[kept], confidence[kept])

    @classmethod
    def listed(cls, num_relations: int, premises: Ints, conclusions: Ints, confidence: Floats) -> Self:
        codes = premises.astype(np.int64) * num_relations + conclusions
        order = np.argsort(codes)
        return cls(num_relations, codes[order], confidence[order].astype(np.float32))

    def aligned(self, relations: Ints) -> "Implications":
        """For a graph whose relations are these of ours, or -1."""
        renumbered = np.full(self.num_relations, -1)
        renumbered[relations[relations >= 0]] = np.flatnonzero(relations >= 0)
        premises, conclusions = renumbered[np.stack(np.divmod(self.codes, max(self.num_relations, 1)))]
        kept = (premises >= 0) & (conclusions >= 0)
        return self.listed(len(relations), premises[kept], conclusions[kept], self.confidence[kept])

    def premises_of(self, relation: int) -> Ints:
        """The relations that imply this one."""
        premises, conclusions = np.divmod(self.codes, max(self.num_relations, 1))
        return premises[(conclusions == relation) & (self.confidence >= IMPLIED)]

    def neighbours(self, adjacency: Adjacency, sources: Ints, relations: Ints) -> tuple[Ints, Ints, Floats]:
        """Each edge of another relation that leaves a row's source, as (row, target, confidence in the row's)."""
        rows, edges = expand_ranges(adjacency.offsets[sources], adjacency.offsets[sources + 1])
        other = adjacency.relation[edges] != relations[rows]
        rows, edges = rows[other], edges[other]
        found = find_sorted(
            self.codes, adjacency.relation[edges].astype(np.int64) * self.num_relations + relations[rows]
        )
        return rows, adjacency.target[edges], np.append(self.confidence, np.float32(0))[found]

    def between(
        self, adjacency: Adjacency, sources: Ints, relations: Ints, rows: Ints, targets: Ints
    ) -> tuple[Floats, Floats]:
        """For each link (row, target), the highest and lowest confidence that other edges between its ends give it.

        Both are NaN where there is no other edge.
        """
        owners, others, confidence = self.neighbours(adjacency, sources, relations)
        pairs, pair = np.unique(rows.astype(np.int64) * adjacency.num_entities + targets, return_inverse=True)
        found = find_sorted(pairs, owners * adjacency.num_entities + others)
        highest, lowest = np.full((2, len(pairs)), np.nan)
        np.fmax.at(highest, found[found >= 0], confidence[found >= 0])
        np.fmin.at(lowest, found[found >= 0], confidence[found >= 0])
        return highest[pair], lowest[pair]
