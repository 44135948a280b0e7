"""What answers kg.query, kg.count and kg.explain: sets of nodes if the pattern is a tree, and otherwise its matches."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from kgplugin.graph.sets import EntitySet
from kgplugin.logic.exact import ExactSets
from kgplugin.logic.program import AND, OR
from kgplugin.matching.answers import MatchedAnswers
from kgplugin.matching.writing import can_be_guessed
from kgplugin.query.answers import Answer, Answers
from kgplugin.query.counting import Count, count_with_interval
from kgplugin.query.cypher.formula import Variable
from kgplugin.query.grounding import Grounder, Step
from kgplugin.query.planner import Plan
from kgplugin.query.repeats import Repeat, repeats
from kgplugin.runtime.patterns import PatternRunner, Question


class Solution(Protocol):
    @property
    def notice(self) -> str | None: ...

    def best(self, top_k: int, min_score: float = 0, most_known: int | None = None) -> list[Answer]:
        """The known answers, then the best guesses."""
        ...

    def of(self, entity: int) -> Answer: ...

    def count(self) -> tuple[int, Count]:
        """The number of known answers, and the expected number."""
        ...

    def ground(self, entity: int) -> list[Step]: ...

    def candidates(self, top_k: int, min_score: float) -> Iterator[tuple[Variable, list[Answer]]]: ...


def solve(runner: PatternRunner, questions: Sequence[Question]) -> list[Solution]:
    """The questions' plans share a batch."""
    plans = [_usable_plan(runner, question) for question in questions]
    trees = [plan for plan in plans if plan]
    shared = runner.answers(trees[0].batch, [plan.root for plan in trees]) if trees else None
    return [
        _BySets(plan, shared, question.notice) if plan and shared else MatchedAnswers(runner, question)
        for question, plan in zip(questions, plans, strict=True)
    ]


def _usable_plan(runner: PatternRunner, question: Question) -> Plan | None:
    """Sets cannot tell that a walk uses a relationship twice, so they serve where that changes little."""
    plan, size = question.plan, runner.graph.num_entities
    if not plan or not (repeat := repeats(question.pattern, runner.graph, question.evaluator)):
        return plan
    can_match = not runner.needs_a_tree and can_be_guessed(question.pattern)
    if can_match and repeat is Repeat.BY_TURNING_BACK:
        return None
    known = EntitySet.of(np.array([answer.entity for answer in MatchedAnswers(runner, question).best(0)], np.int64))
    walked = plan.batch.trace(ExactSets(runner.graph.stored), [plan.root])[plan.root]
    extra, missing = walked & ~known, known & ~walked
    if len((extra | missing).members(size)):
        if can_match:
            return None
        kept = plan.batch.add(AND, plan.root, plan.batch.add(~extra))
        plan.root = plan.batch.add(OR, kept, plan.batch.add(missing))
    return plan


class _BySets:
    def __init__(self, plan: Plan, answers: Answers, notice: str | None) -> None:
        self._plan, self._answers, self.notice = plan, answers, notice

    def best(self, top_k: int, min_score: float = 0, most_known: int | None = None) -> list[Answer]:
        return self._answers.best(self._plan.root, top_k, min_score, most_known)

    def of(self, entity: int) -> Answer:
        return self._answers.of(self._plan.root, np.array([entity]))[0]

    def count(self) -> tuple[int, Count]:
        return len(self._answers.known(self._plan.root)), count_with_interval(self._answers, self._plan.root)

    def ground(self, entity: int) -> list[Step]:
        return Grounder(self._plan, self._answers, entity).ground()

    def candidates(self, top_k: int, min_score: float) -> Iterator[tuple[Variable, list[Answer]]]:
        """They satisfy the part of the pattern between the variable and the anchors."""
        numbers = {variable: number for variable, number in self._plan.variables if number in self._answers.beliefs}
        for variable, number in numbers.items():
            yield variable, self._answers.best(number, top_k, min_score, top_k)
