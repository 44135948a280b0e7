"""Why a stored edge is in doubt: what in the graph speaks against it, and what is likelier."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, inverse, oriented
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.runtime.names import Fact, Names
from kgplugin.store.database import Database, NodeRef, Row
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.training.doubts import Doubts

_USUAL = 0.9  # the share from which something is the rule for a type
_FEWEST_CASES = 10  # on which such a rule rests


def objection_columns(database: Database, snapshot: Snapshot, doubts: Doubts, statements: Ints) -> list[Row]:
    """For each statement its `reasons`, and the `likelier` link if there is one."""
    graph = snapshot.graph
    facts: list[Fact] = [(int(graph.head[at]), int(graph.type[at]), int(graph.tail[at])) for at in statements]
    rivals = [
        None if head < 0 else (head, fact[1], tail)
        for fact, (head, tail) in zip(facts, doubts.rivals[:, statements].T.tolist(), strict=True)
    ]
    habits = _Habits(graph)
    conflicts = [list(habits.conflicts(fact)) for fact in facts]
    names = Names(database, snapshot, [*facts, *filter(None, rivals), *(fact for own in conflicts for fact in own)])

    def reasons(statement: int, fact: Fact, rival: Fact | None, conflicting: list[Fact]) -> Iterator[str]:
        type_ = names.types[fact[1]]
        for other in conflicting:
            yield f"Also stored: {names.words(other)}. Nearly all nodes have only one such link."
        for end, entity in habits.strangers(fact):
            yield f"{names.nodes[entity]} is unlike the other nodes that '{type_}' {end}."
        if doubts.twin_support[statement] < 0:
            yield f"Most '{type_}' links are stored again, in reverse or by a twin type. This one is not."
        if graph.confidence is not None and graph.confidence[statement] > doubts.estimates.high[statement]:
            yield (
                f"Its confidence is {graph.confidence[statement]:.2g}, "
                f"and the graph suggests at most {doubts.estimates.high[statement]:.2g}."
            )
        if rival:
            yield f"Likelier: {names.words(rival)}."

    def link(head: int, type_: int, tail: int) -> Row:
        source, target = map(NodeRef, snapshot.node_ids[[head, tail]].tolist())
        return {"source": source, "type": graph.types[type_], "target": target}

    return [
        {
            "reasons": list(reasons(statement, fact, rival, conflicting))
            or ["No stored edge contradicts it. The doubt says only how little the rest of the graph supports it."],
            "likelier": rival and link(*rival),
        }
        for statement, fact, rival, conflicting in zip(statements.tolist(), facts, rivals, conflicts, strict=True)
    ]


class _Habits:
    """What nearly all edges of a type do, and which edges do not."""

    def __init__(self, graph: Graph) -> None:
        self._adjacency, self._roles = graph.adjacency, roles_of(graph.adjacency)
        self._is_single_valued, self._least_typical = cache(self._single_valued), cache(self._lowest_typicality)

    def conflicts(self, fact: Fact) -> Iterator[Fact]:
        """Another stored value, at each end that should have only one."""
        head, type_, tail = fact
        for source, relation, target in (head, directed(type_), tail), (tail, directed(type_, True), head):
            if self._is_single_valued(relation):
                values = self._adjacency.target[self._adjacency.edges_from(np.array([source]), relation)[1]]
                for other in values[values != target][:1].tolist():
                    start, end = oriented(relation, source, other)
                    yield start, type_, end

    def strangers(self, fact: Fact) -> Iterator[tuple[str, int]]:
        """The ends whose other edges are of types that hardly ever come with this one."""
        head, type_, tail = fact
        for end, entity, relation in ("starts from", head, directed(type_)), ("leads to", tail, directed(type_, True)):
            starts, stops = self._adjacency.spans(np.full(2, entity), np.array([relation, inverse(relation)]))
            has_others = self._adjacency.degree[entity] > (stops - starts).sum()
            if has_others and self._roles.typicality(relation)[entity] < self._least_typical(relation):
                yield end, entity

    def _single_valued(self, relation: int) -> bool:
        counts = self._roles.counts(relation)
        return bool(np.sum(counts == 1) >= max(_USUAL * np.count_nonzero(counts), _FEWEST_CASES))

    def _lowest_typicality(self, relation: int) -> float:
        """Far below that of the nodes at which the relation's edges usually start."""
        sources = self._adjacency.source[self._adjacency.by_relation.of(relation)]
        usual = float(np.median(self._roles.typicality(relation)[sources])) if len(sources) >= _FEWEST_CASES else 0.0
        return min(usual / 4, 1 - _USUAL)
