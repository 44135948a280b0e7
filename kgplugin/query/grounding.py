"""Why an entity answers a pattern: the best choice of an entity for each variable, hop by hop back to the anchors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.logic.program import AND, NOT, OR, Hop
from kgplugin.query.answers import Answers
from kgplugin.query.planner import Plan
from kgplugin.query.rescoring import rescore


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
    qualifiers: QualifierSet


@dataclass(frozen=True)
class Absence:
    """A negated part of the pattern, and how sure the model is that the entity does not match it."""

    depth: int
    written: str
    entity: int
    score: float
    known: bool  # no stored facts match it


Step = Traversal | Absence


class Grounder:
    def __init__(self, plan: Plan, answers: Answers, entity: int) -> None:
        self._plan, self._beliefs, self._sets, self._entity = plan, answers.beliefs, answers.sets, entity
        self._scored = rescore(answers.sets, plan.batch, answers.beliefs, plan.root, np.array([entity]))

    def ground(self) -> list[Step]:
        """The tree in reading order. A known answer is grounded in stored edges alone."""
        root = self._plan.root
        return list(self._ground(root, self._entity, 1, self._is_known(root, self._entity)))

    def _ground(self, number: int, entity: int, depth: int, stored_only: bool) -> Iterator[Step]:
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
        elif isinstance(step, Hop) and (edge := self._best_edge(number, step, entity, stored_only)):
            start, _ = self._plan.links[number]
            yield replace(edge, depth=depth, variable=start.written if start else None)
            yield from self._ground(operands[0], edge.source, depth + 1, stored_only)

    def _best_edge(self, number: int, hop: Hop, target: int, stored_only: bool) -> Traversal | None:
        edges, (operand,) = self._sets.edges_of(hop), self._plan.batch.subqueries[number][1]
        entering = np.flatnonzero(edges.target == target)
        if stored_only:
            entering = entering[self._beliefs[operand].known.contains(edges.source[entering])]
        beam = self._beliefs[number].beam[: 0 if stored_only else None]
        sources = np.concatenate([edges.source[entering], beam])
        guessed = self._sets.link_probabilities(hop, beam, np.array([target]))[:, 0]
        scores = np.concatenate([edges.weights(self._sets.weighted)[entering], guessed])
        strengths = self._scores(operand, sources) * scores
        if not len(sources) or not (stored_only or strengths.any()):
            return None
        best = int(strengths.argmax())
        statement = int(edges.statement[entering[best]]) if best < len(entering) else None
        return Traversal(
            0, None, int(sources[best]), hop.relation, target, float(scores[best]), statement, hop.qualifiers
        )

    def _is_known(self, number: int, entity: int) -> bool:
        return entity in self._beliefs[number].known

    def _score(self, number: int, entity: int) -> float:
        return float(self._scores(number, np.array([entity]))[0])

    def _scores(self, number: int, entities: Ints) -> Floats:
        return self._scored[number].at(entities, self._beliefs[number])[0]
