"""A pattern of kg.query as a query for kg.match."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from kgplugin.matching.patterns import MOST_HOPS
from kgplugin.query.cypher.formula import (
    Absent,
    AnyOf,
    Condition,
    Expression,
    Formula,
    Link,
    Pattern,
    Variable,
    blocks,
    conjuncts,
)
from kgplugin.runtime.conditions import parameter_value
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.patterns import Question
from kgplugin.store.database import quote

_MOST_LISTED = 1000  # nodes of an anchor that are given by id


class Writer:
    """For one query. Its `params` fill up as it is written."""

    def __init__(self, question: Question, lookup: Lookup) -> None:
        self._question, self._lookup = question, lookup
        self._names: dict[Variable | Link, str] = {}
        self.params: dict[str, Any] = {}

    def name(self, element: Variable | Link) -> str:
        return self._names.setdefault(element, quote(f"#{len(self._names)}"))

    def clauses(
        self,
        parts: Sequence[Formula],
        wanted: Collection[Variable] = (),
        pinned: Mapping[Variable, int] | None = None,
        outer: Collection[Variable] = (),
    ) -> str:
        """MATCH clauses for a conjunction. They also bind the `wanted` variables, and the `pinned` ones to entities."""
        variables = sorted({*wanted, *(pinned or ())}.union(*(part.free for part in parts)), key=_position)
        for variable in variables:
            taken = {self._names.get(other) for other in (*outer, *variables)}
            if variable.name and quote(variable.name) not in taken:
                self._names.setdefault(variable, quote(variable.name))
        scope, tests = {*outer, *variables}, [part for part in parts if not isinstance(part, Link)]
        waiting = [({v}, self._among(v, [entity])) for v, entity in (pinned or {}).items()]
        for variable in variables:
            own = [test for test in tests if isinstance(test, Condition) and test.free == {variable}]
            if any(condition.pins for condition in own):
                nodes = self._question.evaluator.nodes(variable, own)
                if not nodes.inverted and len(nodes.ids) <= _MOST_LISTED:
                    waiting.append(({variable}, self._among(variable, nodes.ids.tolist())))
                    tests = [test for test in tests if test not in own]
        waiting += [(set(test.free), self._predicate(test, scope)) for test in tests]

        groups, bound, texts = _groups([part for part in parts if isinstance(part, Link)]), set(outer), list[str]()
        linked = bound.union(*(link.free for group in groups for link in group))
        for links in groups:
            alone = [variable for variable in variables if variable not in linked and not texts]
            paths = [*(f"({self.name(variable)})" for variable in alone), *map(self._link, links)]
            bound = bound.union(alone, *(link.free for link in links))
            met = [f"({text})" for free, text in waiting if free <= bound]
            waiting = [(free, text) for free, text in waiting if not free <= bound]
            nothing = f"({self.name(variables[0])})" if variables else "()"
            texts.append(f"MATCH {', '.join(paths) or nothing}" + f" WHERE {' AND '.join(met)}" * bool(met))
        return "\n".join(texts)

    def _among(self, variable: Variable, entities: list[int]) -> str:
        return f"id({self.name(variable)}) IN {self._parameter([self._lookup.node(entity).id for entity in entities])}"

    def _predicate(self, formula: Formula, scope: set[Variable]) -> str:
        if isinstance(formula, Condition):
            return self._condition(formula)
        if isinstance(formula, AnyOf):
            return " OR ".join(f"({self._predicate(side, scope)})" for side in formula.parts)
        if isinstance(formula, Absent):
            return f"NOT EXISTS {{ {self.clauses([*conjuncts(formula.part)], outer=scope)} }}"
        parts = list(conjuncts(formula))
        if not parts or any(isinstance(part, Link) or part.free - scope for part in parts):
            return f"EXISTS {{ {self.clauses(parts, outer=scope)} }}"
        return " AND ".join(f"({self._predicate(part, scope)})" for part in parts)

    def _condition(self, condition: Condition) -> str:
        node, text = self.name(condition.variable) if condition.variable else "", self._text(condition.expression)
        if condition.label is not None or condition.labels:
            return f"{node}:{text if condition.labels else quote(condition.label or '')}"
        if condition.key is not None:
            text = f"{node}.{quote(condition.key)} = ({text})"
        for variable in condition.free:  # a name that another variable has taken
            if variable.name and self.name(variable) != quote(variable.name):
                text = f"all({quote(variable.name)} IN [{self.name(variable)}] WHERE {text})"
        return text

    def _link(self, link: Link) -> str:
        types = "|".join(quote(name) for name, _ in link.types)
        length = f"*{link.lengths[0]}..{link.lengths[-1]}" * (link.lengths != range(1, 2))
        entries = (f"{quote(key)}: {self._text(value, self._lookup.as_stored)}" for key, value in link.properties)
        properties = f" {{{', '.join(entries)}}}" * bool(link.properties)
        inside = f"{self.name(link)}{':' * bool(types)}{types}{length}{properties}"
        return f"({self.name(link.source)})-[{inside}]-{'>' * link.directed}({self.name(link.target)})"

    def _text(self, expression: Expression, prepare: Callable[[Any], Any] = lambda value: value) -> str:
        return "".join(
            part if isinstance(part, str) else self._parameter(prepare(parameter_value(part, self._question.params)))
            for part in expression.parts
        )

    def _parameter(self, value: Any) -> str:
        self.params[name := f"p{len(self.params)}"] = value
        return f"${name}"


def can_be_guessed(pattern: Pattern) -> bool:
    """Whether kg.match has guesses for all of its hops."""
    groups = (group for b in pattern.branches for links, _ in blocks(b.formula) for group in _groups(links))
    lengths = ([link.lengths[-1] for link in group] for group in groups)
    return all(all(own) and sum(own) <= MOST_HOPS for own in lengths)


def _position(variable: Variable) -> int:
    return variable.place.offset


def _groups(links: list[Link]) -> list[list[Link]]:
    """The links of each MATCH. Clauses that share no type become one, so that they are searched together."""
    groups: list[list[Link]] = [[]]
    for _, run in itertools.groupby(sorted(links, key=lambda link: link.clause.offset), lambda link: link.clause):
        own = list(run)
        shares = any(_may_share(first, second) for first in groups[-1] for second in own)
        if groups[-1] and (shares or sum(link.lengths[-1] for link in groups[-1] + own) > MOST_HOPS):
            groups.append([])
        groups[-1] += own
    return groups


def _may_share(first: Link, second: Link) -> bool:
    return not (first.types and second.types) or bool(dict(first.types).keys() & dict(second.types).keys())
