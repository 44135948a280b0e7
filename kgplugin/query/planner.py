"""From a pattern's formula to subqueries: the tree of variables is folded towards the returned one."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Protocol

from kgplugin.errors import InputError, unknown
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed
from kgplugin.graph.sets import EVERYTHING, NOTHING, EntitySet
from kgplugin.logic.exact import ExactSets
from kgplugin.logic.program import AND, NOT, OR, Anchor, Batch, Hop, Operator
from kgplugin.query.cypher.formula import Absent, AnyOf, Condition, Formula, Link, Pattern, Variable, conjuncts
from kgplugin.query.cypher.tokens import Place

MAX_HOPS = 256
_MAX_NEGATED_ANCHORS = 16

Given = Mapping[Variable, int]  # the subquery that holds the values of each variable of an enclosing scope


class NotATree(InputError):
    """The pattern ties two variables in a way that sets of single nodes cannot express."""

    def __init__(self, place: Place, problem: str) -> None:
        hint = "weighByConfidence, and a logic other than 'product', need a pattern that is a tree."
        super().__init__(str(place.error(problem, hint)))


class Conditions(Protocol):
    """What only the database can tell."""

    def nodes(self, variable: Variable, conditions: Sequence[Condition]) -> EntitySet:
        """The entities that meet all the conditions."""
        ...

    def hop(self, link: Link, relation: int) -> Hop:
        """A hop with the link's property map."""
        ...


@dataclass(eq=False)
class Plan:
    """One pattern as subqueries of a batch, with the names that an explanation shows."""

    batch: Batch
    root: int = -1
    variables: list[tuple[Variable, int]] = field(default_factory=list)  # nearest the anchors first
    returned: list[Variable] = field(default_factory=list)
    links: dict[int, tuple[Variable | None, Link]] = field(default_factory=dict)  # for each hop, where it starts
    negations: dict[int, Absent] = field(default_factory=dict)


def plan_pattern(pattern: Pattern, graph: Graph, evaluator: Conditions, batch: Batch) -> Plan:
    planner = _Planner(graph, evaluator, Plan(batch, returned=[branch.returned for branch in pattern.branches]))
    planner.plan.root = planner.join(OR, [planner.solve(b.formula, b.returned, {}) for b in pattern.branches])
    return planner.plan


def relations_of(link: Link, start: Variable, graph: Graph) -> list[int]:
    """The directed relations by which a link leaves one of its ends."""
    for name, place in link.types:
        if name not in graph.types:
            hint = str(unknown("relationship type", name, graph.types))
            raise place.error("The model's graph has no such type", hint)
    types = [graph.types.index(name) for name, _ in link.types] or range(len(graph.types))
    directions = (start is link.target,) if link.directed else (False, True)
    return [directed(type_, backwards) for type_ in types for backwards in directions]


