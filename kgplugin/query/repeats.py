"""Whether a walk over a pattern's hops could use a relationship twice, which Cypher forbids within a MATCH."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import combinations

from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import type_of
from kgplugin.inference.candidates import looping_types
from kgplugin.query.cypher.formula import Link, Pattern, Tests, Variable, blocks
from kgplugin.query.planner import Conditions, relations_of


class Repeat(IntEnum):
    NEVER = 0
    IN_A_CYCLE = 1  # if the graph has a cycle of the right types
    BY_TURNING_BACK = 2  # as from an actor to his film and back to himself


def repeats(pattern: Pattern, graph: Graph, evaluator: Conditions) -> Repeat:
    """Under NOT or OR, turning back counts as the lesser kind, since it seldom decides an answer there."""
    found = (
        min(repeat, Repeat.IN_A_CYCLE) if nested else repeat
        for branch in pattern.branches
        for nested, (links, tests) in enumerate(blocks(branch.formula))
        for repeat in _repeats(links, tests, graph, evaluator)
    )
    return max(found, default=Repeat.NEVER)


def _repeats(links: list[Link], tests: Tests, graph: Graph, evaluator: Conditions) -> Iterator[Repeat]:
    def may_meet(first: Variable, second: Variable) -> bool:
        if first not in tests or second not in tests:
            return True
        both = evaluator.nodes(first, tests[first]) & evaluator.nodes(second, tests[second])
        return both.inverted or bool(len(both.ids))

    types = {link: set(map(type_of, relations_of(link, link.source, graph))) for link in links}
    for link in links:
        if (most := link.lengths[-1]) > 1 and not link.directed:
            yield Repeat.BY_TURNING_BACK
        elif most > 2 or (most == 2 and types[link] & looping_types(graph)):
            yield Repeat.IN_A_CYCLE
    for first, second in combinations(links, 2):
        if first.clause != second.clause or not (shared := types[first] & types[second]):
            continue
        single, ends = first.lengths == second.lengths == range(1, 2), (second.source, second.target)
        for source, target in [ends] if first.directed and second.directed else [ends, ends[::-1]]:
            if single and not (may_meet(first.source, source) and may_meet(first.target, target)):
                continue
            if first.source is source or first.target is target:
                yield Repeat.BY_TURNING_BACK
            elif not (single and first.free & second.free) or shared & looping_types(graph):
                yield Repeat.IN_A_CYCLE
