"""Distinct directed edges in compressed sparse rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Ints, Mask, expand_ranges, find_sorted
from kgplugin.graph.relations import directed, inverse


class RelationIndex(NamedTuple):
    """An adjacency's edges sorted by (relation, source, target)."""

    edges: Ints  # int64 [edges]
    offsets: Ints  # int64 [relations + 1], into `edges`

    def of(self, relation: int) -> Ints:
        """The edges of one directed relation, ascending."""
        return self.edges[self.offsets[relation] : self.offsets[relation + 1]]


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Every triple and its inverse, once each, sorted by (source, relation, target).

    Relations here are directed: 2k walks relationship type k forwards and 2k + 1 backwards. So row v also lists the
    edges that enter v: `target[e]` reaches v through `inverse(relation[e])`.
    """

    num_entities: int
    num_relations: int
    offsets: Ints  # int64 [entities + 1]
    relation: Ints  # int32 [edges]
    target: Ints  # int32 [edges]
    codes: Ints  # int64 [edges], (source * relations + relation) * entities + target, ascending

    @classmethod
    def build(cls, num_entities: int, num_types: int, head: Ints, type_: Ints, tail: Ints) -> "Adjacency":
        width, num_relations = max(num_entities, 1), 2 * num_types
        if width * width * num_relations >= 2**63:
            raise InputError(f"{num_entities:,} entities with {num_types:,} types is too large: project a subgraph.")
        forward = (head.astype(np.int64) * num_relations + directed(type_)) * width + tail
        backward = (tail.astype(np.int64) * num_relations + directed(type_, True)) * width + head
        codes = np.sort(np.concatenate([forward, backward]))
        codes = codes[np.diff(codes, prepend=-1) != 0]
        offsets = np.searchsorted(codes, np.arange(num_entities + 1) * (num_relations * width))
        pair, target = np.divmod(codes, width)
        relation = pair % max(num_relations, 1)
        return cls(num_entities, num_relations, offsets, relation.astype(np.int32), target.astype(np.int32), codes)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def source(self) -> Ints:
        """int32 [edges]"""
        return np.repeat(np.arange(self.num_entities, dtype=np.int32), self.degree)

    @cached_property
    def degree(self) -> Ints:
        """int64 [entities], edges in either direction"""
        return np.diff(self.offsets)

    @cached_property
    def by_relation(self) -> RelationIndex:
        narrow = self.relation.astype(np.min_scalar_type(self.num_relations))  # 16 bits or fewer get a radix sort
        offsets = np.cumsum(np.bincount(self.relation + 1, minlength=self.num_relations + 1))
        return RelationIndex(np.argsort(narrow, kind="stable"), offsets)

    def spans(self, sources: Ints, relations: Ints | int) -> tuple[Ints, Ints]:
        """For each (source, relation), the start and stop of its edges."""
        first = self._first_code(sources, relations)
        return np.searchsorted(self.codes, first), np.searchsorted(self.codes, first + self.num_entities)

    def edges_from(self, sources: Ints, relations: Ints | int) -> tuple[Ints, Ints]:
        """The edges of each (source, relation), as (position in `sources`, edge)."""
        return expand_ranges(*self.spans(sources, relations))

    def find(self, sources: Ints, relations: Ints | int, targets: Ints) -> Ints:
        """The edge of each (source, relation, target), or -1."""
        return find_sorted(self.codes, self._first_code(sources, relations) + targets)

    def inverse_edges(self, edges: Ints) -> Ints:
        """The edge that walks each of these the other way."""
        return self.find(self.target[edges], inverse(self.relation[edges]), self.source[edges])

    def pair_codes(self, edges: Ints | Mask | slice = slice(None)) -> Ints:
        """int64: one number for each edge's (source, target)."""
        return self.source[edges].astype(np.int64) * self.num_entities + self.target[edges]

    def _first_code(self, sources: Ints, relations: Ints | int) -> Ints:
        return (np.asarray(sources, np.int64) * self.num_relations + relations) * self.num_entities