class _Planner:
    def __init__(self, graph: Graph, evaluator: Conditions, plan: Plan) -> None:
        self.plan = plan
        self._graph = graph
        self._evaluator = evaluator
        self._batch = plan.batch
        self._everything = plan.batch.add(EVERYTHING)
        self._hops = 0

    def solve(self, formula: Formula, target: Variable, given: Given) -> int:
        """The subquery for the values of `target` that satisfy the formula."""
        pending, reached = list(conjuncts(formula)), set[Variable]()
        answers = self._reach(target, pending, reached, given)
        # A side of an OR may say nothing about `target`. It then holds for all its values or for none.
        apart = [self._reach(variable, pending, reached, given) for variable in given if variable not in reached]
        if pending:
            raise pending[0].place.error(
                f"This part of the pattern is not connected to '{target.written}'",
                "Join it by a relationship, check the spelling of its variables, or remove it.",
            )
        possible = all(len(self._exact(subquery).members(self._graph.num_entities)) for subquery in apart)
        return answers if possible else self._batch.add(NOTHING)

    def join(self, operator: Operator, operands: Iterable[int]) -> int:
        neutral = self._everything if operator is AND else self._batch.add(NOTHING)
        distinct = [operand for operand in dict.fromkeys(operands) if operand != neutral]
        return reduce(lambda left, right: self._batch.add(operator, left, right), distinct) if distinct else neutral

    def _reach(self, variable: Variable, pending: list[Formula], reached: set[Variable], given: Given) -> int:
        """Take from `pending` all that hangs on the variable."""
        reached.add(variable)
        own = [part for part in pending if variable in part.free or (isinstance(part, Condition) and not part.free)]
        pending[:] = [part for part in pending if part not in own]
        operands = [given[variable]] if variable in given else []
        if conditions := [part for part in own if isinstance(part, Condition)]:
            if comparison := next((condition for condition in conditions if condition.others), None):
                raise NotATree(comparison.place, "This is a comparison between variables")
            operands.append(self._leaf(self._evaluator.nodes(variable, conditions)))
        for part in own:
            if isinstance(part, Condition):
                continue
            inputs = {}
            others = sorted(part.free - {variable}, key=lambda other: other.place.offset)
            for other in [variable] if isinstance(part, Link) and not others else others:
                if other in reached:
                    raise NotATree(
                        part.place, f"This closes a cycle through '{other.written}' and '{variable.written}'"
                    )
                inputs[other] = self._reach(other, pending, reached, given)
            operands.append(self._apply(part, variable, inputs))
        subquery = self.join(AND, operands)
        if variable not in given and subquery != self._everything:
            self.plan.variables.append((variable, subquery))
        return subquery

    def _apply(self, part: Formula, target: Variable, inputs: Given) -> int:
        if isinstance(part, Link):
            ((start, subquery),) = inputs.items()
            return self._walk(part, start, subquery)
        given = {target: self._everything, **inputs}
        if isinstance(part, AnyOf):
            return self.join(OR, [self.solve(side, target, given) for side in part.parts])
        assert isinstance(part, Absent)
        negations = []
        for anchors in self._each_choice(part, inputs):
            negations.append(self._batch.add(NOT, self.solve(part.part, target, given | anchors)))
            self.plan.negations[negations[-1]] = part
        return self.join(OR, negations)

    def _each_choice(self, part: Absent, inputs: Given) -> list[dict[Variable, int]]:
        """NOT between two variables asks about pairs, which sets cannot hold. A few anchors can be tried in turn."""
        members = [self._exact(subquery).members(self._graph.num_entities) for subquery in inputs.values()]
        steps = (self._batch.subqueries[n][0] for wave in self._batch.waves(list(inputs.values())) for n in wave)
        if any(isinstance(step, Hop) for step in steps) or math.prod(map(len, members)) > _MAX_NEGATED_ANCHORS:
            names = " and ".join(sorted(f"'{variable.written}'" for variable in part.free))
            raise NotATree(part.place, f"This is a NOT between the variables {names}")
        anchors = ([self._batch.add(Anchor(entity)) for entity in entities.tolist()] for entities in members)
        return [dict(zip(inputs, choice, strict=True)) for choice in itertools.product(*anchors)]

    def _walk(self, link: Link, start: Variable, subquery: int) -> int:
        """A longer walk may use a relationship twice. `repeats` tells where that can matter."""
        relations = relations_of(link, start, self._graph)
        self._hops += len(relations) * link.lengths[-1]
        if self._hops > MAX_HOPS:
            raise link.place.error(
                f"The pattern passes the limit of {MAX_HOPS} hops, counting each type, direction and length",
                "Name the relationship types, or shorten the path.",
            )
        hops = [self._evaluator.hop(link, relation) if link.properties else Hop(relation) for relation in relations]
        by_length = [subquery]
        for length in range(link.lengths[-1]):
            steps = [self._batch.add(hop, by_length[-1]) for hop in hops]
            self.plan.links.update(dict.fromkeys(steps, (None if length else start, link)))
            by_length.append(self.join(OR, steps))
        return self.join(OR, by_length[link.lengths.start :])

    def _leaf(self, entities: EntitySet) -> int:
        single = len(entities.ids) == 1 and not entities.inverted
        return self._batch.add(Anchor(int(entities.ids[0])) if single else entities)

    def _exact(self, subquery: int) -> EntitySet:
        return self._batch.trace(ExactSets(self._graph.stored), [subquery])[subquery]
