"""Has Neo4j evaluate a pattern's conditions, so that they mean exactly what they mean in Cypher."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from kgplugin.errors import DatabaseError, InputError, unknown
from kgplugin.graph.relations import type_of
from kgplugin.graph.sets import EntitySet
from kgplugin.graph.stored_edges import Selection
from kgplugin.logic.program import Hop
from kgplugin.query.cypher.formula import Condition, Expression, Link, Parameter, Variable
from kgplugin.query.cypher.tokens import Place
from kgplugin.runtime.lookup import Lookup
from kgplugin.store.database import NodeRef, quote, replace_within

_UNNAMED = "_kgNode"
_IGNORE_HINT = "Set ignoreQualifiers: true to apply the property map to stored statements only."


def parameter_value(parameter: Parameter, params: Mapping[str, Any]) -> Any:
    if parameter.name not in params:
        hint = f"{unknown('parameter', parameter.name, params)} Give its value in 'params'."
        raise parameter.place.error(f"The parameter ${parameter.name} has no value", hint)
    return params[parameter.name]


class _Statement:
    """The parameters of a Cypher statement that is being written."""

    def __init__(self, params: Mapping[str, Any]) -> None:
        self.values: dict[str, Any] = {}
        self.prelude = ""
        self.repeatable = True
        self._params = params

    def write(self, expression: Expression, prepare: Callable[[Any], Any] = lambda value: value) -> str:
        self.repeatable &= expression.repeatable
        return "".join(
            part if isinstance(part, str) else self._bind(prepare(parameter_value(part, self._params)), part)
            for part in expression.parts
        )

    def bind_ids(self, nodes: Sequence[NodeRef]) -> str:
        return self._bind_plain([node.id for node in nodes])

    def _bind_plain(self, value: Any) -> str:
        name = f"p{len(self.values)}"
        self.values[name] = value
        return f"${name}"

    def _bind(self, value: Any, parameter: Parameter) -> str:
        """Nodes cannot be sent as parameters, so the statement looks them up first."""
        inside: list[NodeRef] = []
        replace_within(value, NodeRef, inside.append)
        if not inside:
            return self._bind_plain(value)
        if value != inside and value != inside[0]:
            raise parameter.place.error(
                f"${parameter.name} mixes nodes with other values", "A parameter may be a node or a list of nodes."
            )
        variable = f"_kgParameter{len(self.values)}"
        found = f"COLLECT {{ UNWIND {self.bind_ids(inside)} AS i MATCH (n) WHERE id(n) = i RETURN n }}"
        self.prelude += f"UNWIND [{found}{'' if isinstance(value, list) else '[0]'}] AS {variable} "
        return variable


class ConditionEvaluator:
    """Resolves one pattern under one set of parameters."""

    def __init__(self, lookup: Lookup, params: Mapping[str, Any], refusal: str | None, guesses_qualified: bool) -> None:
        """If guesses must honour property maps, `refusal` says why the model cannot, where that is so."""
        self.unmatched: dict[Variable, str] = {}  # the anchors that match nothing, and what to tell the user
        self._lookup = lookup
        self._params = params
        self._refusal = refusal
        self._guesses_qualified = guesses_qualified

    def nodes(self, variable: Variable, conditions: Sequence[Condition]) -> EntitySet:
        labelled = []
        for condition in conditions:
            if condition.label is not None:
                try:
                    labelled.append(self._lookup.labelled(condition.label))
                except InputError as error:
                    raise condition.place.error("No node has this label", str(error)) from None
        if len(labelled) == len(conditions):
            return reduce(operator.and_, labelled)
        name, statement = variable.name or _UNNAMED, _Statement(self._params)
        text = " AND ".join(self._write(quote(name), condition, statement) for condition in conditions)
        entities = self._ask(
            (name, text),
            statement,
            conditions[0].place,
            lambda: self._lookup.entities_where(name, text, statement.values, statement.prelude),
        )
        if not len(entities.ids) and any(condition.pins for condition in conditions):
            self.unmatched[variable] = self._describe_unmatched(variable, conditions)
        return entities

    def hop(self, link: Link, relation: int) -> Hop:
        if self._guesses_qualified and self._refusal:
            raise link.place.error(self._refusal, f"Use a model that does, such as 'stare'. {_IGNORE_HINT}")
        statement = _Statement(self._params)
        values = {key: f"({statement.write(value, self._lookup.as_stored)})" for key, value in link.properties}
        type_ = quote(self._lookup.graph.types[type_of(relation)])
        matching = " AND ".join(f"r.{quote(key)} = {value}" for key, value in values.items())
        query = f"MATCH ()-[r:{type_}]->() WHERE {matching} RETURN collect(id(r)) AS ids"
        statements = self._ask(query, statement, link.place, lambda: self._statements(query, statement))
        if not self._guesses_qualified:
            return Hop(relation, statements=statements)
        evaluate = f"RETURN [{', '.join(values.values())}] AS values"
        rows = self._ask(
            evaluate, statement, link.place, lambda: self._lookup.database.read(evaluate, statement.values)
        )
        try:
            qualifiers = self._lookup.qualifier_set(dict(zip(values, rows[0]["values"], strict=True)), near=True)
        except InputError as error:
            raise link.place.error("The model cannot use this property map", f"{error} {_IGNORE_HINT}") from None
        return Hop(relation, qualifiers, statements)

    def _write(self, node: str, condition: Condition, statement: _Statement) -> str:
        if condition.label is not None:
            return f"{node}:{quote(condition.label)}"
        if condition.node:
            value = parameter_value(condition.node, self._params)
            nodes = value if isinstance(value, list) else [value]
            if isinstance(value, list) == condition.among and all(isinstance(item, NodeRef) for item in nodes):
                return f"id({node}) IN {statement.bind_ids(nodes)}"
        text = statement.write(condition.expression)
        if condition.key is not None:
            return f"{node}.{quote(condition.key)} = ({text})"
        return f"({node}:{text})" if condition.labels else f"({text})"

    def _ask[Found](self, question: object, statement: _Statement, place: Place, find: Callable[[], Found]) -> Found:
        try:
            if not statement.repeatable:
                return find()
            return self._lookup.remembered(repr((question, statement.prelude, statement.values)), find)
        except DatabaseError as error:
            # Neo4j's position and excerpt are of our statement, not of the pattern.
            reason = str(error).partition("\n")[0].partition(" (line ")[0]
            raise place.error("Neo4j cannot evaluate the condition", reason) from None

    def _statements(self, query: str, statement: _Statement) -> Selection:
        found = self._lookup.snapshot.statements_of(self._lookup.database.read(query, statement.values)[0]["ids"])
        return Selection(self._lookup.graph, np.sort(found[found >= 0]))

    def _describe_unmatched(self, variable: Variable, conditions: Sequence[Condition]) -> str:
        pinning = next(condition for condition in conditions if condition.pins)
        used = (part for condition in conditions for part in condition.expression.parts if isinstance(part, Parameter))
        hints = [f"${part.name} is {self._params[part.name]!r:.80}." for part in dict.fromkeys(used)]
        keys = self._lookup.names("propertyKey")
        hints += [str(unknown("property", c.key, keys)) for c in conditions if c.key is not None and c.key not in keys]
        problem = f"The anchor {variable.written} matches no node of the model's graph"
        return str(pinning.place.error(problem, " ".join(hints)))
