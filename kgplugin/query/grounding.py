"""Why an entity answers a pattern: the best choice of an entity for each variable, hop by hop back to the anchors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.graph.arrays import Floats, best_first
from kgplugin.graph.relations import inverse
from kgplugin.logic.program import AND, NOT, OR, Hop
from kgplugin.query.guided import Belief, GuidedSets
from kgplugin.query.planner import Plan

_SOURCES_TRIED = 6  # the strongest, and as many that the model finds from the target backwards


@dataclass(frozen=True)
class Traversal:
    """One edge of a grounding, walked towards the answer."""

    depth: int  # 1 for an edge at the answer
    variable: str | None  # that `source` stands for; none within a path of several hops
    source: int
    relation: int
    target: int
    score: float
    statement: int | None  # none for a guess


@dataclass(frozen=True)
class Absence:
    """A negated part of the pattern, and how sure the model is that the entity does not match it."""

    depth: int
    written: str
    entity: int
    score: float
    known: bool  # no stored facts match it


class Grounder:
    def __init__(self, plan: Plan, beliefs: Mapping[int, Belief], sets: GuidedSets) -> None:
        self._plan, self._beliefs, self._sets = plan, beliefs, sets

    def ground(self, entity: int) -> list[Traversal | Absence]:
        """The tree in reading order. A known answer is grounded in stored edges alone."""
        root = self._plan.root
        return list(self._ground(root, entity, 1, self._is_known(root, entity)))

    def _ground(self, number: int, entity: int, depth: int, stored_only: bool) -> Iterator[Traversal | Absence]:
        step, operands = self._plan.batch.subqueries[number]
        if step is AND:
            for operand in operands:
                yield from self._ground(operand, entity, depth, stored_only)
        elif step is OR:
            best = max(operands, key=lambda n: (stored_only and self._is_known(n, entity), self._score(n, entity)))
            yield from self._ground(best, entity, depth, stored_only)
        elif step is NOT:
            written = self._plan.negations[number].written
            yield Absence(depth, written, entity, self._score(number, entity), self._is_known(number, entity))
        elif isinstance(step, Hop) and (edge := self._best_edge(step, self._beliefs[operands[0]], entity, stored_only)):
            start, _ = self._plan.links[number]
            yield replace(edge, depth=depth, variable=start.written if start else None)
            yield from self._ground(operands[0], edge.source, depth + 1, stored_only)

    def _best_edge(self, hop: Hop, sources: Belief, target: int, stored_only: bool) -> Traversal | None:
        edges = self._sets.edges_of(hop)
        entering = np.flatnonzero(edges.target == target)
        if stored_only:
            entering = entering[sources.known.contains(edges.source[entering])]
        weights = edges.weights(self._sets.weighted)[entering]
        options: list[tuple[int, float, int | None]] = list(
            zip(edges.source[entering].tolist(), weights.tolist(), edges.statement[entering].tolist(), strict=True)
        )
        if not stored_only:
            stored = {source for source, _, _ in options}
            options += [(*guess, None) for guess in self._guesses(hop, sources, target) if guess[0] not in stored]
        if not options:
            return None
        source, score, statement = max(options, key=lambda option: sources.memberships[option[0]] * option[1])
        if not stored_only and not sources.memberships[source] * score:
            return None
        return Traversal(0, None, source, hop.relation, target, score, statement)

    def _guesses(self, hop: Hop, sources: Belief, target: int) -> list[tuple[int, float]]:
        """The model's score of the edge from each of a few likely sources."""
        tried = _strongest(sources.memberships)
        if np.count_nonzero(sources.memberships) > _SOURCES_TRIED:
            (backwards,) = self._sets.guess([replace(hop, relation=inverse(hop.relation))], [self._only(target)])
            tried = list(dict.fromkeys(tried + _strongest(sources.memberships * backwards)))
        guessed = self._sets.guess([hop] * len(tried), [self._only(source) for source in tried])
        return [(source, float(scores[target])) for source, scores in zip(tried, guessed, strict=True)]

    def _only(self, entity: int) -> Floats:
        memberships = np.zeros(self._sets.graph.num_entities, np.float32)
        memberships[entity] = 1
        return memberships

    def _is_known(self, number: int, entity: int) -> bool:
        return entity in self._beliefs[number].known

    def _score(self, number: int, entity: int) -> float:
        return float(self._beliefs[number].memberships[entity])


def _strongest(memberships: Floats) -> list[int]:
    return best_first(memberships, np.flatnonzero(memberships), _SOURCES_TRIED).tolist()
