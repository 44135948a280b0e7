"""Random queries of the benchmark shapes, drawn as BetaE draws them: from an answer back to the anchors."""

import random
from collections.abc import Iterable, Mapping

import numpy as np

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, distinct, find_sorted
from kgplugin.graph.relations import inverse
from kgplugin.graph.sets import NOTHING
from kgplugin.logic.exact import exact_answers
from kgplugin.logic.program import Anchor, Hop, Program
from kgplugin.logic.shapes import NEGATED_SHAPES, NEGATION, SHAPES, UNION, Nested, Query, is_chain, program_of

TRAINING_MIX = dict.fromkeys(("1p", "2p", "3p", "2i", "3i"), 1.0) | dict.fromkeys(NEGATED_SHAPES, 0.1)
MAX_CHANGED_ANSWERS = 100  # as in the released validation and test sets
_DRAWS_PER_QUERY = 200  # a graph may have no query of some shape


class _DeadEnd(Exception):
    """This draw gives no usable query."""


class QuerySampler:
    """Draws queries that have an answer on one graph."""

    def __init__(self, adjacency: Adjacency, seed: int) -> None:
        self._adjacency = adjacency
        self._random = random.Random(seed)
        pairs = adjacency.codes // max(adjacency.num_entities, 1)
        # A group is the edges of one (source, relation).
        self._group_starts = np.append(np.flatnonzero(np.diff(pairs, prepend=-1)), len(adjacency))
        self._first_group = np.searchsorted(self._group_starts, adjacency.offsets)
        self._connected = np.flatnonzero(adjacency.degree)

    def training(self, count: int, mix: Mapping[str, float] = TRAINING_MIX) -> list[Query]:
        """Queries with shapes drawn by weight. All their answers are `easy`. The graph must have an edge."""
        queries: list[Query] = []
        for shape in self._random.choices(list(mix), list(mix.values()), k=count):
            queries.append(self._answerable(shape) or self._one_hop())
        return queries

    def held_out(self, observed: Adjacency, per_shape: int, shapes: Iterable[str] = SHAPES) -> list[Query]:
        """Distinct queries with answers that `observed`, a part of this graph, lacks. Rare shapes may fall short."""
        hidden = np.flatnonzero(find_sorted(observed.codes, self._adjacency.codes) < 0)
        if not len(hidden):
            return []
        queries: list[Query] = []
        for shape in shapes:
            found: dict[Program, Query] = {}
            for program in self._one_hops(hidden) if shape == "1p" else self._draws(shape, per_shape):
                if program not in found and (query := self._with_hard_answers(shape, program, observed)):
                    found[program] = query
                    if len(found) == per_shape:
                        break
            queries += found.values()
        return queries

    def _with_hard_answers(self, shape: str, program: Program, observed: Adjacency) -> Query | None:
        (full,) = exact_answers([program], self._adjacency)
        if not len(full):
            return None
        (easy,) = exact_answers([program], observed)
        hard = full[find_sorted(easy, full) < 0]
        refuted = len(easy) + len(hard) - len(full)
        if not len(hard) or (shape in NEGATED_SHAPES and not refuted) or max(len(hard), refuted) > MAX_CHANGED_ANSWERS:
            return None
        return Query(shape, program, easy, hard)

    def _answerable(self, shape: str) -> Query | None:
        if shape == "1p":
            return self._one_hop()
        for program in self._draws(shape, 1):
            (answers,) = exact_answers([program], self._adjacency)
            if len(answers):
                return Query(shape, program, answers, NOTHING.ids)
        return None

    def _one_hop(self) -> Query:
        group = self._random.randrange(len(self._group_starts) - 1)
        start, stop = self._group_starts[group : group + 2]
        return Query("1p", self._program_of_edge(start), self._adjacency.target[start:stop], NOTHING.ids)

    def _one_hops(self, edges: Ints) -> Iterable[Program]:
        """Every (source, relation) among the edges, in random order."""
        groups = distinct(np.searchsorted(self._group_starts, edges, side="right") - 1).tolist()
        self._random.shuffle(groups)
        return (self._program_of_edge(self._group_starts[group]) for group in groups)

    def _program_of_edge(self, edge: int) -> Program:
        return Anchor(int(self._adjacency.source[edge])), Hop(int(self._adjacency.relation[edge]))

    def _draws(self, shape: str, wanted: int) -> Iterable[Program]:
        for _ in range(wanted * _DRAWS_PER_QUERY):
            answer = int(self._connected[self._random.randrange(len(self._connected))])
            try:
                yield program_of(self._fill(SHAPES[shape], answer))
            except _DeadEnd:
                continue

    def _fill(self, template: Nested, entity: int) -> Nested:
        """Every branch ends in `entity`, negated ones too, so that a negation removes something."""
        if not is_chain(template):
            branches = [branch if branch == UNION else self._fill(branch, entity) for branch in template]
            if any(branch in branches[:position] for position, branch in enumerate(branches)):
                raise _DeadEnd
            return branches
        start, slots = template
        relations: list[int] = []
        for slot in reversed(slots):
            if slot == NEGATION:
                relations.append(NEGATION)
            else:
                relation, entity = self._step_back(entity, relations[-1] if relations else NEGATION)
                relations.append(relation)
        return [entity if isinstance(start, int) else self._fill(start, entity), relations[::-1]]

    def _step_back(self, entity: int, next_relation: int) -> tuple[int, int]:
        """A relation that enters the entity, other than the inverse of the next, and one of its sources."""
        first, stop = self._first_group[entity : entity + 2].tolist()
        for _ in range(40 if stop - first > 1 else 1):
            group = self._random.randrange(first, stop)
            edge = self._random.randrange(*self._group_starts[group : group + 2].tolist())
            leaving = int(self._adjacency.relation[edge])
            if leaving != next_relation:
                return inverse(leaving), int(self._adjacency.target[edge])
        raise _DeadEnd
